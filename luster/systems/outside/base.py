"""What outside systems share: each conversation is answered by itself, and fails by itself."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from multiprocessing.pool import ThreadPool

from luster.types import GREEDY, Conversation, LusterError, Sampling, Turn, Update


class OneByOne(ABC):
    def __init__(self, identity: str, concurrency: int) -> None:
        self.name, self.checkpoint = identity.partition("@")[0], identity
        self._concurrency = concurrency
        self._places = threading.Semaphore(concurrency)  # shared by every caller

    @abstractmethod
    def answer(self, conversation: Conversation, sampling: Sampling, seed: int) -> Turn: ...

    def respond(
        self, conversations: Sequence[Conversation], sampling: Sampling = GREEDY, seed: int = 0
    ) -> Iterator[Update]:
        def outcome(position: int) -> Update:
            own_seed = (seed * 1_000_003 + position) % 2**31
            try:
                with self._places:
                    turn = self.answer(conversations[position], sampling, own_seed)
            except LusterError as error:
                error.args = (f"{self.name} failed. {error}",)
                return Update(position, Turn(checkpoint=self.checkpoint), True, error)
            return Update(position, replace(turn, checkpoint=self.checkpoint), True)

        # Its threads are daemons, unlike an executor's, so Ctrl-C does not wait for a reply.
        with ThreadPool(min(self._concurrency, len(conversations) or 1)) as pool:
            yield from pool.imap_unordered(outcome, range(len(conversations)))
