"""Where jobs keep their files, and how to tell that one is alive.

A process shows that it is alive by holding a file lock. The operating system frees a lock however its
holder ends, whereas a recorded process id can come to name some other program.
"""

from pathlib import Path

from filelock import FileLock, Timeout

from luster.home import home

JOB_VARIABLE = "LUSTER_JOB"  # names the job in a process that the runner started
RUNNER = "_runner"  # names its lock and log; no checkpoint's name starts like this
_PROBE_SECONDS = 1.0
_LOG_BYTES = 20_000


def run_folder(name: str) -> Path:
    """For an unfinished run's saves."""
    return home() / "runs" / name


def job_file(name: str, extension: str) -> Path:
    (folder := home() / "jobs").mkdir(exist_ok=True)
    return folder / f"{name.lower()}.{extension}"


def job_lock(name: str) -> FileLock:
    """Taking it waits a moment, because `is_held` takes it too."""
    return FileLock(job_file(name, "lock"), timeout=_PROBE_SECONDS)


def runner_lock() -> FileLock:
    return job_lock(RUNNER)


def is_held(lock: FileLock) -> bool:
    try:
        with lock.acquire(timeout=0):
            return False
    except Timeout:
        return True


def log_lines(name: str) -> list[str]:
    """The end of what a queued job printed, with each progress bar as it last stood."""
    if not (file := job_file(name, "log")).exists():
        return []
    with file.open("rb") as log:
        log.seek(max(file.stat().st_size - _LOG_BYTES, 0))
        lines = log.read().decode("utf-8", "replace").split("\n")
    return [last for line in lines if (last := line.rstrip().rpartition("\r")[2])]
