"""Progress on standard error, for work that is usually quick and sometimes is not."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from tqdm import tqdm

QUIET_SECONDS = 1.0  # with a command's start-up, about two
_TICK_SECONDS = 0.5

Item = TypeVar("Item")


@contextmanager
def progress(activity: str, unit: str = "", total: int | None = None) -> Iterator[tqdm]:
    """With a `unit`, call `update` for each. The clock also runs through one long call, such as a query."""
    done = threading.Event()
    shape = None if unit else "{desc}: {elapsed}"
    timing = {"delay": QUIET_SECONDS, "mininterval": _TICK_SECONDS, "miniters": 0}
    with tqdm(desc=activity, unit=unit, total=total, bar_format=shape, leave=False, **timing) as bar:

        def tick() -> None:
            while not done.wait(_TICK_SECONDS):
                bar.update(0)

        (ticking := threading.Thread(target=tick, daemon=True)).start()
        try:
            yield bar
        finally:
            done.set()
            ticking.join()


def counting(items: Iterable[Item], bar: tqdm) -> Iterator[Item]:
    for item in items:
        yield item
        bar.update()
