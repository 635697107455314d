"""What a checkpoint learnt from, through its parents too."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from feedback_db import Store
from feedback_db.results import learnt_from
from luster.model.checkpoints import Checkpoint, checkpoint_names, find_checkpoint
from luster.results.evidence import Evidence
from luster.types import LusterError


def lineages() -> dict[str, list[Checkpoint]]:
    """By id: each installed checkpoint, and then its ancestors."""
    installed = {}
    for name in checkpoint_names():
        with suppress(LusterError):  # a damaged one must not hide the rest
            checkpoint = find_checkpoint(name)
            installed[checkpoint.id] = checkpoint

    def line(identity: str | None) -> list[Checkpoint]:
        return [installed[identity], *line(installed[identity].parent)] if identity in installed else []

    return {identity: line(identity) for identity in installed}


def taught_by(rater: str, label_ids: Sequence[int]) -> list[str]:
    """The checkpoints that learnt from that rater, or from those labels."""
    ids = np.sort(label_ids)

    def learnt(line: list[Checkpoint]) -> bool:
        runs = np.array(_recorded(line, "ids")).reshape(-1, 2)
        overlap = np.searchsorted(ids, runs[:, 0]) < np.searchsorted(ids, runs[:, 1], "right")
        return rater in _recorded(line, "raters") or bool(overlap.any())

    return [identity for identity, line in lineages().items() if learnt(line)]


def flags(evidence: Evidence) -> Iterator[tuple[str, str]]:
    """Each system that is judged here by raters or on goals that it was trained on, and how far."""
    sides = [evidence.conversations[[side, f"checkpoint_{side}", "goal", "goal_set"]] for side in ("a", "b")]
    played = pd.concat(side.set_axis(["system", "checkpoint", "goal", "goal_set"], axis=1) for side in sides)
    lines = lineages()
    for (system, checkpoint), rows in played.groupby(["system", "checkpoint"]):
        line, rows = lines.get(checkpoint, []), rows[~rows.index.duplicated()]
        raters, goals = _learnt(evidence.store, line)
        judges = set(evidence.labels.loc[evidence.labels["conversation"].isin(rows.index), "rater"].dropna())
        if shared := judges & raters:
            yield (
                system,
                f"It was trained on feedback from {len(shared):,} of its {len(judges):,} raters here.",
            )
        goal_sets = {each.training["goal_set"] for each in line if "goal_set" in each.training}
        if count := (rows["goal"].isin(goals) | rows["goal_set"].isin(goal_sets)).sum():
            yield (
                system,
                f"{count:,} of its {len(rows):,} conversations here are on goals used for its training.",
            )


def _learnt(store: Store, line: list[Checkpoint]) -> tuple[set[str], set[str]]:
    """A label that was changed after training has lost its id, so its rater is recorded too."""
    raters, goals = learnt_from(store, _recorded(line, "ids"))
    return raters | set(_recorded(line, "raters")), goals


def _recorded(line: list[Checkpoint], key: str) -> list[Any]:
    return [each for checkpoint in line for each in checkpoint.training.get("labels", {}).get(key, ())]
