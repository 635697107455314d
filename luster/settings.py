"""The user's settings file, which has a section of named entries for each thing that can be added."""

import re
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import tomlkit
from filelock import FileLock
from pydantic import BaseModel, ConfigDict, ValidationError

from luster.atomic import replacing
from luster.home import home
from luster.types import LusterError

MAX_BYTES = 200_000
_SECTIONS = ("endpoints", "systems")


class Entry(BaseModel):
    # Errors leave out what was given, in case it is a key in the wrong place.
    model_config = ConfigDict(
        frozen=True, extra="forbid", str_strip_whitespace=True, hide_input_in_errors=True
    )

    @classmethod
    def checked(cls, fields: Any, place: str) -> Self:
        """From a user's settings. `place` starts the message when they are wrong."""
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            # A misspelt setting is also a missing one, and the spelling is the cause.
            problem = min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
            setting, cause = ".".join(map(str, problem["loc"])), problem["msg"].removeprefix("Value error, ")
            if problem["type"] == "extra_forbidden":
                known = (field.alias or name for name, field in cls.model_fields.items())
                cause = f"there is no such setting, only {', '.join(known)}"
            raise LusterError(": ".join(filter(None, (place, setting, cause))) + ".") from None


def settings_file() -> Path:
    return home() / "settings.toml"


def place_of(section: str, name: str) -> str:
    return f"{settings_file()}, [{section}.{name}]"


def require_name(name: str) -> None:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}", name):
        raise LusterError(f"{name!r} cannot be a name: use up to 64 letters, digits, '.', '_' and '-'.")


def read_section(section: str) -> dict[str, Any]:
    """Its entries by name, unchecked."""
    try:
        sections = tomllib.loads(_text())
    except tomllib.TOMLDecodeError as error:
        raise LusterError(f"{settings_file()} is not TOML: {error}.") from None
    for name, entries in sections.items():
        if name not in _SECTIONS or not isinstance(entries, dict):
            headings = " or ".join(f"[{known}.NAME]" for known in _SECTIONS)
            raise LusterError(f"{settings_file()}: {name} is out of place. An entry starts with {headings}.")
    return sections.get(section, {})


def save_entry(section: str, name: str, fields: dict[str, Any]) -> None:
    """Add it, or replace the one of that name."""
    require_name(name)
    with _editing(section) as entries:
        entries[name] = fields


def remove_entry(section: str, name: str) -> None:
    with _editing(section) as entries:
        if entries.pop(name, None) is None:
            raise LusterError(f"{settings_file()} has no [{section}.{name}].")


def _text() -> str:
    path = settings_file()
    if not path.exists():
        return ""
    if path.stat().st_size > MAX_BYTES:
        raise LusterError(f"{path} is over the limit of {MAX_BYTES:,} bytes.")
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise LusterError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


@contextmanager
def _editing(section: str) -> Iterator[Any]:
    """The user's comments and order are kept."""
    path = settings_file()
    with FileLock(path.with_suffix(".lock")):
        read_section(section)  # a file that cannot be read is never written over
        document = tomlkit.parse(_text())
        if section not in document:
            document[section] = tomlkit.table(is_super_table=True)
        yield document[section]
        if len(content := document.as_string().encode()) > MAX_BYTES:
            raise LusterError(f"That would take {path} over its limit of {MAX_BYTES:,} bytes.")
        with replacing(path) as draft:
            draft.write_bytes(content)
