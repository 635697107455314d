"""Numbered lines of a file, and errors that name one."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

from pydantic import ValidationError

from feedback_db.records import StoreError

MAX_FILE_MEGABYTES = 1000
MAX_LINES = 500_000  # that are not blank
MAX_LINE_CHARACTERS = 20_000_000

_NOT_TEXT = re.compile("[\0\udc80-\udcff]")

Line = tuple[int, str]


def read_lines(path: Path) -> Iterator[Line]:
    """The lines that are not blank. A file over a limit is refused before the first."""
    if path.stat().st_size > MAX_FILE_MEGABYTES * 10**6:
        raise StoreError(f"the file is over the limit of {MAX_FILE_MEGABYTES:,} MB. Split it.")
    if path.is_file() and next(islice(_lines(path), MAX_LINES, None), None):  # a pipe can be read only once
        raise StoreError(f"the file is over the limit of {MAX_LINES:,} lines. Split it.")
    for number, text in _lines(path):
        if _NOT_TEXT.search(text):
            raise StoreError(
                f"line {number}: it is not UTF-8 text. Save the file as UTF-8, or a workbook as CSV UTF-8."
            )
        yield number, text.rstrip("\n")


def _lines(path: Path) -> Iterator[Line]:
    # Escaping bad bytes lets the error name their line: the decoder itself reads ahead.
    with path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
        for number, text in enumerate(iter(lambda: file.readline(MAX_LINE_CHARACTERS + 1), ""), start=1):
            if len(text) > MAX_LINE_CHARACTERS:
                raise StoreError(
                    f"line {number}: it is over the limit of {MAX_LINE_CHARACTERS:,} characters."
                )
            if not text.isspace():
                yield number, text


@contextmanager
def at_line(number: int) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        raise StoreError(f"line {number}: {first_fault(error)}") from error
    except StoreError as error:
        raise StoreError(f"line {number}: {error}") from error


def first_fault(error: ValidationError) -> str:
    fault = error.errors()[0]
    if fault["type"] == "json_invalid":
        cause = fault["ctx"]["error"].replace("line 1 ", "")
        return f"it is not one whole JSON object ({cause}). JSON Lines has one object on each line."
    place = ".".join(map(str, fault["loc"]))
    given = fault["input"]
    told = f", not {given!r:.40}" if fault["msg"].startswith("Input should") else ""
    return f"{place}{place and ': '}{fault['msg']}{told}."
