"""A rater's way through a study. Any request can be repeated, in case its answer was lost."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from typing import Literal, NamedTuple

from feedback_db import Choice, Comparison, Side, StoreError
from feedback_db.connection import DISK_FULL
from feedback_db.records import Json
from feedback_db.studies import Assignment, Enrolment, Outcome, Studies
from luster.arena.answering import SIDES, Attempts, system_name, writing
from luster.arena.chats import Chats, owed_replies
from luster.study import enrolling
from luster.study.blinding import OTHER, BlindRound, blind_rounds, is_swapped, rounds_of, shown
from luster.study.design import Study
from luster.study.enrolling import Visitor
from luster.study.plans import Step
from luster.study.questions import (
    ATTENTION,
    Question,
    attention_replies,
    choice_in,
    labels_from,
    questions_on,
)
from luster.study.settings import MAX_ROUNDS
from luster.types import GREEDY, LusterError, System

Stage = Literal[
    "closed",
    "full",
    "other_participant",
    "consent",
    "instructions",
    "chat",
    "rate",
    "correct",
    "check",
    "done",
]
_FINAL = "Your answers to that step are already saved, and cannot be changed."
_STALE = "This page was out of date, and has been refreshed. Please look again."


@dataclass(frozen=True)
class Screen:
    """All that a rater's browser is told."""

    stage: Stage
    step: int = 0
    steps: int = 0
    mode: str = ""
    goal: Json | None = None
    opening: list[tuple[str, str]] = field(default_factory=list)
    rounds: list[BlindRound] = field(default_factory=list)
    sent: int = 0
    waiting: bool = False
    voting: int | None = None  # the round whose vote is due
    can_finish: bool = False
    questions: list[Question] = field(default_factory=list)
    skipped: bool = False  # the step before was void
    revealed: dict[int, list[str]] = field(default_factory=dict)  # A's and B's names, by finished step
    code: str = ""
    return_code: str = ""


class _Place(NamedTuple):
    """Where a rater is in one step."""

    assignment: Assignment
    step: Step
    comparison: Comparison | None


