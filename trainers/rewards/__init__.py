"""Where rewards come from. PPO knows a source only by this protocol."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from luster.model.checkpoints import Checkpoint
from luster.types import Conversation, Turn
from trainers.rl_settings import Settings


@dataclass(frozen=True)
class Request:
    """What `trainers.rl` was asked for."""

    name: str
    parent: Checkpoint
    reward: str
    settings: Settings
    options: dict[str, Any]  # the command's other options, by their Python names
    say: Callable[[str], None]  # tells the user
    # Plain data that is saved with the run. A source that is being resumed finds here what it left.
    kept: dict[str, Any] = field(default_factory=dict)


class RewardSource(Protocol):
    def contexts(self, start: int, count: int) -> list[Conversation]:
        """Conversations to answer, from place `start` in the source's own order. Fewer once it runs out."""
        ...

    def score(
        self, conversations: Sequence[Conversation], candidates: Sequence[Sequence[Turn]]
    ) -> Sequence[Sequence[float | None]]:
        """A reward for each candidate answer to each conversation, or None to leave that answer out.

        A difference of 1 is a clear one.
        """
        ...

    def record(self) -> dict[str, Any]:
        """What the finished checkpoint should say about its rewards."""
        ...
