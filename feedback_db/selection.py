"""Which labels results and training use: those of `counted_labels`, by source and by study."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from feedback_db.records import HUMAN, StoreError

if TYPE_CHECKING:
    from sqlite_utils import Database

DEFAULT_SELECTION = (HUMAN, "import")


def is_selected(source: str, selection: Sequence[str]) -> bool:
    """A selection names sources in full ("import:MWOZ") or by kind ("import"). An empty one takes all."""
    return not selection or source in selection or source.partition(":")[0] in selection


def study_names(db: Database) -> list[str]:
    """With those that came in an import, which brings a study's labels but not its settings."""
    rows = db.execute("SELECT name FROM studies UNION SELECT DISTINCT study FROM labels WHERE study > ''")
    return sorted(row[0] for row in rows)


def selecting(db: Database, selection: Sequence[str], studies: Sequence[str] = ()) -> tuple[str, list[str]]:
    """A condition on `counted_labels`, and its parameters. No studies means any study, or none."""
    known = db.execute("SELECT DISTINCT source FROM label_counts")
    sources = [source for (source,) in known if is_selected(source, selection)]
    condition = f"source IN ({', '.join('?' * len(sources))})"
    if studies:
        names = study_names(db)
        if unknown := [name for name in studies if name not in names]:
            raise StoreError(f"There is no study called {unknown[0]}. Studies: {', '.join(names) or 'none'}.")
        condition += f" AND study IN ({', '.join('?' * len(studies))})"
    return condition, [*sources, *studies]
