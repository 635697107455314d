"""A policy of plain rules. It is given what the user meant, so it shows what the measures allow at best."""

from collections.abc import Iterator, Sequence

from luster.grounding.check import receipt
from luster.grounding.wording import say
from luster.types import GENERAL, Act, Conversation, DatabaseResult, Slots, State, Turn
from luster.world.acts import settle
from luster.world.lookup import look_up
from luster.world.ontology import DOMAINS, TIME_SLOTS, Domain
from luster.world.venues import Venues

RULES = "rules"


def stated_wishes(user_acts: Sequence[Sequence[Act]]) -> tuple[str, State]:
    """The active domain and the state, given the true acts of each of the user's messages."""
    state: State = {}
    for intent, name, slot, value in (act for acts in user_acts for act in acts):
        if intent == "inform" and name in DOMAINS and slot in DOMAINS[name].slots:
            state.setdefault(name, {})[slot] = value
    topics = [act.domain for act in user_acts[-1] if act.domain in DOMAINS and act.intent != "nobook"]
    return topics[-1] if topics else GENERAL, state


def follow_rules(venues: Venues, conversation: Conversation, user_acts: Sequence[Sequence[Act]]) -> Turn:
    """The answer to a conversation, given the true acts of each of the user's messages."""
    name, state = stated_wishes(user_acts)
    if name == GENERAL:
        leaving = any(act.intent == "bye" for act in user_acts[-1])
        database, acts = None, [Act("bye" if leaving else "reqmore", GENERAL)]
    else:
        database = look_up(venues, conversation, name, slots := state.get(name, {}))
        requests = [act.slot for act in user_acts[-1] if act[:2] == ("request", name)]
        asked_to_book = any(Act("book", name) in said for said in user_acts)
        acts = list(_decide(DOMAINS[name], slots, database, requests, asked_to_book))
    acts = list(dict.fromkeys(acts))
    text = say(acts)
    return settle(Turn(None, name, state, database, tuple(acts), draft=text, response=text, checkpoint=RULES))


def _decide(
    domain: Domain, slots: Slots, database: DatabaseResult, requests: list[str], asked_to_book: bool
) -> Iterator[Act]:
    name, entity = domain.name, database.entity
    if not database.count:
        yield from (Act("nooffer", name, slot, slots[slot]) for slot in slots if slot in domain.attributes)
    elif entity is None:
        needs = [slot for slot in database.missing if not slot.startswith("book ")]
        yield from (Act("request", name, slot) for slot in needs[:2])
    elif domain.timetabled and not TIME_SLOTS & slots.keys():
        yield Act("inform", name, "choice", str(database.count))
        yield from (Act("request", name, slot) for slot in domain.slots if slot in TIME_SLOTS)
    elif asked_to_book or domain.dispatched:
        yield from _book(domain, slots, database)
        yield from (Act("inform", name, slot, entity[slot]) for slot in requests if slot in entity)
    elif facts := [slot for slot in requests if slot in entity and slot != domain.key]:
        yield from (Act("inform", name, slot, entity[slot]) for slot in (domain.key, *facts))
        yield Act("reqmore", GENERAL)
    else:
        # Saying which wishes it meets lets the user see that they were heard.
        shown = [slot for slot in domain.attributes if slot in slots or slot in TIME_SLOTS]
        intent = "recommend" if database.count > 1 else "inform"
        yield from (Act(intent, name, slot, entity[slot]) for slot in (domain.key, *shown) if slot in entity)


def _book(domain: Domain, slots: Slots, database: DatabaseResult) -> Iterator[Act]:
    name = domain.name
    if booking := database.booking:
        yield Act("book", name)
        if domain.key:
            yield Act("inform", name, domain.key, booking.entity[domain.key])
        details = {slot: value for slot, value in booking.details.items() if slot not in domain.attributes}
        yield from (Act("inform", name, *detail) for detail in details.items())
        yield from receipt(booking)
        yield Act("reqmore", GENERAL)
    elif database.status == "unavailable":
        yield from (Act("nobook", name, slot, slots[slot]) for slot in domain.refusable)
    else:
        yield from (Act("request", name, slot) for slot in database.missing)
