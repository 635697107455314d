"""How often something may be done."""

import math
import threading
import time
from collections import OrderedDict, deque
from collections.abc import Callable, Hashable

from luster.types import LusterError

_WINDOW_SECONDS = 60


class TooFast(LusterError):
    def __init__(self, message: str, seconds: int) -> None:
        super().__init__(f"{message} Try again in {seconds} second{'s' * (seconds != 1)}.")
        self.seconds = seconds


class RateLimit:
    """At most `most` in any minute, for each key. A refused attempt does not count."""

    def __init__(self, most: int, what: str, clock: Callable[[], float] = time.monotonic) -> None:
        self.most, self._what, self._clock = most, what, clock
        self._times: OrderedDict[Hashable, deque[float]] = OrderedDict()  # the longest idle first
        self._lock = threading.Lock()

    def __contains__(self, key: Hashable) -> bool:
        return key in self._times

    def take(self, key: Hashable) -> None:
        with self._lock:
            now = self._clock()
            since = now - _WINDOW_SECONDS
            while self._times and next(iter(self._times.values()))[-1] <= since:
                self._times.popitem(last=False)
            times = self._times.setdefault(key, deque(maxlen=self.most))
            if len(times) == self.most and times[0] > since:
                raise TooFast(
                    f"The limit is {self.most:,} {self._what} a minute.", math.ceil(times[0] - since)
                )
            times.append(now)
            self._times.move_to_end(key)
