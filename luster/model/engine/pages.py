"""Who holds which page of the key-value cache, and which prefixes can be found in it again."""

from collections import OrderedDict, defaultdict
from collections.abc import Callable, Sequence
from itertools import count
from typing import NamedTuple

from luster.model.engine.network import PAGE

Key = tuple[int, tuple[int, ...]]  # the serial of the page before, and this page's tokens


class Entry(NamedTuple):
    page: int
    serial: int  # never reused, so nothing can be found through a page that has been given away


class Pages:
    """A sequence is a list of pages. Sequences share pages until one of them writes."""

    def __init__(self, size: int, copy: Callable[[int, int], None]) -> None:
        self._copy = copy
        self._holders = [0] * size
        self._free = list(reversed(range(size)))  # reusing the same few leaves the rest untouched
        self._idle: OrderedDict[int, None] = OrderedDict()  # unheld but findable, least recent first
        self._entries: dict[Key, Entry] = {}
        self._keys: defaultdict[int, list[Key]] = defaultdict(list)
        self._serials = count(1)

    @property
    def available(self) -> int:
        return len(self._free) + len(self._idle)

    def find(self, tokens: Sequence[int]) -> tuple[list[int], int]:
        """The pages of the longest remembered start of `tokens`, and its length."""
        pages, serial = [], 0
        for start in range(0, len(tokens), PAGE):
            piece = tuple(tokens[start : start + PAGE])
            while piece and (serial, piece) not in self._entries:
                piece = piece[:-1]
            if piece:
                page, serial = self._entries[serial, piece]
                pages.append(page)
            if len(piece) < PAGE:
                return pages, start + len(piece)
        return pages, len(tokens)

    def remember(self, tokens: Sequence[int], pages: Sequence[int]) -> None:
        serial = 0
        for start, page in zip(range(0, len(tokens), PAGE), pages, strict=False):
            key = (serial, tuple(tokens[start : start + PAGE]))
            if key not in self._entries:
                self._entries[key] = Entry(page, next(self._serials))
                self._keys[page].append(key)
            serial = self._entries[key].serial

    def hold(self, pages: Sequence[int]) -> list[int]:
        for page in pages:
            self._holders[page] += 1
            self._idle.pop(page, None)
        return list(pages)

    def trim(self, pages: list[int], length: int) -> None:
        """Let go of the pages past `length` tokens, last first, so that a prefix outlives its endings."""
        while len(pages) * PAGE >= length + PAGE:
            self._release(pages.pop())

    def prepare(self, pages: list[int], start: int, end: int) -> bool:
        """Make a sequence of `start` tokens ready to be written up to `end`, if there is room."""
        shared = start % PAGE > 0 and (
            self._holders[pages[-1]] > 1
            or any(len(piece) > start % PAGE for _, piece in self._keys[pages[-1]])
        )
        missing = -(-end // PAGE) - len(pages)
        if shared + missing > self.available:
            return False
        if shared:
            original, pages[-1] = pages[-1], self._take()
            self._copy(original, pages[-1])
            self._release(original)
        pages += [self._take() for _ in range(missing)]
        return True

    def _take(self) -> int:
        page = self._free.pop() if self._free else self._idle.popitem(last=False)[0]
        for key in self._keys.pop(page, ()):
            del self._entries[key]
        self._holders[page] = 1
        return page

    def _release(self, page: int) -> None:
        self._holders[page] -= 1
        if not self._holders[page]:
            if self._keys[page]:
                self._idle[page] = None
            else:
                self._free.append(page)
