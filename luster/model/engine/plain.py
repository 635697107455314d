"""For any other architecture: jobs take turns at the model's own forward pass, a choice at a time."""

from collections import deque
from collections.abc import Mapping

import torch
from transformers import PreTrainedModel

from luster.model.engine.task import Task
from luster.model.reference import Reader, context_length

_AT_ONCE = 8  # each holds a cache of its own


class PlainScheduler:
    def __init__(self, model: PreTrainedModel) -> None:
        self.context_length = context_length(model)
        self._model = model
        self._waiting: deque[Task] = deque()
        self._running: dict[Task, Reader] = {}

    @property
    def busy(self) -> bool:
        return bool(self._running or self._waiting)

    def add(self, task: Task) -> None:
        self._waiting.append(task)

    def refresh(self, weights: Mapping[str, torch.Tensor]) -> None:
        for name, weight in weights.items():
            self._model.get_parameter(name).detach().copy_(weight)
        self._running = {task: Reader(self._model) for task in self._running}

    def step(self) -> None:
        while self._waiting and len(self._running) < _AT_ONCE:
            self._running[self._waiting.popleft()] = Reader(self._model)
        for task in filter(Task.goes_on, self._running):
            try:
                task.take(self._running[task].choose(task.walk))
            except Exception as error:
                task.end(error)
        self._running = {task: reader for task, reader in self._running.items() if task.goes_on()}
