"""MultiWOZ 2.1's own files, and EmoWOZ's, which have the same logs with emotions in place of states."""

from collections.abc import Collection, Iterator
from typing import Any

from luster.corpus.files import File, Files
from luster.corpus.labels import active_domain, final_emotion, text_of
from luster.corpus.multiwoz_acts import NO_VALUE, labelled_acts, slot_name, unified_acts
from luster.progress import progress
from luster.types import Dialogue, Exchange, LusterError, State, Turn
from luster.world.ontology import DOMAINS

DIALMAGE = "emowoz-dialmage.json"
_LISTS = {"validation": "valListFile", "test": "testListFile"}  # .txt, or in older releases .json
_EMOWOZ_SPLITS = {"train": "train", "dev": "validation", "test": "test"}
_RESERVED = [name for name, domain in DOMAINS.items() if domain.booking and not domain.dispatched]


def find_multiwoz(files: Files) -> File | None:
    """Many programs have a data.json, so those with MultiWOZ's lists beside them come first."""
    found = files.named("data.json")
    listed = [file for file in found if files.beside(file, "*ListFile.*")]
    return files.one(listed or [file for file in found if files.path in (file.path, file.path.parent)])


def read_multiwoz(files: Files, file: File, splits: Collection[str]) -> list[Dialogue]:
    split_of: dict[str, str] = {}
    for split, name in _LISTS.items():
        if not (listing := files.beside(file, f"{name}.*")):
            raise LusterError(f"{file.path} needs {name}.txt beside it, to tell the splits apart.")
        with listing.expecting("UTF-8"):
            split_of |= dict.fromkeys(listing.read().decode("utf-8-sig").lower().split(), split)
    return _read(file, split_of, splits)


def read_emowoz(files: Files, file: File, splits: Collection[str]) -> list[Dialogue]:
    if not (listing := files.beside(file, "data?split.json")):
        raise LusterError(f"{file.path} needs data-split.json beside it, to tell the splits apart.")
    part = "dialmage" if file.is_named(DIALMAGE) else "multiwoz"
    with listing.expecting("EmoWOZ's format"):
        lists = listing.json()
        split_of = {name.lower(): ours for its, ours in _EMOWOZ_SPLITS.items() for name in lists[its][part]}
    return _read(file, split_of, splits)


def _read(file: File, split_of: dict[str, str], splits: Collection[str]) -> list[Dialogue]:
    """A dialogue that is in no list is for training."""

    def compact(fields: dict[str, Any]) -> Any:
        """Most of the file is empty slots, which would take most of a gigabyte if they were kept."""
        if "semi" in fields:
            return {slot: value for part in fields.values() for slot, value in part.items() if value}
        if "log" in fields:
            bar.update()
        return fields

    dialogues = []
    with progress(f"Reading {file.path.name}", " dialogues") as bar, file.expecting("MultiWOZ's format"):
        records = file.json(compact)
        # Or a list that was spoilt would put the test dialogues among those to train on.
        found = {split_of.get(name.lower()) for name in records}
        if unfound := [split for split in _LISTS if split not in found]:
            raise LusterError(f"No dialogue of {file.path} is in the list of the {unfound[0]} split.")
        for name, record in records.items():
            if (split := split_of.get(name.lower(), "train")) in splits:
                with file.expecting(f"MultiWOZ's format, at {name:.40}"):
                    turns = _plain(record["log"]) if file.is_named(DIALMAGE) else _labelled(record["log"])
                    dialogues.append(Dialogue(name, split, tuple(turns)))
    return dialogues


def _plain(log: list[dict[str, Any]]) -> Iterator[Exchange]:
    """DialMAGE's acts are what its machine meant to say, and its users have none."""
    for user, system in zip(log[::2], log[1::2], strict=False):
        asked, reply = (text_of(turn, "text").strip() for turn in (user, system))
        yield Exchange(asked, Turn(final_emotion(user), response=reply))


def _labelled(log: list[dict[str, Any]]) -> Iterator[Exchange]:
    before: State = {}
    bookings: dict[str, Any] = {}
    reserving = ""  # the last domain to come up in which something can be reserved
    has_acts = any("dialog_act" in turn for turn in log)
    for user, system, plain in zip(log[::2], log[1::2], _plain(log), strict=False):
        metadata = system.get("metadata") or {}
        state = _state(metadata)
        asked, said = labelled_acts(user), labelled_acts(system)
        made = {name: metadata.get(name, {}).get("booked") for name in _RESERVED}
        # A booking's acts name no domain. One that has just been made settles it.
        candidates = [
            *(name for name in _RESERVED if made[name] and made[name] != bookings.get(name)),
            active_domain(asked, said, before, state),
            *(name for name in _RESERVED if state.get(name) != before.get(name)),
        ]
        reserving = next((name for name in candidates if name in _RESERVED), reserving)
        user_acts, acts = unified_acts(asked, plain.user), unified_acts(said, plain.turn.response, reserving)
        turn = Turn(
            emotion=plain.turn.emotion,
            domain=active_domain(user_acts, acts, before, state) if has_acts else None,
            state=state if metadata else None,
            actions=acts if has_acts else None,
            response=plain.turn.response,
        )
        yield Exchange(plain.user, turn, user_acts)
        before, bookings = state, made


def _state(metadata: dict[str, dict[str, Any]]) -> State:
    state: State = {}
    for domain in filter(DOMAINS.__contains__, metadata):
        for name, value in metadata[domain].items():
            if (slot := slot_name(domain, name)) in DOMAINS[domain].slots and value.strip() not in NO_VALUE:
                state.setdefault(domain, {})[slot] = value.strip()
    return state
