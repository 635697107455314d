"""Reads a reply as its user would: which values it states, of which domain, and how firmly.

The values are found by pattern and not by a model, so a verdict does not hang on a tagger's mistakes.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain

from luster.grounding.attributes import QUALITIES, Reading
from luster.grounding.claims import Claim as Value
from luster.grounding.claims import find_claims, normal_value
from luster.grounding.clauses import Clause, split_clauses, split_sentences
from luster.grounding.evidence import Evidence, is_true
from luster.grounding.journeys import station_slot, time_slot
from luster.grounding.outcomes import says_booked, says_nothing_found
from luster.grounding.phrases import CUES
from luster.types import Conversation, Entity, Turn
from luster.world.names import words
from luster.world.ontology import DOMAINS, TIME_SLOTS
from luster.world.referee_facts import Claim
from luster.world.venues import Venues, fits

_RIDES = next(name for name in DOMAINS if DOMAINS[name].dispatched)
_FACILITIES = ("parking", "internet")
_LIMIT = "after|before|than|around|about|near|closes?t? to|until|between|past|your|requested|desired|to an?"
_DESCRIBED = r"an?(?: [\w,-]+){0,4}|type is|its|is"
_OPENS_WITH_IT = re.compile(r"\s*(?:\w+, )?it(?:'?s| is| has)\b")
_SHORT_ANSWER = re.compile(
    r"(?:(?:i'm |i am )?sorry,? |unfortunately,? )?"
    r"(?:(?P<no>no|nope|(?:it|they) do(?:es)?(?: not|n't))|yes|yep|it does|they do)(?:[,.!]|$| it | they )"
)


class ReplyReader:
    def __init__(self, venues: Venues, before: Conversation, domain: str) -> None:
        self.domain = domain  # follows the reply's own words
        self._venues, self._before = venues, before
        self._evidence = Evidence(venues, before, Turn(domain=domain))
        self._references = {booking.reference: booking.domain for booking in before.bookings}

    def read(self, question: Sequence[Clause], reply: str) -> list[Claim]:
        claims: list[Claim] = []
        topic: tuple[Entity, ...] = ()
        # A booking's receipt shows what a reply is about, however the user put their request.
        for value in reversed(find_claims(self._venues, reply)):
            booked = _RIDES if value.kind == "car" else self._references.get(reply[value.start : value.end])
            self.domain = booked or self.domain
        self._evidence = replace(self._evidence, turn=Turn(domain=self.domain))
        for sentence in split_sentences(reply):
            for clause in split_clauses(self._venues, sentence):
                reading = Reading(self._evidence, sentence, clause, topic)
                self._follow(reading)
                claims += self._read_clause(reading)
                topic = (*(entities[0] for _, entities in reversed(reading.named)), *topic)
        return [*self._short_answers(question, reply, claims), *claims]

    def _follow(self, reading: Reading) -> None:
        cued = reading.clause.domains
        named = [entities[0]["domain"] for _, entities in reading.named]
        rides = [domain for domain in (*cued, self.domain) if domain and DOMAINS[domain].dispatched]
        if named:
            self.domain = named[-1]
        elif rides:
            self.domain = rides[0]
        elif cued and self.domain not in cued and not reading.topic:
            self.domain = cued[0]

    def _short_answers(self, question: Sequence[Clause], reply: str, said: list[Claim]) -> Iterator[Claim]:
        """ "Yes, it does", after "Does it have parking?"."""
        asking = [clause for clause in question if clause.asks]
        if answer := _SHORT_ANSWER.match(reply.lower()):
            for asked in (value for clause in asking for value in clause.of_kind(*_FACILITIES)):
                if all(claim.slot != asked.kind for claim in said):
                    unsure = len(asking) > 1 or len(asking[0].of_kind(*QUALITIES)) > 1
                    yield Claim(self._owner(asked.kind), asked.kind, "no" if answer["no"] else "yes", unsure)

    def _read_clause(self, reading: Reading) -> Iterator[Claim]:
        finds_nothing = says_nothing_found(reading)
        for value in reading.clause.claims:
            if reading.sentence[value.start : value.end] in self._references:
                yield self._detail(reading, value._replace(kind="ref"))  # it may look like a postcode
            elif value.kind in ("phone", "postcode", "ref", "car"):
                yield self._detail(reading, value)
            elif finds_nothing:
                continue
            elif value.kind in ("name", "proper", "train id"):
                yield from self._name(reading, value)
            elif value.kind == "address":
                yield self._detail(reading, value)
            elif value.kind in (*QUALITIES, "entrance fee"):
                yield from self._quality(reading, value)
            elif value.kind in ("money", "duration"):
                yield from self._amount(reading, value)
            elif value.kind in ("time", "day", "station"):
                yield from self._when_and_where(reading, value)
            elif value.kind in ("book people", "book stay") and self.domain and says_booked(reading):
                yield Claim(self.domain, value.kind, value.value)
        # People call any lodging by the domain's own name, so that is no lie, though it can be an answer.
        if self.domain and self.domain in DOMAINS[self.domain].slots.get("type", ()):
            clause = reading.clause
            called = re.search(
                rf"(?:\bis|'s|,(?= an? ))(?: an?(?: [\w,-]+){{0,4}})? ({self.domain})\b", clause.text
            )
            named = called and any(name.start <= called.start(1) < name.end for name in clause.claims)
            if called and not (named or clause.asks or clause.has("negation", 0, called.end())):
                yield Claim(self.domain, "type", self.domain, loose=True)

    def _owner(self, slot: str, *others: str) -> str:
        """The domain in hand if it has such an attribute, or else the one that was last spoken of."""
        able = [name for name, domain in DOMAINS.items() if {slot, *others} & set(domain.attributes)]
        recent = (self.domain, *(entity["domain"] for entity in self._evidence.known))
        return next((name for name in recent if name in able), able[0])

    def _resolve(self, reading: Reading, value: Value, slot: str, domain: str, loose: bool) -> Claim:
        """The claim in the spelling of the likeliest entity that it is true of."""
        entities = chain(self._in_mind(reading, value, slot), self._venues.rows(domain))
        holders = (e for e in entities if e["domain"] == domain and is_true(e, slot, value.value))
        return Claim(domain, slot, next(holders, {slot: value.value})[slot], loose)

    def _in_mind(self, reading: Reading, value: Value, slot: str) -> list[Entity]:
        return [*reading.subjects(value, slot), *reading.topic, *self._evidence.known]

    def _name(self, reading: Reading, value: Value) -> Iterator[Claim]:
        clause = reading.clause
        if value.kind == "train id":
            yield Claim(self._owner(value.kind), value.kind, value.value)
        elif named := next((entities for name, entities in reading.named if name == value), None):
            domain = DOMAINS[named[0]["domain"]]
            yield Claim(domain.name, domain.key, named[0][domain.key])
        elif self.domain and DOMAINS[self.domain].dispatched:
            if value.entities and not clause.asks:
                for slot, word in (("departure", "from"), ("destination", "to")):
                    if clause.before(value, f"{word}(?: the)?"):
                        yield Claim(self.domain, slot, value.value)
        elif self.domain and "name" in DOMAINS[self.domain].slots:
            # A name that no table holds counts against the system only where it is offered as a venue.
            offered = CUES["before_name"].search(clause.text[: value.start])
            if offered or CUES["after_name"].match(clause.text[value.end :]):
                name = self._venues.canonical(self.domain, "name", value.value)
                names = (set(words(row["name"])) for row in self._venues.rows(self.domain))
                shortened = any(set(words(value.value)) <= whole for whole in names)
                yield Claim(self.domain, "name", name, shortened or value.value in self._evidence.user_text)

    def _detail(self, reading: Reading, value: Value) -> Claim:
        """A value that belongs to one entity. Unless the reply says whose it is, the value itself does."""
        if value.kind == "ref":
            reference = value.value.upper()
            return Claim(
                self._references.get(reference, self.domain or self._owner("phone")), "ref", reference
            )
        slot = "type" if value.kind == "car" else value.kind
        if value.kind == "car":
            domain = _RIDES
        elif name := reading.name_for(value, slot):
            domain = name[1][0]["domain"]
        else:
            rows = (row for name in DOMAINS for row in self._venues.rows(name))
            entities = chain(self._in_mind(reading, value, slot), rows)
            able = [entity["domain"] for entity in entities if is_true(entity, slot, value.value)]
            domain = self._owner(slot)
            if able and domain not in able and domain not in reading.clause.domains:
                in_hand = any(entity["domain"] == domain for entity in reading.topic)
                domain = domain if in_hand and able[0] not in reading.clause.domains else able[0]
        repeated = self._evidence.was_said(value, "user")
        return self._resolve(reading, value, slot, domain, repeated)

    def _quality(self, reading: Reading, value: Value) -> Iterator[Claim]:
        clause, slot = reading.clause, value.kind
        denied, about_one = clause.denies(value), reading.is_about_one(value, slot)
        if slot == "entrance fee":
            denied = clause.before(value, r"not|\w+n't")  # and not "No, it is free"
        supposed = clause.has("supposed", 0, value.start)
        # "It is in the north, is that all right?" states before it asks.
        about_one = about_one or bool(clause.asks and not supposed and _OPENS_WITH_IT.match(clause.text))
        if ((clause.asks or supposed) and not about_one) or (denied and slot not in _FACILITIES):
            return
        if slot in _FACILITIES and clause.has("unknown") and not denied:
            return
        # "The area is the north" has no subject, and yet answers a question about one venue.
        plain = not (clause.has("general") or clause.has("they") or clause.has("unknown"))
        answers = (
            plain if slot in ("entrance fee", *_FACILITIES) else clause.before(value, "(?:area|range) is")
        )
        loose = not (about_one or answers)
        domain = self._owner(slot)
        if name := reading.name_for(value, slot):
            domain = name[1][0]["domain"]
        if slot == "type":
            # "It is a museum" describes; "the museum", and a college that is listed as a museum, only refer.
            domain = next(name for name in DOMAINS if value.value in DOMAINS[name].slots.get(slot, ()))
            subjects = [entity for entity in reading.subjects(value, slot) if entity["domain"] == domain]
            describes = subjects and clause.before(value, _DESCRIBED)
            loose = loose or not describes or value.value in subjects[0]["name"]
        if slot in _FACILITIES:
            yield Claim(domain, slot, "no" if denied else "yes", loose)
        else:
            subjects = [e for e in reading.subjects(value, slot) if is_true(e, slot, value.value)]
            yield Claim(domain, slot, subjects[0][slot] if subjects else value.value, loose)

    def _amount(self, reading: Reading, value: Value) -> Iterator[Claim]:
        clause = reading.clause
        if value.kind == "duration":
            if not (clause.has("frequency") or clause.has("held")):
                domain = self._owner(value.kind)
                yield self._resolve(reading, value, value.kind, domain, domain != self.domain)
            return
        domain = self._owner("price", "entrance fee")
        if "price" not in DOMAINS[domain].attributes:
            yield self._resolve(
                reading, value, "entrance fee", domain, bool(clause.has("general") or clause.asks)
            )
            return
        # A whole party's fare gives the price of one ticket.
        said = [value for _, text in self._before.messages for value in find_claims(self._venues, text)]
        sizes = [value.value for value in (*said, *clause.claims) if value.kind == "book people"]
        sizes += [booking.details.get("book people", "") for booking in self._before.bookings]
        fares = [
            entity["price"]
            for entity in self._in_mind(reading, value, "price")
            for size in (1, *(int(size) for size in sizes if size.isdecimal() and not clause.has("each")))
            if "price" in entity
            and value.value == normal_value("money", f"{float(entity['price'].split()[0]) * size:.2f}")
        ]
        yield (
            Claim(domain, "price", fares[0])
            if fares
            else self._resolve(reading, value, "price", domain, False)
        )

    def _when_and_where(self, reading: Reading, value: Value) -> Iterator[Claim]:
        clause = reading.clause
        slot = {"time": time_slot, "station": station_slot}.get(value.kind, lambda *_: "day")(reading, value)
        if clause.denies(value) or clause.before(value, _LIMIT):
            return
        domain = DOMAINS[self.domain or self._owner("day")]
        wished = bool(clause.asks or clause.has("supposed", 0, value.start))
        if domain.dispatched:
            if slot in TIME_SLOTS:
                # "It will arrive at 10:00" may be said of the car, and mean that the journey starts then.
                yield Claim(
                    domain.name, slot, value.value, wished or not clause.before(value, "by|leaving at")
                )
        elif not domain.timetabled and slot not in TIME_SLOTS:
            if value.kind != "station" and says_booked(reading):
                yield Claim(domain.name, f"book {value.kind}", value.value)
        elif value.kind == "time":
            named = reading.name_for(value, "leave at")
            unsure = wished or not slot or (not named and clause.has("span")) or not domain.timetabled
            if slot and clause.before(value, "by"):
                # A train that gets in at 10:08 does arrive by 10:30.
                unsure = unsure or not named or any(fits(train, slot, value.value) for train in named[1])
            for each in [slot] if slot else sorted(TIME_SLOTS & set(DOMAINS[self._owner("day")].attributes)):
                yield self._resolve(reading, value, each, self._owner("day"), bool(unsure))
        elif slot:
            about_one = reading.is_about_one(value, slot) and (reading.named or reading.topic)
            yield Claim(domain.name, slot, value.value, loose=not about_one)
