"""The exemplary agent: it answers the feeling first, and then says only what the database step shows."""

from dataclasses import dataclass, field
from random import Random
from typing import Literal

from luster.corpus.scripted.phrases import PLACEHOLDER, fill, first_rule, joined, listed, phrase, template
from luster.types import DONTCARE, GENERAL, Act, DatabaseResult, Entity, Slots
from luster.world.ontology import DOMAINS, TIME_SLOTS
from luster.world.spelling import display

Wish = (
    Literal["search", "suggest", "another", "ask", "unknown", "complain"]
    | Literal["book", "rebook", "decline", "recall", "cancel"]
    | Literal["greeting", "abilities", "off_topic", "unclear", "thanks", "more", "goodbye"]
)
EMERGENCIES = ("police", "hospital")
CONDUCT_FOR = {
    "dissatisfied": "apologetic",
    "abusive": "apologetic",
    "fearful": "compassionate",
    "excited": "enthusiastic",
    "satisfied": "appreciative",
    "apologetic": "neutral",
}
_NARROWING = {"restaurant": ("food", "area", "price range"), "hotel": ("area", "price range")}
_NARROWING |= {"attraction": ("type", "area")}
_FEW_ENOUGH = 5


@dataclass(frozen=True)
class Move:
    """A user message, and what it means."""

    wish: Wish
    domain: str
    text: str
    slots: Slots = field(default_factory=dict)  # those that it gives or changes
    asks: tuple[str, ...] = ()
    emotion: str = "neutral"
    about: Entity | None = None  # the entity that the user has in mind, if it must stay the topic


def acknowledgement(rng: Random, emotion: str, domain: str | None) -> str:
    emergency = emotion == "fearful" and domain in EMERGENCIES
    return phrase(rng, "acknowledge.emergency" if emergency else f"acknowledge.{emotion}")


