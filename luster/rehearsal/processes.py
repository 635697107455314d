"""The rehearsal's own home, and the app and the trainer that run in it."""

import math
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from feedback_db.jobs import Jobs
from luster.home import home
from luster.jobs.queue import find_job, submit
from luster.model.checkpoints import SHIPPED, Checkpoint
from luster.replying import replies_waiting
from luster.types import LusterError
from luster.world.tables import load_tables, tables_path

_TRAINER, _JOB = "trainers.rl", "rehearsal"


@contextmanager
def temporary_home(checkpoints: Sequence[Checkpoint]) -> Iterator[Callable[[], None]]:
    """With copies of the systems. Its end, or calling what it gives, kills what was started in it."""
    load_tables()
    own_home, tables, before = home(), tables_path(), set(psutil.Process().children(recursive=True))
    layers = {layer.folder for checkpoint in checkpoints for layer in checkpoint.stack()}

    def end_processes() -> None:
        started = [child for child in psutil.Process().children(recursive=True) if child not in before]
        for process in started:  # parents first, so that none starts its child again
            with suppress(psutil.NoSuchProcess):
                process.kill()
        psutil.wait_procs(started, timeout=5)

    with tempfile.TemporaryDirectory(prefix="luster-rehearsal-", ignore_cleanup_errors=True) as folder:
        shutil.copy(tables, folder)
        for layer in layers:
            if layer.parent != SHIPPED:
                shutil.copytree(layer, Path(folder, "checkpoints", layer.name))
        os.environ["LUSTER_HOME"] = folder
        try:
            yield end_processes
        finally:
            os.environ["LUSTER_HOME"] = str(own_home)
            end_processes()


class App:
    """`luster app` on loopback, set up as if it were public, so that nobody is taken for its owner."""

    def __init__(self) -> None:
        with socket.create_server(("127.0.0.1", 0)) as free:
            self._port = free.getsockname()[1]
        self.url = f"http://127.0.0.1:{self._port}"
        self.killed_at = self.back_at = math.inf
        self._log = home() / "app.log"
        self._start()

    def crash(self) -> None:
        """SIGKILL, and then a new process, as a supervisor would start one."""
        self.killed_at = time.monotonic()
        self._process.kill()
        self._process.communicate()
        self._start()
        self.back_at = time.monotonic()

    def was_down(self, began: float, ended: float) -> bool:
        return self.killed_at <= ended and began <= self.back_at

    def require_alive(self) -> None:
        if self._process.poll() is not None:
            last_words = self._log.read_text("utf-8", "replace").strip().rpartition("\n")[2]
            raise LusterError(f"The app ended by itself, with code {self._process.returncode}. {last_words}")

    def _start(self) -> None:
        options = [f"--port={self._port}", f"--public-url={self.url}", "--no-browser"]
        command = [sys.executable, "-P", "-c", "from luster.cli.app import command; command()", *options]
        with self._log.open("ab") as log:
            self._process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log)
        assert self._process.stdout
        if not self._process.stdout.readline():
            self._process.wait()
        self.require_alive()


@dataclass
class Share:
    seconds: float = 0.0
    cpu_seconds: float = 0.0

    @property
    def cores(self) -> float:
        return self.cpu_seconds / self.seconds if self.seconds else 0.0


class Trainer:
    """PPO against the simulator, in the job queue. Its use of the CPU is watched from outside."""

    def __init__(self, jobs: Jobs, parent: str) -> None:
        self._jobs = jobs
        self.while_replying, self.otherwise = Share(), Share()
        self._last: tuple[float, float, bool] | None = None
        self._process: psutil.Process | None = None
        submit(jobs, _JOB, [_TRAINER, f"--from={parent}", "--reward=success", "--minutes=600"])

    def is_running(self) -> bool:
        """Whether it has loaded its models and reached its steps, which begin with sample replies."""
        job = find_job(self._jobs, _JOB)
        if job.state == "failed":
            raise LusterError(f"The trainer failed: {job.problem}")
        return job.state == "running" and bool(job.samples)

    def watch(self) -> None:
        """Call it often. A stretch in which replies began or ended counts for neither share."""
        try:
            self._process = self._process or next(filter(_is_trainer, psutil.Process().children(True)))
            now = time.monotonic(), sum(self._process.cpu_times()[:2]), replies_waiting()
        except (psutil.Error, StopIteration):  # it has died, which `is_running` reports
            return
        if self._last and self._last[2] == now[2]:
            share = self.while_replying if now[2] else self.otherwise
            share.seconds += now[0] - self._last[0]
            share.cpu_seconds += now[1] - self._last[1]
        self._last = now


def _is_trainer(process: psutil.Process) -> bool:
    return _TRAINER in process.cmdline()
