"""LUSTER: one language model takes every step of a turn."""

import re
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from queue import SimpleQueue
from typing import Self

from luster.grounding.check import find_faults
from luster.grounding.repair import checked_prefix, repair
from luster.grounding.state import grounded
from luster.model import turn_format
from luster.model.backbone import load_merged, placed
from luster.model.checkpoints import Checkpoint
from luster.model.engine import Engine
from luster.model.script import Job, Script, Transcript
from luster.types import (
    GREEDY,
    Conversation,
    LusterError,
    Message,
    Sampling,
    State,
    Turn,
    Update,
    require_sendable,
)
from luster.world.lookup import look_up
from luster.world.ontology import DOMAINS
from luster.world.venues import Venues, load_venues

Messages = tuple[Message, ...]
_Key = tuple[Messages, bool]  # and whether in paper mode
_REMEMBERED_TURNS = 20_000
_SENTENCE_BEGUN = re.compile(r"[.!?] \S+$")


def read_context(
    venues: Venues, conversation: Conversation, emotional: bool, previous: State, paper_mode: bool = False
) -> Script[Turn]:
    """The steps before the actions: emotion, domain, that domain's state, and the database."""
    turn = yield from _track(venues, conversation.messages, emotional, previous, paper_mode)
    if turn.domain in DOMAINS:
        slots = (turn.state or {}).get(turn.domain, {})
        turn = replace(turn, database=look_up(venues, conversation, turn.domain, slots, paper_mode))
    yield from turn_format.consult(turn)
    return turn


def finish(venues: Venues, conversation: Conversation, turn: Turn, sampling: Sampling) -> Turn:
    """Check a turn's draft, and give it the response to show."""
    if sampling.repair and not sampling.paper_mode:
        return repair(venues, conversation, turn)
    faults = find_faults(venues, conversation, turn)
    return replace(turn, response=turn.draft, repairs=tuple(map(str, faults)))


def _track(
    venues: Venues, messages: Messages, emotional: bool, previous: State, paper_mode: bool
) -> Script[Turn]:
    turn = yield from turn_format.track(emotional, previous)
    state = {domain: venues.spelled(domain, slots) for domain, slots in (turn.state or {}).items()}
    if not paper_mode:
        state = {domain: grounded(venues, messages, domain, slots) for domain, slots in state.items()}
    return replace(turn, state=state)


def _carried(states: Sequence[Future[State]], latest: State | None = None) -> State:
    """Each domain as it was last tracked, with the most recent last. Unfinished turns are left out."""
    carried: State = {}
    finished = [state.result() for state in states if state.done() and not state.exception()]
    for state in [*finished, latest or {}]:
        carried = {domain: slots for domain, slots in carried.items() if domain not in state} | state
    return {domain: slots for domain, slots in carried.items() if slots}


