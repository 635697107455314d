"""A modular system as a Policy. Only the act-level network is trained.

Given Overheard conversations it trains on acts: it is told what the user meant, and its replies are put in
set words. Given plain ones it trains through the whole loop, tracker and generator included.
"""

import copy
from collections.abc import Sequence
from dataclasses import replace
from random import Random
from typing import Any

import torch

from luster.grounding.wording import say
from luster.model.checkpoints import Checkpoint, register_child
from luster.systems.luster import finish
from luster.systems.modular.network import WIDTH, Choice, as_tensors
from luster.systems.modular.situation import Overheard, Situation, as_meant
from luster.systems.modular.system import Modular
from luster.systems.policy import Group, Sample, Scores
from luster.types import Conversation, Sampling, Turn

# The simulated user and the referee read conduct and facts from words.
_CONDUCT_WORDS = {
    "compassionate": "I understand. ",
    "apologetic": "I'm sorry. ",
    "enthusiastic": "Great! ",
    "appreciative": "Thank you. ",
}


class ActPolicy:
    """A sample's trace is its choices, and a group's is their temperature."""

    width = WIDTH

    def __init__(self, parent: Checkpoint, device: torch.device, *adapter_sizes: float) -> None:
        self._parent, self._system = parent, Modular(parent)
        self.model = self._system.policy.to(device)
        self._start = copy.deepcopy(self.model).requires_grad_(False)

    def sample(
        self, conversations: Sequence[Conversation], count: int, sampling: Sampling, seed: int
    ) -> list[Group[Any]]:
        situations, seeds = self._observe(conversations, sampling), Random(seed)
        places = [at for at in situations for _ in range(count)]
        decisions = self.model.decide(
            [situations[at] for at in places],
            self._system.steps,
            sampling,
            [seeds.getrandbits(62) for _ in places],
        )
        turns = self._worded(conversations, places, [each.turn for each in decisions], sampling)
        samples = [
            Sample(turn, torch.tensor(each.log_probabilities), torch.tensor(each.of_acts), each.choices)
            for turn, each in zip(turns, decisions, strict=True)
        ]
        return [
            Group[Any](conversations[at], tuple(samples[first : first + count]), sampling.action_temperature)
            for at, first in zip(situations, range(0, len(samples), count), strict=True)
        ]

    def score(self, group: Group[Any], start: bool = False) -> Scores:
        choices: list[Choice] = [choice for sample in group.samples for choice in sample.trace]
        inputs, allowed, taken = as_tensors(choices)
        logits, hidden = (self._start if start else self.model)(inputs, allowed)
        logs = (logits / group.shared).log_softmax(-1)
        entropies = torch.special.entr(logs.detach().exp()).sum(-1)
        return Scores(logs[range(len(taken)), taken], entropies, hidden, logs.new_zeros(0))

    def register(self, name: str, training: dict[str, Any]) -> Checkpoint:
        return register_child(name, self.model.save, self._parent, training)

    def close(self) -> None:
        """Its language models may be another system's too, so they are left running."""

    def _observe(self, conversations: Sequence[Conversation], sampling: Sampling) -> dict[int, Situation]:
        system = self._system
        meant = {
            at: as_meant(system.venues, each, system.steps, sampling.paper_mode)
            for at, each in enumerate(conversations)
            if isinstance(each, Overheard)
        }
        return meant or system.observe(conversations, sampling)[0]

    def _worded(
        self, conversations: Sequence[Conversation], places: list[int], turns: list[Turn], sampling: Sampling
    ) -> list[Turn]:
        """The generator is greedy here, so that rewards differ only by what the policy chose."""
        keys = [(at, turn.actions, turn.conduct) for at, turn in zip(places, turns, strict=True)]
        distinct, system = dict(zip(keys, turns, strict=True)), self._system
        if any(isinstance(each, Overheard) for each in conversations):
            worded = {key: _in_set_words(turn) for key, turn in distinct.items()}
        else:
            greedy = replace(sampling, response_temperature=0)
            jobs = {key: system.word(conversations[key[0]], turn, greedy) for key, turn in distinct.items()}
            worded = {
                key: finish(system.venues, conversations[key[0]], job.result().result, sampling)
                for key, job in jobs.items()
            }
        return [worded[key] for key in keys]


def _in_set_words(turn: Turn) -> Turn:
    text = _CONDUCT_WORDS.get(turn.conduct or "", "") + say(turn.actions or ())
    return replace(turn, draft=text, response=text)
