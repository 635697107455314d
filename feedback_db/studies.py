"""Studies, who takes part in them, and how far each has got. Settings and plans are plain JSON here."""

import json
import secrets
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from feedback_db.records import HUMAN, Author, Comparison, Json, LabelKind, Side, StoreError, UserMessage
from feedback_db.rows import insert, now, read_comparisons
from feedback_db.selection import is_selected, study_names
from feedback_db.store import Store, hashed, new_pseudonym, set_label

Outcome = Literal["done", "void", "passed", "failed"]  # the last two are an attention check's


class StudyRecord(NamedTuple):
    name: str
    link: str  # the unguessable part of the raters' address
    settings: Json
    preview: Json | None
    plan: Json | None
    opened_at: str | None
    closed_at: str | None


class Enrolment(NamedTuple):
    study: str
    rater: str
    participant: str | None
    seat: int
    consented_at: str
    active_at: str
    finished_at: str | None
    completion_code: str
    excluded: str | None  # the reason

    @property
    def author(self) -> Author:
        return Author(HUMAN, self.rater)


class Assignment(NamedTuple):
    rater: str
    position: int  # in the seat's steps
    comparison_id: int | None
    outcome: Outcome | None
    issued_at: str
    finished_at: str | None


class Given(NamedTuple):
    """A rater's answer, as the label that it becomes."""

    kind: LabelKind
    message: UserMessage | None
    side: Side | None
    value: int | str


