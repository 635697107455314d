"""The User Satisfaction Simulation files (Sun et al. 2021): a table of role, text, act and ratings."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from feedback_db.formats.full import ComparisonEntry, LabelEntry, MessageEntry, answered
from feedback_db.formats.lines import Line, at_line
from feedback_db.records import StoreError
from feedback_db.rows import now

UNANCHORED = "ratings with no user message and reply before them"
TITLES = "lines above the first dialogue"
_COLUMNS = 4
_ROLE = re.compile(r'\s*"?(?:USER|SYSTEM)"? *([\t;,])', re.IGNORECASE)
_RATINGS = re.compile(r"[1-5]( *, *[1-5])*")


@dataclass
class _Speech:
    role: str
    text: str
    scores: list[int] = field(default_factory=list)  # on a USER line, of the system turn before it


def find_delimiter(lines: Iterable[Line]) -> str | None:
    """What follows the first role. It is a tab, unless a spreadsheet saved the file as CSV."""
    return next((found[1] for _, text in lines if (found := _ROLE.match(text))), None)


def read(
    delimiter: str, lines: Iterable[Line], source: str, skipped: Counter[str]
) -> Iterator[tuple[int, ComparisonEntry]]:
    speeches: list[_Speech] = []
    start = previous = width = 0
    spaced = False  # whether it has blank lines where no dialogue can end, so that they mean nothing
    for number, text in lines:
        with at_line(number):
            if not any(cells := _cells(text, delimiter)):
                continue
            if not (width or _ROLE.match(text) or any(map(_RATINGS.fullmatch, cells[_COLUMNS - 1 :]))):
                skipped[TITLES] += 1
                continue
            width = width or max(len(cells), _COLUMNS)
            speech = _parse(cells, delimiter, width)
        overall = speech.role == "OVERALL"
        if not speeches:
            start = number
        elif number > previous + 1 and speech.role == "SYSTEM":
            spaced = True
        elif number > previous + 1 and speech.role == "USER" and not spaced:
            raise StoreError(
                f"line {previous + 1}: it is blank, but the dialogue from line {start} has had no OVERALL "
                "line. Add that line, or remove the blank one."
            )
        previous = number
        if overall:
            yield start, _dialogue(speeches, speech.scores, source, skipped)
            speeches = []
        elif speeches and speeches[-1].role == speech.role:
            speeches[-1].text += f" {speech.text}"
            skipped[UNANCHORED] += len(speech.scores)
        else:
            speeches.append(speech)
    if speeches:
        raise StoreError(
            f"line {previous}: the dialogue that starts on line {start} ends with no OVERALL line."
        )


def _parse(cells: list[str], delimiter: str, width: int) -> _Speech:
    """Some of the files explain an overall rating in a fifth column, which is not kept."""
    role, text, _, ratings = [*cells, "", "", ""][:_COLUMNS]
    role, between = role.upper(), "a tab" if delimiter == "\t" else repr(delimiter)
    if len(cells) < (_COLUMNS if role == "USER" else 2):
        raise StoreError(f"expected role, text, act and ratings on one line, with {between} between each.")
    if role not in ("USER", "SYSTEM"):
        raise StoreError(f"the role is USER or SYSTEM, not {cells[0][:40]!r}.")
    if (role, text.upper()) == ("USER", "OVERALL"):
        role, width = "OVERALL", width + 1
    if len(cells) > width or any(map(_RATINGS.fullmatch, cells[_COLUMNS:])):
        raise StoreError(
            f"it has {len(cells)} cells for role, text, act and ratings, so {between} has split one of them."
        )
    if ratings and not _RATINGS.fullmatch(ratings):
        raise StoreError(f"ratings are numbers from 1 to 5 with commas between, not {ratings[:40]!r}.")
    if role == "SYSTEM" and ratings:
        raise StoreError("a reply's ratings belong on the USER line after it, not on the SYSTEM line.")
    if not text:
        raise StoreError("the text is empty.")
    return _Speech(role, text, [int(score) for score in ratings.split(",") if score])


def _cells(line: str, delimiter: str) -> list[str]:
    if delimiter == "\t":
        return [_unquoted(cell) for cell in line.split(delimiter)]
    try:
        [cells] = csv.reader([line], delimiter=delimiter, skipinitialspace=True, strict=True)
    except csv.Error as error:
        raise StoreError(f"a cell holds a line break, or its quotes do not match ({error}).") from error
    return [cell.strip() for cell in cells]


def _unquoted(cell: str) -> str:
    # The files have no quoting, so `csv` would misread a stray quote; a spreadsheet adds it on saving.
    quoted = re.fullmatch(r'"((?:[^"]|"")*)"', cell.strip())
    return (quoted[1].replace('""', '"') if quoted else cell).strip()


def _dialogue(
    speeches: list[_Speech], overall: list[int], source: str, skipped: Counter[str]
) -> ComparisonEntry:
    greeting = [speech for speech in speeches[:1] if speech.role == "SYSTEM"]
    users, systems = speeches[len(greeting) :: 2], speeches[len(greeting) + 1 :: 2]
    messages = [answered(user.text, system.text) for user, system in zip(users, systems, strict=False)]
    messages += [MessageEntry(text=user.text) for user in users[len(systems) :]]
    skipped[UNANCHORED] += sum(len(user.scores) for user in users[:1]) + (0 if systems else len(overall))
    # The rating goes on the reply before its line, so the rated reply's context never holds the reaction.
    judged = [(position, user.scores) for position, user in enumerate(users[1:])]
    labels = [
        LabelEntry(
            kind="rating",
            message=position,
            side=None if position is None else "a",
            value=score,
            source=source,
            ordinal=ordinal,
            extent=len(messages),
        )
        for position, scores in [*judged, (None, overall if systems else [])]
        for ordinal, score in enumerate(scores)
    ]
    return ComparisonEntry(
        key="",
        changed_at=now(),
        mode="single",
        source=source,
        opening=[("assistant", speech.text) for speech in greeting],
        messages=messages,
        labels=labels,
    )
