"""What both trainers need: a resumable run, and several processes."""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator
from filelock import FileLock, Timeout

from luster.home import home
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
    """The saved progress of the training that will make the checkpoint `name`."""

    def __init__(self, name: str, identity: dict[str, Any], accelerator: Accelerator) -> None:
        require_free_name(name)
        self.name, self.identity, self._is_main = name, identity, accelerator.is_main_process
        self.folder: Path = home() / "runs" / name
        self.folder.mkdir(parents=True, exist_ok=True)
        self._file = self.folder / "progress.pt"
        self._lock = FileLock(self.folder / "lock", timeout=0)
        try:
            if self._is_main:
                self._lock.acquire()
        except Timeout:
            raise LusterError(f"Another process is already training {name}.") from None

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
        if self._is_main:
            partial = self._file.with_suffix(".partial")
            with partial.open("wb") as file:
                torch.save({"identity": self.identity, "progress": progress}, file)
                os.fsync(file.fileno())
            partial.replace(self._file)

    def close(self, finished: bool) -> None:
        self._lock.release()
        if self._is_main and (finished or not self._file.exists()):
            shutil.rmtree(self.folder)
