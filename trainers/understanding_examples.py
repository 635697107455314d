"""Labelled messages for the understanding model: from the corpus, scripted dialogues and plain wording."""

from collections.abc import Iterable, Iterator, Sequence
from random import Random
from typing import NamedTuple

from luster.corpus.scripted import scripted_dialogue
from luster.corpus.tidying import tidy
from luster.corpus.variation import swap_facts
from luster.grounding.claims import find_claims, plain
from luster.grounding.wording import say
from luster.types import GENERAL, Act, Dialogue, Message
from luster.understanding.decoding import AMENITIES
from luster.understanding.features import Token, tokenize
from luster.understanding.reader import respelt
from luster.world.ontology import DOMAINS, PLACE_SLOTS, TIME_SLOTS
from luster.world.spelling import display
from luster.world.venues import Venues

_BOOKING_INTENTS = ("book", "nobook", "offerbook")


class Labelled(NamedTuple):
    messages: tuple[Message, ...]
    acts: tuple[Act, ...]  # of the last message


class Span(NamedTuple):
    first: int
    last: int
    act: Act  # without its value


def corpus_messages(dialogues: Iterable[Dialogue]) -> Iterator[Labelled]:
    for dialogue in dialogues:
        messages: tuple[Message, ...] = ()
        for exchange in dialogue.exchanges:
            messages += (Message("user", exchange.user),)
            yield Labelled(messages, exchange.user_acts)
            messages += (Message("assistant", exchange.turn.response),)
            yield Labelled(messages, exchange.turn.actions or ())


def _rewritten(example: Labelled, text: str, acts: Iterable[Act]) -> Labelled:
    return Labelled((*example.messages[:-1], Message("assistant", text)), tuple(acts))


def tidied(venues: Venues, example: Labelled) -> Labelled:
    """A corpus reply as our systems write, with capitals; or as it was, if that would lose a value."""
    text = tidy(venues, example.messages[-1].content)
    kept = all(act.value.lower() in text.lower() for act in example.acts)
    return _rewritten(example, text, example.acts) if kept else example


def _sayable(venues: Venues, act: Act) -> Act | None:
    """An act as a policy would give it to `say`: with the database's value, and only names recommended."""
    if act.intent == "recommend" and act.slot not in ("name", "train id"):
        act = act._replace(intent="inform")
    if not act.value:
        meaningful = act.slot in AMENITIES if act.slot else act.intent not in ("inform", "select")
        return act if meaningful or act.intent == "request" else None
    value = respelt(venues, act).value
    listed = (
        venues.values(act.domain, act.slot) if act.domain in DOMAINS and act.slot not in TIME_SLOTS else []
    )
    sound = (
        value in listed if listed else any(character.isdigit() for character in value) or act.slot == "type"
    )
    return act._replace(value=display(act.slot, value)) if sound or act.slot in PLACE_SLOTS else None


def _some_details(venues: Venues, rng: Random, act: Act) -> Iterator[Act]:
    """A day, time or party for a booking act, which the corpus seldom gives but `say` may."""
    for slot in DOMAINS[act.domain].booking:
        if slot.startswith("book") and rng.random() < 0.6:
            time = f"{rng.randint(10, 22)}:{rng.choice(('00', '15', '30', '45'))}"
            days = venues.values(act.domain, slot)
            value = rng.choice(days) if days else time if slot in TIME_SLOTS else str(rng.randint(1, 8))
            yield Act("inform", act.domain, slot, display(slot, value))


def in_plain_words(venues: Venues, rng: Random, example: Labelled) -> Labelled:
    """A reply's acts as `say` words them."""
    acts = [act for said in example.acts if (act := _sayable(venues, said))]
    for act in [act for act in acts if act.intent in _BOOKING_INTENTS and act.domain in DOMAINS][:1]:
        acts = [
            other._replace(intent="inform") if other.intent == act.intent and other.slot else other
            for other in acts
        ]
        acts += [Act(act.intent, act.domain), *_some_details(venues, rng, act)]
    acts = [
        act._replace(value=rng.choice(("yes", "no")))
        if act.slot in AMENITIES and act.intent == "inform"
        else act
        for act in acts
    ]
    acts = list(
        {act._replace(value=""): act for act in acts if act.slot != "ref" or rng.random() < 0.8}.values()
    )
    return _rewritten(example, say(acts), acts or [Act("reqmore", GENERAL)])


def scripted_messages(venues: Venues, rng: Random, dialogues: int) -> Iterator[Labelled]:
    """Clean replies, with refused bookings, apologies and the domains that the corpus lacks."""
    for _ in range(dialogues):
        dialogue = swap_facts(scripted_dialogue(venues, rng), venues, rng)
        examples, before = list(corpus_messages([dialogue])), None
        for exchange, asked, answered in zip(dialogue.exchanges, examples[::2], examples[1::2], strict=True):
            domain = exchange.turn.domain or ""
            # Scripted users have no acts, but a call for help has only its domain to give.
            if (
                domain != before
                and domain in DOMAINS
                and DOMAINS[domain].constants
                and not (exchange.turn.state or {}).get(domain)
            ):
                yield asked._replace(acts=(Act("inform", domain),))
            before = domain
            if exchange.turn.actions:
                yield answered


def _places(tokens: Sequence[Token], text: str, value: str) -> Iterator[tuple[int, int]]:
    """The first and last token of each place where a value stands, whatever its case and spacing."""
    wanted = "".join(plain(value).split())
    for first in range(1, len(tokens)):
        joined, last = text[tokens[first].start : tokens[first].end], first
        while joined != wanted and wanted.startswith(joined) and last + 1 < len(tokens):
            last += 1
            joined += text[tokens[last].start : tokens[last].end]
        if joined in (wanted, f"{wanted}s"):
            yield first, last


def locate(venues: Venues, example: Labelled) -> tuple[list[Span], list[Act]]:
    """The acts whose values stand in the text, and the others."""
    role, text = example.messages[-1]
    tokens, claims = tokenize(venues, text), find_claims(venues, text)
    spans: list[Span] = []
    marks = []

    def merit(place: tuple[int, int], slot: str) -> int:
        """Of two places that say "4", prefer the one that looks like this slot; never one inside a name."""
        start, end = tokens[place[0]].start, tokens[place[1]].end
        around = [claim for claim in claims if claim.start <= start and end <= claim.end]
        return (
            0
            if not around
            else 1
            if around[0].kind == slot
            else -(around[0].end - around[0].start > end - start)
        )

    # Longest first, so that "hotel" is not taken from the middle of a name. Equals keep the text's order.
    for act in sorted(example.acts, key=lambda act: -len(act.value)):
        if act.slot in AMENITIES:
            marks.append(act if role == "user" else act._replace(value=""))
            continue
        places = _places(tokens, plain(text), act.value) if act.value else ()
        free = [
            place for place in places if all(place[1] < span.first or span.last < place[0] for span in spans)
        ]
        if free:
            spans.append(Span(*max(free, key=lambda place: merit(place, act.slot)), act._replace(value="")))
        elif act.value in ("", "dontcare"):
            marks.append(act)
    return spans, marks
