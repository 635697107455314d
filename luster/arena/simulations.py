"""The simulated user talking to both systems of a person's comparison, on one goal."""

import threading
from collections.abc import Sequence
from typing import NamedTuple

from feedback_db import SIMULATOR, Author, Comparison, Side, UserMessage
from luster.arena.answering import SIDES
from luster.arena.chats import Chats, Setup, setup_of
from luster.arena.problems import explain
from luster.simulator import user as simulator
from luster.types import LusterError
from luster.world.goals import Goal

_NEUTRAL = 3  # on the 1-5 scale, so that a sentiment of -1 is "dissatisfied" and +1 is "satisfied"


class Run(NamedTuple):
    going: bool = False
    problem: str = ""


def simulated_setup(system_a: str, system_b: str) -> Setup:
    return Setup(system_a, system_b, "two_chats", with_goal=True, simulator=simulator.version())


def speaker(comparison: Comparison, side: Side) -> str:
    """Who talks to that side: "simulator", "person" after a take-over, or else how the user left."""
    thread = comparison.thread(side)
    if not thread:
        return "simulator"
    return "person" if "user" not in thread[-1].note else thread[-1].note["outcome"] or "simulator"


class Simulations:
    """Each message stores the simulated user who said it, so a restart goes on from the same state."""

    def __init__(self, chats: Chats) -> None:
        self._chats, self._store = chats, chats.store
        self._runs: dict[int, threading.Event] = {}  # by comparison id; set to pause
        self._problems: dict[int, str] = {}
        self._lock = threading.RLock()

    def run_of(self, comparison_id: int) -> Run:
        return Run(comparison_id in self._runs, self._problems.get(comparison_id, ""))

    def step(self, author: Author, comparison_id: int) -> bool:
        """Speak once in each chat where it is the simulated user's turn, and say whether there was one."""
        with self._lock:
            comparison = self._store.comparison(author, comparison_id)
            if not setup_of(comparison).simulator:
                raise LusterError("That conversation has no simulated user.")
            self._problems.pop(comparison_id, None)
            ready = [
                side
                for side in SIDES
                if speaker(comparison, side) == "simulator"
                and all(message.replies for message in comparison.thread(side))
            ]
            for side in ready:
                user = self._next_user(author, comparison, comparison.thread(side))
                note = {"user": user.to_json(), "emotion": user.emotion, "outcome": user.outcome}
                self._chats.post(author, comparison_id, user.utterance, [side], note)
            return bool(ready)

    def run(self, author: Author, comparison_id: int) -> None:
        """Keep stepping in the background until both chats end, or a pause."""
        with self._lock:
            if comparison_id not in self._runs:
                self.step(author, comparison_id)
                self._runs[comparison_id] = threading.Event()
                threading.Thread(target=self._run, args=(author, comparison_id), daemon=True).start()

    def pause(self, author: Author, comparison_id: int) -> None:
        with self._lock:
            if paused := self._runs.get(self._store.comparison(author, comparison_id).id):
                paused.set()

    def take_over(self, author: Author, comparison_id: int, text: str, to: Sequence[Side] = SIDES) -> None:
        """The simulated user cannot know what a person meant, so it leaves those chats for good."""
        with self._lock:
            self.pause(author, comparison_id)
            self._chats.send(author, comparison_id, text, to)

    def _run(self, author: Author, comparison_id: int) -> None:
        try:
            while True:
                self._chats.answering.wait(comparison_id)
                with self._lock:
                    if self._runs[comparison_id].is_set() or not self.step(author, comparison_id):
                        break
        except Exception as error:
            self._problems[comparison_id] = explain(error)
        finally:
            del self._runs[comparison_id]

    def _next_user(self, author: Author, comparison: Comparison, said: list[UserMessage]) -> simulator.User:
        if not said:
            assert comparison.goal
            return simulator.start(Goal.from_json(comparison.goal), seed=comparison.seed)
        [reply] = said[-1].replies.values()
        [user] = simulator.step([simulator.User.from_json(said[-1].note["user"])], [reply.response])
        self._store.rate_reply(
            author, said[-1].id, reply.side, _NEUTRAL + user.sentiment, by=Author(SIMULATOR)
        )
        return user
