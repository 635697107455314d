"""Runs trainers one after another. Each is a process, which gives a GPU's memory back when it ends."""

import json
import shlex
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import click

from luster.home import home
from luster.model.checkpoints import checkpoint_names
from luster.types import LusterError


class Stage(NamedTuple):
    name: str  # of the checkpoint that it makes
    trainer: str  # a module that takes --name, and resumes when its command is repeated
    options: Sequence[str]

    @property
    def arguments(self) -> list[str]:
        return ["-m", self.trainer, *self.options, "--name", self.name]

    def __str__(self) -> str:
        return shlex.join(["python", *self.arguments])


def run_stages(stages: Sequence[Stage]) -> None:
    """Make the checkpoints that are missing. One that another command made is refused, before any work."""
    from luster.systems.registry import require_new_name

    left = [stage for stage in stages if not _is_done(stage)]
    for stage in left:
        require_new_name(stage.name)
    for stage in left:
        click.echo(f"\nStage {stages.index(stage) + 1} of {len(stages)}: {stage}", err=True)
        _record(stage).write_text(json.dumps(stage.arguments), "utf-8")
        run_python(stage.arguments, f"The training of {stage.name}")


def _record(stage: Stage) -> Path:
    (folder := home() / "reproductions").mkdir(exist_ok=True)
    return folder / f"{stage.name}.json"


def _is_done(stage: Stage) -> bool:
    if stage.name not in checkpoint_names():
        return False
    record = _record(stage)
    if not record.exists() or record.read_text("utf-8") != json.dumps(stage.arguments):
        raise LusterError(
            f"{stage.name} was made with other settings, so the budgets would not be equal. Repeat the "
            "earlier options, or choose another --prefix."
        )
    return True


def run_python(arguments: Sequence[str], what: str) -> None:
    """Its output goes to standard error, where progress belongs."""
    # -P keeps the working folder's modules from standing in for ours.
    with subprocess.Popen([sys.executable, "-P", *arguments], stdout=sys.__stderr__) as process:
        try:
            failed = process.wait()
        except KeyboardInterrupt:
            process.wait()  # Ctrl-C has reached it too, and it is saving
            raise
    if failed:
        raise LusterError(f"{what} stopped. Repeat the command to go on from there.")
