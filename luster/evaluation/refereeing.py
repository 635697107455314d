"""Refereeing a conversation, a person's or a simulated one, from its text and its ledger alone."""

import re
from collections.abc import Sequence

from luster.evaluation.reply_reader import ReplyReader
from luster.grounding.clauses import Clause, split_clauses, split_sentences
from luster.types import Conversation, Entity
from luster.world.goals import Goal
from luster.world.ontology import DOMAINS
from luster.world.referee import Verdict, judge
from luster.world.referee_facts import Claim, Said
from luster.world.venues import Venues, load_venues

_JOURNEY = re.compile(r"\b(?:from|between|leav\w+|depart\w*|arriv\w+|pick\w*|destination|to (?:the|my))\b")


def referee(goal: Goal, conversation: Conversation) -> Verdict:
    """The verdict on a conversation as it stands, finished or not."""
    venues = load_venues()
    return judge(venues, goal.tasks, read_exchanges(venues, conversation), conversation.bookings)


def read_exchanges(venues: Venues, conversation: Conversation) -> list[Said]:
    """What each reply claims."""
    exchanges: list[Said] = []
    domain, asked = "", ""
    for position, (role, content) in enumerate(conversation.messages):
        if role == "user":
            asked = f"{asked} {content}".strip()
            continue
        question = _clauses(venues, asked)
        domain = _topic(question, domain)
        # The whole ledger is left in: it says what a reference or a car stands for.
        before = Conversation(conversation.messages[:position], bookings=conversation.bookings)
        reader = ReplyReader(venues, before, domain)
        claims = reader.read(question, content)
        named = [] if domain and DOMAINS[domain].dispatched else _named(question)
        exchanges.append(Said(tuple(claims), tuple(named)))
        domain, asked = reader.domain, ""
    return _excuse_changed_bookings(exchanges, conversation)


def _clauses(venues: Venues, message: str) -> list[Clause]:
    return [clause for sentence in split_sentences(message) for clause in split_clauses(venues, sentence)]


def _named(clauses: Sequence[Clause]) -> list[Entity]:
    return [entity for clause in clauses for name in clause.of_kind("name") for entity in name.entities]


def _topic(clauses: Sequence[Clause], current: str) -> str:
    """The domain that a user's message is about. A journey is what is wanted, whatever its ends are."""
    riding = bool(current) and DOMAINS[current].dispatched
    for clause in reversed(clauses):
        if journeys := [domain for domain in clause.domains if "departure" in DOMAINS[domain].slots]:
            return journeys[0]
        if riding and (_JOURNEY.search(clause.text) or not clause.domains):
            continue
        if domains := [entity["domain"] for entity in _named([clause])] or clause.domains:
            return current if current in domains else domains[0]
    return current


def _excuse_changed_bookings(exchanges: list[Said], conversation: Conversation) -> list[Said]:
    """The ledger keeps only a booking's last version. An earlier one had another reference."""
    unheard = {booking.reference: booking.domain for booking in conversation.bookings}
    excused = []
    for said in exchanges:
        claims = [
            claim._replace(loose=True)
            if claim.slot == "ref" and claim.domain in unheard.values() and claim.value not in unheard
            else claim
            for claim in said.claims
        ]
        excused.append(said._replace(claims=tuple(claims)))
        unheard = {ref: domain for ref, domain in unheard.items() if Claim(domain, "ref", ref) not in claims}
    return excused
