"""Temporal-difference learning of Q and V, with Polyak targets: equations 22 to 24 and A.7 to A.10."""

import copy
import random
from collections.abc import Sequence
from itertools import chain, count, islice
from statistics import fmean
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import mse_loss

from trainers.critics.networks import value_network
from trainers.critics.texts import SEPARATOR
from trainers.rl_settings import Settings


class Outcome(NamedTuple):
    reward: float
    state: str | None  # None once the dialogue is over


class Transition(NamedTuple):
    state: str
    actions: tuple[str, ...]  # sampled from the policy, with the one that was taken first
    outcomes: tuple[Outcome, ...]  # of the first action, or with lookahead of each


class Critics:
    """With lookahead there is no Q network: a fork of the simulator shows what each action leads to."""

    def __init__(self, settings: Settings, device: torch.device) -> None:
        self.settings, self.device = settings, device
        torch.manual_seed(settings.seed)  # every process has the same critics
        names = ["v"] if settings.lookahead else ["q", "v"]
        self.online = (
            nn.ModuleDict({name: value_network(settings.critic) for name in names}).to(device).eval()
        )
        self.target = copy.deepcopy(self.online).requires_grad_(False)
        self.optimizer = torch.optim.Adam(self.online.parameters(), settings.critic_learning_rate)

    @torch.no_grad()
    def advantages(self, transition: Transition) -> list[float]:
        """Equation 24, for each action."""
        return (
            self._action_values(self.online, [transition]) - self.online["v"]([transition.state])
        ).tolist()

    def losses(self, batch: Sequence[Transition]) -> dict[str, Tensor]:
        """Equations 22 and 23."""
        sizes = torch.tensor([len(each.actions) for each in batch], device=self.device)
        values = self.online["v"]([each.state for each in batch]).repeat_interleave(sizes)
        errors = (values - self._action_values(self.target, batch)).square()
        losses = {"v": (errors / sizes.repeat_interleave(sizes)).sum() / len(batch)}
        if "q" in self.online:
            taken = self.online["q"]([each.state + SEPARATOR + each.actions[0] for each in batch])
            losses["q"] = mse_loss(taken, self._backed_up(self.target, [each.outcomes[0] for each in batch]))
        return losses

    def update(self, batch: Sequence[Transition]) -> float:
        loss = torch.stack([*self.losses(batch).values()]).sum()
        loss.backward()
        for network in self.online.values():
            nn.utils.clip_grad_norm_(network.parameters(), self.settings.critic_gradient_norm)
        self.optimizer.step()
        self.optimizer.zero_grad()
        for target, online in zip(self.target.parameters(), self.online.parameters(), strict=True):
            target.lerp_(online.detach(), self.settings.polyak)
        return loss.item()

    def fit(self, transitions: Sequence[Transition], seed: int, updates: int = 0) -> float:
        """That many updates, or else as many as make up the epochs. Returns the mean loss."""
        shuffler, size = random.Random(seed), self.settings.critic_batch_size
        starts = range(0, len(transitions), size)
        orders = (shuffler.sample(transitions, len(transitions)) for _ in count())
        batches = (order[start : start + size] for order in orders for start in starts)
        return fmean(map(self.update, islice(batches, updates or self.settings.critic_epochs * len(starts))))

    def _action_values(self, networks: nn.ModuleDict, batch: Sequence[Transition]) -> Tensor:
        if "q" in networks:
            return networks["q"](
                [each.state + SEPARATOR + action for each in batch for action in each.actions]
            )
        return self._backed_up(networks, [*chain.from_iterable(each.outcomes for each in batch)])

    def _backed_up(self, networks: nn.ModuleDict, outcomes: Sequence[Outcome]) -> Tensor:
        later = networks["v"]([outcome.state or "" for outcome in outcomes])
        rewards, goes_on = later.new_tensor([(reward, state is not None) for reward, state in outcomes]).T
        return rewards + self.settings.dialogue_discount * goes_on * later

    def state_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name).state_dict() for name in ("online", "target", "optimizer")}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, part in state.items():
            getattr(self, name).load_state_dict(part)
