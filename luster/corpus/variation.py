"""A fresh variation of a prepared corpus dialogue, in which every label is still true."""

import re
from dataclasses import replace
from random import Random

from luster.corpus.scripted.agent import CONDUCT_FOR, EMERGENCIES, acknowledgement
from luster.corpus.scripted.phrases import joined, phrase
from luster.corpus.scripted.scene import either_side, grievance
from luster.corpus.scripted.speech import casual, misspelt, spoken_number, spoken_time
from luster.corpus.scripted.user import Voice
from luster.corpus.swaps import CLOCK, new_codes, new_days, new_names, new_times
from luster.types import DONTCARE, GENERAL, Dialogue, Exchange, Slots, Turn
from luster.world.ontology import NUMBER_SLOTS, TIME_SLOTS
from luster.world.spelling import clock_time
from luster.world.venues import Venues

_SWAP_CHANCE = 0.6
_REWORDED_SHARE = 0.5
_GRIEVANCE_CHANCE = 0.05
_COUNT = re.compile(r"\b[1-9](?=[ -](?:people|person|night|day|star|ticket|seat|guest|adult))")
_CLOCK_ALONE = re.compile(rf"{CLOCK.pattern}(?! ?(?:[ap]\.?m\b|o'?clock|in the|at night))", re.IGNORECASE)
_SYMPATHY = re.compile(r"\b(?:sorry|apolog|forgive|my (?:mistake|fault|bad))", re.IGNORECASE)
_CHEER = re.compile(
    r"^(?:(?:great|sure|okay|ok|alright|all right|excellent|wonderful|perfect|absolutely|certainly|awesome"
    r"|fantastic|of course|no problem|sure thing|great news|good news)[.,!]+ )+",
    re.IGNORECASE,
)
_PLEASANTRY = re.compile(
    r"\b(?:thank|great|good|perfect|love|sorry|nice|fine|wonderful|apprec)", re.IGNORECASE
)


def swap_facts(dialogue: Dialogue, venues: Venues, rng: Random) -> Dialogue:
    """With fresh references, and often other codes, names, days and times. Its entities may be fictions."""
    dialogue = new_codes(dialogue, rng, everything=rng.random() < _SWAP_CHANCE).applied(dialogue)
    if rng.random() < _SWAP_CHANCE / 2:
        dialogue = new_names(dialogue, venues, rng).applied(dialogue)
    for draw in (new_days, new_times):
        if rng.random() < _SWAP_CHANCE and (swap := draw(dialogue, rng)):
            dialogue = swap.applied(dialogue)
    return dialogue


def vary(dialogue: Dialogue, venues: Venues, rng: Random) -> Dialogue:
    exchanges = swap_facts(dialogue, venues, rng).exchanges
    if rng.random() < _REWORDED_SHARE:
        typing = rng.choice((0.1, 0.1, 0.9))
        before = [Turn(), *(exchange.turn for exchange in exchanges)]
        exchanges = tuple(
            _reworded(exchange, previous, venues, rng, typing)
            for exchange, previous in zip(exchanges, before, strict=False)
        )
    return replace(dialogue, exchanges=tuple(_acknowledged(exchange, rng) for exchange in exchanges))


def _reworded(exchange: Exchange, previous: Turn, venues: Venues, rng: Random, typing: float) -> Exchange:
    """`typing` is the chance that this user does without capitals and punctuation."""
    text, turn = exchange.user, exchange.turn
    calm = turn.emotion == "neutral" and turn.domain != GENERAL
    if calm and rng.random() < 0.25 and (keywords := _terse(exchange, previous, venues, rng)):
        text = keywords
    elif rng.random() < 0.5:
        text = _in_words(text, _new_slots(turn, previous), rng)
    if calm and rng.random() < _GRIEVANCE_CHANCE and not _PLEASANTRY.search(text):
        remark, emotion = grievance(rng, opening=previous.domain is None)
        text, turn = either_side(rng, text, remark), replace(turn, emotion=emotion)
    if rng.random() < 0.15:
        text = misspelt(rng, text)
    if rng.random() < typing:
        text = casual(rng, text)
    return replace(exchange, user=text, turn=turn)


def _new_slots(turn: Turn, previous: Turn) -> Slots:
    domain = turn.domain or GENERAL
    held = (previous.state or {}).get(domain, {})
    return {
        slot: value for slot, value in (turn.state or {}).get(domain, {}).items() if held.get(slot) != value
    }


def _in_words(text: str, given: Slots, rng: Random) -> str:
    def time(match: re.Match[str]) -> str:
        clock = clock_time(match[0]) or ""
        # "5:15" may have meant the afternoon, whatever its label says.
        certain = clock in given.values() and clock >= "07:00"
        return spoken_time(rng, clock, meal=clock == given.get("book time")) if certain else match[0]

    text = _CLOCK_ALONE.sub(time, _COUNT.sub(lambda count: spoken_number(rng, count[0]), text))
    return re.sub(r"m\.\.", "m.", text)


def _terse(exchange: Exchange, previous: Turn, venues: Venues, rng: Random) -> str | None:
    """The message in keywords, if all that it does is give slots, each in so many words."""
    turn, text = exchange.turn, exchange.user.lower()
    given, domain = _new_slots(turn, previous), turn.domain or GENERAL
    others = {name: slots for name, slots in (turn.state or {}).items() if name != domain and slots}
    if not given or "name" in given or re.search(r"\?|book|reserv|refer", text):
        return None
    if any(act.intent != "inform" for act in exchange.user_acts):
        return None
    if any((previous.state or {}).get(name) != slots for name, slots in others.items()):
        return None
    if any(value in (DONTCARE, "no", "hotel") or value not in f"{text} yes" for value in given.values()):
        return None
    if not all(_well_formed(slot, value) for slot, value in given.items()):
        return None
    voice = Voice(rng, venues, domain, terse=1.0)
    if previous.domain != domain:
        return joined(voice.search(given))
    requested = [act.slot for act in previous.actions or () if act.intent == "request"]
    return joined(voice.answer(given, prompted=requested == [*given]))


def _well_formed(slot: str, value: str) -> bool:
    if slot in TIME_SLOTS:
        return clock_time(value) == value
    return value.isdigit() if slot in NUMBER_SLOTS else slot != "department"


def _acknowledged(exchange: Exchange, rng: Random) -> Exchange:
    """With words for the user's feeling in front of a taught reply that has none."""
    turn = exchange.turn
    if turn.actions is None or turn.emotion not in ("dissatisfied", "abusive", "fearful"):
        return exchange
    if _SYMPATHY.search(turn.response):
        conduct = turn.conduct if turn.conduct == "compassionate" else "apologetic"
        return replace(exchange, turn=replace(turn, conduct=conduct))
    # The corpus's "fearful" is mostly mild dismay that a search has failed.
    dismayed = turn.emotion == "fearful" and turn.domain not in EMERGENCIES
    words = phrase(rng, "acknowledge.dismay") if dismayed else acknowledgement(rng, turn.emotion, turn.domain)
    text = joined(words, _CHEER.sub("", turn.response))
    return replace(exchange, turn=replace(turn, conduct=CONDUCT_FOR[turn.emotion], draft=text, response=text))