class Rating:
    def __init__(self, chats: Chats) -> None:
        self._chats, self.studies = chats, Studies(chats.store)
        self._locks: dict[str, threading.Lock] = {}  # by rater, against a double click or a second tab
        self._held: dict[str, dict[str, System]] = {}  # by study: the registry keeps only a few by itself

    def study_at(self, link: str) -> Study | None:
        record = self.studies.at_link(link)
        return Study.of(record) if record else None

    def enrolment(self, study: Study, visitor: Visitor) -> Enrolment | None:
        return self.studies.enrolment_by_secret(study.name, visitor.return_code(study))

    def consent(self, study: Study, visitor: Visitor) -> None:
        enrolling.enrol(self.studies, study, visitor)
        self._chats.loader.preload(*study.checkpoints.values())

    def start(self, study: Study, visitor: Visitor) -> None:
        with self._as_rater(study, visitor) as enrolment, self.studies.writing():
            if not self.studies.assignments(study.name, enrolment.rater):
                self._issue(study, enrolment, 0)

    def send(
        self, study: Study, visitor: Visitor, step: int, sent: int, text: str, to: Sequence[Side]
    ) -> None:
        """`sent` is how many messages the rater's page showed."""
        with self._as_rater(study, visitor) as enrolment:
            assignment, comparison = self._chat(study, enrolment, step)
            if [message.text for message in comparison.messages[sent : sent + 1]] == [text.strip()]:
                return
            if assignment.outcome or sent != len(comparison.messages):
                raise LusterError(_STALE)
            if self._attempts(comparison.id) or owed_replies(comparison):
                raise LusterError("Wait for the replies to your last message.")
            if any(sum(side in asked for asked in rounds_of(comparison)) >= MAX_ROUNDS for side in to):
                raise LusterError(
                    f"The limit is {MAX_ROUNDS} messages to an assistant. Please answer the questions."
                )
            self._chats.send(enrolment.author, comparison.id, text, to)
            self._even_out(enrolment, comparison.id)
        self._hold_systems(study)

    def vote(self, study: Study, visitor: Visitor, step: int, number: int, choice: Choice) -> None:
        with self._as_rater(study, visitor) as enrolment:
            assignment, comparison = self._chat(study, enrolment, step)
            if comparison.mode != "pick" or not 0 <= number < len(comparison.messages):
                raise LusterError(_STALE)
            message = comparison.messages[number]
            if (given := comparison.value("preference", message.id)) is not None:
                if given != choice:
                    raise LusterError("Your vote on those replies is already saved, and cannot be changed.")
            elif assignment.outcome or self._attempts(comparison.id):
                raise LusterError(_STALE)
            else:
                self._chats.vote(enrolment.author, message.id, choice)

    def answer(self, study: Study, visitor: Visitor, step: int, answers: Mapping[str, str]) -> None:
        """Save the step's answers and issue the next step, together or not at all."""
        with self._as_rater(study, visitor) as enrolment, self.studies.writing():
            assignment, planned, comparison = self._place(study, enrolment, step)
            if planned.kind == "check":
                outcome: Outcome = "passed" if choice_in(ATTENTION, answers) == planned.expected else "failed"
                if not assignment.outcome:  # a second try gets no refusal, which would say how the first went
                    self._conclude(study, enrolment, step, outcome)
                return
            if not comparison or assignment.outcome == "void":
                return
            if planned.kind == "chat" and not self._can_finish(study, comparison):
                raise LusterError("Finish the conversation before you answer the questions.")
            questions = questions_on(comparison, study.settings, planned)
            labels = labels_from(comparison, planned, questions, answers)
            if not assignment.outcome:
                self.studies.label(enrolment, comparison, labels)
                self._conclude(study, enrolment, step, "done")
                return
            stored = {
                (label.kind, label.message_id, label.side, label.value)
                for label in comparison.labels
                if (label.rater, label.study) == (enrolment.rater, study.name)
            }
            if (
                not {(kind, message and message.id, side, value) for kind, message, side, value in labels}
                <= stored
            ):
                raise LusterError(_FINAL)

    def awaited(self, study: Study, visitor: Visitor) -> int | None:
        """The comparison whose replies this rater may be waiting for."""
        enrolment = self.enrolment(study, visitor)
        assignments = self.studies.assignments(study.name, enrolment.rater) if enrolment else []
        return assignments[-1].comparison_id if assignments and study.settings.mode != "annotation" else None

    def screen(self, study: Study, visitor: Visitor) -> Screen:
        if study.status == "closed":
            self._held.pop(study.name, None)
        if not (enrolment := self.enrolment(study, visitor)):
            if study.status != "open":
                return Screen("closed")
            return Screen("consent" if enrolling.vacancy(self.studies, study) else "full")
        if visitor.participant and visitor.participant.lower() != (enrolment.participant or "").lower():
            return Screen("other_participant")  # the next person at a computer must not see this one's
        with self._as_rater(study, visitor):
            self._recover(study, enrolment)
            return self._screen(study, enrolment, visitor.return_code(study))

    def _screen(self, study: Study, enrolment: Enrolment, return_code: str) -> Screen:
        assignments, steps = (
            self.studies.assignments(study.name, enrolment.rater),
            study.steps(enrolment.seat),
        )
        ended = [assignment for assignment in assignments if assignment.outcome]
        known: Json = {
            "step": len(ended),
            "steps": len(steps),
            "return_code": return_code,
            "skipped": bool(ended) and ended[-1].outcome == "void",
            "revealed": self._revealed(study, steps, ended),
        }
        if not assignments:
            return Screen("instructions", **known)
        if len(ended) == len(steps):
            return Screen("done", code=enrolment.completion_code, **known)
        attempts = self._attempts(assignments[-1].comparison_id)  # before the store is read
        _, step, comparison = self._place(study, enrolment, len(ended))
        if not comparison:
            check = BlindRound(
                "Hello, I need some help.", list(SIDES), attention_replies(step), False, None, None
            )
            return Screen(
                "check", mode="pick", rounds=[check], can_finish=True, questions=[ATTENTION], **known
            )
        own = step.kind == "chat"
        waiting = own and bool(attempts or owed_replies(comparison))
        can_finish = not own or (not waiting and self._can_finish(study, comparison))
        due = own and not waiting and any(not message.continued for message in comparison.messages[-1:])
        return Screen(
            step.kind,
            mode=comparison.mode,
            goal=comparison.goal,
            opening=[(said.role, said.content) for said in comparison.opening if said.role != "system"],
            rounds=blind_rounds(comparison, step.swapped, own, waiting),
            sent=len(comparison.messages),
            waiting=waiting,
            voting=len(comparison.messages) - 1 if due else None,
            can_finish=can_finish,
            questions=questions_on(comparison, study.settings, step) if can_finish else [],
            **known,
        )

    def _revealed(self, study: Study, steps: list[Step], ended: list[Assignment]) -> dict[int, list[str]]:
        reveal, finished = study.settings.reveal, len(ended) == len(steps)
        told = [] if reveal == "never" else ended if finished else ended[-1:] if reveal == "each" else []
        names = {}
        for assignment in told:
            step = steps[assignment.position]
            is_vote = assignment.outcome == "done" and step.kind in ("chat", "rate")
            if is_vote and (comparison := self.studies.comparison(assignment.comparison_id)):
                swapped = is_swapped(comparison, step.swapped)
                if all(pair := [system_name(comparison, shown(side, swapped)) for side in SIDES]):
                    names[assignment.position] = pair
        return names

    def _recover(self, study: Study, enrolment: Enrolment) -> None:
        """Void a comparison whose system failed. Take up replies that a restart or a full disk cut short."""
        assignments = self.studies.assignments(study.name, enrolment.rater)
        if not assignments or assignments[-1].outcome:
            return
        position, attempts = assignments[-1].position, self._attempts(assignments[-1].comparison_id)
        _, step, comparison = self._place(study, enrolment, position)
        if not comparison:
            if step.kind != "check":  # its author was erased
                self._conclude(study, enrolment, position, "void")
        elif step.kind == "chat" and not writing(attempts):
            problems = {side: attempt.problem for (_, side), attempt in attempts.items()}
            if failed := next((side for side in problems if problems[side] != DISK_FULL), None):
                with self.studies.writing():
                    self.studies.void(comparison.id, f"{system_name(comparison, failed)}: {problems[failed]}")
                    self._conclude(study, enrolment, position, "void")
            elif owed_replies(comparison):
                self._chats.resume(enrolment.author, comparison.id)
                self._even_out(enrolment, comparison.id)
                if problems:
                    raise StoreError(DISK_FULL)

    def _even_out(self, enrolment: Enrolment, comparison_id: int) -> None:
        """A message to one chat is put to both systems, so that the wait is the slower one's either way."""
        comparison = self._chats.store.comparison(enrolment.author, comparison_id)
        if len(asked := rounds_of(comparison)[-1]) == 1:
            [(side, message)] = asked.items()
            self._chats.answering.begin(enrolment.author, comparison, message, OTHER[side])

    def _can_finish(self, study: Study, comparison: Comparison) -> bool:
        rounds = rounds_of(comparison)
        return (
            all(sum(side in asked for asked in rounds) >= study.settings.min_messages for side in SIDES)
            and all(message.continued for message in comparison.messages)
            and not self._attempts(comparison.id)
        )

    def _conclude(self, study: Study, enrolment: Enrolment, position: int, outcome: Outcome) -> None:
        finished = position + 1 == len(study.steps(enrolment.seat))
        with self.studies.writing():
            self.studies.conclude(enrolment, position, outcome)
            enrolling.apply_rules(self.studies, study, enrolment, finished)
            if finished:
                self.studies.finish(enrolment)
            else:
                self._issue(study, enrolment, position + 1)

    def _issue(self, study: Study, enrolment: Enrolment, position: int) -> None:
        step, mode = study.steps(enrolment.seat)[position], study.settings.mode
        if step.kind == "check":
            self.studies.issue(enrolment, position, None)
        elif mode != "annotation":
            goal, (a, b) = study.goal(step), step.systems
            pinned = {"a": study.checkpoints[a], "b": study.checkpoints[b]}
            settings = {"sampling": asdict(GREEDY), "checkpoints": pinned}
            comparison_id = self._chats.store.start_comparison(
                enrolment.author,
                mode,
                a,
                b,
                goal=goal,
                seed=goal["seed"],
                settings=settings,
                study=study.name,
            )
            self.studies.issue(enrolment, position, comparison_id)
        elif (item := self.studies.comparison(step.item)) and item.rater != enrolment.rater:
            self.studies.issue(enrolment, position, step.item)
        else:  # its author was erased, or is this rater
            self.studies.issue(enrolment, position, None)
            self._conclude(study, enrolment, position, "void")

    def _place(self, study: Study, enrolment: Enrolment, position: int) -> _Place:
        assignments = self.studies.assignments(study.name, enrolment.rater)
        if not 0 <= position < len(assignments):
            raise LusterError(_STALE)
        assignment = assignments[position]
        step = study.steps(enrolment.seat)[position]
        return _Place(assignment, step, self.studies.comparison(assignment.comparison_id))

    def _chat(self, study: Study, enrolment: Enrolment, position: int) -> tuple[Assignment, Comparison]:
        assignment, step, comparison = self._place(study, enrolment, position)
        if step.kind != "chat" or not comparison:
            raise LusterError(_STALE)
        return assignment, comparison

    def _attempts(self, comparison_id: int | None) -> Attempts:
        return self._chats.answering.attempts(comparison_id) if comparison_id else {}

    def _hold_systems(self, study: Study) -> None:
        held, loader = self._held.setdefault(study.name, {}), self._chats.loader
        for pinned in set(study.checkpoints.values()) - held.keys():
            if loader.ready(pinned):
                with suppress(LusterError):  # answering tells of it
                    held[pinned] = loader.system(pinned)

    @contextmanager
    def _as_rater(self, study: Study, visitor: Visitor) -> Iterator[Enrolment]:
        if not (enrolment := self.enrolment(study, visitor)):
            raise LusterError(
                "This browser has not joined the study. Allow cookies, and open your link again."
            )
        with self._locks.setdefault(enrolment.rater, threading.Lock()):
            yield enrolment
