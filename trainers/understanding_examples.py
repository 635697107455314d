"""Labelled messages for the understanding model: from the corpus, scripted dialogues and plain wording."""

from collections.abc import Iterable, Iterator, Sequence
from random import Random
from typing import NamedTuple

from luster.corpus.scripted import scripted_dialogue
from luster.corpus.tidying import tidy
from luster.grounding.claims import find_claims, plain
from luster.grounding.wording import say
from luster.types import Act, Dialogue, Message
from luster.understanding.decoding import AMENITIES
from luster.understanding.features import Token, tokenize
from luster.world.ontology import DOMAINS
from luster.world.spelling import display
from luster.world.venues import Venues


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


def in_plain_words(venues: Venues, example: Labelled) -> Labelled:
    """A reply's acts as `say` words them."""
    acts = [
        act for act in example.acts if act.value or act.slot in ("", *AMENITIES) or act.intent == "request"
    ]
    acts = [act for act in acts if act.slot or act.intent not in ("inform", "recommend")]
    recommended = any(act.intent == "recommend" and act.slot in ("name", "train id") for act in acts)
    acts = [
        act._replace(
            # `say` words a recommendation's details as it does any others.
            intent="inform"
            if act.intent == "recommend" and not (recommended and act.slot in ("name", "train id"))
            else act.intent,
            value=display(act.slot, venues.canonical(act.domain, act.slot, act.value)),
        )
        for act in acts
    ]
    return _rewritten(example, say(acts), acts)


def scripted_messages(venues: Venues, rng: Random, dialogues: int) -> Iterator[Labelled]:
    """Clean replies, with refused bookings, apologies and the domains that the corpus lacks."""
    for _ in range(dialogues):
        dialogue = scripted_dialogue(venues, rng)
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
        if joined == wanted:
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
