"""Where rewards come from. PPO knows a source only by this protocol."""

from collections.abc import Sequence
from typing import Protocol

from luster.types import Conversation, Turn


class RewardSource(Protocol):
    def contexts(self, start: int, count: int) -> list[Conversation]:
        """Conversations to answer, from place `start` in the source's own order. Fewer once it runs out."""
        ...

    def score(
        self, conversations: Sequence[Conversation], candidates: Sequence[Sequence[Turn]]
    ) -> list[list[float]]:
        """A reward for each candidate answer to each conversation. A difference of 1 is a clear one."""
        ...
