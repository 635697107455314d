"""Turns the hidden states of one pass into as many of each task's choices as they can settle."""

import math
from collections.abc import Sequence
from itertools import islice
from typing import Any, NamedTuple

from luster.model.engine.drafts import Draft
from luster.model.engine.network import Network
from luster.model.engine.task import Task
from luster.model.walk import Choice, sample_text

_ROWS_AHEAD = 6


class Reading(NamedTuple):
    """A sequence that was read to its end, and then through a draft."""

    tasks: list[Task]
    length: int  # without the draft
    draft: Draft
    first_row: int  # the hidden state of its last token; those of the draft follow


class Question(NamedTuple):
    """A task's next choice, and the hidden state that answers it."""

    task: Task
    reading: Reading
    row: int


def make_choices(network: Network, hidden: Any, readings: Sequence[Reading], banned: list[int]) -> None:
    text = _TextLogits(network, hidden, banned)
    questions = [Question(task, reading, reading.first_row) for reading in readings for task in reading.tasks]
    while questions:
        options = [question for question in questions if question.task.walk.allowed]
        texts = [question for question in questions if not question.task.walk.allowed]
        if options:  # they are cheap, and may rule out rows of text
            answered, choices, questions = options, _choose_options(network, hidden, options), texts
        else:
            answered, choices, questions = texts, text.choose(texts), []
        for (task, reading, _), choice in zip(answered, choices, strict=True):
            task.take(choice)
            added = task.walk.tokens[reading.length :]
            if added == reading.draft.tokens[: len(added)] and task.goes_on():
                questions.append(Question(task, reading, reading.first_row + len(added)))


def _choose_options(network: Network, hidden: Any, questions: list[Question]) -> list[Choice]:
    walks = [question.task.walk for question in questions]
    tokens = [token for walk in walks for token in walk.allowed or ()]
    rows = [question.row for question in questions for _ in question.task.walk.allowed or ()]
    logits = iter((network.head[tokens] * hidden[rows]).sum(1).tolist())
    return [walk.choose_option(list(islice(logits, len(walk.allowed or ())))) for walk in walks]


class _TextLogits:
    """Reading the output matrix costs far more than one more row, so a draft's next few rows go along."""

    def __init__(self, network: Network, hidden: Any, banned: list[int]) -> None:
        self._network, self._hidden, self._banned = network, hidden, banned
        self._places: dict[int, int] = {}

    def choose(self, questions: list[Question]) -> list[Choice]:
        if any(question.row not in self._places for question in questions):
            self._multiply(questions)
        walks = [question.task.walk for question in questions]
        places = [self._places[question.row] for question in questions]
        choices = [Choice(self._likeliest[place], math.nan) for place in places]
        if sampled := [index for index, walk in enumerate(walks) if walk.asks[0].temperature]:
            logits = self._logits[[places[index] for index in sampled]]
            drawn = sample_text(logits, [walks[index] for index in sampled])
            for index, choice in zip(sampled, drawn, strict=True):
                choices[index] = choice
        return choices

    def _multiply(self, questions: list[Question]) -> None:
        rows = set()
        for _, reading, row in questions:
            guesses = enumerate(reading.draft.guesses, reading.first_row)
            later = (at for at, guess in guesses if at > row and guess.in_text)
            rows |= {row, *islice(later, _ROWS_AHEAD - 1)}
        self._places = {row: place for place, row in enumerate(rows)}
        self._logits = self._network.logits(self._hidden[list(self._places)])
        self._logits[:, self._banned] = -math.inf
        self._likeliest = self._logits.argmax(1).tolist()
