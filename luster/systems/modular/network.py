"""The act-level policy. It answers the turn format's questions about actions and conduct, with no words."""

import math
from collections.abc import Sequence
from pathlib import Path
from random import Random
from typing import NamedTuple, Self

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from luster.model import turn_format
from luster.model.script import Answer, Ask
from luster.model.steps import Steps
from luster.systems.modular.situation import FEATURES, Situation
from luster.types import Sampling, Turn

POLICY_FILE = "policy.safetensors"
WIDTH = 128
_OPTIONS = {option: at for at, option in enumerate(turn_format.decision_options())}
# It reads the situation, and the options that it has already taken in this turn.
_INPUTS = {name: at for at, name in enumerate((*FEATURES, *_OPTIONS))}


class Choice(NamedTuple):
    inputs: list[int]
    allowed: list[int]
    taken: int


class Decided(NamedTuple):
    turn: Turn
    choices: list[Choice]
    log_probabilities: list[float]
    of_acts: list[bool]


def as_choices(situation: Situation, answered: Sequence[tuple[Ask, str]]) -> list[Choice]:
    said = [option for _, option in answered]
    return [
        Choice(_inputs(situation, said[:at]), _allowed(ask), _OPTIONS[option])
        for at, (ask, option) in enumerate(answered)
    ]


def _inputs(situation: Situation, said: Sequence[str]) -> list[int]:
    return [_INPUTS[name] for name in (*situation.features, *said)]


def _allowed(ask: Ask) -> list[int]:
    return [_OPTIONS[option] for option in ask.options]


def _many_hot(rows: Sequence[list[int]], width: int) -> Tensor:
    hot = torch.zeros(len(rows) * width, dtype=torch.bool)
    hot[torch.tensor([number * width + at for number, row in enumerate(rows) for at in row])] = True
    return hot.view(len(rows), width)


def as_tensors(choices: Sequence[Choice]) -> tuple[Tensor, Tensor, Tensor]:
    inputs, allowed, taken = zip(*choices, strict=True)
    return _many_hot(inputs, len(_INPUTS)), _many_hot(allowed, len(_OPTIONS)), torch.tensor(taken)


class ActNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.body = nn.Sequential(
            nn.Linear(len(_INPUTS), WIDTH), nn.GELU(), nn.Linear(WIDTH, WIDTH), nn.GELU()
        )
        self.head = nn.Linear(WIDTH, len(_OPTIONS))

    @classmethod
    def load(cls, folder: Path) -> Self:
        network = cls()
        network.load_state_dict(load_file(folder / POLICY_FILE))
        return network

    def save(self, folder: Path) -> None:
        save_file({name: weights.cpu() for name, weights in self.state_dict().items()}, folder / POLICY_FILE)

    def forward(self, inputs: Tensor, allowed: Tensor) -> tuple[Tensor, Tensor]:
        """The logits [choices, options], and the hidden states [choices, WIDTH]."""
        device = self.head.weight.device
        hidden = self.body(inputs.to(device, torch.float32))
        return self.head(hidden).masked_fill(~allowed.to(device), -math.inf), hidden

    @torch.no_grad()
    def decide(
        self, situations: Sequence[Situation], steps: Steps, sampling: Sampling, seeds: Sequence[int]
    ) -> list[Decided]:
        """Actions and conduct for each situation. All take their next choice in one pass."""
        scripts = [turn_format.decide(situation.turn, steps, sampling) for situation in situations]
        decided = [Decided(situation.turn, [], [], []) for situation in situations]
        said: list[list[str]] = [[] for _ in situations]
        draws = [Random(seed) for seed in seeds]
        asking = {at: next(script)[0] for at, script in enumerate(scripts)}
        while asking:
            posed = [
                Choice(_inputs(situations[at], said[at]), _allowed(ask), 0) for at, ask in asking.items()
            ]
            logits, _ = self(*as_tensors(posed)[:2])
            tempered = (logits / (sampling.action_temperature or 1)).softmax(-1).tolist()
            rows = zip(list(asking.items()), posed, logits.softmax(-1).tolist(), tempered, strict=True)
            for (at, ask), choice, plain, shares in rows:
                weights = [shares[option] for option in choice.allowed]
                place = weights.index(max(weights))
                if sampling.action_temperature:
                    [place] = draws[at].choices(range(len(weights)), weights)
                said[at].append(ask.options[place])
                decided[at].choices.append(choice._replace(taken=choice.allowed[place]))
                decided[at].log_probabilities.append(math.log(weights[place]))
                decided[at].of_acts.append(ask.step == "act")
                answer = Answer(said[at][-1], {option: plain[_OPTIONS[option]] for option in ask.options})
                try:
                    [asking[at]] = scripts[at].send((answer,))
                except StopIteration as finished:
                    decided[at] = decided[at]._replace(turn=finished.value)
                    del asking[at]
        return decided
