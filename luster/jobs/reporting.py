"""A working process's side of its job: it holds the lock, reports, pauses, and stops when asked to."""

import _thread
import math
import os
import signal
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from statistics import fmean
from typing import Any

from filelock import Timeout

from feedback_db import StoreError
from feedback_db.jobs import Jobs, Stage
from feedback_db.rows import now
from luster.feedback import open_store
from luster.jobs.files import JOB_VARIABLE, job_lock
from luster.jobs.pausing import give_way, giving_way, paused_seconds
from luster.jobs.queue import find_job, stage_done
from luster.jobs.samples import Answer, sample_replies
from luster.types import LusterError

_WATCH_SECONDS = 0.5
_SAMPLE_SECONDS = 90
_MOST_POINTS = 500  # on a curve; a longer run's steps are averaged


class Reporter:
    """A stop, like SIGTERM, arrives in the main thread as the KeyboardInterrupt that Ctrl-C would raise."""

    def __init__(self, name: str) -> None:
        self._name, self._jobs = name, Jobs(open_store())
        self._background = os.environ.get(JOB_VARIABLE) == name
        self._closing, self._cleanup = threading.Event(), ExitStack()
        self._pending: dict[str, list[float]] = defaultdict(list)
        self._plotted = self._sampled = -math.inf
        self._paused_before = -paused_seconds()
        self._samples: dict[str, dict[str, str]] = {}
        self._begun = False
        try:
            self._cleanup.enter_context(job_lock(name))
        except Timeout:
            raise LusterError(f"Another process is already training {name}.") from None

    def begin(self, activity: str, stage: Stage, afresh: bool = False) -> None:
        fields: dict[str, Any] = {"state": "running", "stage": stage, "activity": activity, "problem": ""}
        if self._background:
            if not self._jobs.change(self._name, ("queued", "starting"), **fields):
                raise KeyboardInterrupt  # it was stopped while it started
        else:
            if afresh:
                self._jobs.remove(self._name)
            self._jobs.add(self._name, command=[], folder="", background=False, **fields)
            if stage == "training":
                fields |= {"command": _own_command(), "folder": str(Path.cwd())}
            self._jobs.change(self._name, queued_at=now(), background=False, **fields)
        job = find_job(self._jobs, self._name)
        self._samples = job.samples
        self._paused_before += job.paused_seconds
        self._begun = True
        self._cleanup.enter_context(giving_way())
        if threading.current_thread() is threading.main_thread():
            previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
            self._cleanup.callback(signal.signal, signal.SIGTERM, previous)
            threading.Thread(target=self._watch, daemon=True).start()

    def note(self, **fields: Any) -> None:
        with suppress(StoreError):  # hours of training are worth more than one report
            self._jobs.change(self._name, paused_seconds=self._paused_before + paused_seconds(), **fields)

    def step(self, step: int, progress: float, figures: Mapping[str, Any]) -> None:
        give_way()  # at low priority, a write among busy replies could hold the database for long
        for figure, value in figures.items():
            if figure not in ("step", "minutes") and isinstance(value, int | float) and math.isfinite(value):
                self._pending[figure].append(value)
        if progress >= min(self._plotted + 1 / _MOST_POINTS, 1):
            with suppress(StoreError):
                means = {figure: fmean(values) for figure, values in self._pending.items()}
                self._jobs.add_point(self._name, step, means)
            self._pending.clear()
            self._plotted = progress
        self.note(activity=f"Step {step:,}", progress=min(progress, 1))

    def sample(self, answer: Answer) -> None:
        if time.monotonic() - self._sampled > _SAMPLE_SECONDS:
            self._samples["after" if self._samples else "before"] = sample_replies(answer)
            self.note(samples=self._samples)
            self._sampled = time.monotonic()

    def close(self, finished: bool) -> None:
        """Call it while any error is being handled, so that the job can say what went wrong."""
        self._closing.set()
        error = sys.exception()
        with self._cleanup:
            if not self._begun:
                return
            if finished:
                self.note()
                stage_done(self._jobs, self._name)
            elif isinstance(error, Exception):
                known = isinstance(error, LusterError | StoreError | OSError)
                self.note(state="failed", problem=str(error) if known else repr(error))
            else:
                # A queued job that nobody stopped, as in a shutdown, stays "running" and so is resumed.
                self.note(only_from=("stopping",) if self._background else (), state="stopped")

    def _watch(self) -> None:
        while not self._closing.wait(_WATCH_SECONDS):
            with suppress(StoreError):
                job = self._jobs.find(self._name)
                if job and job.state == "stopping" and not self._closing.is_set():
                    return _thread.interrupt_main(signal.SIGTERM)


def _own_command() -> list[str]:
    module = getattr(sys.modules["__main__"].__spec__, "name", "")
    return [module, *sys.argv[1:]] if module.startswith("trainers.") else []
