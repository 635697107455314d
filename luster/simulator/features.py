"""What the emotion model is given. The same code reads corpus dialogues and simulated ones."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from luster.simulator.hearing import STATING, interpret, unmet_wishes
from luster.simulator.persona import Persona
from luster.types import DONTCARE, Act, Slots
from luster.world.ontology import DOMAINS
from luster.world.venues import Venues

_WORD = re.compile(r"[\w']+")
_TONES = {
    "apology": r"sorry|apolog\w+|pardon|forgive|my (?:mistake|fault|bad)",
    "regret": r"unfortunately|afraid|regret\w*|sadly",
    "sympathy": r"i understand|sorry to hear|(?:don't|do not) worry|(?:stay|keep) calm|frustrat\w+",
    "cheer": r"great|wonderful|excellent|lovely|fantastic|awesome|perfect|happy to|glad|enjoy|good news",
    "gratitude": r"thanks?|welcome|pleasure",
    "rudeness": r"stupid|idiot|moron|shut up|go away|dumb|useless|your (?:own )?(?:fault|problem)"
    r"|i (?:don't|do not) care|wasting my time|not my (?:job|problem)|(?:it out|it up|do it) yourself",
}
_TONE_PATTERNS = {tone: re.compile(rf"\b(?:{words})\b", re.IGNORECASE) for tone, words in _TONES.items()}
_TOO_RARE_TO_LEARN = {"sympathy", "rudeness"}
_SYSTEM_INTENTS = (
    "request",
    "select",
    "recommend",
    "nooffer",
    "nobook",
    "offerbook",
    "book",
    "reqmore",
    "bye",
)

Features = dict[str, float]


class Beat(NamedTuple):
    """One exchange: what the user said and felt, and the system's answer."""

    utterance: str
    acts: tuple[Act, ...]
    emotion: str
    reply: str
    heard: tuple[Act, ...]
    complained: bool = False  # the user was correcting the system or repeating themselves


def tones(text: str) -> set[str]:
    return {tone for tone, pattern in _TONE_PATTERNS.items() if pattern.search(text)}


def word_count(text: str) -> int:
    return len(_WORD.findall(text))


def likeness_to_earlier(history: Sequence[Beat]) -> float:
    """The largest share of words that the last reply has in common with one of the three before it."""
    *earlier, last = (set(_WORD.findall(beat.reply.lower())) for beat in history[-4:])
    return max((len(last & words) / (len(last | words) or 1) for words in earlier), default=0.0)


def features(venues: Venues, history: Sequence[Beat], acts: Sequence[Act], persona: Persona) -> Features:
    """Of the moment when the user is about to say `acts`. Each name starts with its group."""
    found = _intention(venues, history, acts) | _persona(history, acts, persona)
    found |= _feelings(history) | _reply(venues, history) if history else {"history: opening": 1}
    return {name: float(value) for name, value in found.items() if value}


def _domains(acts: Sequence[Act]) -> set[str]:
    return {act.domain for act in acts if act.domain in DOMAINS}


def _values(venues: Venues, acts: Sequence[Act]) -> dict[tuple[str, str], str]:
    informs = (act for act in acts if act.intent == "inform" and act.value)
    return {(act.domain, act.slot): venues.canonical(act.domain, act.slot, act.value) for act in informs}


def _requests(acts: Sequence[Act]) -> set[tuple[str, str]]:
    return {(act.domain, act.slot) for act in acts if act.intent == "request" and act.slot != "name"}


def _closes(acts: Sequence[Act]) -> bool:
    intents = {act.intent for act in acts}
    return bool(intents & {"thank", "bye"}) and not intents & {"inform", "request"}


