"""ConvLab-3's unified format: `dialogues.json` and, with EmoWOZ, `system_conduct.json`."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

from luster.corpus.files import File, Files, no_collection
from luster.corpus.labels import active_domain, final_emotion, labels_of, numbered, relabelled, text_of
from luster.progress import progress
from luster.types import CONDUCTS, Act, Dialogue, Exchange, State, Turn
from luster.world.ontology import DOMAINS


def find_convlab(files: Files) -> File | None:
    return files.one(files.named("dialogues.json"))


def read_unified(path: Path, split: str) -> list[Dialogue]:
    """One split of a ConvLab archive. `read_corpus` takes the other formats too."""
    if not (file := find_convlab(files := Files(path))):
        raise files.unknown()
    with no_collection():
        return read_convlab(files, file, [split])


def read_convlab(files: Files, file: File, splits: Collection[str]) -> list[Dialogue]:
    """With every value as the corpus spells it."""

    def converted(fields: dict[str, Any]) -> Any:
        """Each dialogue as soon as it is parsed, since all of their JSON at once takes most of a gigabyte."""
        if "data_split" not in fields:
            return fields
        bar.update()
        if fields["data_split"] not in splits:
            return None
        with file.expecting(f"ConvLab's unified format, at {fields.get('dialogue_id')!s:.40}"):
            return _dialogue(fields, conducts)

    conducts = {}
    if listing := files.beside(file, "system_conduct.json"):
        with listing.expecting("the form of a number for each reply"):
            conducts = {reply: numbered(CONDUCTS, number) for reply, number in listing.json().items()}
    with (
        progress(f"Reading {file.path.name}", " dialogues") as bar,
        file.expecting("ConvLab's unified format"),
    ):
        dialogues = [dialogue for dialogue in file.json(converted) if dialogue is not None]
        if not all(isinstance(dialogue, Dialogue) for dialogue in dialogues):
            raise ValueError("it should be a list of dialogues, each with a data_split")
    if "states" in labels_of(dialogues):
        return dialogues
    # ConvLab's conversion of EmoWOZ's own files fills in an empty state where there is none.
    return [relabelled(dialogue, [{"state": None}] * len(dialogue.exchanges)) for dialogue in dialogues]


def _acts(turn: dict[str, Any]) -> tuple[Act, ...]:
    acts = (act for group in turn["dialogue_acts"].values() for act in group)
    # In the order of the sentence, where the corpus gives it.
    ordered = sorted(acts, key=lambda act: act.get("start", 0 if "value" in act else 10**6))
    return tuple(Act(act["intent"], act["domain"], act["slot"], act.get("value", "")) for act in ordered)


def _dialogue(record: dict[str, Any], conducts: dict[str, str | None]) -> Dialogue:
    name = record.get("original_id", record["dialogue_id"])
    exchanges: list[Exchange] = []
    before: State = {}
    for user, system in zip(record["turns"][::2], record["turns"][1::2], strict=False):
        if user.get("speaker", "user") != "user":
            raise ValueError("the user should speak first, and then every other turn")
        known = ((domain, slots) for domain, slots in user.get("state", {}).items() if domain in DOMAINS)
        filled = {domain: {s: v for s, v in slots.items() if v} for domain, slots in known}
        state = {domain: slots for domain, slots in filled.items() if slots}
        user_acts, acts = _acts(user), _acts(system)
        turn = Turn(
            emotion=final_emotion(user),
            domain=active_domain(user_acts, acts, before, state),
            state=state,
            actions=acts,
            conduct=conducts.get(f"{name}-{system['utt_idx']}"),
            response=text_of(system, "utterance"),
        )
        exchanges.append(Exchange(text_of(user, "utterance"), turn, user_acts))
        before = state
    return Dialogue(name, record["data_split"], tuple(exchanges))
