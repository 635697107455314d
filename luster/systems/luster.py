"""LUSTER: one language model takes every step of a turn. With steps off, it is `delex` or `chitchat`."""

import re
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from functools import partial
from queue import SimpleQueue
from typing import Self

from luster.grounding.check import find_faults
from luster.grounding.clauses import split_sentences
from luster.grounding.repair import checked_prefix, repair
from luster.grounding.state import grounded
from luster.model import turn_format
from luster.model.backbone import for_engine, load_merged
from luster.model.checkpoints import Checkpoint
from luster.model.engine import Engine
from luster.model.placeholders import PLACEHOLDER
from luster.model.script import Job, Script, Transcript
from luster.model.steps import Steps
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
from luster.world.focus import ruled_out
from luster.world.lookup import look_up
from luster.world.ontology import DOMAINS
from luster.world.venues import Venues, load_venues

Messages = tuple[Message, ...]
Tell = Callable[[Callable[[], Update]], None]
_Key = tuple[Messages, bool]  # and whether in paper mode
_REMEMBERED_TURNS = 20_000
_SENTENCE_BEGUN = re.compile(r"[.!?] \S+$")


def read_context(
    venues: Venues, conversation: Conversation, steps: Steps, previous: State, paper_mode: bool = False
) -> Script[Turn]:
    """The steps before the actions: emotion, domain, that domain's state, and the database."""
    turn = yield from _track(venues, conversation.messages, steps, previous, paper_mode)
    if turn.domain in DOMAINS:
        slots = (turn.state or {}).get(turn.domain, {})
        turn = replace(turn, database=look_up(venues, conversation, turn.domain, slots, paper_mode))
    yield from turn_format.consult(turn, steps)
    return turn


def finish(venues: Venues, conversation: Conversation, turn: Turn, sampling: Sampling) -> Turn:
    """Check a turn's draft, and give it the response to show. With no domain there is nothing to check by."""
    if turn.domain is None:
        return replace(turn, draft="", response=turn.draft)
    gaps = tuple(f"Nothing fills [{name}]." for name in PLACEHOLDER.findall(turn.draft))
    if sampling.repair and not sampling.paper_mode:
        repaired = repair(venues, conversation, _without_gaps(turn))
        return replace(repaired, draft=turn.draft, repairs=gaps + repaired.repairs)
    faults = find_faults(venues, conversation, turn)
    return replace(turn, response=turn.draft, repairs=gaps + tuple(map(str, faults)))


def _without_gaps(turn: Turn) -> Turn:
    if not PLACEHOLDER.search(turn.draft):
        return turn
    whole = (sentence for sentence in split_sentences(turn.draft) if not PLACEHOLDER.search(sentence))
    return replace(turn, draft=" ".join(whole))


def relay(count: int, checkpoint: str, start: Callable[[int, Tell], None]) -> Iterator[Update]:
    """Start each conversation of a batch, and pass on the news until all are done."""
    # The engine's thread only queues the news; checking and repair happen on the caller's.
    news: SimpleQueue[Callable[[], Update]] = SimpleQueue()
    for position in range(count):
        try:
            start(position, news.put)
        except LusterError as error:
            news.put(partial(Update, position, Turn(checkpoint=checkpoint), True, error))
    while count:
        update = news.get()()
        count -= update.done
        yield update


@dataclass(frozen=True)
class Reporter:
    """Tells of one conversation's turn as an engine writes it."""

    venues: Venues
    checkpoint: str
    position: int
    conversation: Conversation
    sampling: Sampling
    tell: Tell
    earlier: Sequence[Future[State]] = ()

    def progress(self, turn: Turn) -> None:
        self.tell(partial(self._partial, turn))

    def hear(self, turn: Turn) -> None:
        if _SENTENCE_BEGUN.search(turn.draft):
            self.progress(turn)

    def follow(self, job: Future[Transcript[Turn]], drafts: bool = True) -> None:
        job.add_done_callback(lambda job: self.tell(partial(self._outcome, job, drafts)))

    def _whole(self, turn: Turn) -> Turn:
        state = None if turn.state is None else _carried(self.earlier, turn.state)
        return replace(turn, state=state, checkpoint=self.checkpoint)

    def _partial(self, turn: Turn) -> Update:
        shown = turn.draft
        if shown and turn.domain and self.sampling.repair and not self.sampling.paper_mode:
            shown = checked_prefix(self.venues, self.conversation, _without_gaps(turn))
        return Update(self.position, replace(self._whole(turn), response=shown))

    def _outcome(self, job: Future[Transcript[Turn]], drafts: bool) -> Update:
        try:
            for tracked in self.earlier:
                tracked.result()
            turn = self._whole(job.result().result)
        except LusterError as error:
            return Update(self.position, Turn(checkpoint=self.checkpoint), True, error)
        return Update(
            self.position,
            finish(self.venues, self.conversation, turn, self.sampling) if drafts else turn,
            True,
        )


