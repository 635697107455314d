"""Schema-Guided Dialogue in its original format, as text. Its services are not this world's domains."""

import json
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Literal

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from feedback_db.formats.lines import first_fault
from luster.types import Dialogue, Exchange, LusterError, Turn
from luster.world.tables import DAMAGE

MAX_FILE_MEGABYTES = 100  # the official files have under 10 each
_FOLDERS = {"train": "train", "validation": "dev", "test": "test"}
_PATTERN = "dialogues_*.json"


class _Said(BaseModel):
    speaker: Literal["USER", "SYSTEM"]
    utterance: str


class _Record(BaseModel):
    dialogue_id: str
    turns: list[_Said] = Field(min_length=2)


_RECORDS = TypeAdapter(list[_Record])


@contextmanager
def _files(path: Path) -> Iterator[dict[PurePosixPath, tuple[int, Callable[[], bytes]]]]:
    """The size of each file of dialogues, and what reads it."""
    if path.is_dir():
        found = path.resolve().rglob(_PATTERN)
        yield {PurePosixPath(file.as_posix()): (file.stat().st_size, file.read_bytes) for file in found}
        return
    with zipfile.ZipFile(path) as archive:
        yield {
            name: (member.file_size, partial(archive.read, member))
            for member in archive.infolist()
            if (name := PurePosixPath(member.filename)).match(_PATTERN)
        }


def is_sgd(path: Path) -> bool:
    try:
        with _files(path) as files:
            return bool(files)
    except DAMAGE:
        return False


def read_sgd(path: Path, split: str) -> list[Dialogue]:
    """One split of the corpus's repository, zipped or unpacked."""
    where, dialogues = str(path), list[Dialogue]()
    try:
        with _files(path) as files:
            own = sorted(name for name in files if name.parent.name.lower() == _FOLDERS[split])
            # SGD-X keeps the same dialogues again, further down.
            top = min((name.parent for name in own), key=lambda folder: len(folder.parts), default=None)
            for name in (name for name in own if name.parent == top):
                where, (size, read) = f"{name.parent.name}/{name.name} in {path}", files[name]
                if size > MAX_FILE_MEGABYTES * 10**6:
                    raise ValueError(f"it is over the limit of {MAX_FILE_MEGABYTES} MB.")
                dialogues += [_dialogue(each, split) for each in _RECORDS.validate_python(json.loads(read()))]
    except ValidationError as error:
        fault = first_fault(error).removeprefix("the line: ")
        raise LusterError(f"{where} is not in Schema-Guided Dialogue's format. {fault}") from error
    except DAMAGE as error:
        raise LusterError(f"{where} cannot be read: {error}") from error
    if not dialogues:
        raise LusterError(f"{path} has no dialogues in {_FOLDERS[split]}/{_PATTERN}.")
    return dialogues


def _dialogue(record: _Record, split: str) -> Dialogue:
    if any(said.speaker != ("USER", "SYSTEM")[place % 2] for place, said in enumerate(record.turns)):
        raise ValueError(f"in dialogue {record.dialogue_id}, USER and SYSTEM do not take turns.")
    pairs = zip(record.turns[::2], record.turns[1::2], strict=False)
    exchanges = (Exchange(user.utterance, Turn(response=system.utterance)) for user, system in pairs)
    return Dialogue(record.dialogue_id, split, tuple(exchanges))
