"""Training jobs and their curves."""

from __future__ import annotations

import json
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, Literal

from feedback_db.records import Json
from feedback_db.rows import insert, now
from feedback_db.store import Store

Stage = Literal["training", "comparing"]
State = Literal["queued", "starting", "running", "stopping", "stopped", "failed", "finished"]

_AS_JSON = ("command", "samples", "comparison")


@dataclass(frozen=True)
class Job:
    id: int
    name: str  # of the checkpoint that it makes
    command: list[str]  # a module and its arguments; empty if another program called the trainer
    folder: str  # in which the command runs
    background: bool  # whether the queue runs it, rather than a terminal
    stage: Stage
    state: State  # of that stage
    activity: str
    progress: float  # through that stage, from 0 to 1
    paused_seconds: float
    restarts: int  # since its last save
    problem: str
    samples: Json  # "before" and "after": replies, by the message that they answer
    comparison: Json
    queued_at: str
    changed_at: str


class Jobs:
    def __init__(self, store: Store) -> None:
        self._connections = store.connections

    def all(self) -> list[Job]:
        """In the order in which they were last queued or started."""
        return self._read("1 ORDER BY queued_at")

    def find(self, name: str) -> Job | None:
        return next(iter(self._read("name = ?", name)), None)

    def add(self, name: str, **fields: Any) -> bool:
        """False if a job has that name."""
        with self._connections.writing() as db:
            if self.find(name):
                return False
            insert(db, "jobs", name=name, queued_at=now(), **_columns(fields))
            return True

    def change(self, name: str, only_from: Collection[State] = (), **fields: Any) -> bool:
        """Several processes change a job, so each may name the states that it expects. False in others."""
        columns = _columns(fields)
        with self._connections.writing() as db:
            if not (job := self.find(name)) or (only_from and job.state not in only_from):
                return False
            assignments = ", ".join(f"{column} = ?" for column in columns)
            db.execute(f"UPDATE jobs SET {assignments} WHERE id = ?", [*columns.values(), job.id])
            return True

    def remove(self, name: str) -> None:
        with self._connections.writing() as db:
            db.execute("DELETE FROM jobs WHERE name = ?", [name])

    def add_point(self, name: str, step: int, figures: dict[str, float]) -> None:
        """Later points are dropped: a run that went back to its last save is taking those steps again."""
        with self._connections.writing() as db:
            if job := self.find(name):
                db.execute("DELETE FROM job_points WHERE job_id = ? AND step > ?", [job.id, step])
                db.execute(
                    "INSERT INTO job_points VALUES (?, ?, ?) "
                    "ON CONFLICT DO UPDATE SET figures = json_patch(figures, excluded.figures)",
                    [job.id, step, json.dumps(figures)],
                )

    def curves(self, job: Job) -> dict[str, list[tuple[int, float]]]:
        """Each figure's values, with their steps."""
        curves: dict[str, list[tuple[int, float]]] = {}
        with self._connections.reading() as db:
            rows = db.execute("SELECT step, figures FROM job_points WHERE job_id = ? ORDER BY step", [job.id])
            for step, figures in rows:
                for figure, value in json.loads(figures).items():
                    curves.setdefault(figure, []).append((step, value))
        return curves

    def _read(self, where: str, *parameters: Any) -> list[Job]:
        with self._connections.reading() as db:
            rows = list(db.query(f"SELECT * FROM jobs WHERE {where}", parameters))
        for row in rows:
            row |= {name: json.loads(row[name]) for name in _AS_JSON} | {
                "background": bool(row["background"])
            }
        return [Job(**row) for row in rows]


def _columns(fields: Json) -> Json:
    written = {name: json.dumps(value) if name in _AS_JSON else value for name, value in fields.items()}
    return written | {"changed_at": now()}
