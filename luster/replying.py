"""Telling other processes that people are waiting for replies, so that trainers can give way.

The signal is a file lock, because the operating system drops it when the app is killed.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from filelock import FileLock, Timeout

from luster.home import home


def _lock() -> FileLock:
    return FileLock(home() / "replying.lock", thread_local=False)


def replies_waiting() -> bool:
    try:
        with _lock().acquire(blocking=False):
            return False
    except Timeout:
        return True


class Replying:
    """Counts one app's replies, and holds the signal while there are any."""

    def __init__(self) -> None:
        self.count = 0
        self._signal, self._counting = _lock(), threading.Lock()

    @contextmanager
    def one(self) -> Iterator[None]:
        with self._counting:
            self.count += 1
            if not self._signal.is_locked:
                # Someone who only asks holds it for a moment. A second app that holds it signals for both.
                with suppress(Timeout):
                    self._signal.acquire(timeout=0.02, poll_interval=0.002)
        try:
            yield
        finally:
            with self._counting:
                self.count -= 1
                if not self.count:
                    self._signal.release()
