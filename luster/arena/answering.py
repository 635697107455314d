"""Having systems answer stored messages, in threads that outlive the browser's connection."""

import threading
from random import Random
from typing import NamedTuple

from feedback_db import Author, Comparison, Side, Store, UserMessage
from luster.arena.loading import Loader
from luster.arena.problems import explain
from luster.feedback import conversation_of
from luster.replying import Replying
from luster.types import LusterError, Sampling, Turn

SIDES: tuple[Side, Side] = ("a", "b")


class Attempt(NamedTuple):
    """A reply that is not in the store: it is being written, or it failed."""

    turn: Turn = Turn()
    problem: str = ""
    loading: bool = False


Attempts = dict[tuple[int, Side], Attempt]  # by message id and side


def sides_of(message: UserMessage) -> tuple[Side, ...]:
    """Who answers it."""
    return SIDES if message.thread == "shared" else (message.thread,)


def system_name(comparison: Comparison, side: Side) -> str:
    return comparison.system_a if side == "a" else comparison.system_b


def system_to_load(comparison: Comparison, side: Side) -> str:
    """In a study that is `name@hash`, which refuses a system that has changed since the study opened."""
    return comparison.settings.get("checkpoints", {}).get(side) or system_name(comparison, side)


def writing(attempts: Attempts) -> bool:
    return any(not attempt.problem for attempt in attempts.values())


class Answering:
    def __init__(self, store: Store, loader: Loader) -> None:
        self._store, self._loader = store, loader
        self._attempts: dict[int, Attempts] = {}  # by comparison id
        self._changed = threading.Condition()
        self.replying = Replying()

    def attempts(self, comparison_id: int) -> Attempts:
        """Read this before the store: a reply leaves here only after it has arrived there."""
        with self._changed:
            return dict(self._attempts.get(comparison_id, {}))

    def begin(self, author: Author, comparison: Comparison, message: UserMessage, side: Side) -> None:
        """A side that was not addressed is only waited for, which keeps a blind study's timing blind."""
        self._note(comparison, message, side, Attempt())
        threading.Thread(target=self._answer, args=(author, comparison, message, side), daemon=True).start()

    def wait(self, comparison_id: int) -> None:
        """Until each of its replies is saved or has failed."""
        with self._changed:
            self._changed.wait_for(lambda: not writing(self.attempts(comparison_id)))

    def _answer(self, author: Author, comparison: Comparison, message: UserMessage, side: Side) -> None:
        wanted = side in sides_of(message)
        try:
            with self.replying.one():
                turn = self._write(comparison, message, side)
            if wanted:
                self._store.add_reply(author, message.id, side, turn.to_json())
        except Exception as error:
            self._note(comparison, message, side, Attempt(problem=explain(error)) if wanted else None)
        else:
            self._note(comparison, message, side, None)

    def _write(self, comparison: Comparison, message: UserMessage, side: Side) -> Turn:
        name = system_to_load(comparison, side)
        self._note(comparison, message, side, Attempt(loading=not self._loader.ready(name)))
        system = self._loader.system(name)
        self._note(comparison, message, side, Attempt())
        conversation = conversation_of(comparison.contexts()[message.id])
        # Each side has its own seed, or a checkpoint would only ever agree with itself.
        seed = Random(f"{comparison.seed}-{message.id}-{side}").getrandbits(31)
        for update in system.respond([conversation], Sampling(**comparison.settings["sampling"]), seed):
            if update.error:
                raise update.error
            if update.done:
                return update.turn
            self._note(comparison, message, side, Attempt(update.turn))
        raise LusterError(f"{name} stopped without a reply.")

    def _note(self, comparison: Comparison, message: UserMessage, side: Side, news: Attempt | None) -> None:
        with self._changed:
            attempts = self._attempts.setdefault(comparison.id, {})
            if news:
                attempts[message.id, side] = news
            else:
                del attempts[message.id, side]
                if not attempts:
                    del self._attempts[comparison.id]
            self._changed.notify_all()
