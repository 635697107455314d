"""What PPO needs of a system that it trains."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, NamedTuple, Protocol, TypeVar

from torch import Tensor, nn

from luster.types import Conversation, Sampling, Turn

Trace = TypeVar("Trace")


@dataclass(frozen=True)
class Group(Generic[Trace]):
    """Several sampled answers to one conversation, which share its emotion, domain and state."""

    conversation: Conversation
    turns: tuple[Turn, ...]
    log_probabilities: tuple[Tensor, ...]  # for each turn, of each choice as it was sampled
    trace: Trace  # the choices with their masks and temperatures, in the policy's own terms


class Scores(NamedTuple):
    """A group's choices, recomputed. Its turns lie end to end along the first dimension."""

    log_probabilities: Tensor  # [choices]
    entropies: Tensor  # [choices]
    features: Tensor  # [choices, width]: what the policy had in mind before each choice
    tracking: Tensor  # the log-distributions of the steps that must not change, end to end


class Policy(Protocol[Trace]):
    model: nn.Module  # the parameters that require a gradient are trained
    width: int

    def sample(
        self, conversations: Sequence[Conversation], count: int, sampling: Sampling, seed: int
    ) -> list[Group[Trace]]:
        """`count` answers to each conversation that it can read, from its parameters as they are now."""
        ...

    def score(self, group: Group[Trace], start: bool = False) -> Scores:
        """Under the masks and temperatures that sampled the group. With `start`, as before any training."""
        ...
