"""Finding conversations. There is no text index: a scan is quick, and leaves no second copy to erase."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, get_args

from sqlite_utils import Database

from feedback_db.records import Comparison, CorrectionKind, StoreError
from feedback_db.rows import read_comparisons
from feedback_db.selection import is_selected, selecting
from feedback_db.store import Store

MAX_TEXT_CHARACTERS = 200
PAGE_SIZE = 20

_LABELLED = "id IN (SELECT comparison_id FROM labels WHERE {})".format
HAVING = {
    "vote": _LABELLED("kind = 'preference'"),
    "low-rating": _LABELLED("kind = 'rating' AND value <= 2"),
    "high-rating": _LABELLED("kind = 'rating' AND value >= 4"),
    "comment": _LABELLED("kind = 'comment'"),
    "correction": _LABELLED(f"kind IN {get_args(CorrectionKind)}"),
    "left-out": "(void IS NOT NULL OR (rater, study) IN (SELECT rater, study FROM exclusions))",
}


@dataclass(frozen=True)
class Search:
    """A conversation must fit every part that is given."""

    text: str = ""  # in a message, a reply or a comment, in any letter case
    sources: Sequence[str] = ()  # of the conversation, or of a label on it; and so for the next two
    studies: Sequence[str] = ()
    rater: str = ""  # a pseudonym or a platform's ID
    system: str = ""
    having: str = ""  # a key of HAVING


class Found(NamedTuple):
    total: int
    page: int  # from 0
    comparisons: list[Comparison]  # newest first


class Choices(NamedTuple):
    sources: list[str]
    systems: list[str]


def choices(store: Store) -> Choices:
    with store.connections.reading() as db:
        systems = db.execute(
            "SELECT DISTINCT system_a FROM comparisons UNION SELECT DISTINCT system_b FROM comparisons"
        )
        return Choices(sorted({*store.sources(), *_holders(db)}), sorted(name for (name,) in systems if name))


def find(store: Store, search: Search, page: int = 0) -> Found:
    with store.connections.reading() as db:
        ids = _matching_ids(db, search)[::-1]
        page = max(0, min(page, (len(ids) - 1) // PAGE_SIZE))
        shown = json.dumps(ids[page * PAGE_SIZE : (page + 1) * PAGE_SIZE])
        where = "id IN (SELECT value FROM json_each(?)) ORDER BY id DESC"
        return Found(len(ids), page, list(read_comparisons(db, where, [shown])))


def matching(db: Database, search: Search) -> Iterator[Comparison]:
    """Oldest first."""
    ids = json.dumps(_matching_ids(db, search))
    return read_comparisons(db, "id IN (SELECT value FROM json_each(?)) ORDER BY id", [ids])


def any_comparison(store: Store, comparison_id: int) -> Comparison:
    """For the owner, who may read everyone's."""
    with store.connections.reading() as db:
        if found := list(read_comparisons(db, "id = ?", [comparison_id])):
            return found[0]
    raise StoreError("There is no such conversation.")


def exclusions(store: Store) -> dict[tuple[str | None, str | None], str]:
    """The reasons, by study and rater."""
    with store.connections.reading() as db:
        rows = db.execute("SELECT study, rater, reason FROM exclusions")
        return {(study, rater): reason for study, rater, reason in rows}


def _holders(db: Database) -> list[str]:
    return [source for (source,) in db.execute("SELECT DISTINCT source FROM comparisons")]


def _matching_ids(db: Database, search: Search) -> list[int]:
    # The app starts a comparison before anything is said in it.
    conditions = [f"(id IN (SELECT comparison_id FROM messages) OR {_LABELLED('true')})"]
    parameters = {"rater": search.rater.strip(), "system": search.system}
    theirs = []  # what either the conversation or one of its labels has to meet
    if search.sources or search.studies:
        _, known = selecting(db, search.sources, search.studies)
    if search.sources:
        held = [source for source in _holders(db) if is_selected(source, search.sources)]
        parameters["sources"] = json.dumps(held + known[: len(known) - len(search.studies)])
        theirs.append("source IN (SELECT value FROM json_each(:sources))")
    if search.studies:
        parameters["studies"] = json.dumps(search.studies)
        theirs.append("study IN (SELECT value FROM json_each(:studies))")
    if parameters["rater"]:
        theirs.append(
            "rater IN (SELECT pseudonym FROM raters WHERE pseudonym = :rater OR participant = :rater)"
        )
    if theirs:
        conditions.append(f"({' AND '.join(theirs)} OR {_LABELLED(' AND '.join(theirs))})")
    if search.system:
        conditions.append(":system IN (system_a, system_b)")
    if search.having:
        if search.having not in HAVING:
            raise StoreError(f"A conversation can be found by having one of: {', '.join(HAVING)}.")
        conditions.append(HAVING[search.having])
    if text := search.text.strip():
        holds, parameters["text"] = _pattern(text)
        conditions.append(
            f"""id IN (SELECT comparison_id FROM messages WHERE text {holds}
                OR id IN (SELECT message_id FROM replies WHERE response {holds})
            UNION SELECT comparison_id FROM labels WHERE kind IN ('comment', 'response') AND value {holds}
            UNION SELECT comparisons.id FROM comparisons, json_each(opening)
                WHERE opening != '[]' AND json_extract(value, '$[1]') {holds})"""
        )
    sql = f"SELECT json_group_array(id) FROM comparisons WHERE {' AND '.join(conditions)}"
    return sorted(json.loads(db.execute(sql, parameters).fetchone()[0]))


def _pattern(text: str) -> tuple[str, str]:
    """An operator, and the value of its `:text`. LIKE is the quicker, but knows only ASCII's two cases."""
    if len(text) > MAX_TEXT_CHARACTERS:
        raise StoreError(f"The search has {len(text):,} characters, and the limit is {MAX_TEXT_CHARACTERS}.")
    if text.isascii():
        return "LIKE :text ESCAPE '!'", "%" + "".join(f"!{letter}" for letter in text) + "%"
    cases = ({letter, letter.lower()[0], letter.upper()[0]} for letter in text)
    return "GLOB :text", "*" + "".join("^" if each == {"^"} else f"[{''.join(each)}]" for each in cases) + "*"
