"""Queueing, stopping, resuming and removing jobs, and keeping a runner alive while there is work."""

import shutil
import threading
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path

from feedback_db import StoreError
from feedback_db.jobs import Job, Jobs, State
from feedback_db.rows import now
from luster.jobs.files import RUNNER, is_held, job_file, job_lock, run_folder, runner_lock
from luster.jobs.processes import spawn
from luster.model.checkpoints import checkpoint_names
from luster.systems.registry import require_new_name, system_names
from luster.types import LusterError

WORKING: tuple[State, ...] = ("running", "stopping")
UNDER_WAY: tuple[State, ...] = ("queued", "starting", *WORKING)
MOST_RESTARTS = 3
_KEEP_SECONDS = 3
_own_runner = threading.Lock()  # held while one that this process started lives, even before it has its lock


def find_job(jobs: Jobs, name: str) -> Job:
    if not (job := jobs.find(name)):
        raise LusterError(f"There is no job called {name!r}.")
    return job


def unused_name(stem: str, jobs: Iterable[Job] = ()) -> str:
    taken = {name.lower() for name in (*system_names(), *(job.name for job in jobs))}
    return next(name for number in count(1) if (name := f"{stem}-{number}") not in taken)


def submit(jobs: Jobs, name: str, command: Sequence[str]) -> None:
    """Queue a trainer's module with its arguments, to make the checkpoint `name`."""
    require_new_name(name)
    if not jobs.add(name, command=list(command), folder=str(Path.cwd()), background=True, state="queued"):
        raise LusterError(f"A job called {name} exists. Resume it, remove it, or choose another name.")
    wake(jobs)


def stop(jobs: Jobs, name: str) -> None:
    settle(jobs)
    job = find_job(jobs, name)
    if job.state not in UNDER_WAY:
        raise LusterError(f"{job.name} is not queued or running.")
    if not jobs.change(name, ["queued"], state="stopped"):
        jobs.change(name, ("starting", "running"), state="stopping")


def resume(jobs: Jobs, name: str) -> None:
    """Queue a stopped or failed job again. It goes on from its last save."""
    settle(jobs)
    job = find_job(jobs, name)
    if job.stage == "training" and not job.command:
        raise LusterError(f"Another program started {job.name}. Run that program again to resume it.")
    fields = {"state": "queued", "background": True, "problem": "", "restarts": 0, "queued_at": now()}
    if not jobs.change(name, ("stopped", "failed"), **fields):
        raise LusterError(f"{job.name} is {job.state}. Only a stopped or failed job can be resumed.")
    wake(jobs)


def remove(jobs: Jobs, name: str) -> None:
    """Forget a job, with its log and its unfinished work. A checkpoint that it made stays."""
    settle(jobs)
    job = find_job(jobs, name)
    if job.state in UNDER_WAY:
        raise LusterError(f"{job.name} is {job.state}. Stop it first.")
    jobs.remove(name)
    shutil.rmtree(run_folder(job.name), ignore_errors=True)
    job_file(name, "log").unlink(missing_ok=True)


def stage_done(jobs: Jobs, name: str) -> None:
    """A new checkpoint is compared with its parent next, and keeps its place in the queue for that."""
    job = find_job(jobs, name)
    if job.stage == "training" and job.name in checkpoint_names():
        jobs.change(name, stage="comparing", state="queued", background=True, progress=0, restarts=0)
    else:
        jobs.change(name, state="finished", progress=1)


def settle(jobs: Jobs) -> list[Job]:
    """Every job, after putting right those whose process has died."""
    for job in jobs.all():
        if job.state in WORKING and not is_held(job_lock(job.name)):
            recover(jobs, job)
    return jobs.all()


def recover(jobs: Jobs, job: Job) -> None:
    """Decide what follows the death of a job's process."""
    if job.stage == "training" and job.name in checkpoint_names():  # it died at the very end
        if jobs.find(job.name) == job:
            shutil.rmtree(run_folder(job.name), ignore_errors=True)
            stage_done(jobs, job.name)
    elif job.state == "stopping":
        jobs.change(job.name, [job.state], state="stopped")
    elif not job.background:  # its owner may be about to repeat the command
        jobs.change(job.name, [job.state], state="stopped", problem="Its process was killed.")
    elif job.restarts < MOST_RESTARTS:
        jobs.change(job.name, [job.state], state="queued", restarts=job.restarts + 1)
    else:
        problem = f"It was killed {job.restarts + 1} times before it could save. Memory may have run out."
        jobs.change(job.name, [job.state], state="failed", problem=problem)


def has_work(jobs: Jobs) -> bool:
    return any(job.background and job.state in UNDER_WAY for job in settle(jobs))


def wake(jobs: Jobs) -> None:
    """Start a runner if there is work and none is alive."""
    if not has_work(jobs) or is_held(runner_lock()) or not _own_runner.acquire(blocking=False):
        return
    try:
        runner = spawn(["luster.jobs.runner"], RUNNER, {})
    except OSError:
        _own_runner.release()
        raise

    def see_out() -> None:
        failed = runner.wait()
        _own_runner.release()
        if not failed:
            wake(jobs)  # for a job that came while it was ending

    threading.Thread(target=see_out, daemon=True).start()


def keep_awake(jobs: Jobs) -> None:
    """For as long as this process lives, resume whatever a kill or a restart has cut short."""

    def keep() -> None:
        while True:
            with suppress(LusterError, StoreError, OSError):  # such as a full disk, which the pages report
                wake(jobs)
            time.sleep(_KEEP_SECONDS)

    threading.Thread(target=keep, name="luster-jobs", daemon=True).start()
