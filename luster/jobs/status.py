"""Jobs in words, for the page and the command alike."""

import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from feedback_db.jobs import Job, Jobs
from luster.jobs.files import log_lines
from luster.jobs.queue import UNDER_WAY, WORKING, settle
from luster.model.checkpoints import find_checkpoint
from luster.replying import replies_waiting
from luster.types import LusterError

_LOG_LINES = 12


@dataclass(frozen=True)
class Status:
    job: Job
    words: str

    @property
    def under_way(self) -> bool:
        return self.job.state in UNDER_WAY

    @property
    def ready(self) -> bool:
        """Whether its checkpoint is made."""
        return self.job.stage == "comparing"

    @property
    def parent(self) -> str:
        """Of a checkpoint that is made, and is still there."""
        with suppress(LusterError):
            return (find_checkpoint(self.job.name).parent or "").partition("@")[0]
        return ""

    @property
    def resumable(self) -> bool:
        return self.job.state in ("stopped", "failed") and (self.ready or bool(self.job.command))

    @property
    def fallen(self) -> list[str]:
        return [name for name, row in self.job.comparison.get("measures", {}).items() if row["fell"]]

    @property
    def command_line(self) -> str:
        return shlex.join(["python", "-m", *self.job.command]) if self.job.command else ""

    @property
    def log(self) -> str:
        return "\n".join(log_lines(self.job.name)[-_LOG_LINES:])


def statuses(jobs: Jobs) -> list[Status]:
    """The running jobs, then the queue in order, then the others from the newest."""
    known = settle(jobs)
    working = [job for job in known if job.state in ("starting", *WORKING)]
    waiting = [job for job in known if job.state == "queued"]
    ended = [job for job in reversed(known) if job.state not in UNDER_WAY]
    ordered = [*working, *waiting, *ended]
    return [Status(job, _words(job, ordered[:place])) for place, job in enumerate(ordered)]


def _words(job: Job, ahead: Sequence[Job]) -> str:
    training = job.stage == "training"
    match job.state:
        case "queued":
            turn = f" behind {ahead[-1].name}" if ahead else ""
            return f"Queued{turn}" if training else f"Trained; comparison queued{turn}"
        case "starting":
            return "Resuming" if training and job.progress else "Starting" if training else "Comparing"
        case "running" if replies_waiting():
            return "Paused while replies are written"
        case "running":
            return f"{'Training' if training else 'Comparing'}: {job.activity[0].lower()}{job.activity[1:]}"
        case "stopped" | "failed" if not training:
            return f"Trained; comparison {job.state}"
    return job.state.capitalize()


def measure_cells(name: str, row: dict[str, Any]) -> tuple[str, str, str, str, str]:
    """Before, after, the change, its 95% interval, and any flag."""
    scale, digits, unit = {"sentiment": (1, 3, ""), "words a reply": (1, 1, "")}.get(name, (100, 1, "%"))

    def shown(key: str, sign: str = "") -> str:
        return "" if row.get(key) is None else f"{scale * row[key]:{sign}z.{digits}f}"

    before, after = (shown(key) and shown(key) + unit for key in ("before", "after"))
    interval = f"{shown('low', '+')} to {shown('high', '+')}" if "low" in row else ""
    flag = "" if not row["fell"] else "Fell" if row["clear"] else "Fell, perhaps by chance"
    return before, after, shown("difference", "+"), interval, flag
