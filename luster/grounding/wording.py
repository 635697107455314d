"""Plain English for system acts."""

import re
import tomllib
from collections.abc import Iterable, Iterator, Sequence
from importlib.resources import files
from itertools import groupby

from luster.types import DONTCARE, GENERAL, Act
from luster.world.ontology import DOMAINS
from luster.world.spelling import display

_WORDING = tomllib.loads(files(__package__).joinpath("wording.toml").read_text("utf-8"))
_KEYS = ("name", "train id")

Values = dict[str, list[str]]  # by slot


def _listed(items: Sequence[str], conjunction: str = "and") -> str:
    return f" {conjunction} ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def _template(table: str, domain: str, slot: str, value: str = "") -> str:
    keys = (f"{domain}: {slot}", f"{slot}={value}", slot)
    return next((_WORDING[table][key] for key in keys if key in _WORDING[table]), "")


def _fill(template: str, slot: str, values: Sequence[str], conjunction: str = "and", of: str = "") -> str:
    nouns = _WORDING["type"] if slot == "type" else {}
    shown = _listed([nouns.get(value.lower()) or display(slot, value) for value in values], conjunction)
    if re.match("[aeiou]", shown, re.IGNORECASE):
        template = template.replace(" a {}", " an {}")
    return template.format(shown, of=of)


def _phrases(table: str, domain: str, values: Values, conjunction: str = "and") -> list[str]:
    order = list(_WORDING[table])
    slots = sorted(
        (slot for slot in values if slot in order),
        key=lambda slot: (values[slot] == ["no"], order.index(slot)),
    )
    return [
        _fill(_template(table, domain, slot, "|".join(values[slot])), slot, values[slot], conjunction)
        for slot in slots
    ]


def _merged(phrases: list[str]) -> list[str]:
    """Phrases with a shared first word said once: "has 4 stars and free parking"."""
    merged = []
    for first, group in groupby(phrases, key=lambda phrase: phrase.split()[0]):
        if first in ("is", "runs", "has", "with"):
            rests = [phrase.removeprefix(f"{first} ") for phrase in group]
            merged.append(f"{first} {_listed(rests) if first in ('has', 'with') else ' '.join(rests)}")
        else:
            merged += group
    return merged


def _noun(domain: str, values: Values, plural: bool = False) -> str:
    if types := values.get("type"):
        return _fill("{}s" if plural else "{}", "type", types, "or")
    singular = _WORDING["singular"].get(domain, domain)
    return _WORDING["plural"].get(domain, f"{singular}s") if plural else singular


def _described(noun: str, domain: str, values: Values) -> str:
    return " ".join([noun, *_merged(_phrases("modifier", domain, values, "or"))])


def _take_name(values: Values, conjunction: str = "and") -> str:
    return _listed([display(key, name) for key in _KEYS for name in values.pop(key, [])], conjunction)


def _tell(intent: str, domain: str, values: Values) -> Iterator[str]:
    counts, name = values.pop("choice", []), _take_name(values)
    alone = {slot: values.pop(slot) for slot in list(values) if _template("sentence", domain, slot)}
    if counts:
        one = counts[0] in ("1", "one")
        searched = (
            {} if name else {slot: values.pop(slot) for slot in list(values) if slot in _WORDING["predicate"]}
        )
        found = _described(_noun(domain, searched, plural=not one), domain, searched)
        yield _WORDING["other"]["one" if one else "many"].format(found if one else f"{counts[0]} {found}")
    described = {
        slot: values.pop(slot)
        for slot in list(values)
        if slot in _WORDING["predicate"] and not DOMAINS[domain].dispatched
    }
    if name and (intent == "recommend" or not (described or alone.keys() - {"ref"})):
        yield _WORDING["intent"][intent].format(name)
        name = ""
    if described:
        yield f"{name or 'It'} {_listed(_merged(_phrases('predicate', domain, described)))}."
        name = ""
    if details := _phrases("modifier", domain, values):
        yield _WORDING["other"]["details"].format(" ".join(details))
    for slot in sorted(alone, key=lambda slot: slot == "ref"):
        template = _template("sentence", domain, slot, alone[slot][0])
        yield _fill(template, slot, alone[slot], of=f" for {name}" if name else "")
        name = ""


def _say_intent(intent: str, domain: str, values: Values) -> Iterator[str]:
    template = _WORDING["intent"][intent]
    if intent in ("inform", "recommend"):
        yield from _tell(intent, domain, values)
    elif intent == "nooffer":
        yield template.format(
            _described(_noun(domain, values), domain, values) + ("" if values else " that matches")
        )
    elif intent == "select":
        names = _take_name(values, "or")
        options = names or (
            values
            and _described(
                _fill(" a {}", "type", values["type"], "or")[1:] if "type" in values else "one",
                domain,
                values,
            )
        )
        yield template.format(options) if options else _WORDING["other"]["choose"]
    else:
        name = _take_name(values) or (f"a {domain}" if DOMAINS[domain].dispatched else "it")
        yield template.format(_described(name, domain, values))


def _say_domain(domain: str, acts: list[Act]) -> Iterator[str]:
    groups: dict[str, Values] = {}
    for intent, _, slot, value in acts:
        values = groups.setdefault(intent, {})
        if not value and slot in ("parking", "internet") and intent != "select":
            value = "yes"  # the corpus leaves it out
        if value not in ("", DONTCARE, *values.get(slot, ())):
            values.setdefault(slot, []).append(value)
    told = groups.pop("recommend", {})
    telling = "recommend" if told.keys() & _KEYS else "inform"
    told = groups.pop("inform", {}) | told
    # What is booked and its details belong in the sentence about the booking.
    for intent in [intent for intent in ("book", "nobook", "offerbook") if intent in groups][:1]:
        booked = [slot for need in DOMAINS[domain].booking for slot in need.split("|")]
        moved = [slot for slot in booked if slot not in DOMAINS[domain].attributes]
        groups[intent] |= {
            slot: told.pop(slot) for slot in moved + [*_KEYS] * (intent != "offerbook") if slot in told
        }
    groups[telling] = told
    for intent in ("nooffer", "nobook", "book", telling, "select", "offerbook"):
        if intent in groups:
            yield from _say_intent(intent, domain, groups[intent])


def say_unknown(slot: str) -> str:
    return _WORDING["other"]["unknown"].format(_WORDING["label"].get(slot, slot))


def say(acts: Iterable[Act]) -> str:
    """A reply that states these acts' values and no others. With nothing to say, it asks what is needed."""
    acts = list(dict.fromkeys(acts))
    general = {act.intent for act in acts if act.domain == GENERAL}
    sentences = [_WORDING["intent"][intent] for intent in ("greet", "welcome") if intent in general]
    requests = [act for act in acts if act.intent == "request" and act.slot]
    for domain in dict.fromkeys(act.domain for act in acts if act.domain in DOMAINS):
        sentences += _say_domain(domain, [act for act in acts if act.domain == domain])
    sentences.sort(key=lambda sentence: sentence.endswith("?"))
    for act in requests:
        sentences.append(
            _template("question", act.domain, act.slot) or _WORDING["intent"]["request"].format(act.slot)
        )
    sentences += [_WORDING["intent"][intent] for intent in ("reqmore", "bye") if intent in general]
    return " ".join(sentences) or _WORDING["other"]["prompt"]
