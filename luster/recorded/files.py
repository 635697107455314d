"""Files in the MultiWOZ evaluation format: for each dialogue's id, a `response` for each system turn."""

import json
from collections import Counter
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from feedback_db.formats.lines import first_fault
from luster.foreign import MAX_REPLY_CHARACTERS
from luster.home import home
from luster.types import Dialogue, LusterError

MAX_FILE_MEGABYTES = 50  # the whole test split, with states, takes about 5


class _Reply(BaseModel):
    response: str = Field(max_length=MAX_REPLY_CHARACTERS)


_FORMAT = TypeAdapter(dict[str, list[_Reply]])


@dataclass(frozen=True)
class Recording:
    name: str
    dialogues: dict[str, list[str]]

    @property
    def id(self) -> str:
        return f"{self.name}@{sha256(repr(sorted(self.dialogues.items())).encode()).hexdigest()[:12]}"

    def has(self, dialogue: Dialogue) -> bool:
        return _key(dialogue.id) in self.dialogues

    def replies(self, dialogue: Dialogue) -> list[str]:
        replies = self.dialogues[_key(dialogue.id)]
        if len(replies) != len(dialogue.exchanges):
            raise LusterError(
                f"{self.name} has {len(replies)} replies in {dialogue.id}, "
                f"where the corpus has {len(dialogue.exchanges)}, so they cannot be matched."
            )
        return replies

    def save(self, path: Path) -> None:
        turns = {key: [{"response": text} for text in replies] for key, replies in self.dialogues.items()}
        path.write_text(json.dumps(turns), "utf-8")


def _key(dialogue_id: str) -> str:
    """The corpus has "SNG0073.json" where the format has "sng0073"."""
    return dialogue_id.strip().lower().removesuffix(".json")


def _each_once(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if twice := [key for key, count in Counter(_key(key) for key, _ in pairs).items() if count > 1]:
        raise ValueError(f"{twice[0]!r:.40} is in it twice.")
    return {_key(key): value for key, value in pairs}


def read_recording(path: Path, name: str) -> Recording:
    try:
        if path.stat().st_size > MAX_FILE_MEGABYTES * 10**6:
            raise ValueError(f"it is over the limit of {MAX_FILE_MEGABYTES} MB.")
        dialogues = _FORMAT.validate_python(json.loads(path.read_bytes(), object_pairs_hook=_each_once))
        if not any(dialogues.values()):
            raise ValueError("it holds no reply.")
    except ValidationError as error:
        raise LusterError(
            f'{path.name} is not in the MultiWOZ evaluation format, {{"sng0073": [{{"response": "..."}}]}}. '
            + first_fault(error)
        ) from error
    except UnicodeDecodeError as error:
        raise LusterError(f"{path.name} is not UTF-8 text. Save the file as UTF-8.") from error
    except json.JSONDecodeError as error:
        raise LusterError(f"{path.name} is not JSON: {error}.") from error
    except (ValueError, RecursionError) as error:
        raise LusterError(f"{path.name} cannot be read: {error}") from error
    return Recording(name, {key: [turn.response for turn in turns] for key, turns in dialogues.items()})


def recording_path(name: str) -> Path:
    (folder := home() / "recorded").mkdir(exist_ok=True)
    return folder / f"{name}.json"


def recording_names() -> list[str]:
    return sorted(path.stem for path in (home() / "recorded").glob("*.json"))


def find_recording(name: str) -> Recording | None:
    return read_recording(recording_path(name), name) if name in recording_names() else None