def _intention(venues: Venues, history: Sequence[Beat], acts: Sequence[Act]) -> Features:
    earlier = [act for beat in history for act in beat.acts]
    last, heard = (history[-1].acts, history[-1].heard) if history else ((), ())
    values, before, just = _values(venues, acts), _values(venues, earlier), _values(venues, last)
    wishes = {key: value for key, value in values.items() if key[1] != "name"}
    repeated = [key for key, value in wishes.items() if before.get(key) == value]
    changed = [key for key, value in wishes.items() if before.get(key, value) != value]
    asked = {(act.domain, act.slot) for act in heard if act.intent in ("request", "select")}
    refused = any(act.intent in ("nooffer", "nobook") for act in heard)
    new_domain = bool(history and _domains(acts) - _domains(earlier))
    return {
        "acts: closes": _closes(acts),
        "acts: closes again": _closes(acts) and _closes(last),
        "acts: none": not acts,
        "acts: new domain": new_domain,
        "acts: leaves a question": bool(asked) and not asked & values.keys(),
        "acts: answers": bool(asked & values.keys()),
        "acts: goes back": bool(_domains(acts) - _domains([*last, *heard]))
        and not new_domain
        and bool(history),
        "acts: informs": bool(values),
        "acts: values": min(len(values), 4) / 4,
        "acts: names a venue": len(wishes) < len(values),
        "acts: booking details": any(slot.startswith("book ") for _, slot in values),
        "acts: no preference": DONTCARE in values.values(),
        "acts: repeats a value": bool(repeated),
        "acts: repeats its last value": any(key in just for key in repeated),
        "acts: only repeats": bool(repeated) and len(repeated) == len(wishes),
        "acts: changes a value after a refusal": bool(changed) and refused,
        "acts: changes a value unprompted": bool(changed) and not refused,
        "acts: repeats after a refusal": bool(repeated) and not changed and refused,
        "acts: requests": bool(_requests(acts)),
        "acts: repeats a request": bool(_requests(acts) & _requests(last)),
    }


def _persona(history: Sequence[Beat], acts: Sequence[Act], persona: Persona) -> Features:
    earlier = _domains([act for beat in history for act in beat.acts])
    found: Features = {"persona: impolite": persona.impolite}
    found["persona: impolite, not yet shown"] = persona.impolite and not _has_felt(history, "abusive")
    for domain in sorted(_domains(acts) & persona.events.keys()):
        emotion = persona.events[domain]
        shown = any(beat.emotion == emotion and domain in _domains(beat.acts) for beat in history)
        found[f"persona: {emotion}, {'shown' if shown else 'not yet shown'}"] = 1
        found[f"persona: {emotion}, new domain"] = domain not in earlier
    return found


def _has_felt(history: Sequence[Beat], emotion: str) -> bool:
    return any(beat.emotion == emotion for beat in history)


def _feelings(history: Sequence[Beat]) -> Features:
    found: Features = {f"history: has been {beat.emotion}": 1 for beat in history}
    found[f"history: was just {history[-1].emotion}"] = 1
    found["history: length"] = min(len(history), 12) / 12
    found["history: second turn"] = len(history) == 1
    found["history: had closed"] = _closes(history[-1].acts)
    return found


def _reply(venues: Venues, history: Sequence[Beat]) -> Features:
    last = history[-1]
    said = _values(venues, [act for beat in history for act in beat.acts])
    stated = {(act.domain, act.slot) for act in last.heard if act.intent in STATING}
    intents, wanted = {act.intent for act in last.heard}, _requests(last.acts)
    mismatch = False
    for domain in _domains(last.heard):
        wishes: Slots = {slot: value for (owner, slot), value in said.items() if owner == domain}
        mismatch |= bool(unmet_wishes(venues, domain, interpret(venues, domain, "", last.heard), wishes))
    found: Features = {f"reply: {intent}": intent in intents for intent in _SYSTEM_INTENTS}
    found |= {f"reply: {tone}": 1 for tone in tones(last.reply) - _TOO_RARE_TO_LEARN}
    return found | {
        "reply: names a venue": any(slot in ("name", "train id") for _, slot in stated),
        "reply: counts matches": any(slot == "choice" for _, slot in stated),
        "reply: gives a reference": any(slot == "ref" for _, slot in stated),
        "reply: gives contact details": any(slot in ("phone", "address", "postcode") for _, slot in stated),
        "reply: facts": min(len(stated), 4) / 4,
        "reply: answers every request": bool(wanted) and wanted <= stated,
        "reply: leaves a request": bool(wanted - stated),
        "reply: contradicts a wish": mismatch,
        "reply: asks what was said": any(a.intent == "request" and a[1:3] in said for a in last.heard),
        "reply: other domain": bool(_domains(last.acts) and _domains(last.heard) - _domains(last.acts)),
        "reply: ends in a question": last.reply.rstrip().endswith("?"),
        "reply: length": min(word_count(last.reply), 40) / 40,
        "reply: likeness to earlier": likeness_to_earlier(history),
    }
