"""What the trainers need: a resumable run that shows as a job, and several processes."""

import os
import shutil
import time
from collections.abc import Iterable, Mapping
from typing import Any

import torch
from accelerate import Accelerator

from luster.jobs.files import run_folder
from luster.jobs.pausing import paused_seconds
from luster.jobs.reporting import Reporter
from luster.jobs.samples import Answer
from luster.model.checkpoints import require_free_name
from luster.model.hardware import best_device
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
        require_free_name(name)
        self.name, self.identity, self.folder = name, identity, run_folder(name)
        self._file = self.folder / "progress.pt"
        self._job = Reporter(name) if accelerator.is_main_process else None
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            resumed = self.resume() is not None  # a refusal must leave the job's recorded command as it is
            if self._job:
                self._job.begin("Preparing", "training", afresh=not resumed)
        except BaseException:
            self.close(finished=False)
            raise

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
            partial = self._file.with_suffix(".partial")
            with partial.open("wb") as file:
                torch.save({"identity": self.identity, "progress": progress}, file)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(self._file)
            self._job.note(restarts=0)

    @staticmethod
    def clock() -> float:
        """Seconds, without those spent paused, so that chatting does not use up a run's minutes."""
        return time.monotonic() - paused_seconds()

    def activity(self, words: str) -> None:
        """Name a long stretch that has no steps."""
        if self._job:
            self._job.note(activity=words)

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
