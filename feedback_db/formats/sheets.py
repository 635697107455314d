"""CSV whose text stays text in a spreadsheet."""

import csv
import re
from collections.abc import Iterable, Sequence
from typing import TextIO

ENCODING = "utf-8-sig"  # without the mark, Excel misreads every accent
_FORMULA = re.compile(r"'*(\s*[=+\-@]|[\t\r])")


def write_csv(file: TextIO, header: Sequence[str], rows: Iterable[Iterable[object]]) -> int:
    """Gives the number of rows. Open the file with `encoding=ENCODING, newline=""`."""
    # All text is quoted, or a spreadsheet that splits at semicolons could find a formula inside a cell.
    writer, count = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC), 0
    writer.writerow(map(_defused, header))
    for row in rows:
        writer.writerow(map(_defused, row))
        count += 1
    return count


def restored(cell: str) -> str:
    """The text of a cell that `write_csv` wrote."""
    return cell.removeprefix("'") if _FORMULA.match(cell) else cell


def _defused(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell
