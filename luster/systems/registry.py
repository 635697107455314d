"""The names of the systems, of every kind. Listing them imports no torch."""

import threading
from typing import NamedTuple
from weakref import WeakValueDictionary

from luster.settings import place_of, read_section, require_name
from luster.systems.outside.entries import SECTION, Entries
from luster.systems.recipe import Checkpoints, Recipe, Source
from luster.systems.rules import RULES
from luster.types import LusterError, System

DEFAULT_SYSTEM = "luster-base-emotion"
SOURCES: tuple[Source, ...] = (Checkpoints(), Entries())  # where two give one name, the first has it
_KEPT_IN_MEMORY = 4


class SystemInfo(NamedTuple):
    name: str
    kind: str
    ready: bool  # whether it can answer without a download or more settings


def system_names() -> list[str]:
    return list(dict.fromkeys(name for source in SOURCES for name in source.names()))


def require_new_name(name: str) -> None:
    """For a system that is about to be made. With another's name it would hide that one, or be hidden."""
    require_name(name)
    if taken := [other for other in (RULES, *system_names()) if other.lower() == name.lower()]:
        raise LusterError(
            f"A system called {taken[0]} exists, and none is ever overwritten. Choose another name."
        )


def list_systems() -> list[SystemInfo]:
    return [_info(name) for name in system_names()]


def _info(name: str) -> SystemInfo:
    kind = "unknown"
    try:
        recipe = find_system(name)
        return SystemInfo(name, kind := recipe.kind, recipe.ready())
    except LusterError:
        return SystemInfo(name, kind, False)


def problem_of(name: str) -> str:
    """What keeps a system from answering, other than a download, as far as can be told without loading it."""
    try:
        find_system(name).ready()
    except LusterError as error:
        return str(error)
    return ""


def settings_problems() -> list[str]:
    """What is wrong with the settings file that no listed system shows."""
    try:
        entries = read_section(SECTION)
    except LusterError as error:
        return [str(error)]
    hidden = (name for name in entries if not isinstance(_source_of(name), Entries))
    return [f"{place_of(SECTION, name)} is not used: another system has that name." for name in hidden]


def _source_of(name: str) -> Source | None:
    return next((source for source in SOURCES if name in source.names()), None)


def find_system(name_or_id: str) -> Recipe:
    """Given `name@hash`, it refuses a system that has changed since that was noted."""
    name, pinned, _ = name_or_id.partition("@")
    if (source := _source_of(name)) is None:
        read_section(SECTION)  # if the settings cannot be read, that is the likelier cause
        raise LusterError(f"There is no system called {name!r}. There are: {', '.join(system_names())}.")
    recipe = source.recipe(name)
    if pinned and (now := recipe.identity()) != name_or_id:
        raise LusterError(f"{name} has changed: {name_or_id} was asked for, and it is now {now}.")
    return recipe


def system_id(name: str) -> str:
    """`name@hash`, as the system's Turns will have it. Nothing is loaded, but it may be downloaded."""
    return find_system(name).identity()


def load_system(name_or_id: str) -> System:
    """A system, ready to answer. The few that were used last stay in memory, as does any that is held."""
    recipe = find_system(name_or_id)
    key = f"{recipe.identity()} {recipe!r}"
    # A lock each, so that a system is loaded once and the loaded ones do not wait for it.
    with _locks.setdefault(key, threading.Lock()):
        if (system := _loaded.get(key)) is None:
            system = _loaded[key] = recipe.load()
    with _noting:
        _recent[:] = [system, *(other for other in _recent if other is not system)][:_KEPT_IN_MEMORY]
    return system


_loaded: WeakValueDictionary[str, System] = WeakValueDictionary()
_recent: list[System] = []
_locks: dict[str, threading.Lock] = {}
_noting = threading.Lock()
