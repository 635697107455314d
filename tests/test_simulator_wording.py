"""The simulated user says every value that they mean, and no other."""

import re
import tomllib
from functools import cache
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from luster.simulator.agenda import Move
from luster.simulator.cues import DISPLEASURE
from luster.simulator.grammar import PHRASE_FILES
from luster.simulator.persona import Persona
from luster.simulator.wording import utter
from luster.types import DONTCARE, EMOTIONS, GENERAL, Act
from luster.world.ontology import DOMAINS, NUMBER_SLOTS, TIME_SLOTS
from luster.world.spelling import NUMBER_WORDS, clock_time

# Written apart from the grammar: what a reader would take as each value.
READINGS = {
    "centre": "centre|center|central|downtown",
    "cheap": "cheap|cheaply|inexpensive|budget|low-cost",
    "moderate": "moderate|moderately|mid-range|mid-priced|medium-priced",
    "expensive": "expensive|upscale|high-end|pricey|upmarket",
    "guesthouse": "guest ?house",
    "concerthall": "concert hall",
    "swimmingpool": "(?:swimming )?pool",
    "nightclub": "night ?club",
    "theatre": "theatre|theater",
    "boat": "boat|boating",
    "parking": "parking",
    "internet": "internet|wi-?fi",
    "1": "1|one(?=[ -](?:person|guest|adult|passenger|ticket|seat|night|star))|rating of one"
    "|(?:just|only) (?:for )?me|just myself|me alone",
}
REQUESTS = {
    "phone": "phone|number",
    "address": "address|street",
    "postcode": "post ?(?:al )?code",
    "area": "area|(?:part|side) of town",
    "price range": "price range",
    "food": "food|cuisine",
    "type": "type|kind|sort|make",
    "stars": "star",
    "parking": "parking",
    "internet": "internet|wi-?fi",
    "entrance fee": "fee|admission|entry|get into",
    "price": "price|fare|cost|how much",
    "duration": "time|duration|length|how long",
    "leave at": "depart|leave",
    "arrive by": "arriv|get in",
    "ref": "reference|confirmation",
}
TASK_MANNERS = ["open", "next", "add", "answer", "relax", "correct", "repeat", "doubt"]


@cache
def lexicon(venues):
    known = {value for name, d in DOMAINS.items() for slot in d.slots for value in venues.values(name, slot)}
    known = {value for value in known if not clock_time(value)} | {
        row["train id"] for row in venues.rows("train")[:9]
    }
    readings = {value: re.escape(value) for value in known - {"yes", "no"}}
    readings |= {str(n): f"{n}|{word}" for n, word in enumerate(NUMBER_WORDS)} | READINGS
    return sorted(readings.items(), key=lambda pair: (-len(pair[0]), pair[0]))


def values_read(venues, text):
    """Every value of any slot that the text holds."""
    text, found = text.lower(), set()
    for time in re.findall(r"\d+:\d\d(?: [ap]m)?", text):
        found.add(clock_time(time))
    text = re.sub(r"\d+:\d\d(?: [ap]m)?", "", text)
    for value, pattern in lexicon(venues):
        if value in READINGS or value.isdigit() or value in text:
            text, count = re.subn(rf"\b(?:{pattern})(?!\w)", " ", text)
            found |= {value} if count else set()
    return found


@st.composite
def moves(draw, venues):
    domain = DOMAINS[draw(st.sampled_from(sorted(DOMAINS)))]

    def value(slot):
        if slot in TIME_SLOTS:
            return f"{draw(st.integers(0, 23)):02}:{draw(st.sampled_from([0, 15, 30, 45])):02}"
        if slot in NUMBER_SLOTS:
            return str(draw(st.integers(1, 5)))
        if domain.dispatched:
            return draw(st.sampled_from(venues.values("attraction", "name")))
        return draw(st.sampled_from(venues.values(domain.name, slot)))

    slots = draw(st.sets(st.sampled_from(list(domain.slots)))) if domain.slots else set()
    acts = [Act("inform", domain.name, slot, value(slot)) for slot in sorted(slots)]
    if any(slot.startswith("book ") for slot in slots):
        acts.append(Act("book", domain.name))
    askable = [slot for slot in domain.attributes if slot in REQUESTS and slot not in slots]
    requests = draw(st.sets(st.sampled_from(askable), max_size=3))
    acts += [Act("request", domain.name, slot) for slot in sorted(requests)]
    manner = draw(st.sampled_from(TASK_MANNERS))
    return Move(domain.name, manner, tuple(acts) or (Act("inform", domain.name),))


