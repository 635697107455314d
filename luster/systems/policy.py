"""What PPO needs of a system that it trains."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, NamedTuple, Protocol, Self, TypeVar, runtime_checkable

from torch import Tensor, nn

from luster.model.checkpoints import Checkpoint
from luster.types import Conversation, Sampling, Turn

Trace = TypeVar("Trace")
ALL_BUT_GREEDY = Sampling(0.01, 0.01)  # a sampled choice needs a temperature, to have a probability


@dataclass(frozen=True)
class Sample(Generic[Trace]):
    turn: Turn
    log_probabilities: Tensor  # [choices], as they were sampled
    of_acts: Tensor  # [choices], true where an intent or a slot was chosen (or in `reread`, anything)
    trace: Trace  # the choices with their masks and temperatures, in the policy's own terms


@dataclass(frozen=True, eq=False)
class Group(Generic[Trace]):
    """Several sampled answers to one conversation. It is pickled when a replay buffer is saved."""

    conversation: Conversation
    samples: tuple[Sample[Trace], ...]
    shared: Trace  # of the steps that are the same for all: emotion, domain and state

    @property
    def turns(self) -> list[Turn]:
        return [sample.turn for sample in self.samples]

    @property
    def lengths(self) -> list[int]:
        return [len(sample.log_probabilities) for sample in self.samples]

    def only(self, positions: Iterable[int]) -> Self:
        return replace(self, samples=tuple(self.samples[position] for position in positions))


class Scores(NamedTuple):
    """A group's choices, recomputed. Its samples lie end to end along the first dimension."""

    log_probabilities: Tensor  # [choices]
    entropies: Tensor  # [choices]; may be empty with `start`
    features: Tensor  # [choices, width]: what the policy had in mind before each choice
    tracking: Tensor  # the log-distributions of the steps that must not change, end to end; may be empty


class Policy(Protocol[Trace]):
    """Made from a checkpoint, a device, a LoRA rank, a share of the layers and a limit on a context."""

    model: nn.Module  # the parameters that require a gradient are trained
    width: int

    def sample(
        self, conversations: Sequence[Conversation], count: int, sampling: Sampling, seed: int
    ) -> list[Group[Trace]]:
        """`count` answers to each conversation that it can read, from its parameters as they are now.

        The groups are in order, and each holds the very Conversation that was passed.
        """
        ...

    def score(self, group: Group[Trace], start: bool = False) -> Scores:
        """Under the masks and temperatures that sampled the group. With `start`, as before any training."""
        ...

    def register(self, name: str, training: dict[str, Any]) -> Checkpoint:
        """Make a checkpoint of its parameters as they are now."""
        ...

    def close(self) -> None: ...


@runtime_checkable
class Tracker(Protocol[Trace]):
    """A Policy whose domain and state can be trained too."""

    def reread(
        self,
        conversations: Sequence[Conversation],
        count: int,
        temperature: float,
        paper_mode: bool,
        seed: int,
    ) -> list[Group[Trace]]:
        """`count` samples of each conversation's domain and state, each followed by its likeliest answer.

        A sample's choices are those of its domain and state. If all are alike, there is no group.
        Each conversation must be one that `sample` could read.
        """
        ...
