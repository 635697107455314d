"""The names of the systems. Listing them imports no torch."""

import threading
from functools import lru_cache
from typing import NamedTuple

from luster.model.checkpoints import checkpoint_names, find_checkpoint
from luster.model.downloads import local_folder
from luster.types import LusterError, System

DEFAULT_SYSTEM = "luster-base-emotion"


class SystemInfo(NamedTuple):
    name: str
    kind: str
    ready: bool  # whether it can answer without a download


def list_systems() -> list[SystemInfo]:
    return [SystemInfo(name, "luster", _ready(name)) for name in checkpoint_names()]


def _ready(name: str) -> bool:
    try:
        checkpoint = find_checkpoint(name)
    except LusterError:
        return False
    return local_folder(checkpoint.backbone, checkpoint.revision) is not None


def load_system(name: str) -> System:
    """A system, ready to answer. The few that were used last stay in memory."""
    checkpoint = find_checkpoint(name)
    # A lock each, so that a system is loaded once and the loaded ones do not wait for it.
    with _locks.setdefault(checkpoint.id, threading.Lock()):
        return _load(checkpoint.name, checkpoint.hash)


_locks: dict[str, threading.Lock] = {}
_loading = threading.Lock()  # transformers' lazy imports and model loading are not thread-safe


@lru_cache(maxsize=4)
def _load(name: str, content_hash: str) -> System:
    with _loading:
        from luster.systems.luster import Luster

        return Luster.load(find_checkpoint(name))
