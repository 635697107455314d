"""`python -m luster.jobs.runner`: runs the queued jobs, one at a time and at low priority, and then ends."""

import subprocess
import time
from contextlib import suppress

import click
from filelock import Timeout

from feedback_db.jobs import Job, Jobs
from luster.cli import Command
from luster.feedback import open_store
from luster.jobs.files import JOB_VARIABLE, is_held, job_lock, log_lines, runner_lock
from luster.jobs.processes import spawn
from luster.jobs.queue import WORKING, has_work, recover, settle

_POLL_SECONDS = 0.5
_STOP_SECONDS = 60  # for a trainer to save and end, before it is killed


@click.command(cls=Command)
@click.option(
    "--nice",
    type=click.IntRange(0, 19),
    default=19,
    envvar="LUSTER_NICE",
    show_envvar=True,
    help="How far to lower the jobs' priority.",
)
def main(nice: int) -> None:
    """Run the queued jobs. The app and `luster jobs` start this when it is needed."""
    jobs = Jobs(open_store())
    # Looking again with the lock free catches a job whose sender saw it held, and so started no runner.
    with suppress(Timeout):
        while has_work(jobs):
            with runner_lock():
                _run_queue(jobs, nice)


def _run_queue(jobs: Jobs, nice: int) -> None:
    for job in jobs.all():  # the last runner may have died while it started one
        jobs.change(job.name, ["starting"], state="queued")
    while has_work(jobs):
        known = settle(jobs)
        waiting = [job for job in known if job.state == "queued"]
        if waiting and not any(job.state in WORKING for job in known):
            _run(jobs, waiting[0], nice)
        else:
            time.sleep(_POLL_SECONDS)


def _run(jobs: Jobs, job: Job, nice: int) -> None:
    if not jobs.change(job.name, ["queued"], state="starting"):
        return
    training = job.stage == "training"
    command = [*job.command, f"--name={job.name}"] if training else ["luster.jobs.comparing", job.name]
    try:
        process = spawn(command, job.name, {JOB_VARIABLE: job.name}, job.folder if training else None, nice)
    except OSError as error:
        jobs.change(job.name, state="failed", problem=f"It could not start: {error}")
        return
    _wait(jobs, job, process)
    if (ended := jobs.find(job.name)) and ended.state == "starting":  # it never reported
        if process.returncode > 0:
            jobs.change(job.name, ["starting"], state="failed", problem=_last_words(job))
        else:
            recover(jobs, ended)


def _wait(jobs: Jobs, job: Job, process: subprocess.Popen[bytes]) -> None:
    wanted_at = time.monotonic()
    while True:
        with suppress(subprocess.TimeoutExpired):
            process.wait(_POLL_SECONDS)
            return
        latest = jobs.find(job.name)
        if latest and latest.state not in ("stopping", "stopped"):
            wanted_at = time.monotonic()
        elif not is_held(job_lock(job.name)) or time.monotonic() - wanted_at > _STOP_SECONDS:
            process.kill()  # it has nothing to save, or it hangs


def _last_words(job: Job) -> str:
    lines = log_lines(job.name)
    return lines[-1].removeprefix("Error: ") if lines else "It ended without a word."


if __name__ == "__main__":
    main()
