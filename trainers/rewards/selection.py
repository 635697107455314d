"""Which labels a run uses, and the record of that. Quick to import, so that a refusal is quick too."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

from feedback_db import SIMULATOR, Preference, Rating, Snapshot, Store
from feedback_db.selection import DEFAULT_SELECTION
from feedback_db.snapshot import Correction
from luster.feedback import LEAST_TRAINING_LABELS
from luster.types import LusterError

TRIAL_LABELS = 100  # a run on fewer shows the loop working, and little else


def select_labels(store: Store, selection: Sequence[str], studies: Sequence[str] = ()) -> Snapshot:
    """Ratings and preferences: people's and imported ones, unless `selection` names sources.

    With `studies`, only those that they asked for. Never an excluded rater's, or a void comparison's.
    """
    known = store.sources()
    for name in selection:
        if not store.sources([name]):
            raise LusterError(
                f"No label has the source {name!r}. Sources with labels: {', '.join(known) or 'none'}."
            )
    snapshot = replace(store.snapshot(selection or DEFAULT_SELECTION, studies), corrections=[])
    if (found := snapshot.count_by_source().total()) < LEAST_TRAINING_LABELS:
        aside = " The simulator's labels are not people's." if SIMULATOR in known and not selection else ""
        raise LusterError(
            f"Training needs {LEAST_TRAINING_LABELS - found} more ratings or preferences: it has {found} of "
            f"{LEAST_TRAINING_LABELS}.{aside} Rate replies in the app, or use `luster feedback import`."
        )
    return snapshot


def select_corrections(store: Store, studies: Sequence[str] = ()) -> Snapshot:
    if not (corrections := store.snapshot(DEFAULT_SELECTION, studies).corrections):
        raise LusterError("No rater has corrected a reply. A study in annotation mode asks them to.")
    return Snapshot(corrections=corrections)


def is_trial(snapshot: Snapshot) -> bool:
    return snapshot.count_by_source().total() < TRIAL_LABELS


def id_ranges(snapshot: Snapshot) -> list[list[int]]:
    """The labels' ids as runs of [first, last]."""
    ids = sorted(label.id for label in _labels(snapshot))
    runs = (list(run) for _, run in groupby(enumerate(ids), lambda pair: pair[1] - pair[0]))
    return [[run[0][1], run[-1][1]] for run in runs]


def restricted(snapshot: Snapshot, ranges: list[list[int]]) -> Snapshot:
    ids = {each for first, last in ranges for each in range(first, last + 1)}
    return Snapshot(
        [each for each in snapshot.ratings if each.id in ids],
        [each for each in snapshot.preferences if each.id in ids],
        [each for each in snapshot.corrections if each.id in ids],
    )


def label_record(snapshot: Snapshot) -> dict[str, Any]:
    kinds: dict[str, Counter[str]] = defaultdict(Counter)
    for kind, labels in (("ratings", snapshot.ratings), ("preferences", snapshot.preferences)):
        for label in labels:
            kinds[label.source][f"{'dialogue' if label.whole_dialogue else 'reply'}_{kind}"] += 1
    for correction in snapshot.corrections:
        kinds[correction.source][f"{correction.part}_corrections"] += 1
    return {
        "sources": {source: dict(kinds[source]) for source in sorted(kinds)},
        "ids": id_ranges(snapshot),
        # A changed label gets a new id, so erasing a rater finds their checkpoints by these too.
        "raters": sorted({label.rater for label in _labels(snapshot) if label.rater}),
    }


def _labels(snapshot: Snapshot) -> list[Rating | Preference | Correction]:
    return [*snapshot.ratings, *snapshot.preferences, *snapshot.corrections]
