"""A system in processes of its own, so that a hang, an exit or a segfault costs one reply."""

import json
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
import weakref
from contextlib import suppress
from queue import LifoQueue
from typing import Any

from luster.foreign import checked_reply
from luster.systems.outside.base import OneByOne
from luster.types import Conversation, LusterError, Sampling, Turn

# -P keeps the current folder's files from standing in for libraries.
_COMMAND = [sys.executable, "-P", "-c", "from luster.systems.outside.worker import work; work()"]
_GRACE_SECONDS = 5  # a worker that is late ends itself, after printing where it hung


class _Process:
    def __init__(self) -> None:
        # Its own session keeps Ctrl-C from it, and lets whatever it starts be ended with it.
        pipe = subprocess.PIPE
        self._popen = subprocess.Popen(_COMMAND, stdin=pipe, stdout=pipe, start_new_session=True)
        self.end = weakref.finalize(self, _end, self._popen)

    def running(self) -> bool:
        if self._popen.poll() is not None:
            self.end()  # now, before its number can be another process's
        return self.end.alive

    def ask(self, task: str, arguments: tuple[Any, ...], timeout: float) -> Any:
        assert self._popen.stdin and self._popen.stdout
        began, line = time.monotonic(), b""
        watchdog = threading.Timer(timeout + _GRACE_SECONDS, _kill, [self._popen])
        watchdog.daemon = True
        watchdog.start()
        try:
            with suppress(OSError):
                pickle.dump((timeout, arguments), self._popen.stdin)
                self._popen.stdin.flush()
                line = self._popen.stdout.readline()
            if not line.endswith(b"\n"):
                late, code = time.monotonic() - began >= timeout, self._popen.wait()
                self.end()
                how = f"signal {-code}: {signal.strsignal(-code)}" if code < 0 else f"exit code {code}"
                raise LusterError(
                    f"It took over {timeout:g} s to {task}, and was stopped."
                    if late
                    else f"Its process ended ({how}) when asked to {task}."
                )
        finally:
            watchdog.cancel()
        answer = json.loads(line)
        if "error" in answer:
            raise LusterError(answer["error"])
        return answer["result"]


def _kill(popen: subprocess.Popen[bytes]) -> None:
    if hasattr(os, "killpg"):
        with suppress(OSError):
            os.killpg(popen.pid, signal.SIGKILL)
    popen.kill()


def _end(popen: subprocess.Popen[bytes]) -> None:
    _kill(popen)
    popen.wait()


class Isolated(OneByOne):
    """`target` names a class, as `file.py:Class` or `module:Class`, and `options` are its arguments."""

    def __init__(
        self,
        identity: str,
        target: str,
        options: dict[str, Any],
        *,
        workers: int,
        timeout: float,
        start_timeout: float,
    ) -> None:
        super().__init__(identity, workers)
        self._making, self._timeout, self._start_timeout = (target, options), timeout, start_timeout
        # Last in, first out: a place is only given a process when the running ones are busy.
        self._idle: LifoQueue[_Process | None] = LifoQueue()
        for _ in range(workers - 1):
            self._idle.put(None)
        try:
            self._idle.put(self._start())
        except LusterError as error:
            raise LusterError(f"{self.name} could not start. {error}") from error

    def _start(self) -> _Process:
        process = _Process()
        try:
            process.ask("start", self._making, self._start_timeout)
        except BaseException:
            process.end()
            raise
        return process

    def answer(self, conversation: Conversation, sampling: Sampling, seed: int) -> Turn:
        process = self._idle.get()
        try:
            if not process or not process.running():
                process = self._start()
            return checked_reply(process.ask("reply", (conversation, sampling, seed), self._timeout))
        finally:
            self._idle.put(process)