def require_answerable(messages: Messages) -> None:
    if not messages or messages[-1].role != "user":
        raise LusterError("The conversation must end with a message from the user.")
    require_sendable(messages[-1].content)


def job_seed(seed: int, position: int) -> int:
    return seed * 1_000_003 + position


def _track(
    venues: Venues, messages: Messages, steps: Steps, previous: State, paper_mode: bool
) -> Script[Turn]:
    impossible = frozenset() if paper_mode else ruled_out(venues, messages[-1].content)
    turn = yield from turn_format.track(steps, previous, impossible)
    if turn.state is None:
        return turn
    state = {domain: venues.spelled(domain, slots) for domain, slots in turn.state.items()}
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
        self.name, self.checkpoint, self.steps = checkpoint.name, checkpoint.id, checkpoint.steps
        self.engine, self.venues = engine, venues
        self._states: OrderedDict[_Key, Future[State]] = OrderedDict()
        self._lock = threading.Lock()

    @classmethod
    def load(cls, checkpoint: Checkpoint) -> Self:
        venues = load_venues()
        model, vocabulary = load_merged(checkpoint)
        return cls(checkpoint, Engine(for_engine(model), vocabulary), venues)

    def respond(
        self, conversations: Sequence[Conversation], sampling: Sampling = GREEDY, seed: int = 0
    ) -> Iterator[Update]:
        return relay(len(conversations), self.checkpoint, partial(self._start, conversations, sampling, seed))

    def track(self, conversations: Sequence[Conversation], sampling: Sampling = GREEDY) -> list[Update]:
        """Each conversation's last Update, in order, for a turn that stops after the database step."""
        start = partial(self._start, conversations, sampling, 0, drafts=False)
        updates = relay(len(conversations), self.checkpoint, start)
        return sorted((update for update in updates if update.done), key=lambda update: update.position)

    def _start(
        self,
        conversations: Sequence[Conversation],
        sampling: Sampling,
        seed: int,
        position: int,
        tell: Tell,
        drafts: bool = True,
    ) -> None:
        conversation = conversations[position]
        messages = conversation.messages
        require_answerable(messages)
        prefix = self._prefix(messages)
        if len(prefix) >= self.engine.context_length:
            raise LusterError("The conversation is longer than this model can read. Start a new one.")
        earlier = self._earlier_states(messages, sampling.paper_mode) if self.steps.tracks else []
        state, is_new = self._claim(key := (messages, sampling.paper_mode))
        reporter = Reporter(self.venues, self.checkpoint, position, conversation, sampling, tell, earlier)

        def script() -> Script[Turn]:
            previous = _carried(earlier)
            turn = yield from read_context(
                self.venues, conversation, self.steps, previous, sampling.paper_mode
            )
            if is_new:
                state.set_result(turn.state or {})
            if not drafts:
                return turn
            reporter.progress(turn)
            return (yield from turn_format.reply(turn, self.steps, sampling, reporter.hear))

        job = self.engine.submit(Job(prefix, script(), job_seed(seed, position)))
        if is_new:
            job.add_done_callback(partial(self._release, key, state))
        reporter.follow(job, drafts)

    def _prefix(self, messages: Messages) -> tuple[int, ...]:
        return self.engine.vocabulary.prefix(turn_format.history(messages))

    def _earlier_states(self, messages: Messages, paper_mode: bool) -> list[Future[State]]:
        def script(then: Messages, state: Future[State], before: list[Future[State]]) -> Script[None]:
            turn = yield from _track(self.venues, then, self.steps, _carried(before), paper_mode)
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
