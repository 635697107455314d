"""Loading the venue database and the systems, with progress for the page, which never waits for them."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from tqdm import tqdm

from luster.arena.problems import explain
from luster.systems.registry import find_system, load_system, system_names
from luster.types import LusterError, System
from luster.world.tables import tables_path
from luster.world.venues import load_venues


class Progress(NamedTuple):
    activity: str = ""  # empty when nothing is loading
    fraction: float | None = None  # of a download whose size is known
    failures: tuple[str, ...] = ()


class Loader:
    """A failure is remembered for the page, and asking again tries again."""

    def __init__(self) -> None:
        self._loaded: set[str] = set()  # names only: the registry decides what stays in memory
        self._failures: dict[str, str] = {}
        self._loading: list[str] = []
        self._downloads: list[tqdm] = []
        self._one_at_a_time = threading.Lock()  # of downloads, because systems share a backbone

    def names(self) -> list[str]:
        """Read afresh, so that a checkpoint is offered as soon as it is trained."""
        return system_names()

    def ready(self, name: str) -> bool:
        return name in self._loaded

    def system(self, name: str) -> System:
        """By its name, or by `name@hash` to refuse one that has changed."""
        if name in self._loaded:
            return load_system(name)
        with self._first_load(name):
            load_venues()
            if not (recipe := find_system(name)).ready():
                with self._one_at_a_time:
                    try:
                        recipe.fetch(self._reporting_bar())
                    finally:
                        self._downloads.clear()
            return load_system(name)

    def preload(self, *names: str) -> None:
        def load() -> None:
            for name in names:
                with suppress(LusterError):  # `progress` tells of it
                    self.system(name)

        # A daemon, unlike an executor's thread, lets Ctrl-C end the app during a download.
        if not self._loaded.issuperset(names):
            threading.Thread(target=load, daemon=True).start()

    def progress(self, *names: str) -> Progress:
        """What is being loaded now, and why any of these systems could not be."""
        failures = tuple(dict.fromkeys(filter(None, map(self._failures.get, names))))
        if not (loading := self._loading.copy()):
            return Progress(failures=failures)
        if not tables_path().exists():
            return Progress("Downloading the venue database (first run only)", None, failures)
        if sizes := [(bar.total, bar.n) for bar in self._downloads if bar.total]:
            total, done = max(sizes)
            amount = f"{done / 1e6:,.0f} of {total / 1e6:,.0f} MB"
            return Progress(
                f"Downloading the language model (first run only): {amount}", done / total, failures
            )
        return Progress(f"Loading {loading[0]}", None, failures)

    @contextmanager
    def _first_load(self, name: str) -> Iterator[None]:
        """Side by side, so that someone's system that is slow to start holds up no other."""
        self._loading.append(name)
        self._failures.pop(name, None)
        try:
            yield
            self._loaded.add(name)
        except Exception as error:
            self._failures[name] = explain(error)
            raise LusterError(self._failures[name]) from error
        finally:
            self._loading.remove(name)

    def _reporting_bar(self) -> type[tqdm]:
        downloads = self._downloads

        class ReportingBar(tqdm):
            def __init__(self, *args: Any, **options: Any) -> None:
                super().__init__(*args, **options)
                if options.get("unit") == "B":
                    downloads.append(self)

        return ReportingBar
