"""Continuous batching: each pass reads whatever every sequence has ready, and jobs join and leave between."""

from collections import OrderedDict
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import islice

import torch

from luster.model.engine.choices import Reading, make_choices
from luster.model.engine.drafts import Drafter
from luster.model.engine.network import PAGE, Feed, Network
from luster.model.engine.pages import Pages
from luster.model.engine.task import Task
from luster.model.vocabulary import Vocabulary
from luster.model.walk import common_length

_WORTH_WAITING = 16  # tokens in common, for which a job lets another read their prefix first
_GROWTH = 3  # pages left free for each stream's turn


@dataclass(eq=False)
class Stream:
    """Tasks whose tokens are the same so far, such as the samples of one context. They are read once."""

    tasks: list[Task]
    pages: list[int] = field(default_factory=list)
    read: int = 0  # tokens in the cache

    @property
    def tokens(self) -> list[int]:
        return self.tasks[0].walk.tokens

    @property
    def prefix(self) -> tuple[int, ...]:
        return self.tasks[0].job.prefix

    def goes_on(self) -> bool:
        self.tasks = [task for task in self.tasks if task.goes_on()]
        return bool(self.tasks)


class Scheduler:
    def __init__(self, network: Network, vocabulary: Vocabulary) -> None:
        self.context_length = network.limits.context
        self._network, self._limits, self._banned = network, network.limits, list(vocabulary.banned)
        self._pages = Pages(self._limits.pages, network.copy_page)
        self._drafter = Drafter()
        self._waiting: OrderedDict[tuple[int, ...], Stream] = OrderedDict()
        self._running: list[Stream] = []  # oldest first

    @property
    def busy(self) -> bool:
        return bool(self._running or self._waiting)

    def add(self, task: Task) -> None:
        self._waiting.setdefault(tuple(task.walk.tokens), Stream([])).tasks.append(task)

    def refresh(self, weights: Mapping[str, torch.Tensor]) -> None:
        self._network.refresh(weights)
        self._forget()

    def step(self) -> None:
        try:
            self._drop_ended()
            self._admit()
            self._read()
        except Exception as error:  # such as a GPU out of memory, which leaves the cache half written
            for stream in self._running:
                for task in stream.tasks:
                    task.end(error)
            self._drop_ended()
            self._forget()

    def _forget(self) -> None:
        while self._running:
            self._send_back(self._running.pop())
        self._pages = Pages(self._limits.pages, self._network.copy_page)

    def _drop_ended(self) -> None:
        for stream in self._running:
            if not stream.goes_on():
                self._pages.trim(stream.pages, 0)
        self._running = [stream for stream in self._running if stream.tasks]

    def _send_back(self, stream: Stream) -> None:
        """Free a stream's pages. It will be first in line to read its tokens again."""
        self._pages.trim(stream.pages, 0)
        for task in filter(Task.goes_on, stream.tasks):
            self.add(task)
            self._waiting.move_to_end(tuple(task.walk.tokens), last=False)

    def _admit(self) -> None:
        unread = sum(len(stream.tokens) - stream.read for stream in self._running)
        promised = sum(_pages_wanted(stream) for stream in self._running)
        under_way = {stream.prefix[: stream.read + _WORTH_WAITING] for stream in self._running}
        for key, stream in list(islice(self._waiting.items(), 2 * self._limits.streams)):
            if unread >= self._limits.rows or len(self._running) >= self._limits.streams:
                return
            if stream.goes_on():
                # The last token is always read, for its hidden state.
                pages, read = self._pages.find(stream.prefix[: len(key) - 1])
                opening = stream.prefix[: read + _WORTH_WAITING]
                if len(opening) == read + _WORTH_WAITING and opening in under_way:
                    continue
                stream.pages, stream.read = self._pages.hold(pages), read
                promised += _pages_wanted(stream)
                if self._running and promised > self._pages.available:
                    self._pages.trim(stream.pages, 0)
                    return
                self._running.append(stream)
                under_way.add(opening)
                unread += len(key) - read
            del self._waiting[key]

    def _read(self) -> None:
        feeds, readings = self._gather()
        if not feeds:
            return
        hidden = self._network.read(list(feeds.values()))
        for stream, feed in feeds.items():
            stream.read = min(feed.start + len(feed.tokens), len(stream.tokens))
            if feed.start < len(stream.prefix):
                self._pages.remember(stream.prefix[: stream.read], stream.pages)
        make_choices(self._network, hidden, list(readings.values()), self._banned)
        self._running = [
            branch
            for stream in self._running
            for branch in (self._branches(stream, readings[stream]) if stream in readings else [stream])
        ]

    def _gather(self) -> tuple[dict[Stream, Feed], dict[Stream, Reading]]:
        """What to read in this pass. The youngest streams give up their pages if the oldest need them."""
        feeds: dict[Stream, Feed] = {}
        readings: dict[Stream, Reading] = {}
        room, row = self._limits.rows, 0
        # A guessed token costs 1, and if right saves this stream its part in a pass.
        saving = self._limits.stream_cost + self._limits.pass_cost / max(len(self._running), 1)
        for stream in self._running:
            if not room:
                break
            length, tokens, reading = len(stream.tokens), stream.tokens[stream.read :], None
            if len(tokens) <= room:
                space = min(room - len(tokens), self.context_length - length)
                draft = self._drafter.draft(stream.tasks[0].walk, 1 / (1 + saving), space)
                tokens, reading = tokens + draft.tokens, Reading(stream.tasks, length, draft, row)
            tokens = tokens[:room]
            while not self._pages.prepare(stream.pages, stream.read, stream.read + len(tokens)):
                self._send_back(youngest := self._running.pop())
                if youngest is stream:
                    return feeds, readings
            feeds[stream] = Feed(
                tokens, stream.read, stream.pages, len(reading.draft.tokens) + 1 if reading else 0
            )
            room, row = room - len(tokens), row + feeds[stream].wanted
            if reading:
                readings[stream] = reading
        return feeds, readings

    def _branches(self, stream: Stream, reading: Reading) -> list[Stream]:
        """A stream's tasks, grouped by what they have now chosen, with as much of the draft as held."""
        self._drafter.check(reading.draft, stream.tokens[reading.length :])
        groups: dict[tuple[int, ...], list[Task]] = {}
        for task in stream.tasks:
            if task.walk.transcript:
                self._drafter.learn(task.walk.tokens, len(task.job.prefix))
            if task.goes_on():
                groups.setdefault(tuple(task.walk.tokens[reading.length :]), []).append(task)
        branches = []
        for added, tasks in groups.items():
            read = reading.length + common_length(added, reading.draft.tokens)
            branches.append(Stream(tasks, self._pages.hold(stream.pages[: -(-read // PAGE)]), read))
        self._pages.trim(stream.pages, 0)
        return branches


def _pages_wanted(stream: Stream) -> int:
    """About how many more pages it will take before its turn is over."""
    expected = max(len(stream.tokens) // PAGE + 1, len(stream.prefix) // PAGE + _GROWTH)
    return max(expected - len(stream.pages), 0) + 2 * (len(stream.tasks) - 1)
