"""A Turn's state and actions as lines that a rater can edit, and those lines read back."""

import json
from typing import Any

from feedback_db.records import CorrectionKind
from luster.types import DONTCARE, GENERAL, MAX_MESSAGE_CHARACTERS, LusterError, State
from luster.world.acts import GENERAL_INTENTS
from luster.world.ontology import DOMAINS, NUMBER_SLOTS, TIME_SLOTS
from luster.world.spelling import clock_time, number

INTENTS = ("inform", "request", "recommend", "select", "nooffer", "offerbook", "book", "nobook")
FORMS = {"state": "domain, slot = value", "actions": "intent, domain, slot = value"}
_ACT_SLOTS = ("choice", "ref")  # what an act can name beside a domain's slots and attributes


def as_text(part: CorrectionKind, value: Any) -> str:
    """`value` is in the form of a Turn's JSON, and None if the system has no such part."""
    if part == "state":
        rows = [(domain, *filled) for domain, slots in (value or {}).items() for filled in slots.items()]
    elif part == "actions":
        rows = value or []
    else:
        return (value or "").strip()
    return "\n".join(", ".join(filter(None, names)) + (f" = {said}" if said else "") for *names, said in rows)


def as_label(part: CorrectionKind, text: str) -> str:
    if part == "state":
        return json.dumps(_state(text))
    if part == "actions":
        return json.dumps([_act(line) for line in _lines(text)])
    if not 0 < len(text) <= MAX_MESSAGE_CHARACTERS:
        raise LusterError(
            f"A corrected reply has 1 to {MAX_MESSAGE_CHARACTERS:,} characters, not {len(text):,}."
        )
    return text


def _lines(text: str) -> list[str]:
    return [line.strip() for line in text.splitlines() if line.strip()]


def _parts(line: str) -> tuple[list[str], str]:
    names, _, value = line.partition("=")
    return [" ".join(name.lower().split()) for name in names.split(",")], value.strip()


def _state(text: str) -> State:
    state: State = {}
    for line in _lines(text):
        names, value = _parts(line)
        if len(names) != 2 or not value:
            raise LusterError(f"“{line}” is not in the form {FORMS['state']}.")
        domain, slot = names
        _require(line, "domain", domain, list(DOMAINS))
        _require(line, "slot", slot, list(DOMAINS[domain].slots))
        if candidates := DOMAINS[domain].slots[slot]:
            _require(line, "value", value := value.lower(), [*candidates, DONTCARE])
        elif slot in TIME_SLOTS | NUMBER_SLOTS and value != DONTCARE:
            read, example = (clock_time, "18:30") if slot in TIME_SLOTS else (number, "3")
            if not (value := read(value) or ""):
                raise LusterError(f"In “{line}”, the value must be like {example}.")
        if state.setdefault(domain, {}).setdefault(slot, value) != value:
            raise LusterError(f"“{line}” gives {slot} a second value.")
    return state


def _act(line: str) -> list[str]:
    names, value = _parts(line)
    if len(names) not in (2, 3):
        raise LusterError(f"“{line}” is not in the form {FORMS['actions']}.")
    intent, domain, slot = (*names, "")[:3]
    _require(line, "domain", domain, [*DOMAINS, GENERAL])
    _require(line, "intent", intent, list(GENERAL_INTENTS if domain == GENERAL else INTENTS))
    if slot or value:
        known = DOMAINS.get(domain)
        _require(line, "slot", slot, [*known.slots, *known.attributes, *_ACT_SLOTS] if known else [])
    return [intent, domain, slot, value]


def _require(line: str, what: str, given: str, allowed: list[str]) -> None:
    if given not in allowed:
        choices = f"one of {', '.join(dict.fromkeys(allowed))}" if allowed else "left out"
        raise LusterError(f"In “{line}”, the {what} must be {choices}.")
