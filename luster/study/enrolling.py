"""Who is let into a study, in which seat, and who is left out of its results."""

import base64
import hashlib
import re
import secrets
from collections.abc import Mapping, Set
from datetime import UTC, datetime, timedelta
from statistics import median
from typing import NamedTuple

from feedback_db.studies import Assignment, Enrolment, Studies
from luster.study.design import Study
from luster.systems.registry import find_system
from luster.types import LusterError

ABANDONED, INATTENTIVE, TOO_FAST = "abandoned", "failed an attention check", "too fast"
_ID_PARAMETERS = ("prolific_pid", "workerid", "participant")
_PARTICIPANT = re.compile(r"[A-Za-z0-9][\w.@+-]{0,63}", re.ASCII)


class Visitor(NamedTuple):
    token: str  # the browser's secret
    typed_code: str = ""  # a return code that was entered in this browser
    participant: str = ""  # what the link says. Others may know it, so it opens nothing.

    def return_code(self, study: Study) -> str:
        """The one key to a rater's conversations. Consenting twice gives the same, so it can be retried."""
        return tidy_code(self.typed_code) or _code(f"{study.record.link} {self.token}".encode())


def tidy_code(typed: str) -> str:
    """Base 32 has no 0 or 1, so those are misread letters."""
    letters = re.sub("[^A-Z2-7]", "", typed[:100].upper().replace("0", "O").replace("1", "I"))
    return "-".join(re.findall(".{1,4}", letters))


def _code(secret: bytes) -> str:
    return tidy_code(base64.b32encode(hashlib.sha256(secret).digest()[:10]).decode())


def participant_in(query: Mapping[str, str]) -> str:
    """Empty if the link has none, or only a placeholder that the platform did not fill in."""
    given = {name.lower(): value.strip() for name, value in query.items()}
    return next((given[name] for name in _ID_PARAMETERS if _PARTICIPANT.fullmatch(given.get(name, ""))), "")


def is_away(study: Study, enrolment: Enrolment) -> bool:
    idle = datetime.now(UTC) - datetime.fromisoformat(enrolment.active_at)
    return not enrolment.finished_at and idle > timedelta(minutes=study.settings.abandon_minutes)


def vacancy(
    studies: Studies, study: Study, own: Set[int] = frozenset()
) -> tuple[int, Enrolment | None] | None:
    """A seat, and whoever loses it. Nobody who is away does while another is free.

    Of the free seats it is the first with the fewest of the newcomer's `own` comparisons, which they skip.
    """
    holders = {held.seat: held for held in studies.enrolments(study.name) if not held.excluded}
    if free := sorted(set(range(study.settings.raters)) - holders.keys()):
        return min(free, key=lambda seat: len(study.items(seat) & own)) if own else free[0], None
    away = [held for held in holders.values() if is_away(study, held)]
    longest = min(away, key=lambda held: held.active_at, default=None)
    return (longest.seat, longest) if longest else None


def enrol(studies: Studies, study: Study, visitor: Visitor) -> None:
    code, participant = visitor.return_code(study), visitor.participant.strip()
    if studies.enrolment_by_secret(study.name, code):
        return
    if study.status != "open":
        raise LusterError("This study is not open.")
    if (participant or study.settings.platform != "none") and not _PARTICIPANT.fullmatch(participant):
        raise LusterError("Enter your participant ID: up to 64 letters and digits, with no spaces.")
    if changed_systems(study):
        raise LusterError("This study cannot take anyone at the moment. Please tell whoever invited you.")
    with studies.writing():
        if studies.enrolment_by_secret(study.name, code):  # a double click got here first
            return
        # Never the rater that this browser is in the arena, where names are shown and votes can change.
        anonymous = f"study {visitor.token}"
        author = studies.participant_rater(participant) if participant else studies.store.sign_in(anonymous)
        if studies.enrolment_of(study.name, str(author.rater)):
            raise LusterError(
                "That participant has already begun. Go on in the same browser, or enter the return code."
            )
        own = studies.held_by(author) if study.settings.mode == "annotation" else set()
        if not (found := vacancy(studies, study, own)):
            raise LusterError("Every place in this study is taken.")
        seat, absent = found
        if own and study.items(seat) <= own:
            raise LusterError(
                "The conversations that are left to rate here are your own, so you cannot join."
            )
        if absent:
            studies.exclude(absent, ABANDONED)
        # The letter keeps a spreadsheet from reading the code as a number.
        completion_code = study.settings.completion_code or f"C{secrets.token_hex(4).upper()}"
        studies.enrol(study.name, author, code, seat, completion_code)


def changed_systems(study: Study) -> list[str]:
    """Why each system that is no longer as it was frozen is not."""
    problems = []
    for pinned in study.checkpoints.values():
        try:
            find_system(pinned)
        except LusterError as error:
            problems.append(str(error))
    return problems


def readmit(studies: Studies, study: Study, who: str) -> str:
    """A new return code, for a rater who lost both their browser's cookie and the old code."""
    if not (enrolment := studies.enrolment_of(study.name, who.strip())):
        raise LusterError(f"{who} has not begun {study.name}.")
    studies.change_secret(enrolment, code := _code(secrets.token_bytes()))
    return code


def median_seconds(study: Study, enrolment: Enrolment, assignments: list[Assignment]) -> float | None:
    """Of the comparisons that were voted on, from when each was first shown."""
    steps = study.steps(enrolment.seat)
    timed = ("chat", "rate") if any(step.kind in ("chat", "rate") for step in steps) else ("correct",)
    spans = [
        (datetime.fromisoformat(done.finished_at) - datetime.fromisoformat(done.issued_at)).total_seconds()
        for done in assignments
        if done.finished_at and done.outcome == "done" and steps[done.position].kind in timed
    ]
    return median(spans) if spans else None


def apply_rules(studies: Studies, study: Study, enrolment: Enrolment, finished: bool) -> None:
    """After every step. Speed is judged only at the end, when the median is known."""
    assignments = studies.assignments(study.name, enrolment.rater)
    seconds = median_seconds(study, enrolment, assignments)
    if any(assignment.outcome == "failed" for assignment in assignments):
        studies.exclude(enrolment, INATTENTIVE)
    elif finished and seconds is not None and seconds < study.settings.min_seconds:
        studies.exclude(enrolment, TOO_FAST)
