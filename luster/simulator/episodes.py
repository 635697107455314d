"""Plays a system against simulated users. Evaluation, the app and training share this loop."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from statistics import fmean
from typing import Any, Self

from luster.simulator.user import User, start, step
from luster.types import GREEDY, Conversation, Sampling, System, Turn, finished_turns
from luster.world.goals import Goal


@dataclass(frozen=True)
class Episode:
    """A simulated dialogue so far. It ends in a user's message, and the farewell is left unanswered."""

    users: tuple[User, ...]  # `users[i + 1]` is the reaction to `turns[i]`
    turns: tuple[Turn, ...] = ()

    @property
    def user(self) -> User:
        return self.users[-1]

    @property
    def goal(self) -> Goal:
        return self.user.goal

    @property
    def done(self) -> bool:
        return self.user.done

    @property
    def conversation(self) -> Conversation:
        conversation = Conversation(seed=self.goal.seed).with_user(self.users[0].utterance)
        for turn, user in zip(self.turns, self.users[1:], strict=True):
            conversation = conversation.with_turn(turn).with_user(user.utterance)
        return conversation

    @property
    def sentiment(self) -> float:
        """The mean over the user's reactions. The opening message is not the system's doing."""
        return fmean(user.sentiment for user in self.users[1:]) if self.turns else 0.0

    def to_json(self) -> dict[str, Any]:
        # Each user's history is a prefix of the last one's, so that alone is kept.
        earlier = [replace(user, history=()).to_json() | {"goal": None} for user in self.users[:-1]]
        return {"users": [*earlier, self.user.to_json()], "turns": [turn.to_json() for turn in self.turns]}

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        last = fields["users"][-1]
        users = (
            User.from_json(user | {"goal": last["goal"], "history": last["history"][:position]})
            for position, user in enumerate(fields["users"])
        )
        return cls(tuple(users), tuple(map(Turn.from_json, fields["turns"])))


Answerer = Callable[[Sequence[Episode]], Sequence[Turn]]


def answerer(system: System, sampling: Sampling = GREEDY, seed: int = 0) -> Answerer:
    """A system is shown the conversations alone, and nothing of the users' goals or acts."""
    return lambda episodes: finished_turns(system, [e.conversation for e in episodes], sampling, seed)


def begin(goal: Goal, seed: int = 0, held_out: bool = False) -> Episode:
    return Episode((start(goal, seed, held_out),))


def advance(episodes: Sequence[Episode], turns: Sequence[Turn]) -> list[Episode]:
    """Each episode after the system's turn and the user's reaction to its text."""
    users = step([episode.user for episode in episodes], [turn.response for turn in turns])
    return [
        Episode((*episode.users, user), (*episode.turns, turn))
        for episode, user, turn in zip(episodes, users, turns, strict=True)
    ]


def play(
    answer: Answerer, goals: Iterable[Goal], seed: int = 0, held_out: bool = False, batch_size: int = 32
) -> Iterator[Episode]:
    """An episode for each goal, in the order in which they end. A new one takes each freed place."""
    waiting = (begin(goal, seed, held_out) for goal in goals)
    running: list[Episode] = []
    while running := running + list(islice(waiting, batch_size - len(running))):
        running = advance(running, answer(running))
        yield from (episode for episode in running if episode.done)
        running = [episode for episode in running if not episode.done]
