"""Checkpoints: immutable adapters, each with a name, a content hash, a parent and a record of its making."""

import hashlib
import json
import os
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, fields
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from luster.atomic import flush
from luster.home import home
from luster.model.steps import Steps
from luster.settings import require_name
from luster.types import LusterError

FORMAT = 1  # a new key needs no new format, since readers pass over those that they do not know
SHIPPED = Path(__file__).parent.parent / "shipped"
WEIGHTS = "adapter_model.safetensors"
_RECORD = "checkpoint.json"


@dataclass(frozen=True)
class Checkpoint:
    folder: Path
    hash: str
    backbone: str  # a Hugging Face model's name, or a folder
    revision: str | None  # the backbone's commit
    emotional: bool  # whether it has the emotion and conduct steps
    parent: str | None  # "name@hash"
    stacked: bool  # whether its adapter goes on top of the parent's, or replaces it
    created: str
    training: dict[str, Any]  # the data, settings and results that made it
    kind: str = "luster"  # of System

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def id(self) -> str:
        return f"{self.name}@{self.hash}"

    @property
    def steps(self) -> Steps:
        return Steps(self.kind, self.emotional)

    def stack(self) -> list["Checkpoint"]:
        """The checkpoints whose adapters make up this one, from the bottom."""
        if not self.stacked or not self.parent:
            return [self]
        parent = find_checkpoint(self.parent.partition("@")[0])
        if parent.id != self.parent:
            raise LusterError(
                f"{self.name} was trained on top of {self.parent}, but {parent.id} is installed."
            )
        return [*parent.stack(), self]

    def verify(self) -> None:
        if _hash(self.folder) != self.hash:
            raise LusterError(f"The weights of {self.name} in {self.folder} are missing or damaged.")


def _hash(folder: Path) -> str:
    weights = b"".join(file.read_bytes() for file in sorted(folder.glob("*.safetensors")))
    return hashlib.sha256(weights).hexdigest()[:12]


def _roots() -> tuple[Path, Path]:
    return SHIPPED, home() / "checkpoints"


def checkpoint_names() -> list[str]:
    return sorted({record.parent.name for root in _roots() for record in root.glob(f"*/{_RECORD}")})


def find_checkpoint(name: str) -> Checkpoint:
    # Listing the folder keeps the name exact, where a path would take "../other" or another letter case.
    records = (root / name / _RECORD for root in _roots() if root.is_dir() and name in os.listdir(root))  # noqa: PTH208
    if not (record := next(filter(Path.exists, records), None)):
        raise LusterError(f"There is no system called {name!r}. There are: {', '.join(checkpoint_names())}.")
    try:
        saved = json.loads(record.read_bytes())
        if saved["format"] > FORMAT:
            raise LusterError(f"{name} was made by a newer version of LUSTER. Upgrade to use it.")
        known = {each.name for each in fields(Checkpoint)} & saved.keys()
        return Checkpoint(record.parent, **{key: saved[key] for key in known})
    except (ValueError, KeyError, TypeError) as error:
        raise LusterError(f"{record} is damaged: {error}") from error


def register(
    name: str,
    write_weights: Callable[[Path], None],
    *,
    backbone: str,
    revision: str | None,
    emotional: bool,
    training: dict[str, Any],
    parent: Checkpoint | None = None,
    stacked: bool = False,
    kind: str = "luster",
) -> Checkpoint:
    """Add a checkpoint. It appears whole or not at all."""
    require_name(name)
    if name.lower() in map(str.lower, checkpoint_names()):
        raise LusterError(f"A checkpoint called {name} exists, and none is ever overwritten.")
    (root := home() / "checkpoints").mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=home()) as scratch:
        (folder := Path(scratch) / name).mkdir()
        write_weights(folder)
        record = {
            "format": FORMAT,
            "hash": _hash(folder),
            "kind": kind,
            "backbone": backbone,
            "revision": revision,
            "emotional": emotional,
            "parent": parent.id if parent else None,
            "stacked": stacked,
            "created": datetime.now(UTC).isoformat(timespec="seconds"),
            "training": training,
        }
        (folder / _RECORD).write_text(json.dumps(record, indent=2) + "\n", "utf-8")
        for path in folder.iterdir():
            flush(path)
        folder.rename(root / name)
    return find_checkpoint(name)


def register_child(
    name: str, write_weights: Callable[[Path], None], parent: Checkpoint, training: dict[str, Any]
) -> Checkpoint:
    """Add a checkpoint of the parent's kind, whose weights go on top of the parent's."""
    return register(
        name,
        write_weights,
        backbone=parent.backbone,
        revision=parent.revision,
        emotional=parent.emotional,
        training=training,
        parent=parent,
        stacked=True,
        kind=parent.kind,
    )
