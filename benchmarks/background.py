"""How much a queued training job slows the Arena's replies."""

import os
import random
import shutil
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import median
from unittest.mock import patch

from benchmarks.bench import Bench, Figure
from benchmarks.footprint import in_new_process
from feedback_db.jobs import Jobs
from luster.arena.chats import Chats
from luster.arena.loading import Loader
from luster.feedback import open_store
from luster.home import home
from luster.jobs import queue
from luster.jobs.files import is_held, runner_lock
from luster.types import LusterError
from luster.world.tables import tables_path

_DIALOGUES, _TURNS = 6, 4
_THINKING_SECONDS = (0.3, 1.0)  # at random, so that messages land anywhere within a training step
_JOB = "benchmark"


def replies_while_training(bench: Bench) -> Iterator[Figure]:
    """Each measurement has a new process, so that none finds the same messages in its caches."""
    dialogues = bench.dialogues[: bench.scaled(_DIALOGUES) + 1]
    messages = [[exchange.user for exchange in dialogue.exchanges[:_TURNS]] for dialogue in dialogues]
    name = bench.checkpoint.name
    trainers = {"PPO": ["trainers.rl", "--reward=judge", f"--from={name}"]}
    if bench.data:
        trainers["supervised training"] = ["trainers.sl", f"--data={bench.data}"]
    with _spare_home():
        alone = in_new_process(_reply_milliseconds, name, messages)
        for title, command in trainers.items():
            with _training(command) as jobs:
                times = in_new_process(_reply_milliseconds, name, messages)
                job = queue.find_job(jobs, _JOB)
            if job.state != "running":
                raise LusterError(f"The trainer ended during the measurement. {job.problem}")
            note = (
                f"slowest of {len(times)}: {max(times):,.0f} ms, against {max(alone):,.0f}; "
                f"the trainer paused for {job.paused_seconds:.1f} s"
            )
            yield Figure(
                f"Reply during {title}, median", median(times), "ms", "no job", median(alone), 0.5, note=note
            )


@contextmanager
def _spare_home() -> Iterator[None]:
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(tables_path(), folder)
        with suppress(FileNotFoundError):
            shutil.copytree(home() / "checkpoints", Path(folder, "checkpoints"))
        with patch.dict(os.environ, LUSTER_HOME=folder):
            yield


@contextmanager
def _training(command: Sequence[str]) -> Iterator[Jobs]:
    """From the job's first step."""
    jobs = Jobs(open_store())
    queue.submit(jobs, _JOB, command)
    try:
        while not (job := queue.find_job(jobs, _JOB)).progress:
            if job.state not in queue.UNDER_WAY:
                raise LusterError(f"The trainer did not start. {job.problem}")
            time.sleep(0.5)
        yield jobs
    finally:
        with suppress(LusterError):  # it has ended already
            queue.stop(jobs, _JOB)
        while is_held(runner_lock()):
            time.sleep(0.5)
        queue.remove(jobs, _JOB)


def _reply_milliseconds(system: str, dialogues: list[list[str]]) -> list[float]:
    """From sending a message until its reply is saved. The first dialogue only warms up."""
    chats, chance, times = Chats(open_store(), Loader()), random.Random(0), []
    for number, messages in enumerate(dialogues):
        author = chats.store.sign_in(f"benchmark {number}")
        chat = chats.store.start_comparison(author, "two_chats", system, system, settings={"sampling": {}})
        for message in messages:
            time.sleep(chance.uniform(*_THINKING_SECONDS) if number else 0)
            began = time.perf_counter()
            chats.send(author, chat, message, ["a"])
            chats.answering.wait(chat)
            times += [1000 * (time.perf_counter() - began)] if number else []
            for failed in chats.answering.attempts(chat).values():
                raise LusterError(failed.problem)
    return times
