"""Turns the hidden states of one pass into as many of each task's choices as they can settle."""

import math
from collections.abc import Sequence
from itertools import islice
from typing import Any, NamedTuple

from luster.model.engine.drafts import Draft
from luster.model.engine.network import Network
from luster.model.engine.task import Task
from luster.model.walk import Choice, sample_text


class Reading(NamedTuple):
    """A sequence that was read to its end, and then through a draft."""

    tasks: list[Task]
    length: int  # without the draft
    draft: Draft
    first_row: int  # the hidden state of its last token; those of the draft follow


def make_choices(network: Network, hidden: Any, readings: Sequence[Reading], banned: list[int]) -> None:
    text = _TextLogits(network, hidden, readings, banned)
    asking = [(task, reading) for reading in readings for task in reading.tasks]
    while True:
        ready = [(task, reading, row) for task, reading in asking if (row := _row(task, reading)) is not None]
        if not ready:
            return
        options = [(task, row) for task, _, row in ready if task.walk.allowed]
        texts = [(task, row) for task, _, row in ready if not task.walk.allowed]
        choices = _choose_options(network, hidden, options) + text.choose(texts)
        for (task, _), choice in zip(options + texts, choices, strict=True):
            task.take(choice)
        asking = [(task, reading) for task, reading, _ in ready]


def _row(task: Task, reading: Reading) -> int | None:
    """The hidden state for a task's next choice, if the draft has been right so far."""
    added = task.walk.tokens[reading.length :]
    return (
        reading.first_row + len(added)
        if added == reading.draft.tokens[: len(added)] and task.goes_on()
        else None
    )


def _choose_options(network: Network, hidden: Any, asking: list[tuple[Task, int]]) -> list[Choice]:
    if not asking:
        return []
    allowed = [task.walk.allowed or () for task, _ in asking]
    rows = [row for (_, row), tokens in zip(asking, allowed, strict=True) for _ in tokens]
    logits = iter(
        (network.head[[token for tokens in allowed for token in tokens]] * hidden[rows]).sum(1).tolist()
    )
    return [
        task.walk.choose_option(list(islice(logits, len(tokens))))
        for (task, _), tokens in zip(asking, allowed, strict=True)
    ]


class _TextLogits:
    """Reading the output matrix costs far more than a row of it, so every row that may be needed is
    multiplied the first time that one is."""

    def __init__(self, network: Network, hidden: Any, readings: Sequence[Reading], banned: list[int]) -> None:
        self._network, self._hidden, self._readings, self._banned = network, hidden, readings, banned
        self._places: dict[int, int] = {}

    def choose(self, asking: list[tuple[Task, int]]) -> list[Choice]:
        if any(row not in self._places for _, row in asking):
            self._multiply({row for _, row in asking})
        choices = [Choice(self._likeliest[self._places[row]], math.nan) for _, row in asking]
        if sampled := [index for index, (task, _) in enumerate(asking) if task.walk.asks[0].temperature]:
            walks = [asking[index][0].walk for index in sampled]
            logits = self._logits[[self._places[asking[index][1]] for index in sampled]]
            for index, choice in zip(sampled, sample_text(logits, walks), strict=True):
                choices[index] = choice
        return choices

    def _multiply(self, rows: set[int]) -> None:
        for reading in self._readings:
            rows |= {
                reading.first_row + at for at, guess in enumerate(reading.draft.guesses) if guess.in_text
            }
        self._places = {row: place for place, row in enumerate(rows)}
        self._logits = self._network.logits(self._hidden[list(self._places)])
        self._logits[:, self._banned] = -math.inf
        self._likeliest = self._logits.argmax(1).tolist()
