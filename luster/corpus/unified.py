"""ConvLab-3's unified format: `dialogues.json` and, with EmoWOZ, `system_conduct.json`."""

import gc
import json
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any

from luster.types import CONDUCTS, EMOTIONS, GENERAL, Act, Dialogue, Exchange, LusterError, State, Turn
from luster.world.ontology import DOMAINS
from luster.world.tables import DAMAGE

SPLITS = ("train", "validation", "test")


def read_unified(path: Path, split: str) -> list[Dialogue]:
    """One split of an archive or its unpacked folder, with every value as the corpus spells it."""
    return read_splits(path, split)[0]


@contextmanager
def _no_collection() -> Iterator[None]:
    """Searching millions of new objects for cycles would take longer than reading them."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


@_no_collection()
def read_splits(path: Path, *splits: str) -> list[list[Dialogue]]:
    def converted(fields: dict[str, Any]) -> Any:
        """Each dialogue as soon as it is parsed, since all of their JSON at once takes most of a gigabyte."""
        if "data_split" not in fields:
            return fields
        return _dialogue(fields, conducts) if fields["data_split"] in splits else None

    try:
        conducts = _read_json(path, "system_conduct.json") or {}
        if (dialogues := _read_json(path, "dialogues.json", converted)) is None:
            raise LusterError(f"{path} holds no dialogues.json, so it is not in ConvLab's unified format.")
        found = [[d for d in dialogues if d is not None and d.split == split] for split in splits]
    except (KeyError, TypeError, IndexError, AttributeError) as error:
        raise LusterError(
            f"dialogues.json in {path} is not in ConvLab's unified format: {error!r}"
        ) from error
    except DAMAGE as error:
        raise LusterError(f"{path} cannot be read as a corpus archive: {error}") from error
    if empty := [split for split, dialogues in zip(splits, found, strict=True) if not dialogues]:
        raise LusterError(f"{path} has no dialogues in the {empty[0]} split.")
    return found


def _read_json(path: Path, name: str, hook: Callable[[dict[str, Any]], Any] | None = None) -> Any:
    if path.is_dir():
        return next((json.loads(file.read_bytes(), object_hook=hook) for file in path.rglob(name)), None)
    with zipfile.ZipFile(path) as archive:
        members = (member for member in archive.namelist() if PurePosixPath(member).name == name)
        return next((json.loads(archive.read(member), object_hook=hook) for member in members), None)


def _acts(turn: dict[str, Any]) -> tuple[Act, ...]:
    acts = (act for group in turn["dialogue_acts"].values() for act in group)
    # In the order of the sentence, where the corpus gives it.
    ordered = sorted(acts, key=lambda act: act.get("start", 0 if "value" in act else 10**6))
    return tuple(Act(act["intent"], act["domain"], act["slot"], act.get("value", "")) for act in ordered)


def _active_domain(user_acts: tuple[Act, ...], acts: tuple[Act, ...], before: State, after: State) -> str:
    """The domain of the turn's acts. Where they have several, the one that most of the evidence shares."""
    of_system, of_user = [act.domain for act in acts], [act.domain for act in user_acts]
    candidates = [domain for domain in of_system + of_user if domain in DOMAINS]

    def evidence(domain: str) -> int:
        return (domain in of_system) + (domain in of_user) + (before.get(domain) != after.get(domain))

    return max(candidates, key=evidence, default=GENERAL)


def _dialogue(record: dict[str, Any], conducts: dict[str, int]) -> Dialogue:
    name = record.get("original_id", record["dialogue_id"])
    exchanges: list[Exchange] = []
    before: State = {}
    for user, system in zip(record["turns"][::2], record["turns"][1::2], strict=False):
        filled = {domain: {s: v for s, v in slots.items() if v} for domain, slots in user["state"].items()}
        state = {domain: slots for domain, slots in filled.items() if slots and domain in DOMAINS}
        user_acts, acts = _acts(user), _acts(system)
        emotion = user["emotion"][-1]["emotion"] if user.get("emotion") else -1
        conduct = conducts.get(f"{name}-{system['utt_idx']}", -1)
        turn = Turn(
            emotion=EMOTIONS[emotion] if emotion >= 0 else None,
            domain=_active_domain(user_acts, acts, before, state),
            state=state,
            actions=acts,
            conduct=CONDUCTS[conduct] if conduct >= 0 else None,
            response=system["utterance"],
        )
        exchanges.append(Exchange(user["utterance"], turn, user_acts))
        before = state
    return Dialogue(name, record["data_split"], tuple(exchanges))
