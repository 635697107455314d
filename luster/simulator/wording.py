"""Puts a user's acts into words that show their emotion."""

import re
from collections.abc import Sequence
from itertools import groupby
from random import Random

from luster.simulator.agenda import SETBACKS, Move
from luster.simulator.grammar import Grammar
from luster.simulator.persona import Persona
from luster.types import DONTCARE, GENERAL, Act, Slots
from luster.world.ontology import DOMAINS, NUMBER_SLOTS, PLACE_SLOTS, TIME_SLOTS
from luster.world.spelling import NUMBER_WORDS, display, minutes

_SENTENCE_START = re.compile(r"(^|[.!?] )([a-z])")
_LINK = re.compile(r"(?:with|that) ")
_ADJECTIVE_ORDER = ("price range", "stars", "food")


def utter(
    move: Move, emotion: str, cues: Sequence[str], persona: Persona, held_out: bool, random: Random
) -> str:
    """The message for a move. `cues` are what the user noticed in the reply, the most striking first."""
    grammar = Grammar(move.domain, held_out, random)
    parts = [_lead(grammar, move, emotion, cues)]
    for domain, acts in groupby(move.acts, lambda act: act.domain):
        if domain == GENERAL:
            parts += _farewell(grammar, move, emotion)
        else:
            parts += _Speech(Grammar(domain, held_out, random), move.manner, tuple(acts), cues).sentences()
    if move.manner not in ("finish", "give up"):
        rule = f"tail {emotion}"
        parts.append(grammar.say(f"{rule} {move.acts[-1].intent}", rule))
    text = " ".join(" ".join(parts).split())
    if persona.casual:
        return text.lower().removesuffix(".")
    return _SENTENCE_START.sub(lambda match: match[1] + match[2].upper(), text)


def _lead(grammar: Grammar, move: Move, emotion: str, cues: Sequence[str]) -> str:
    if move.manner == "open":
        greeting = "" if emotion == "abusive" else grammar.say("greet")
        shown = "" if emotion == "neutral" else grammar.say(f"lead {emotion} opening", f"lead {emotion}")
        return f"{greeting} {shown}"
    occasions = [*cues, move.manner, *(["setback"] if move.manner in (*SETBACKS, "relax") else [])]
    return grammar.say(*(f"lead {emotion} {occasion}" for occasion in occasions), f"lead {emotion}")


def _farewell(grammar: Grammar, move: Move, emotion: str) -> list[str]:
    bye = [grammar.say("bye")] * (Act("bye", GENERAL) in move.acts)
    if move.manner == "give up":
        return [grammar.say("give up"), *bye]
    parts = [grammar.say("finish")]
    if Act("thank", GENERAL) in move.acts:
        parts.append(grammar.say(f"thank {emotion}", "thank"))
        grammar.random.shuffle(parts)
    return parts + bye


def _listed(phrases: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(phrases[:-1]), phrases[-1]]))


