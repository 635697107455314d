"""How a study is going, and who is to be paid."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from feedback_db import Store
from feedback_db.formats import sheets
from feedback_db.studies import Assignment, Studies
from luster.study import enrolling
from luster.study.design import Study


class Approval(NamedTuple):
    participant: str
    decision: Literal["approve", "flagged", "unfinished"]
    excluded: str  # why their labels do not count
    completion_code: str  # empty until they have been shown it
    steps_done: int
    median_seconds: float | None
    consented_at: str
    finished_at: str
    rater: str


@dataclass(frozen=True)
class Progress:
    finished: int  # these three count raters who are not excluded
    active: int
    away: int
    excluded: dict[str, int]  # raters, by reason
    void: dict[str, int]  # comparisons, by reason
    changed_systems: list[str]


def progress(store: Store, study: Study) -> Progress:
    studies = Studies(store)
    enrolments = studies.enrolments(study.name)
    counted = [enrolment for enrolment in enrolments if not enrolment.excluded]
    finished = sum(bool(enrolment.finished_at) for enrolment in counted)
    away = sum(enrolling.is_away(study, enrolment) for enrolment in counted)
    return Progress(
        finished,
        len(counted) - finished - away,
        away,
        dict(Counter(enrolment.excluded for enrolment in enrolments if enrolment.excluded)),
        studies.void_reasons(study.name),
        enrolling.changed_systems(study) if study.status == "open" else [],
    )


def approvals(store: Store, study: Study) -> list[Approval]:
    """One who lost their seat while away, and then came back and finished, did the work and is approved."""
    studies, by_rater = Studies(store), defaultdict[str, list[Assignment]](list)
    with studies.reading():
        enrolments = studies.enrolments(study.name)
        for assignment in studies.assignments(study.name):
            by_rater[assignment.rater].append(assignment)
    rows = []
    for enrolment in enrolments:
        assignments = by_rater[enrolment.rater]
        seconds = enrolling.median_seconds(study, enrolment, assignments)
        flagged = enrolment.excluded not in (None, enrolling.ABANDONED)
        rows.append(
            Approval(
                enrolment.participant or "",
                "flagged" if flagged else "approve" if enrolment.finished_at else "unfinished",
                enrolment.excluded or "",
                enrolment.completion_code if enrolment.finished_at else "",
                sum(bool(assignment.outcome) for assignment in assignments),
                seconds and round(seconds, 1),
                enrolment.consented_at,
                enrolment.finished_at or "",
                enrolment.rater,
            )
        )
    return rows


def write_approvals(rows: list[Approval], path: Path) -> None:
    with path.open("w", encoding=sheets.ENCODING, newline="") as file:
        sheets.write_csv(file, Approval._fields, rows)