@settings(max_examples=600)
@given(
    data=st.data(),
    emotion=st.sampled_from(EMOTIONS),
    cues=st.lists(st.sampled_from(list(DISPLEASURE)), max_size=2),
    casual=st.booleans(),
    held_out=st.booleans(),
    seed=st.integers(0, 10**6),
)
def test_says_every_value_that_it_means_and_no_other(venues, data, emotion, cues, casual, held_out, seed):
    move = data.draw(moves(venues))
    text = utter(move, emotion, cues, Persona(casual=casual), held_out, Random(seed))
    amenities = {act.slot for act in move.acts if act.slot in ("parking", "internet")}
    meant = {act.value for act in move.acts if act.value and act.slot not in amenities} | amenities
    assert values_read(venues, text) == meant, text
    for act in move.acts:
        if act.intent == "request":
            assert re.search(REQUESTS[act.slot], text.lower()), text
        elif act.slot in amenities:
            denied = re.search(rf"(?<!do )\b(?:no|without) (?:{READINGS[act.slot]})", text.lower())
            assert bool(denied) == (act.value == "no"), text
    assert not re.search(r"[<>{}|]|a/an|  | [,.?']", text), text


@pytest.mark.parametrize("name", sorted(DOMAINS))
def test_valueless_acts_name_no_value(venues, name):
    domain = DOMAINS[name]
    free = [s for s in domain.slots if s in domain.attributes and s not in (domain.key, *domain.booking)]
    spoken = [
        Move(name, "answer", (Act("inform", name, slot, DONTCARE),))
        for slot in free
        if slot not in ("parking", "internet")
    ]
    spoken += [Move(name, "finish", (Act("thank", GENERAL), Act("bye", GENERAL)))]
    spoken += [Move(name, "give up", (Act("bye", GENERAL),))]
    if domain.booking and domain.key:
        acts = [
            Act("nobook", name),
            Act("reqalts", name),
            Act("book", name),
            Act("request", name, domain.key),
        ]
        spoken += [Move(name, "add", (act,)) for act in acts]
    for move in spoken:
        for seed in range(14):
            text = utter(move, EMOTIONS[seed % 7], [], Persona(), True, Random(seed))
            assert text and not values_read(venues, text), text


def test_every_rule_that_a_template_refers_to_exists():
    tables = [tomllib.loads(file.read_text("utf-8")) for file in PHRASE_FILES]
    rules = [(table, name, texts) for each in tables for table in each for name, texts in each[table].items()]
    defined = {(table, name) for table, name, _ in rules}
    for table, _, texts in rules:
        for reference in re.findall(r"<([^<>]+)>", " ".join(texts)):
            owners = {owner for owner, name in defined if name == reference}
            assert owners if table == "common" else owners & {table, "common"}, reference


WISHES = Move(
    "hotel", "open", (Act("inform", "hotel", "area", "north"), Act("inform", "hotel", "price range", "cheap"))
)


def said(move, emotion="neutral", held_out=False, count=300):
    return [utter(move, emotion, [], Persona(), held_out, Random(seed)) for seed in range(count)]


def test_one_meaning_has_hundreds_of_wordings():
    assert len(set(said(WISHES))) > 290


def test_some_wording_is_heard_only_in_evaluation():
    marks = re.compile(r"low-cost|on the lookout|place to lodge")
    assert not any(map(marks.search, said(WISHES, count=1000)))
    assert sum(bool(marks.search(text)) for text in said(WISHES, held_out=True)) > 30


@pytest.mark.parametrize(
    ("emotion", "marks"),
    [
        ("apologetic", "sorry|apolog|my bad|forgive|pardon"),
        ("excited", "excit|thrilled|wait|looking forward|fun|amazing|wonderful|treat"),
        ("fearful", "worried|anxious|nervous|scared|afraid|help me, please|please help"),
        ("abusive", "useless|hopeless|incompetent|waste|stupid|pathetic|lousy|rubbish|worthless|idiot|fool"
         "|genius|dimwit|your (damn )?job|moron|brain"),
        ("dissatisfied", "not (?!too)|n't (really )?help|better|frustrat|annoying|disappoint|confusing"),
    ],
)  # fmt: skip
def test_the_words_show_the_emotion(emotion, marks):
    move = WISHES._replace(manner="repeat")
    assert all(re.search(marks, text.lower()) for text in said(move, emotion, count=60))
    assert not any(re.search(marks, text.lower()) for text in said(move._replace(manner="add"), count=60))