class _Speech:
    """The sentences for one domain's acts."""

    def __init__(self, grammar: Grammar, manner: str, acts: tuple[Act, ...], cues: Sequence[str]) -> None:
        self.grammar, self.say, self.random = grammar, grammar.say, grammar.random
        self.manner, self.cues = manner, cues
        self.domain = DOMAINS[acts[0].domain]
        self.intents = {act.intent for act in acts}
        self.requests = [act.slot for act in acts if act.intent == "request"]
        informed = {act.slot: act.value for act in acts if act.intent == "inform" and act.slot}
        self.indifferent = [slot for slot, value in informed.items() if value == DONTCARE]
        values = {slot: value for slot, value in informed.items() if value != DONTCARE}
        self.name = display(self.domain.key, values.pop(self.domain.key, ""))
        self.details = {slot: value for slot, value in values.items() if slot.startswith("book ")}
        self.wishes = {slot: value for slot, value in values.items() if slot not in self.details}
        self.introduces = Act("inform", self.domain.name) in acts

    def sentences(self) -> list[str]:
        parts = []
        if "nobook" in self.intents:
            parts.append(self.say("decline booked" if "unwanted booking" in self.cues else "decline"))
        if self.indifferent:
            parts.append(self._indifference())
        name = self.name
        carried = self.details or (self.requests and self.domain.key not in self.requests)
        if name and (self.manner in ("open", "next", "pick", "correct") or not carried):
            called = self.say("called", name=name, head=self.say("head", before=""))
            parts.append(self.say(f"named {self.manner}", "named", name=name, thing=called))
            name = ""
        if self.wishes or self.introduces:
            parts.append(self._search())
        if "reqalts" in self.intents:
            parts.append(self.say("another"))
        if "book" in self.intents:
            parts.append(self._booking(name))
        if self.requests:
            parts.append(self._questions("" if self.details else name))
        return parts

    def _chance(self, share: float) -> bool:
        return self.random.random() < share

    def _value(self, slot: str, value: str) -> str:
        if self.grammar.has(f"value {slot}={value}"):
            return self.say(f"value {slot}={value}")
        if slot in NUMBER_SLOTS and self._chance(0.25):
            return NUMBER_WORDS[int(value)]
        if slot in TIME_SLOTS and self._chance(0.08):
            hour, minute = divmod(minutes(value), 60)
            return f"{(hour - 1) % 12 + 1}:{minute:02} {'pm' if 12 <= hour < 24 else 'am'}"
        return value if self._chance(0.15) else display(slot, value)

    def _has(self, form: str, slot: str, value: str) -> bool:
        return self.grammar.has(f"{form} {slot}={value}", f"{form} {slot}")

    def _phrase(self, form: str, slot: str, value: str, **fills: str) -> str:
        names = (f"{form} {slot}={value}", f"{form} {slot}")
        return self.say(*names, value=self._value(slot, value), plain=value, **fills)

    def _phrases(self, form: str, slots: Slots) -> list[str]:
        """In any order, except that a journey's start comes before its end."""
        ranks = {slot: self.random.random() for slot in slots}
        ranks |= {slot: 0.3 + (slot == "destination") / 100 for slot in PLACE_SLOTS & slots.keys()}
        return [self._phrase(form, slot, slots[slot]) for slot in sorted(slots, key=ranks.__getitem__)]

    def _thing(self, wishes: Slots) -> str:
        """A noun phrase, such as "a cheap guesthouse in the north with parking"."""
        left = dict(wishes)
        adjectives = [slot for slot in _ADJECTIVE_ORDER if slot in left and self._chance(0.65)]
        before = " ".join(self._phrase("before", slot, left.pop(slot)) for slot in adjectives)
        if "type" in left:
            head = self._phrase("head", "type", left.pop("type"), before=before)
        else:
            head = self.say("head", before=before)
        phrase = head
        for modifier in self._phrases("after", left):
            parallel = (link := _LINK.match(modifier)) and f" {link[0]}" in phrase
            phrase += f" and {modifier.removeprefix('with ')}" if parallel else f" {modifier}"
        return phrase

    def _clauses(self, slots: Slots, manner: str) -> str:
        return self.say(f"state {manner}", "state", clauses=_listed(self._phrases("clause", slots)))

    def _search(self) -> str:
        wishes, manner = dict(self.wishes), self.manner
        if manner in ("add", "answer", "correct", "repeat", "relax") and 0 < len(wishes) <= 2:
            if manner == "answer" and not self.indifferent and self._chance(0.25):
                return self.say("fragment", shorts=", ".join(self._phrases("short", wishes)))
            if self._chance(0.3 if manner == "relax" else 0.7):
                return self._clauses(wishes, manner)
        afterthought = ""
        if len(wishes) > 1 and self._chance(0.2 * len(wishes) - 0.15):
            slots = self.random.sample(sorted(wishes), len(wishes) // 2)
            afterthought = self._clauses({slot: wishes.pop(slot) for slot in slots}, "")
        return f"{self.say(f'seek {manner}', 'seek add', thing=self._thing(wishes))} {afterthought}"

    def _indifference(self) -> str:
        slots = self.indifferent
        if len(slots) == 1 and self.grammar.has(f"any {slots[0]}") and self._chance(0.3):
            return self.say("anything goes", any=self.say(f"any {slots[0]}"))
        return self.say("no preference", topic=" or ".join(self.say(f"topic {slot}") for slot in slots))

    def _booking(self, name: str) -> str:
        details = dict(self.details)
        if not details:
            return self.say("book it")
        party = ""
        if "book people" in details and self.manner in ("add", "answer", "pick") and self._chance(0.25):
            party = self._phrase("clause", "book people", details.pop("book people")) + "."
        if not details:
            return f"{self.say('book it named' if name else 'book it', name=name)} {party}"
        listed = " ".join(self._phrases("after", details))
        rules = ("book named",) if name else (f"book {self.manner}", "book")
        return f"{self.say(*rules, details=listed, name=name)} {party}"

    def _questions(self, name: str) -> str:
        if self.requests == [self.domain.key] and not self.domain.timetabled:
            return self.say("recommend")
        if self.requests == [self.domain.key] and self._chance(0.5):
            return self.say("recommend")
        direct = [
            slot
            for slot in self.requests
            if not self.grammar.has(f"noun {slot}")
            or (self.grammar.has(f"question {slot}") and self._chance(0.3 / len(self.requests)))
        ]
        parts = []
        if nouns := [self.say(f"noun {slot}") for slot in self.requests if slot not in direct]:
            self.random.shuffle(nouns)
            owner = "the" if name else self.say("owner")
            of = f" {self.random.choice(('for', 'of'))} {name}" if name else ""
            parts.append(self.say(f"ask {self.manner}", "ask", list=f"{owner} {_listed(nouns)}", of=of))
            name = ""
        for slot in direct:
            parts.append(self.say(f"question {slot}", it=name or "it"))
            name = ""
        return " ".join(parts)