class Studies:
    """Calls made inside `writing()` are saved together or not at all."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.reading, self.writing = store.connections.reading, store.connections.writing

    def add(self, name: str, settings: Json) -> None:
        with self.writing() as db:
            if name in study_names(db):
                raise StoreError(f"There is already a study called {name}.")
            link = secrets.token_hex(12)
            insert(db, "studies", name=name, link=link, settings=json.dumps(settings), created_at=now())

    def all(self) -> list[StudyRecord]:
        """Newest first."""
        return self._studies("1 ORDER BY created_at DESC")

    def named(self, name: str) -> StudyRecord:
        if found := self._studies("name = ?", name):
            return found[0]
        known = ", ".join(study.name for study in self.all()) or "none"
        raise StoreError(f"There is no study called {name}. Studies: {known}.")

    def at_link(self, link: str) -> StudyRecord | None:
        return next(iter(self._studies("link = ?", link)), None)

    def revise(self, name: str, settings: Json) -> None:
        self._change_draft(name, "UPDATE studies SET settings = ?", json.dumps(settings))

    def save_preview(self, name: str, preview: Json) -> None:
        self._change_draft(name, "UPDATE studies SET preview = ?", json.dumps(preview))

    def freeze(self, name: str, plan: Json) -> None:
        self._change_draft(name, "UPDATE studies SET plan = ?, opened_at = ?", json.dumps(plan), now())

    def delete(self, name: str) -> None:
        self._change_draft(name, "DELETE FROM studies")

    def set_closed(self, name: str, closed: bool) -> None:
        self._write("UPDATE studies SET closed_at = ? WHERE name = ?", now() if closed else None, name)

    def enrolments(self, study: str) -> list[Enrolment]:
        return self._enrolments(study, "1 ORDER BY consented_at")

    def enrolment_by_secret(self, study: str, secret: str) -> Enrolment | None:
        return next(iter(self._enrolments(study, "enrolments.token_hash = ?", hashed(secret))), None)

    def enrolment_of(self, study: str, who: str) -> Enrolment | None:
        """By participant ID or pseudonym. Neither is a secret, so this must not let a rater in."""
        return next(iter(self._enrolments(study, "(participant = ? OR rater = ?)", who, who)), None)

    def participant_rater(self, participant: str) -> Author:
        """One pseudonym for a platform's ID in every study."""
        with self.writing() as db:
            db.execute(
                "INSERT OR IGNORE INTO raters (pseudonym, participant) VALUES (?, ?)",
                [new_pseudonym(), participant],
            )
            row = db.execute("SELECT pseudonym FROM raters WHERE participant = ?", [participant]).fetchone()
        return Author(HUMAN, row[0])

    def enrol(self, study: str, author: Author, secret: str, seat: int, completion_code: str) -> None:
        row = {"study": study, "rater": author.rater, "token_hash": hashed(secret), "seat": seat}
        with self.writing() as db:
            insert(db, "enrolments", **row, consented_at=now(), completion_code=completion_code)

    def change_secret(self, enrolment: Enrolment, secret: str) -> None:
        sql = "UPDATE enrolments SET token_hash = ? WHERE study = ? AND rater = ?"
        self._write(sql, hashed(secret), enrolment.study, enrolment.rater)

    def finish(self, enrolment: Enrolment) -> None:
        sql = "UPDATE enrolments SET finished_at = ? WHERE study = ? AND rater = ?"
        self._write(sql, now(), enrolment.study, enrolment.rater)

    def exclude(self, enrolment: Enrolment, reason: str) -> None:
        self._write("REPLACE INTO exclusions VALUES (?, ?, ?)", enrolment.study, enrolment.rater, reason)

    def assignments(self, study: str, rater: str | None = None) -> list[Assignment]:
        where, parameters = ("study = ? AND rater = ?", [study, rater]) if rater else ("study = ?", [study])
        sql = (
            f"SELECT {', '.join(Assignment._fields)} FROM assignments WHERE {where} ORDER BY rater, position"
        )
        return [Assignment(*row) for row in self._read(sql, *parameters)]

    def issue(self, enrolment: Enrolment, position: int, comparison_id: int | None) -> None:
        row = {"study": enrolment.study, "rater": enrolment.rater, "position": position}
        with self.writing() as db:
            insert(db, "assignments", **row, comparison_id=comparison_id, issued_at=now())

    def conclude(self, enrolment: Enrolment, position: int, outcome: Outcome) -> None:
        self._write(
            "UPDATE assignments SET outcome = ?, finished_at = ? WHERE (study, rater, position) = (?, ?, ?)",
            *(outcome, now(), enrolment.study, enrolment.rater, position),
        )

    def comparison(self, comparison_id: int | None) -> Comparison | None:
        """Whoever holds it. The id must come from an assignment or a plan, and never from a rater."""
        with self.reading() as db:
            return next(iter(list(read_comparisons(db, "id = ?", [comparison_id]))), None)

    def label(self, enrolment: Enrolment, comparison: Comparison, answers: Iterable[Given]) -> None:
        with self.writing() as db:
            for answer in answers:
                set_label(db, comparison, *answer, by=enrolment.author, study=enrolment.study)
            db.execute("UPDATE comparisons SET changed_at = ? WHERE id = ?", [now(), comparison.id])

    def void(self, comparison_id: int, reason: str) -> None:
        sql = "UPDATE comparisons SET void = ?, changed_at = ? WHERE id = ?"
        self._write(sql, reason, now(), comparison_id)

    def void_reasons(self, study: str) -> dict[str, int]:
        sql = "SELECT void, count(*) FROM comparisons WHERE study = ? AND void IS NOT NULL GROUP BY void"
        return dict(self._read(sql, study))

    def origins(self) -> list[str]:
        """The studies and sources that hold conversations, and the kinds of those sources."""
        rows = self._read("SELECT DISTINCT study, source FROM comparisons")
        return sorted(
            {name for study, source in rows for name in (study, source, source.partition(":")[0]) if name}
        )

    def held_by(self, author: Author) -> set[int]:
        """The ids of the comparisons in which they were the user."""
        return {row[0] for row in self._read("SELECT id FROM comparisons WHERE rater = ?", author.rater)}

    def conversations(self, origins: Sequence[str], most_messages: int) -> list[int]:
        """The answered comparisons of these studies or sources, without void ones or excluded raters'."""
        rows = self._read(
            """SELECT id, source, study FROM comparisons
            WHERE void IS NULL
                AND NOT EXISTS (SELECT 1 FROM exclusions
                    WHERE (exclusions.rater, exclusions.study) = (comparisons.rater, comparisons.study))
                AND NOT EXISTS (SELECT 1 FROM assignments
                    WHERE comparison_id = comparisons.id AND study = comparisons.study AND outcome IS NULL)
                AND (SELECT count(continued) > 0 AND count(*) <= ? FROM messages
                    WHERE comparison_id = comparisons.id)
            ORDER BY id""",
            most_messages,
        )
        return [row_id for row_id, source, study in rows if study in origins or is_selected(source, origins)]

    def _studies(self, where: str, *parameters: str) -> list[StudyRecord]:
        rows = self._read(f"SELECT {', '.join(StudyRecord._fields)} FROM studies WHERE {where}", *parameters)
        return [
            StudyRecord(name, link, json.loads(settings), _decoded(preview), _decoded(plan), opened, closed)
            for name, link, settings, preview, plan, opened, closed in rows
        ]

    def _enrolments(self, study: str, where: str, *parameters: str) -> list[Enrolment]:
        rows = self._read(
            f"""SELECT study, rater, participant, seat, consented_at,
                ifnull((SELECT max(max(issued_at, ifnull(changed_at, ''))) FROM assignments
                    LEFT JOIN comparisons ON comparisons.id = comparison_id
                        AND comparisons.study = assignments.study
                    WHERE (assignments.study, assignments.rater) = (enrolments.study, enrolments.rater)
                ), consented_at),
                finished_at, completion_code, reason
            FROM enrolments JOIN raters ON pseudonym = rater LEFT JOIN exclusions USING (study, rater)
            WHERE study = ? AND {where}""",
            *(study, *parameters),
        )
        return [Enrolment(*row) for row in rows]

    def _change_draft(self, name: str, change: str, *parameters: str) -> None:
        with self.writing():
            if self.named(name).opened_at:
                raise StoreError(f"{name} has been opened, so it is frozen. Create another study instead.")
            self._write(f"{change} WHERE name = ?", *parameters, name)

    def _read(self, sql: str, *parameters: object) -> list[Any]:
        with self.reading() as db:
            return db.execute(sql, parameters).fetchall()

    def _write(self, sql: str, *parameters: object) -> None:
        with self.writing() as db:
            db.execute(sql, parameters)


@lru_cache(maxsize=64)  # a rater's every request reads the plan, and nothing changes one
def _decoded(text: str | None) -> Json | None:
    return json.loads(text) if text else None
