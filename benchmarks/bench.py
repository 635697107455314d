"""What a row of the benchmark is given, and what it reports."""

import random
import socket
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import torch

from luster.corpus.reading import read_corpus
from luster.corpus.scripted import scripted_dialogue
from luster.model.checkpoints import Checkpoint
from luster.model.hardware import best_device
from luster.types import Dialogue
from luster.world.venues import load_venues

Value = TypeVar("Value")
LOOPBACK = "127.0.0.1"
_SCRIPTED_DIALOGUES = 600


@dataclass(frozen=True)
class Figure:
    name: str
    value: float | None  # None if it was not measured, and the note says why
    unit: str  # a rate ends in "/s"; of anything else, less is better
    baseline: str
    baseline_value: float | None
    must: float | None = None  # for the ratio
    aim: float | None = None
    note: str = ""

    @property
    def ratio(self) -> float | None:
        """How many times better than the baseline."""
        if not self.value or not self.baseline_value:
            return None
        return (
            self.value / self.baseline_value if self.unit.endswith("/s") else self.baseline_value / self.value
        )


@dataclass(frozen=True)
class Bench:
    checkpoint: Checkpoint
    data: Path | None  # a corpus
    split: str
    seed: int
    scale: float  # of the amount of work
    llama_server: Path | None
    llama_slots: int = 16
    generate_batch: int | None = None

    @property
    def device(self) -> torch.device:
        return best_device()

    @property
    def inputs(self) -> str:
        return f"{self.split} dialogues" if self.data else "scripted dialogues"

    @cached_property
    def dialogues(self) -> list[Dialogue]:
        """In an order that the seed fixes. Without a corpus, those of the scripted user and agent."""
        generator = random.Random(self.seed)
        if not self.data:
            return [scripted_dialogue(load_venues(), generator) for _ in range(_SCRIPTED_DIALOGUES)]
        [dialogues] = read_corpus(self.data, self.split, needs=("states", "acts"))
        return generator.sample(dialogues, len(dialogues))

    def scaled(self, count: int) -> int:
        return max(round(count * self.scale), 1)


def timed(work: Callable[[], Value]) -> tuple[float, Value]:
    """The seconds that it took, including whatever it left for a GPU to finish, and its result."""
    _synchronise()
    start, result = time.perf_counter(), work()
    _synchronise()
    return time.perf_counter() - start, result


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind((LOOPBACK, 0))
        return probe.getsockname()[1]


def _synchronise() -> None:
    if best_device().type != "cpu":
        torch.accelerator.synchronize()
