"""Schema-Guided Dialogue in its original format, as text. Its services are not this world's domains."""

from collections.abc import Collection
from typing import Literal

from pydantic import BaseModel, Field, TypeAdapter, ValidationError
from tqdm import tqdm

from feedback_db.formats.lines import first_fault
from luster.corpus.files import SGD_FOLDERS, File, Files
from luster.types import Dialogue, Exchange, Turn

_PATTERN = "dialogues_*.json"
_SPLITS = {folder: split for split, folder in SGD_FOLDERS.items()}


class _Said(BaseModel):
    speaker: Literal["USER", "SYSTEM"]
    utterance: str


class _Record(BaseModel):
    dialogue_id: str
    turns: list[_Said] = Field(min_length=2)


_RECORDS = TypeAdapter(list[_Record])


def _split(file: File) -> str | None:
    return _SPLITS.get(file.path.parent.name.lower())


def find_sgd(files: Files) -> File | None:
    """A file of the topmost copy: SGD-X keeps the same dialogues again, further down."""
    return min(filter(_split, files.named(_PATTERN)), key=lambda file: len(file.path.parts), default=None)


def read_sgd(files: Files, first: File, splits: Collection[str]) -> list[Dialogue]:
    top, dialogues = first.path.parent.parent, list[Dialogue]()
    own = [
        file for file in files.named(_PATTERN) if file.path.parent.parent == top and _split(file) in splits
    ]
    for file in tqdm(sorted(own, key=lambda file: file.path), f"Reading {top.name}", unit=" files", delay=1):
        with file.expecting("Schema-Guided Dialogue's format"):
            try:
                records = _RECORDS.validate_python(file.json())
            except ValidationError as error:
                raise ValueError(first_fault(error).rstrip(".")) from error
            dialogues += [_dialogue(record, _split(file) or "") for record in records]
    return dialogues


def _dialogue(record: _Record, split: str) -> Dialogue:
    if any(said.speaker != ("USER", "SYSTEM")[place % 2] for place, said in enumerate(record.turns)):
        raise ValueError(f"in dialogue {record.dialogue_id}, USER and SYSTEM do not take turns")
    pairs = zip(record.turns[::2], record.turns[1::2], strict=False)
    exchanges = (Exchange(user.utterance, Turn(response=system.utterance)) for user, system in pairs)
    return Dialogue(record.dialogue_id, split, tuple(exchanges))