class Reply:
    """The agent's answer to a move: its text, acts and conduct."""

    def __init__(
        self, rng: Random, move: Move, slots: Slots, database: DatabaseResult | None, previous: "Reply | None"
    ) -> None:
        self.rng, self.move, self.slots, self.previous = rng, move, slots, previous
        self.domain = move.domain
        self.database = database or DatabaseResult(0)
        self.entity = self.database.entity or {}
        self.text, self.conduct = "", "neutral"
        self.acts: list[Act] = []
        self.apologised: bool = bool(previous and previous.apologised)  # for a grievance, in this dialogue
        self._acknowledge()
        if move.wish == "complain":
            self._hear_out()
        elif self.domain == GENERAL:
            self._chat()
        else:
            self._serve()

    @property
    def requested(self) -> list[str]:
        return [act.slot for act in self.acts if act.intent == "request"]

    @property
    def offered_details(self) -> bool:
        return self.text.endswith(("details?", "information?", "about it?"))

    def did(self, intent: str) -> bool:
        return any(act.intent == intent for act in self.acts)

    def _values(self) -> Slots:
        known = self.slots | self.entity
        values = {slot: display(slot, value) for slot, value in known.items()}
        kind = first_rule(f"kind.{known.get('type')}")
        one_person = known.get("book people") == "1"
        return values | {
            "venue": phrase(self.rng, kind) if kind else "",
            "choice": str(self.database.count),
            "ref": self.database.booking.reference if self.database.booking else "",
            "people": "person" if one_person else "people",
            "seats": "seat" if one_person else "seats",
            "nights": "night" if known.get("book stay") == "1" else "nights",
        }

    def _words(self, text: str, naming: str = "inform", **extra: str) -> str:
        """Fill a template, and record an act for each slot that it states."""
        values = self._values() | extra
        if domain := DOMAINS.get(self.domain):
            stated = {*domain.slots, *domain.attributes, "choice", "ref"}
            for slot in (slot for slot in PLACEHOLDER.findall(text) if slot in stated):
                self._act(naming if slot == domain.key else "inform", slot, values[slot])
        return fill(text, values)

    def _say(self, rule: str, naming: str = "inform", **extra: str) -> None:
        self.text = joined(self.text, self._words(template(self.rng, rule), naming, **extra))

    def _act(self, intent: str, slot: str = "", value: str = "") -> None:
        act = Act(
            intent, GENERAL if intent in ("greet", "welcome", "reqmore", "bye") else self.domain, slot, value
        )
        if act not in self.acts:
            self.acts.append(act)

    def _close(self, rule: str = "agent.more", intent: str = "reqmore") -> None:
        self._act(intent)
        self._say(rule)

    def _acknowledge(self) -> None:
        emotion = self.move.emotion
        if emotion == "neutral" or (
            emotion == "satisfied" and (self.domain == GENERAL or self.rng.random() < 0.7)
        ):
            return
        self.conduct = CONDUCT_FOR[emotion]
        if self.move.wish == "goodbye":
            self.text = phrase(self.rng, "acknowledge.parting")
        elif self.apologised and self.conduct == "apologetic":
            self.text = phrase(self.rng, "acknowledge.again")
        elif emotion == "dissatisfied" and self.move.slots and self.previous:
            self.text = phrase(self.rng, "acknowledge.correction")
        else:
            self.text = acknowledgement(self.rng, emotion, self.domain)
        self.apologised |= self.conduct == "apologetic"

    def _regret(self) -> str:
        """Words that lead into bad news, unless the reply has already said sorry."""
        if self.conduct in ("apologetic", "compassionate"):
            return ""
        if self.conduct != "neutral" and not self._stated():
            self.text = ""  # cheer would jar
        self.conduct = "apologetic"
        return phrase(self.rng, "agent.regret")

    def _stated(self) -> bool:
        return self.did("inform") or self.did("recommend") or self.move.wish == "decline"

    def _bad_news(self, rule: str, **extra: str) -> None:
        regret = self._regret()
        news = self._words(template(self.rng, rule), **extra)
        self.text = joined(self.text, f"{regret} {news}".strip())

    def _hear_out(self) -> None:
        if self.previous and self.previous.requested and self.database.status != "unavailable":
            self._request(self.previous.requested)
        else:
            self._close("agent.retry" if self.previous and self.previous.did("recommend") else "agent.listen")

    def _chat(self) -> None:
        wish, emotion = self.move.wish, self.move.emotion
        if wish in ("thanks", "goodbye") and emotion == "satisfied":
            self.conduct = "appreciative"
            self._close("agent.welcome", "welcome")
        if wish == "goodbye":
            if self.previous and self.previous.domain in EMERGENCIES:
                self.conduct = "compassionate" if emotion == "neutral" else self.conduct
                self._say("agent.take_care")
            self._close("agent.sorry_bye" if self.conduct == "apologetic" else "agent.bye", "bye")
        elif wish == "thanks":
            self._close()
        elif wish == "greeting":
            self._close("agent.invite" if self.text else "agent.hello", "greet")
        elif wish in ("unclear", "more"):
            self._close(f"agent.{'invite' if wish == 'more' else wish}")
        else:
            if wish == "off_topic":
                self._bad_news("agent.off_topic")
            self._say("agent.abilities")
            self._close("agent.invite")

    def _serve(self) -> None:
        wish = self.move.wish
        if not self.database.count:
            self._no_match()
        elif wish == "ask" or wish == "unknown":
            self._answer()
            self._close()
        elif wish == "decline":
            self._say("agent.declined")
            self._answer()
            self._close()
        elif wish == "cancel":
            self._bad_news("agent.cancel")
            if "phone" in self.entity:
                self._say("agent.call")
            self._close()
        elif wish in ("book", "rebook", "recall") or DOMAINS[self.domain].dispatched:
            self._book()
        elif self.domain in EMERGENCIES:
            self._say("offer.department" if "department" in self.entity else f"offer.{self.domain}")
            self._answer()
            self._close()
        elif wanted := self._still_to_ask():
            if self.domain in _NARROWING and self.slots:
                self._say("agent.count", plural=phrase(self.rng, f"plural.{self.domain}"))
            self._request(wanted)
        else:
            self._offer()

    def _still_to_ask(self) -> list[str]:
        if DOMAINS[self.domain].timetabled:
            route = [slot for slot in ("departure", "destination", "day") if slot not in self.slots]
            return route + ["leave at"] * (not TIME_SLOTS & set(self.slots))
        open_slots = [slot for slot in _NARROWING[self.domain] if slot not in self.slots]
        asked_before = self.previous and self.previous.requested and len(self.slots) > 1
        if self.database.count <= _FEW_ENOUGH or self.move.wish != "search" or self.move.asks or asked_before:
            return []
        return open_slots[: self.rng.choice((1, 1, 2))]

    def _request(self, slots: list[str]) -> None:
        slots = [slot for slot in slots if slot != "arrive by" or "leave at" not in slots][:3]
        rules = [first_rule(f"request.{self.domain} {slot}") or f"request.{slot}" for slot in slots]
        questions = [phrase(self.rng, rule) for rule in rules]
        for slot in slots:
            self._act("request", slot)
        leading = ", ".join(questions[:-1])
        self.text = joined(self.text, (f"{leading}, and " if leading else "") + f"{questions[-1]}?")

    def _offer(self) -> None:
        timetabled = DOMAINS[self.domain].timetabled
        if self.move.wish == "another" and self.previous and self.previous.entity == self.entity:
            self._bad_news("agent.only_train" if timetabled else "agent.only")
        else:
            self._say(f"offer.{self.domain}", "inform" if timetabled or "name" in self.slots else "recommend")
        self._answer()
        if self.database.status in ("incomplete", "available"):
            self._close(f"offer_booking.{self.domain}", "offerbook")
        else:
            self._close("agent.more" if self.move.asks else "agent.details")

    def _answer(self) -> None:
        """Give every attribute that was asked for and is not yet said, and own up to the unknown ones."""
        said = {act.slot for act in self.acts}
        facts: list[str] = []
        for slot in (slot for slot in self.move.asks if slot in self.entity and slot not in said):
            named = any(act.slot == DOMAINS[self.domain].key for act in self.acts)
            if named and slot == DOMAINS[self.domain].key:
                continue
            table = "further" if named else "fact"
            if rule := first_rule(f"{table}.{slot}={self.entity[slot]}"):
                self._act("inform", slot, self.entity[slot])
            facts.append(self._words(template(self.rng, rule or f"{table}.{slot}")))
        if facts:
            leading = ", ".join(facts[:-1])
            self.text = joined(self.text, (f"{leading}, and " if leading else "") + f"{facts[-1]}.")
        lacking = [slot for slot in self.move.asks if slot not in self.entity]
        if lacking or self.move.wish == "unknown":
            self._bad_news("agent.lacking" if lacking else "agent.unknown", topic=" or ".join(lacking))
            if "phone" in self.entity and "phone" not in self.move.asks:
                self._say("agent.call")

    def _no_match(self) -> None:
        domain = DOMAINS[self.domain]
        wishes = {
            slot: display(slot, value)
            for slot, value in self.slots.items()
            if slot in domain.attributes and value != DONTCARE
        }
        for slot, value in wishes.items():
            self._act("nooffer", slot, value)
        ordered = [slot for slot in domain.slots if slot in wishes and slot != "type"]
        traits = [fill(template(self.rng, f"sought.{slot}"), wishes) for slot in ordered]
        noun = wishes.get("type") or phrase(self.rng, f"sought.{self.domain}")
        thing, *features = " ".join(["a", noun, *traits]).split(" with ")
        self._bad_news("agent.no_match", thing=f"{thing} with {listed(features)}" if features else thing)
        if "name" in wishes:
            self._close("agent.other_name")
        elif domain.timetabled:
            self._close("agent.other_journey")
        else:
            latest = [slot for slot in self.move.slots if slot in wishes] or list(wishes)
            slot = "food" if "food" in latest else latest[-1]  # a cuisine is the likeliest to be lacking
            self._act("request", slot)
            self._say("agent.relax", topic=phrase(self.rng, f"choice_of.{slot}"))

    def _book(self) -> None:
        status, dispatched = self.database.status, DOMAINS[self.domain].dispatched
        if status == "incomplete":
            if "name" in self.entity and not (self.previous and self.previous.requested):
                self._say("booking.willing")
            self._request(list(self.database.missing))
            return
        if status == "unavailable":
            self._act("nobook")
            self._bad_news(f"booking.{self.domain} taken")
            return
        if status == "made":
            self._say("booking.car" if dispatched else f"booking.{DOMAINS[self.domain].key} stands")
        else:
            self._act("book")
            if self.move.wish == "rebook":
                self._say("booking.changed")
            self._say(f"booking.{self.domain}" if not dispatched else self._journey_rule())
        if not dispatched:
            self._say("booking.reference")
            self._answer()
        self._close()

    def _journey_rule(self) -> str:
        return "booking.taxi leave at" if "leave at" in self.slots else "booking.taxi arrive by"
