"""The User Satisfaction Simulation files (Sun et al. 2021): tab-separated role, text, act and ratings."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from feedback_db.formats.full import ComparisonEntry, LabelEntry, MessageEntry, answered
from feedback_db.formats.lines import Line, at_line
from feedback_db.records import StoreError
from feedback_db.rows import now

UNANCHORED = "ratings with no user message and reply before them"


@dataclass
class _Speech:
    role: str
    text: str
    scores: list[int] = field(default_factory=list)  # on a USER line, of the system turn before it


def read(lines: Iterable[Line], source: str, skipped: Counter[str]) -> Iterator[tuple[int, ComparisonEntry]]:
    speeches: list[_Speech] = []
    start = previous = 0
    for number, text in lines:
        with at_line(number):
            speech = _parse(text)
        overall = speech.role == "USER" and speech.text == "OVERALL"
        if not speeches:
            start = number
        elif number > previous + 1 and speech.role == "USER" and not overall:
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


def _parse(line: str) -> _Speech:
    role, *cells = map(_unquoted, line.split("\t"))
    role = role.upper()
    if not cells or (role == "USER" and len(cells) < 3):
        raise StoreError("expected role, text, act and ratings on one line, with a tab between each.")
    if role not in ("USER", "SYSTEM"):
        raise StoreError(f"the role is USER or SYSTEM, not {role[:40]!r}.")
    ratings = cells[2] if len(cells) > 2 else ""
    if not re.fullmatch(r"([1-5]( *, *[1-5])*)?", ratings):
        raise StoreError(f"ratings are numbers from 1 to 5 with commas between, not {ratings[:40]!r}.")
    if role == "SYSTEM" and ratings:
        raise StoreError("a reply's ratings belong on the USER line after it, not on the SYSTEM line.")
    return _Speech(role, cells[0], [int(score) for score in ratings.split(",") if score])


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
        key="",  # the importer makes one from the content
        changed_at=now(),
        mode="single",
        source=source,
        opening=[("assistant", speech.text) for speech in greeting],
        messages=messages,
        labels=labels,
    )
