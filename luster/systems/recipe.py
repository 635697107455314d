"""What the registry knows of a system before it is loaded. Nothing here imports torch."""

import threading
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any, Protocol

from luster.model.checkpoints import Checkpoint, checkpoint_names, find_checkpoint
from luster.model.downloads import fetch_backbone, local_folder
from luster.types import LusterError, System

# By a checkpoint's kind: the function that makes a System of it, imported when it is needed.
CHECKPOINT_KINDS = {
    "luster": "luster.systems.luster:Luster.load",
    "delex": "luster.systems.luster:Luster.load",
    "chitchat": "luster.systems.luster:Luster.load",
    "modular": "luster.systems.modular.system:Modular.load",
    "seq2seq": "luster.systems.seq2seq:Ugro",
}

_loading = threading.Lock()  # transformers' lazy imports and model loading are not thread-safe


class Recipe(Protocol):
    """How to get one system. Two recipes with the same `repr` and identity give the same system."""

    @property
    def kind(self) -> str: ...

    def identity(self) -> str:
        """`name@hash`, where the hash covers what decides its replies. Its Turns carry the same."""

    def ready(self) -> bool:
        """Whether it can answer without a download. It asks no server, and raises if more is lacking."""

    def fetch(self, tqdm_class: Any = None) -> None:
        """Download what it lacks."""

    def load(self) -> System: ...


class Source(Protocol):
    """A place where systems are named. It is read afresh each time."""

    def names(self) -> list[str]: ...

    def recipe(self, name: str) -> Recipe: ...


@dataclass(frozen=True)
class CheckpointRecipe:
    checkpoint: Checkpoint

    @property
    def kind(self) -> str:
        return self.checkpoint.kind

    def identity(self) -> str:
        return self.checkpoint.id

    def ready(self) -> bool:
        backbone, revision = self.checkpoint.backbone, self.checkpoint.revision
        return not backbone or local_folder(backbone, revision) is not None

    def fetch(self, tqdm_class: Any = None) -> None:
        if self.checkpoint.backbone:
            fetch_backbone(self.checkpoint.backbone, self.checkpoint.revision, tqdm_class)

    def load(self) -> System:
        if self.kind not in CHECKPOINT_KINDS:
            raise LusterError(f"{self.checkpoint.name} is of a kind ({self.kind}) that this version lacks.")
        with _loading:
            return resolve_name(CHECKPOINT_KINDS[self.kind])(self.checkpoint)


class Checkpoints:
    def names(self) -> list[str]:
        return checkpoint_names()

    def recipe(self, name: str) -> Recipe:
        return CheckpointRecipe(find_checkpoint(name))
