"""Export the conversations that a search finds, one at a time, as JSON Lines or CSV."""

import json
from collections import Counter
from collections.abc import Generator, Iterator
from dataclasses import replace
from itertools import chain
from typing import TextIO

from feedback_db.formats import sheets, tables, trl
from feedback_db.formats.full import ComparisonEntry, ExclusionEntry
from feedback_db.formats.tables import Exclusions, left_out
from feedback_db.records import Comparison, Json
from feedback_db.search import Search, exclusions, matching
from feedback_db.selection import DEFAULT_SELECTION, is_selected
from feedback_db.snapshot import Snapshot
from feedback_db.store import Store

_TRL_ROWS = {"preference": trl.preference_rows, "kto": trl.kto_rows, "sft": trl.sft_rows}
SUFFIXES = dict.fromkeys((*_TRL_ROWS, "full"), ".jsonl") | dict.fromkeys(("csv", "turns", "votes"), ".csv")


def encoding_of(form: str) -> str:
    return sheets.ENCODING if SUFFIXES[form] == ".csv" else "utf-8"


def export_rows(
    store: Store, form: str, search: Search, skipped: Counter[str]
) -> Generator[Json, None, None]:
    """Only the labels of the sources and studies searched for. What a form cannot hold goes in `skipped`.

    Rows for training or ranking are those that count, and by default not a simulator's or a judge's.
    """
    counted_only = form in (*_TRL_ROWS, "votes")
    sources = search.sources or (DEFAULT_SELECTION if counted_only else ())
    with store.connections.reading() as db:
        excluded = exclusions(store)
        for comparison in matching(db, search):
            labels = [
                label
                for label in comparison.labels
                if is_selected(label.source, sources)
                and (not search.studies or label.study in search.studies)
            ]
            if counted_only:
                counted = [label for label in labels if not left_out(comparison, label, excluded)]
                if len(counted) < len(labels):
                    skipped["labels of void comparisons and excluded raters"] += len(labels) - len(counted)
                labels = counted
            yield from _rows(replace(comparison, labels=labels), form, excluded, skipped)


def write_rows(rows: Iterator[Json], form: str, file: TextIO) -> int:
    """Gives their number."""
    if (first := next(rows, None)) is None:
        return 0
    rows = chain([first], rows)
    if SUFFIXES[form] == ".csv":
        return sheets.write_csv(file, list(first), (row.values() for row in rows))
    return sum(bool(file.write(json.dumps(row) + "\n")) for row in rows)


def left_out_lines(skipped: Counter[str]) -> list[str]:
    return [f"Left out, {what}: {count:,}." for what, count in skipped.items()]


def _rows(comparison: Comparison, form: str, excluded: Exclusions, skipped: Counter[str]) -> Iterator[Json]:
    if form in ("preference", "votes") and (others := sum(x.kind != "preference" for x in comparison.labels)):
        skipped["ratings and other labels that are not votes"] += others
    if form in _TRL_ROWS:
        if not comparison.messages and comparison.labels:
            skipped["votes with no text"] += len(comparison.labels)
        (snapshot := Snapshot()).add(comparison, comparison.labels)
        return _TRL_ROWS[form](snapshot, skipped)
    if form == "votes":
        return tables.vote_rows(comparison, skipped)
    if form != "full":
        return (tables.label_rows if form == "csv" else tables.turn_rows)(comparison, excluded)
    entry = ComparisonEntry.of(comparison)
    involved = [(entry.study, entry.rater), *((label.study, label.rater) for label in entry.labels)]
    entry.exclusions = [
        ExclusionEntry(study=study, rater=rater, reason=excluded[study, rater])
        for study, rater in dict.fromkeys(involved)
        if study and rater and (study, rater) in excluded
    ]
    return iter([entry.model_dump()])
