"""Pairwise votes in a CSV file: the systems on the left and the right, the winner, and who voted."""

import csv
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from feedback_db.formats.full import ComparisonEntry, LabelEntry
from feedback_db.formats.lines import Line, at_line
from feedback_db.formats.sheets import restored
from feedback_db.records import Choice, StoreError
from feedback_db.rows import now

MAX_NAME_CHARACTERS = 200
WINNERS: dict[Choice, str] = {"a": "left", "b": "right", "tie": "tie", "both_bad": "both_bad"}

# In lower case without spaces or punctuation. Of a column's names, the first that the file has is taken.
_COLUMNS = {
    "left": ("left", "modela", "systema"),
    "right": ("right", "modelb", "systemb"),
    "winner": ("winner",),
    "worker": tuple(
        name + ending
        for name in ("worker", "rater", "participant", "annotator", "judge", "voter", "user")
        for ending in ("", "id")
    ),
    "item": ("item", "prompt", "questionid"),
    "conversation": ("conversation",),
}
_NEEDED = ("left", "right", "winner")
_CHOICES: dict[str, Choice] = {
    **dict.fromkeys((*_COLUMNS["left"], "a"), "a"),
    **dict.fromkeys((*_COLUMNS["right"], "b"), "b"),
    **dict.fromkeys(("tie", "draw"), "tie"),
    **dict.fromkeys(("bothbad", "tiebothbad"), "both_bad"),
}
_MISSING = re.compile(r"#?n/a|na|nan|null|#[\w/]+[!?]", re.IGNORECASE)  # as R, pandas and Excel write it
_ROUNDED = re.compile(r"\d([.,]\d+)?E\+[1-9]\d")


class Header(NamedTuple):
    line: int
    delimiter: str
    names: list[str]
    places: dict[str, int]


def find_header(lines: Iterable[Line]) -> Header | None:
    """The first line that names all the columns that are needed, or else one that names most of them."""
    headers = []
    for number, text in lines:
        for delimiter in ",;\t|":
            names = [_plain(cell) for cell in next(csv.reader([text[:10_000]], delimiter=delimiter))]
            places = {
                column: names.index(known[0])
                for column, spellings in _COLUMNS.items()
                if (known := [name for name in spellings if name in names])
            }
            headers.append(
                (sum(column in places for column in _NEEDED), Header(number, delimiter, names, places))
            )
    named, header = max(headers, key=lambda each: each[0])
    return header if named >= len(_NEEDED) - 1 else None


def read(
    header: Header, lines: Iterable[Line], source: str, skipped: Counter[str]
) -> Iterator[tuple[int, ComparisonEntry]]:
    """An entry has the file's own names for its rater and systems, which the importer settles."""
    with at_line(header.line):
        _require_columns(header)
    number = header.line
    for number, row in _rows(header, lines):
        with at_line(number):
            cells = _cells(header, row)
            choice = _choice(cells["winner"], cells["left"], cells["right"])
        worker = cells.get("worker") or None
        vote = LabelEntry(kind="preference", value=choice, source=source, rater=worker, extent=0)
        entry = ComparisonEntry(
            key=cells.get("conversation", ""),
            changed_at=now(),
            mode="two_chats",
            system_a=cells["left"],
            system_b=cells["right"],
            source=source,
            rater=worker,
            settings={"item": cells["item"]} if cells.get("item") else {},
            messages=[],
            labels=[vote],
        )
        yield number, entry
    if number == header.line:
        raise StoreError(f"line {header.line}: no votes follow the header.")


def _require_columns(header: Header) -> None:
    for column in _NEEDED:
        if column not in header.places:
            raise StoreError(f"the header has no column called {column}. Votes need {', '.join(_NEEDED)}.")
    for place in header.places.values():
        if header.names.count(header.names[place]) > 1:
            raise StoreError(f"the header has two columns called {header.names[place]}. Remove one.")


def _rows(header: Header, lines: Iterable[Line]) -> Iterator[tuple[int, list[str]]]:
    """Each with the line that it starts on, since a quoted cell may hold line breaks."""
    taken: list[int] = []

    def texts() -> Iterator[str]:
        for number, text in lines:
            if number > header.line:
                taken.append(number)
                yield f"{text}\n"

    try:
        for row in csv.reader(texts(), delimiter=header.delimiter, skipinitialspace=True, strict=True):
            cells = [cell.strip() for cell in row]
            # Files that were joined repeat their header.
            if any(cells) and not all(map(lambda cell, name: _plain(cell) == name, cells, header.names)):
                yield taken[0], cells
            taken.clear()
    except csv.Error as error:
        raise StoreError(
            f"line {taken[0]}: a cell is too long, or its quotes do not match ({error})."
        ) from error


def _cells(header: Header, row: list[str]) -> dict[str, str]:
    if any(row[len(header.names) :]) or len(row) <= max(header.places[column] for column in _NEEDED):
        raise StoreError(
            f"the header has {len(header.names)} cells, and this row has {len(row)}. A vote is one row, and "
            f"a name that holds {header.delimiter!r} needs quotes."
        )
    cells = {column: _tidy(row[place]) for column, place in header.places.items() if place < len(row)}
    for column in _NEEDED:
        if not cells[column]:
            written = row[header.places[column]]
            raise StoreError(f"{column} is {f'missing ({written})' if written else 'empty'}.")
    for column in ("left", "right", "worker"):
        if len(cells.get(column, "")) > MAX_NAME_CHARACTERS:
            raise StoreError(f"{column} is over the limit of {MAX_NAME_CHARACTERS} characters.")
    for column in ("worker", "item"):
        if _ROUNDED.fullmatch(name := cells.get(column, "")):
            raise StoreError(
                f"{column} is {name}, which is a long ID that a spreadsheet has rounded. Import the original "
                "file, or have the spreadsheet read that column as text."
            )
        if name.endswith(".0") and name[:-2].isdigit():  # pandas does this to a column of IDs with a gap
            cells[column] = name[:-2]
    return cells


def _tidy(cell: str) -> str:
    text = " ".join(unicodedata.normalize("NFC", restored(cell)).split())
    return "" if _MISSING.fullmatch(text) else text


def _choice(winner: str, left: str, right: str) -> Choice:
    by_name: dict[str, Choice] = {right.casefold(): "b", left.casefold(): "a"}
    named, word = by_name.get(winner.casefold()), _CHOICES.get(_plain(winner))
    if named and word and named != word:
        raise StoreError(
            f"winner {winner!r} names both a side and the other side's system. Write left or right."
        )
    if choice := word or named:
        return choice
    raise StoreError(f"winner is {', '.join(WINNERS.values())} or one of the two names, not {winner[:40]!r}.")


def _plain(text: str) -> str:
    return re.sub(r"[\W_]", "", text.lower())
