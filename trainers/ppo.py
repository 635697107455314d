"""Token-level PPO, for any Policy and any reward source.

An episode is one answer: its actions, conduct and response. This follows appendix A.2 of the LUSTER
paper, except that:

- the KL penalty is to the starting model, as in UGRO; the paper's, to the previous policy, is a setting;
- rewards are centred within a group but not divided by its spread, which would blow a learned reward's
  noise up to the size of its signal;
- the value head reads the starting model's hidden states, so that fitting it cannot disturb the policy;
- the emotion, domain and state steps are held to the starting model by an exact KL term.
"""

import math
import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from accelerate import Accelerator
from accelerate.utils import gather_object
from torch import Tensor, nn

from luster.systems.policy import Group, Policy
from trainers.practice import Figures, Rewarded
from trainers.rl_settings import Settings
from trainers.runs import average_gradients


def token_rewards(reward: float, log_ratios: Tensor, kl_weight: float) -> Tensor:
    """Each choice pays for its log-ratio to the starting model, and the last one earns the reward."""
    rewards = -kl_weight * log_ratios
    rewards[-1] += reward
    return rewards


def generalised_advantages(rewards: Tensor, values: Tensor, discount: float, decay: float) -> Tensor:
    """Equation A.6. The value after the last choice is 0."""
    errors = rewards + discount * nn.functional.pad(values[1:], (0, 1)) - values
    advantages, later = [], 0.0
    for error in reversed(errors.tolist()):
        later = error + discount * decay * later
        advantages.append(later)
    return rewards.new_tensor(advantages[::-1])


def clipped_loss(log_ratios: Tensor, advantages: Tensor, clip: float) -> Tensor:
    """The first term of equation A.5, negated, for each choice."""
    ratios = log_ratios.exp()
    return -torch.minimum(ratios * advantages, ratios.clamp(1 - clip, 1 + clip) * advantages)


def sampled_kl(log_ratios: Tensor) -> Tensor:
    """An unbiased, never negative estimate of KL(old || new), from log(new / old) of old's samples."""
    return log_ratios.expm1() - log_ratios


def exact_kl(start: Tensor, now: Tensor) -> Tensor:
    """KL(start || now), summed over log-distributions that share their masks."""
    return (start.exp() * (start - now).masked_fill(start.isneginf(), 0)).sum()


def explained_variance(values: Tensor, returns: Tensor) -> float:
    return float(1 - (returns - values).var() / returns.var().clamp(min=1e-12))


@dataclass
class Experience:
    """A group, ready to learn from. Its turns lie end to end."""

    group: Group[Any]
    sampled: Tensor  # [choices] log-probabilities
    advantages: Tensor  # [choices]
    values: Tensor  # [choices]
    returns: Tensor  # [choices]
    features: Tensor  # [choices, width]
    tracking: Tensor  # the starting model's


class PPO:
    def __init__(self, policy: Policy[Any], settings: Settings, accelerator: Accelerator) -> None:
        self.policy, self.settings, self.accelerator = policy, settings, accelerator
        self.trained = {name: each for name, each in policy.model.named_parameters() if each.requires_grad}
        self.device = accelerator.device
        self.value_head = nn.Linear(policy.width, 1, device=self.device)
        for parameter in self.value_head.parameters():
            nn.init.zeros_(parameter)
        self.optimizer = torch.optim.Adam(self.trained.values(), settings.learning_rate)
        self.value_optimizer = torch.optim.Adam(self.value_head.parameters(), settings.value_learning_rate)
        self._figures: Figures = defaultdict(list)

    def learn(self, lessons: Sequence[Rewarded], seed: int, done: float = 0.0) -> Figures:
        """Update the policy, with that share of the run `done`.

        Every process must call it at each step, if only with no lessons.
        """
        if self.settings.anneal:
            self.optimizer.param_groups[0]["lr"] = self.settings.learning_rate * (1 - done)
        self._figures = defaultdict(list)
        experiences = [self._experience(*each) for each in lessons]
        if experiences:
            advantages = torch.cat([each.advantages for each in experiences])
            for each in experiences:
                each.advantages = (each.advantages - advantages.mean()) / (advantages.std() + 1e-6)
        self._fit_values(experiences)
        answers = max(gather_object([sum(len(each.group.samples) for each in experiences)]))
        updates = math.ceil(answers / self.settings.batch_size)
        shuffler = random.Random(seed)
        for _ in range(self.settings.epochs):
            shuffler.shuffle(experiences)
            for part in range(updates):
                self._update(experiences[part::updates])
        return self._figures

    @torch.no_grad()
    def _experience(self, group: Group[Any], rewards: list[float]) -> Experience:
        settings = self.settings
        start = self.policy.score(group, start=True)
        features = nn.functional.normalize(start.features.float(), dim=-1)
        values = self.value_head(features).squeeze(-1)
        sampled = torch.cat([sample.log_probabilities for sample in group.samples]).to(self.device)
        lengths = group.lengths
        log_ratios = (sampled - start.log_probabilities).split(lengths)
        self._figures["kl"] += [float(each.sum()) for each in log_ratios]
        advantages = torch.cat(
            [
                generalised_advantages(
                    token_rewards(reward, ratios, settings.kl_weight),
                    turn_values,
                    settings.discount,
                    settings.gae_lambda,
                )
                for reward, ratios, turn_values in zip(
                    rewards, log_ratios, values.split(lengths), strict=True
                )
            ]
        )
        return Experience(group, sampled, advantages, values, advantages + values, features, start.tracking)

    def _fit_values(self, experiences: Sequence[Experience]) -> None:
        if experiences:
            features = torch.cat([each.features for each in experiences])
            returns = torch.cat([each.returns for each in experiences])
            values = torch.cat([each.values for each in experiences])
            self._figures["explained_variance"].append(explained_variance(values, returns))
        # A process with nothing to learn from still takes part in every average of gradients.
        for _ in range(self.settings.value_steps):
            if experiences:
                nn.functional.mse_loss(self.value_head(features).squeeze(-1), returns).backward()
            self._descend(self.value_optimizer)

    def _update(self, minibatch: Sequence[Experience]) -> None:
        settings = self.settings
        for each in minibatch:
            scores = self.policy.score(each.group)
            log_ratios = scores.log_probabilities - each.sampled
            moved = sampled_kl(log_ratios)
            drift = exact_kl(each.tracking, scores.tracking)
            losses = clipped_loss(log_ratios, each.advantages, settings.clip)
            losses = losses + settings.previous_kl_weight * moved
            ((losses.mean() + settings.tracking_weight * drift) / len(minibatch)).backward()
            self._figures["clip_fraction"] += (log_ratios.expm1().abs() > settings.clip).tolist()
            self._figures["previous_kl"] += moved.tolist()
            self._figures["entropy"] += scores.entropies.tolist()
            self._figures["tracking_kl"].append(drift.item())
        self._descend(self.optimizer)

    def _descend(self, optimizer: torch.optim.Optimizer) -> None:
        parameters = optimizer.param_groups[0]["params"]
        average_gradients(self.accelerator, parameters)
        # With no gradient at all, Adam would still move on its momentum.
        if nn.utils.clip_grad_norm_(parameters, self.settings.gradient_norm) > 0:
            optimizer.step()
        optimizer.zero_grad()

    def state_dict(self) -> dict[str, Any]:
        return {
            "trained": {name: parameter.detach() for name, parameter in self.trained.items()},
            "value_head": self.value_head.state_dict(),
            "optimizer": self.optimizer.state_dict(),
            "value_optimizer": self.value_optimizer.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.policy.model.load_state_dict(state["trained"], strict=False)
        self.value_head.load_state_dict(state["value_head"])
        self.optimizer.load_state_dict(state["optimizer"])
        self.value_optimizer.load_state_dict(state["value_optimizer"])
