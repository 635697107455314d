"""The effects on emotion that are coded and not learned. Each is an assumption that the docs list.

The corpus's agents are people, who seldom loop, ramble or hang up, so it cannot teach what those cost.
"""

import re
from collections.abc import Sequence

from luster.simulator.agenda import Move
from luster.simulator.errand import UNKNOWN, Errand
from luster.simulator.features import Beat, likeness_to_earlier, tones, word_count
from luster.simulator.hearing import Reply, is_comparable
from luster.world.venues import Venues

# Added to the log-odds of displeasure and taken from those of pleasure. The most striking comes first.
DISPLEASURE = {
    "giving up": 6.0,
    "rudeness": 5.0,
    "unwanted booking": 3.5,
    "contradiction": 2.5,
    "early goodbye": 3.0,
    "repetition": 1.0,
    "ignored": 1.5,
    "asked again": 1.0,
    "wrong fact": 3.5,
    "wall of text": 3.5,
    "needless apology": 1.5,
    "cheerful failure": 0.75,
    "refusal": 1.0,
    "apology": -1.25,
    "progress": -0.5,
}
_FAILURES = {"unwanted booking", "contradiction", "ignored", "asked again", "refusal"}
_REPEATED_LIKENESS = 0.8
_TOLERATED_WORDS, _WORDS_TO_FULL_EFFECT = 45, 30
_TOLERATED_FACTS, _FACTS_TO_FULL_EFFECT = 2.5, 1.5

Cues = dict[str, float]  # the strength of each, up to 1


def notice(
    venues: Venues, history: Sequence[Beat], reply: Reply, before: Errand, after: Errand, move: Move
) -> Cues:
    """What strikes the user about the last reply, which took their errand from `before` to `after`."""
    last, gained = history[-1], after.best > before.best
    stuck = move.manner in ("repeat", "doubt", "give up") and not gained
    idle = "?" not in last.reply and not reply.names and all(act.domain != after.domain for act in last.heard)
    found: Cues = {
        "giving up": move.manner == "give up",
        "unwanted booking": reply.books and bool(after.kind.booking) and not after.books,
        "contradiction": move.manner == "correct",
        "early goodbye": move.manner != "finish" and any(act.intent == "bye" for act in last.heard),
        "repetition": not gained and likeness_to_earlier(history) >= _REPEATED_LIKENESS,
        "ignored": (stuck or idle) and not reply.refuses,
        "asked again": not reply.refuses and any(_was_given(before, slot) for slot in reply.asks),
        # Goals ask only for facts that the database has.
        "wrong fact": _misstates(venues, reply, after)
        or (reply.pleads_ignorance and UNKNOWN in after.told.values()),
        "wall of text": _excess(last, reply, before, after),
        "refusal": move.manner in ("relax", "doubt"),
    }
    found["progress"] = gained and not any(found.values())
    failed = any(found[cue] for cue in _FAILURES) or reply.refuses or reply.pleads_ignorance
    found |= _tone(history, failed)
    return {cue: float(found[cue]) for cue in DISPLEASURE if found[cue]}


def displeasure(cues: Cues) -> float:
    return sum(DISPLEASURE[cue] * strength for cue, strength in cues.items())


def _tone(history: Sequence[Beat], failed: bool) -> Cues:
    last = history[-1]
    tone = tones(last.reply)
    owed = failed or last.complained or last.emotion in ("dissatisfied", "abusive", "fearful")
    worn_out = len(history) > 2 and all("apology" in tones(beat.reply) for beat in history[-3:])
    sorry = bool(tone & {"apology", "regret", "sympathy"})
    return {
        "rudeness": "rudeness" in tone,
        "apology": sorry and owed and not worn_out,
        "needless apology": "apology" in tone and not owed,
        "cheerful failure": failed and "cheer" in tone and not sorry,
    }


def _was_given(errand: Errand, slot: str) -> bool:
    return any(act.intent == "inform" and act.slot == slot for act in errand.spoken)


def _excess(last: Beat, reply: Reply, before: Errand, after: Errand) -> float:
    """How far a reply runs past what anyone reads gladly, in words or in facts that nobody asked for."""
    weights = dict.fromkeys(reply.facts.keys() - {act.slot for act in last.acts}, 1.0)
    if after.venue != before.venue or not before.told or reply.books:
        # An offer or a booking is rightly read back, and a little description is welcome.
        weights |= dict.fromkeys(weights.keys() & after.kind.slots.keys(), 0.5)
        weights |= dict.fromkeys([*after.wishes, *after.details, "ref"], 0.0)
    unasked = sum(weights.values())
    words = (word_count(last.reply) - _TOLERATED_WORDS) / _WORDS_TO_FULL_EFFECT
    return min(1.0, max(0.0, words, (unasked - _TOLERATED_FACTS) / _FACTS_TO_FULL_EFFECT))


def _misstates(venues: Venues, reply: Reply, errand: Errand) -> bool:
    """Whether the database denies a fact about the venue in hand. This moves emotion and never the agenda."""
    if not errand.venue or reply.refuses or reply.several or set(reply.names) - {errand.venue}:
        return False
    entities = venues.query(errand.domain, {errand.kind.key: errand.venue})
    if not entities:
        return bool(reply.names)
    for slot, values in reply.facts.items():
        truths = {_squashed(entity[slot]) for entity in entities if slot in entity}
        definite = {
            _squashed(value)
            for value in values
            if (slot in ("phone", "postcode") and re.search(r"\d", value))
            or (is_comparable(venues, errand.domain, slot, value) and value not in errand.wishes.values())
        }
        is_total = slot == "price" and errand.books
        is_part = slot == "address" and any(value in truth for value in definite for truth in truths)
        if truths and definite and not definite & truths and not is_total and not is_part:
            return True
    return False


def _squashed(value: str) -> str:
    return re.sub(r"\W", "", value)
