"""A job's script, followed token by token. Every decoder goes through it and only supplies logits."""

import math
import random
from collections.abc import Generator, Sequence
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import Any, Generic, NamedTuple

import numpy as np
import torch

from luster.model.script import Answer, Ask, Decision, Job, Result, Transcript
from luster.model.vocabulary import Vocabulary
from luster.types import LusterError


class Choice(NamedTuple):
    token: int
    log_probability: float
    shares: Sequence[float] = ()  # of each allowed token, at temperature 1


@dataclass
class Trie:
    options: list[str] = field(default_factory=list)  # those that pass through this node
    branches: dict[int, "Trie"] = field(default_factory=dict)


@lru_cache(maxsize=2048)
def option_trie(options: tuple[str, ...], spellings: tuple[tuple[int, ...], ...]) -> Trie:
    root = Trie()
    for option, tokens in dict(zip(options, spellings, strict=True)).items():
        node = root
        for token in tokens:
            node.options.append(option)
            node = node.branches.setdefault(token, Trie())
        node.options.append(option)
    return root


class Walk(Generic[Result]):
    """Lays down cues and forced tokens, and stops wherever the model has a choice, or at the end."""

    def __init__(self, job: Job[Result], vocabulary: Vocabulary, context_length: int) -> None:
        self.job, self.vocabulary, self.context_length = job, vocabulary, context_length
        self.tokens = list(job.prefix)
        self.asks: tuple[Ask, ...] = ()  # the one being answered, then the rest of its form
        self.answer_start = 0
        self.node: Trie | None = None  # where an option has got to; None in free text
        self.allowed: tuple[int, ...] | None = None
        self.transcript: Transcript[Result] | None = None
        self._decisions: list[Decision] = []
        self._steps = self._follow_script()
        next(self._steps, None)
        self._require_room()

    def take(self, choice: Choice) -> None:
        ask = self.asks[0]
        self._decisions.append(
            Decision(len(self.tokens), ask.step, self.allowed, ask.temperature, choice.log_probability)
        )
        self.tokens.append(choice.token)
        self._choice = choice
        next(self._steps, None)
        self._require_room()

    def draws(self) -> tuple[float, float]:
        """The next token's random numbers, tied to its position so that no batch or guess can shift them."""
        generator = random.Random(f"{self.job.seed} {len(self.tokens)}")
        return generator.random(), generator.random()

    def choose_option(self, logits: Sequence[float]) -> Choice:
        """Pick among `allowed`, given their logits."""
        assert self.allowed is not None
        shares, temperature = _softmax(logits, 1.0), self.asks[0].temperature
        if temperature == 0:
            return Choice(self.allowed[shares.index(max(shares))], math.nan, shares)
        weights = _softmax(logits, temperature)
        [index] = random.Random(self.draws()[0]).choices(range(len(weights)), weights)
        return Choice(self.allowed[index], math.log(weights[index]), shares)

    def trie(self, ask: Ask) -> Trie:
        return option_trie(ask.options, tuple(map(self.vocabulary.encode, ask.options)))

    def _require_room(self) -> None:
        if len(self.tokens) > self.context_length:
            raise LusterError(
                f"The conversation is longer than the {self.context_length:,} tokens that this model can "
                "read. Start a new one."
            )

    def _follow_script(self) -> Generator[None, None, None]:
        answers: tuple[Answer, ...] | None = None
        while True:
            try:
                form = next(self.job.script) if answers is None else self.job.script.send(answers)
            except StopIteration as finished:
                self.transcript = Transcript(finished.value, tuple(self.tokens), tuple(self._decisions))
                return
            answers = ()
            for index, ask in enumerate(form):
                self.tokens += self.vocabulary.encode(ask.cue)
                self.asks, self.answer_start = form[index:], len(self.tokens)
                answers += ((yield from self._option(ask) if ask.options else self._free_text(ask)),)

    def _option(self, ask: Ask) -> Generator[None, None, Answer]:
        node, reached, probabilities = self.trie(ask), 1.0, {}
        while node.branches:
            if len(node.branches) == 1:
                self.tokens += node.branches
            else:
                self.node, self.allowed = node, tuple(node.branches)
                yield
                shares = dict(zip(node.branches, self._choice.shares, strict=True))
                for token, branch in node.branches.items():
                    if len(branch.options) == 1:
                        probabilities[branch.options[0]] = reached * shares[token]
                reached *= shares[self.tokens[-1]]
            node = node.branches[self.tokens[-1]]
        return Answer(node.options[0], probabilities | {node.options[0]: reached})

    def _free_text(self, ask: Ask) -> Generator[None, None, Answer]:
        self.node = self.allowed = None
        for _ in range(ask.limit):
            yield
            if self.tokens[-1] == self.vocabulary.end:
                break
            if ask.on_text:
                # A token can stop in the middle of a character.
                ask.on_text(self.vocabulary.decode(self.tokens[self.answer_start :]).rstrip("\ufffd"))
        else:
            self.tokens.append(self.vocabulary.end)
        return Answer(self.vocabulary.decode(self.tokens[self.answer_start : -1]))


def common_length(first: Sequence[int], second: Sequence[int]) -> int:
    differences = (at for at, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differences, min(len(first), len(second)))


def _softmax(logits: Sequence[float], temperature: float) -> list[float]:
    top = max(logits)
    weights = [math.exp((logit - top) / temperature) for logit in logits]
    total = sum(weights)
    return [weight / total for weight in weights]


def sample_text(logits: Any, walks: Sequence[Walk[Any]]) -> list[Choice]:
    """Each walk's next token, from torch or numpy `logits` [walks, vocabulary] with banned tokens at -inf.

    It draws a block of the vocabulary and then a token in it: rounding noise would move a single draw
    among the many rare tokens.
    """
    arrays: Any = torch if isinstance(logits, torch.Tensor) else np
    numbers = [(1 / walk.asks[0].temperature, *walk.draws()) for walk in walks]
    sharpness, *points = arrays.asarray(numbers, dtype=logits.dtype, device=logits.device).T[..., None]
    block = _block_size(logits.shape[1])
    weights = arrays.exp((logits - arrays.amax(logits, 1)[:, None]) * sharpness).reshape(
        len(walks), -1, block
    )
    rows, masses = list(range(len(walks))), weights.sum(2)
    blocks = _draw(masses, points[0])
    offsets = _draw(weights[rows, blocks], points[1])
    chosen = arrays.log(weights[rows, blocks, offsets] / masses.sum(1))
    return [Choice(*pair) for pair in zip((blocks * block + offsets).tolist(), chosen.tolist(), strict=True)]


@cache
def _block_size(vocabulary_size: int) -> int:
    return next(size for size in range(256, 0, -1) if vocabulary_size % size == 0)


def _draw(weights: Any, points: Any) -> Any:
    totals = weights.cumsum(1)
    # Keeping the point strictly inside the total means that a weight of zero is never landed on.
    return (totals < points.clip(1e-7, 1 - 1e-6) * totals[:, -1:]).sum(1)
