"""What a rehearsal showed: the raters' notes against the database, and the waits against the baseline."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from feedback_db import Comparison
from feedback_db.records import Json
from feedback_db.studies import Studies
from luster.rehearsal.processes import App, Trainer
from luster.rehearsal.raters import Entry, Rater

LEAST_SPEED_UP = 5
MOST_TRAINER_CORES = 0.25  # while replies wait: it stops between a model's layers, and not at once


class Check(NamedTuple):
    name: str
    passed: bool
    detail: str


class Report(NamedTuple):
    checks: list[Check]
    figures: Json

    @property
    def passed(self) -> bool:
        return all(check.passed for check in self.checks)


def comparisons_of(
    studies: Studies, study: str, rater: str | None = None
) -> Iterator[tuple[int, Comparison]]:
    """Each with its step."""
    for assignment in studies.assignments(study, rater):
        if comparison := studies.comparison(assignment.comparison_id):
            yield assignment.position, comparison


def entries(step: int, comparison: Comparison) -> Iterator[Entry]:
    rounds: dict[int | None, int] = {}
    for thread in dict.fromkeys(message.thread for message in comparison.messages):
        for number, message in enumerate(comparison.thread(thread)):
            rounds[message.id] = number
            if thread != "b":  # two chats store each message twice
                yield Entry(step, number, "message", None, message.text)
    for label in comparison.labels:
        yield Entry(step, rounds.get(label.message_id), label.kind, label.side, str(label.value))


def check_storage(studies: Studies, study: str, raters: Sequence[Rater]) -> Check:
    told: Counter[tuple[str, Entry]] = Counter()
    stored: Counter[tuple[str, Entry]] = Counter()
    for rater in raters:
        told.update((rater.participant, entry) for entry in rater.acknowledged)
        if enrolment := studies.enrolment_of(study, rater.participant):
            for step, comparison in comparisons_of(studies, study, enrolment.rater):
                stored.update((rater.participant, entry) for entry in entries(step, comparison))
    messages = sum(entry.kind == "message" for _, entry in told)
    return Check(
        "Everything acknowledged is stored exactly once",
        told == stored and told.total() > messages,
        f"{told.total() - messages:,} labels and {messages:,} messages: "
        f"{(told - stored).total()} lost, {(stored - told).total()} extra",
    )


def check_raters(studies: Studies, study: str, raters: Sequence[Rater]) -> list[Check]:
    errors = [rater.error for rater in raters if rater.error]
    codes = {one.participant: one.completion_code for one in studies.enrolments(study) if one.finished_at}
    finished = sum(rater.code == codes.get(rater.participant) for rater in raters)
    return [
        Check(
            "No error but the outage", not errors, f"{len(errors)} errors. {''.join(errors[:1])}".strip(". ")
        ),
        Check("Everyone finishes", finished == len(raters), f"{finished} of {len(raters)} have their code"),
    ]


def check_trainer(trainer: Trainer) -> Check:
    busy, idle = trainer.while_replying, trainer.otherwise
    return Check(
        "The trainer runs, and pauses for replies",
        trainer.is_running() and busy.cores < min(MOST_TRAINER_CORES, idle.cores),
        f"{busy.cores:.2f} cores in {busy.seconds:.0f} s with replies waiting, "
        f"{idle.cores:.2f} in {idle.seconds:.0f} s without",
    )


def wait_figures(app: App, raters: Sequence[Rater]) -> Json:
    """The outage lasts until the first reply after it, so the backlog that follows is not part of it."""
    waits = [wait for rater in raters for wait in rater.waits]
    recovered_at = min((wait.ended for wait in waits if wait.ended > app.back_at), default=app.back_at)
    clear = [ended - began for began, ended in waits if ended < app.killed_at or began > recovered_at]
    return {
        "messages": len(waits),
        "messages_in_outage": len(waits) - len(clear),
        "outage_seconds": recovered_at - app.killed_at,
        "median_seconds": percentile(clear, 50),
        "p95_seconds": percentile(clear, 95),
        "p95_with_outage_seconds": percentile([ended - began for began, ended in waits], 95),
    }


def check_speed(figures: Json) -> Check:
    ours, baseline = figures["p95_seconds"], figures["baseline_p95_seconds"]
    return Check(
        f"The 95th-percentile wait is {LEAST_SPEED_UP}x shorter than with generate",
        baseline >= LEAST_SPEED_UP * ours,
        f"{ours:.2f} s against {baseline:.1f} s: {baseline / ours:.1f}x",
    )


def percentile(values: Sequence[float], rank: int) -> float:
    return float(np.percentile(values, rank)) if values else math.nan
