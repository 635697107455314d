"""What the trainers need: a resumable run that shows as a job, and several processes."""

import shutil
import sys
import time
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Self

import click
import torch
from accelerate import Accelerator

from luster.atomic import replacing
from luster.jobs.files import run_folder
from luster.jobs.pausing import paused_seconds
from luster.jobs.reporting import Reporter
from luster.jobs.samples import Answer
from luster.model.hardware import best_device
from luster.progress import progress as show_progress
from luster.systems.registry import require_new_name
from luster.types import LusterError


def start_accelerator() -> Accelerator:
    return Accelerator(cpu=best_device().type == "cpu")


def average_gradients(accelerator: Accelerator, parameters: Iterable[torch.nn.Parameter]) -> None:
    """By hand, because the packed forward pass does not go through a DistributedDataParallel wrapper."""
    if accelerator.num_processes > 1:
        parameters = list(parameters)
        gradients = [torch.zeros_like(p) if p.grad is None else p.grad for p in parameters]
        mean = accelerator.reduce(torch.cat([gradient.flatten() for gradient in gradients]), "mean")
        for parameter, part in zip(parameters, mean.split([p.numel() for p in parameters]), strict=True):
            parameter.grad = part.view_as(parameter)


class Run:
    """The training that will make the checkpoint `name`: its saved progress, and its job.

    Until it is closed, the process pauses while the app has replies to write, and the job's stop button
    raises KeyboardInterrupt. Only the main process saves and reports.
    """

    def __init__(self, name: str, identity: dict[str, Any], accelerator: Accelerator) -> None:
        require_new_name(name)
        self.name, self.identity, self.folder = name, identity, run_folder(name)
        self._file, self._accelerator = self.folder / "progress.pt", accelerator
        self._job = Reporter(name) if accelerator.is_main_process else None
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            resumed = self.resume() is not None  # a refusal must leave the job's recorded command as it is
            if self._job:
                self._job.begin("Preparing", "training", afresh=not resumed)
        except BaseException:
            self.close(finished=False)
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self.close(finished=kind is None)
        if kind is KeyboardInterrupt and self._job and self._file.exists():
            click.echo(f"\nRepeat the command to resume {self.name} from its last save.", err=True, nl=False)

    def resume(self) -> dict[str, Any] | None:
        if not self._file.exists():
            return None
        saved = torch.load(self._file, map_location="cpu")
        if changed := [key for key, value in self.identity.items() if saved["identity"].get(key) != value]:
            raise LusterError(
                f"An unfinished run of {self.name} has a different {', '.join(changed)}. Repeat its command "
                f"to resume it, choose another name, or delete {self.folder}."
            )
        return saved["progress"]

    def save(self, progress: dict[str, Any]) -> None:
        if self._job:
            with replacing(self._file) as draft, draft.open("wb") as file:
                torch.save({"identity": self.identity, "progress": progress}, file)
            self._job.note(restarts=0)

    @staticmethod
    def clock() -> float:
        """Seconds, without those spent paused, so that chatting does not use up a run's minutes."""
        return time.monotonic() - paused_seconds()

    def seconds_since(self, began: float) -> float:
        """The mean over the processes, so that they all stop at the same step."""
        took = torch.tensor(self.clock() - began, device=self._accelerator.device)
        return self._accelerator.reduce(took, "mean").item()

    def activity(self, words: str) -> AbstractContextManager[object]:
        """Around a long stretch that prints nothing. A terminal gets a clock, which would flood a log."""
        if self._job:
            self._job.note(activity=words)
        return show_progress(words) if self._job and sys.stderr.isatty() else nullcontext()

    def report(self, step: int, progress: float, figures: Mapping[str, Any]) -> None:
        """After each step. `progress` runs from 0 to 1, and each number in `figures` gets a curve."""
        if self._job:
            self._job.step(step, progress, figures)

    def sample(self, answer: Answer) -> None:
        """Before each step. The first call, and then one now and again, answers the sample conversations."""
        if self._job:
            self._job.sample(answer)

    def close(self, finished: bool) -> None:
        if self._job:
            if finished or not self._file.exists():
                shutil.rmtree(self.folder, ignore_errors=True)
            self._job.close(finished)
