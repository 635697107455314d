"""Export feedback as JSON Lines."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from feedback_db.formats import trl
from feedback_db.formats.full import ComparisonEntry
from feedback_db.records import Json
from feedback_db.rows import read_comparisons
from feedback_db.store import DEFAULT_SELECTION, Store, is_selected

_TRL_ROWS = {"preference": trl.preference_rows, "kto": trl.kto_rows, "sft": trl.sft_rows}


def export_rows(store: Store, form: str, selection: Sequence[str], skipped: Counter[str]) -> Iterator[Json]:
    """With no selection, "full" holds everything, and trl's forms leave out simulated and judged labels.

    What a form cannot hold is counted in `skipped`.
    """
    if form == "full":
        return _full_rows(store, selection)
    return _TRL_ROWS[form](store.snapshot(selection or DEFAULT_SELECTION), skipped)


def _full_rows(store: Store, selection: Sequence[str]) -> Iterator[Json]:
    with store.connections.reading() as db:
        for comparison in read_comparisons(db, "1 ORDER BY id"):
            labels = [label for label in comparison.labels if is_selected(label.source, selection)]
            if labels or is_selected(comparison.source, selection):
                yield ComparisonEntry.of(replace(comparison, labels=labels)).model_dump()