class Luster:
    """A reply needs only the active domain's state. The other domains' are those of the earlier turns,
    which are remembered, or tracked again if this system did not see them."""

    def __init__(self, checkpoint: Checkpoint, engine: Engine, venues: Venues) -> None:
        self.name, self.checkpoint, self.emotional = checkpoint.name, checkpoint.id, checkpoint.emotional
        self.engine, self.venues = engine, venues
        self._states: OrderedDict[_Key, Future[State]] = OrderedDict()
        self._lock = threading.Lock()

    @classmethod
    def load(cls, checkpoint: Checkpoint) -> Self:
        venues = load_venues()
        model, vocabulary = load_merged(checkpoint)
        return cls(checkpoint, Engine(placed(model), vocabulary), venues)

    def respond(
        self, conversations: Sequence[Conversation], sampling: Sampling = GREEDY, seed: int = 0
    ) -> Iterator[Update]:
        # The engine's thread only queues the news; checking and repair happen on the caller's.
        news: SimpleQueue[Callable[[], Update]] = SimpleQueue()
        for position, conversation in enumerate(conversations):
            try:
                self._start(position, conversation, sampling, seed * 1_000_003 + position, news.put)
            except LusterError as error:
                news.put(partial(Update, position, Turn(checkpoint=self.checkpoint), True, error))
        waiting = len(conversations)
        while waiting:
            update = news.get()()
            waiting -= update.done
            yield update

    def _start(
        self,
        position: int,
        conversation: Conversation,
        sampling: Sampling,
        seed: int,
        tell: Callable[[Callable[[], Update]], None],
    ) -> None:
        messages = conversation.messages
        if not messages or messages[-1].role != "user":
            raise LusterError("The conversation must end with a message from the user.")
        require_sendable(messages[-1].content)
        prefix = self._prefix(messages)
        if len(prefix) >= self.engine.context_length:
            raise LusterError("The conversation is longer than this model can read. Start a new one.")
        earlier = self._earlier_states(messages, sampling.paper_mode)
        state, is_new = self._claim(key := (messages, sampling.paper_mode))

        def whole(turn: Turn) -> Turn:
            return replace(turn, state=_carried(earlier, turn.state), checkpoint=self.checkpoint)

        def progress(turn: Turn) -> Update:
            checked = sampling.repair and not sampling.paper_mode and turn.draft
            return Update(
                position,
                replace(
                    whole(turn),
                    response=checked_prefix(self.venues, conversation, turn) if checked else turn.draft,
                ),
            )

        def hear(turn: Turn) -> None:
            if _SENTENCE_BEGUN.search(turn.draft):
                tell(partial(progress, turn))

        def script() -> Script[Turn]:
            previous = _carried(earlier)
            turn = yield from read_context(
                self.venues, conversation, self.emotional, previous, sampling.paper_mode
            )
            if is_new:
                state.set_result(turn.state or {})
            tell(partial(progress, turn))
            return (yield from turn_format.reply(turn, self.emotional, sampling, hear))

        def outcome(job: Future[Transcript[Turn]]) -> Update:
            try:
                for tracked in earlier:
                    tracked.result()
                turn = whole(job.result().result)
            except LusterError as error:
                return Update(position, Turn(checkpoint=self.checkpoint), True, error)
            return Update(position, finish(self.venues, conversation, turn, sampling), True)

        job = self.engine.submit(Job(prefix, script(), seed))
        if is_new:
            job.add_done_callback(partial(self._release, key, state))
        job.add_done_callback(lambda job: tell(partial(outcome, job)))

    def _prefix(self, messages: Messages) -> tuple[int, ...]:
        return self.engine.vocabulary.prefix(turn_format.history(messages))

    def _earlier_states(self, messages: Messages, paper_mode: bool) -> list[Future[State]]:
        def script(then: Messages, state: Future[State], before: list[Future[State]]) -> Script[None]:
            turn = yield from _track(self.venues, then, self.emotional, _carried(before), paper_mode)
            state.set_result(turn.state or {})

        states: list[Future[State]] = []
        for then in (messages[: at + 1] for at, (role, _) in enumerate(messages[:-1]) if role == "user"):
            state, is_new = self._claim(key := (then, paper_mode))
            if is_new:
                job = self.engine.submit(Job(self._prefix(then), script(then, state, states.copy())))
                job.add_done_callback(partial(self._release, key, state))
            states.append(state)
        return states

    def _claim(self, key: _Key) -> tuple[Future[State], bool]:
        """The state after some messages, and whether the caller is the one who must track it."""
        with self._lock:
            is_new = key not in self._states
            state = self._states.setdefault(key, Future())
            self._states.move_to_end(key)
            if len(self._states) > _REMEMBERED_TURNS:
                self._states.popitem(last=False)
        return state, is_new

    def _release(self, key: _Key, state: Future[State], job: Future[Transcript[object]]) -> None:
        """Pass on the failure of a job that never got as far as its state, and let the next caller retry."""
        if not state.done():
            with self._lock:
                self._states.pop(key, None)
            state.set_exception(LusterError("The system was closed.") if job.cancelled() else job.exception())
