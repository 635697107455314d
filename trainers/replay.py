"""Off-policy experience: a reservoir to keep it in, and the importance weights of equation 27."""

import random
from dataclasses import dataclass, field, replace
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor

from luster.systems.policy import Policy
from trainers.practice import Rewarded

Item = TypeVar("Item")


@dataclass
class Reservoir(Generic[Item]):
    """Everything that was ever offered has the same chance of being held."""

    size: int
    seed: int
    items: list[Item] = field(default_factory=list)
    offered: int = 0

    def offer(self, item: Item) -> None:
        self.offered += 1
        if len(self.items) < self.size:
            self.items.append(item)
        elif (place := random.Random(f"{self.seed} {self.offered}").randrange(self.offered)) < self.size:
            self.items[place] = item


def importance_weight(now: Tensor, then: Tensor, of_acts: Tensor, clip: float) -> float:
    """From the log-probabilities of one answer's choices."""
    return float((now - then)[of_acts].sum().exp().clamp(1 - clip, 1 + clip))


@torch.no_grad()
def replayed(policy: Policy[Any], lesson: Rewarded, clip: float) -> Rewarded:
    """An old lesson as if just sampled: PPO's ratios start from 1, and the rewards are weighted."""
    group, rewards = lesson
    scored = policy.score(group).log_probabilities.cpu().split(group.lengths)
    pairs = list(zip(group.samples, scored, strict=True))
    weights = (importance_weight(now, each.log_probabilities, each.of_acts, clip) for each, now in pairs)
    return Rewarded(
        replace(group, samples=tuple(replace(each, log_probabilities=now) for each, now in pairs)),
        [weight * reward for weight, reward in zip(weights, rewards, strict=True)],
    )
