"""Delexicalised text: "[name] is at [address]." A model writes it, and the values are filled in later."""

import re
from dataclasses import replace

from luster.types import DONTCARE, GENERAL, Act, DatabaseResult, Slots, Turn
from luster.world.acts import takes_value
from luster.world.bookings import total_fare
from luster.world.ontology import DOMAINS
from luster.world.spelling import NUMBER_WORDS, display

PLACEHOLDER = re.compile(r"\[([a-z ]+)\]")
_WITH_ARTICLE = re.compile(rf"(\b(?:[Tt]he|[Aa]n?) )?{PLACEHOLDER.pattern}")
_UNFINISHED = re.compile(r"\[[a-z ]*$")
_IN_WORDS = {str(value): word for value, word in enumerate(NUMBER_WORDS)} | {"centre": "center"}


def shown(database: DatabaseResult) -> Slots:
    """The entity's facts and the booking's reference, as a reply should write them."""
    entity = database.entity or {}
    facts = {slot: display(slot, value) for slot, value in entity.items() if slot not in ("domain", "id")}
    if database.booking and not DOMAINS[database.booking.domain].dispatched:
        facts["ref"] = database.booking.reference
    return facts


def fillers(turn: Turn) -> Slots:
    """What each placeholder stands for. A slot's own is the database's value, or else the state's."""
    if turn.database is None:
        return {}
    slots = (turn.state or {}).get(turn.domain or GENERAL, {})
    wished = {slot: display(slot, value) for slot, value in slots.items() if value != DONTCARE}
    known = wished | shown(turn.database) | {"choice": str(turn.database.count)}
    total = turn.database.booking and total_fare(turn.database.booking)
    return known | {f"wanted {slot}": wished[slot] for slot in wished} | ({"total": total} if total else {})


def _placeholders(act: Act) -> list[str]:
    """A time may be the train's or the one asked for, and a price may be a ticket's or the party's."""
    return [act.slot, "total" if act.slot == "price" else f"wanted {act.slot}"]


def delexicalise(turn: Turn) -> tuple[str, list[Act]]:
    """The response with placeholders for its actions' values, and the actions whose values it lacks."""
    known, text, unfound = fillers(turn), turn.response, []
    valued = [act for act in turn.actions or () if act.value not in ("", "yes", "no")]
    # The longest first, since a name or an address can hold a shorter value.
    for act in sorted(valued, key=lambda act: -len(act.value)):
        name = next((name for name in _placeholders(act) if known.get(name) == act.value), act.slot)
        spellings = "|".join(map(re.escape, (act.value, _IN_WORDS.get(act.value, act.value))))
        pattern = rf"(?<![\w\[])(?<!\d[:.])(?:{spellings})(?![\w\]]|[:.]\d)"
        # A small number is there once for each slot that has it.
        text, found = re.subn(pattern, f"[{name}]", text, count=int(act.value.isdigit()), flags=re.IGNORECASE)
        unfound += [] if found else [act]
    return text, unfound


def with_values(turn: Turn, template: str = "") -> Turn:
    """Give a turn's actions their values: those that the template uses, where an action has a choice."""
    known, used = fillers(turn), PLACEHOLDER.findall(template)

    def value(act: Act) -> str:
        name = next((name for name in _placeholders(act) if name in used), act.slot)
        return known.get(name, "") if takes_value(act) else ""

    return replace(turn, actions=tuple(act._replace(value=value(act)) for act in turn.actions or ()))


def fill(turn: Turn, template: str) -> str:
    """A template, which may still be growing, with its values. A placeholder that has none stays."""
    known = fillers(turn)

    def filled(match: re.Match[str]) -> str:
        article, value = match[1] or "", known.get(match[2])
        if value is None:
            return match[0]
        if value.startswith("The "):
            return value
        if article.lower() in ("a ", "an "):
            article = f"{article[0]}{'n' * (value[0].lower() in 'aeiou')} "
        opens = not article and template[: match.start()][-2:] in ("", ". ", "! ", "? ")
        return article + (value[0].upper() + value[1:] if opens else value)

    return _WITH_ARTICLE.sub(filled, _UNFINISHED.sub("", template))
