"""The words in which a scripted user gives slots and asks for attributes."""

import re
from random import Random

from luster.corpus.scripted.phrases import first_rule, joined, listed, phrase
from luster.corpus.scripted.speech import spoken_number, spoken_time
from luster.corpus.swaps import DAYS
from luster.types import Slots
from luster.world.ontology import NUMBER_SLOTS, TIME_SLOTS
from luster.world.spelling import display
from luster.world.venues import Venues

_STAY = ("book day", "book stay")


class Voice:
    """One user's way of speaking about one domain."""

    def __init__(self, rng: Random, venues: Venues, domain: str, terse: float) -> None:
        self.rng, self.venues, self.domain, self.terse = rng, venues, domain, terse
        # By slot, words that stand for a value without giving it: "on the same day".
        self.allusions: Slots = {}

    def search(self, slots: Slots) -> str:
        """A first request, as keywords or in sentences."""
        rng = self.rng
        order = rng.sample(list(slots), len(slots))
        if rng.random() < self.terse:
            keywords = [self.part(slot, slots[slot], "bare") for slot in order]
            if "type" not in slots and ("food" not in slots or rng.random() < 0.6):
                position = rng.randint(0, len(order)) if rng.random() < 0.4 else 0
                keywords.insert(position, phrase(rng, f"keyword.{self.domain}"))
            return rng.choice((" ", " ", ", ")).join(keywords) + "."
        if "type" not in slots and rng.random() < 0.2:
            return joined(phrase(rng, f"opener.{self.domain}", details=self.details(slots)))
        apart = [
            slot
            for slot in order
            if slot not in self.allusions and self._rule(slot, slots[slot], "clause") and rng.random() < 0.2
        ]
        thing = self.thing({slot: slots[slot] for slot in order if slot not in apart})
        clauses = (self.part(slot, slots[slot], "clause") for slot in apart)
        return joined(phrase(rng, "user.search", thing=thing), *clauses)

    def thing(self, slots: Slots) -> str:
        """What is wanted, as a noun phrase."""
        before = [slot for slot in ("price range", "stars", "food") if slot in slots]
        noun = (
            self.value("type", slots["type"]) if "type" in slots else phrase(self.rng, f"noun.{self.domain}")
        )
        before = [slot for slot in before if slot not in self.allusions and self.rng.random() < 0.8]
        after = [slot for slot in slots if slot not in (*before, "type")]
        adjectives = [self.part(slot, slots[slot], "before") for slot in before]
        return " ".join(["a", *adjectives, noun, *(self.part(slot, slots[slot], "after") for slot in after)])

    def answer(self, slots: Slots, prompted: bool) -> str:
        """What the agent asked for. When `prompted` for just this, a word may do."""
        rng = self.rng
        if prompted and len(slots) == 1:
            ((slot, value),) = slots.items()
            if slot not in self.allusions and rng.random() < 0.4 and slot not in ("type", "arrive by"):
                return phrase(rng, "user.answer", words=self.value(slot, value))
        sayable = all(
            slot not in self.allusions and self._rule(slot, slots[slot], "clause") for slot in slots
        )
        if sayable and rng.random() > self.terse + 0.3:
            return joined(*(self.part(slot, value, "clause") for slot, value in slots.items()))
        return phrase(rng, "user.answer", words=self.details(slots, rng.choice(("bare", "bare", "after"))))

    def details(self, slots: Slots, form: str = "after") -> str:
        """Several values in any order."""
        dates = self._dates(slots) if self.rng.random() < 0.25 else None
        apart = [slot for slot in slots if not dates or slot not in _STAY]
        parts = [self.part(slot, slots[slot], form) for slot in apart] + ([dates] if dates else [])
        self.rng.shuffle(parts)
        return self.rng.choice((" ", ", ") if form == "bare" else (" ", " ", " ", ", ")).join(parts)

    def part(self, slot: str, value: str, form: str) -> str:
        if slot in self.allusions:
            return self.allusions.pop(slot)
        if slot == "book people" and (party := first_rule(f"party.{value}")) and self.rng.random() < 0.25:
            return ("for " if form == "after" else "") + phrase(self.rng, party)
        rule = self._rule(slot, value, form) or self._rule(slot, value, "bare") or ""
        return phrase(self.rng, rule, v=self.value(slot, value), nights="night" if value == "1" else "nights")

    def value(self, slot: str, value: str) -> str:
        rng = self.rng
        if rule := self._rule(slot, value, "word"):
            return phrase(rng, rule)
        if slot in TIME_SLOTS:
            return spoken_time(rng, value, meal=slot == "book time") if rng.random() < 0.75 else value
        if slot in NUMBER_SLOTS:
            return spoken_number(rng, value)
        if slot in ("name", "departure", "destination") and rng.random() < 0.4:
            value = self._shortened(slot, value)
        return display(slot, value) if rng.random() < 0.6 else value

    def ask(self, attributes: list[str]) -> str:
        questions = [first_rule(f"question.{attribute}") for attribute in attributes]
        if all(questions) and len(questions) < 3 and self.rng.random() < 0.5:
            return joined(*(phrase(self.rng, question) for question in questions if question))
        if self.rng.random() < self.terse / 2 + 0.1:
            return phrase(self.rng, "user.ask_tersely", topics=self.topics(attributes))
        return phrase(self.rng, "user.ask", topics=self.topics(attributes))

    def topics(self, attributes: list[str]) -> str:
        return listed([phrase(self.rng, f"topic.{attribute}") for attribute in attributes])

    def _dates(self, slots: Slots) -> str | None:
        """A short stay by its first and last days: "Friday to Sunday"."""
        if not all(slot in slots and slot not in self.allusions for slot in _STAY):
            return None
        first, nights = slots["book day"], int(slots["book stay"])
        last = DAYS[(DAYS.index(first) + nights) % len(DAYS)]
        return phrase(self.rng, "stay.dates", first=first.title(), last=last.title()) if nights <= 3 else None

    def _rule(self, slot: str, value: str, form: str) -> str | None:
        return first_rule(f"{slot}={value}.{form}", f"{self.domain} {slot}.{form}", f"{slot}.{form}")

    def _shortened(self, slot: str, name: str) -> str:
        """A name with words left off one end, if that still tells it from all the others."""
        words = re.sub(r"^the ", "", name).split()
        cuts = [words[:end] for end in range(1, len(words) + 1)] + [words[1:]]
        short = " ".join(self.rng.choice(cuts))
        readable = len(short) > 4 and not re.search(r"^(and|of)\b|\b(and|of|the|by|at|de|du|new|bed)$", short)
        telling = self.domain == "train" or self.venues.mentions(short) or len(short.split()) > 1
        return (
            short
            if readable and telling and self.venues.canonical(self.domain, slot, short) == name
            else name
        )
