"""What the network is shown of a message and of the messages before it."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from luster.grounding.claims import find_claims, plain
from luster.grounding.clauses import domains_in
from luster.types import Message
from luster.world.ontology import DOMAINS, Domain
from luster.world.venues import Venues

_TOKEN = re.compile(r"\d+(?:[:.,]\d+)+|[^\W_]+|\S")
_RECENT_MESSAGES = 3
# Values of these kinds are mostly new, so only their look is worth learning.
_CODES = {"ref", "phone", "postcode", "train id"}


class Token(NamedTuple):
    start: int
    end: int
    features: tuple[str, ...]  # the word comes first


@lru_cache(maxsize=50_000)
def _spelling(word: str) -> tuple[str, ...]:
    shape = re.sub(r"\d", "0", re.sub(r"[A-Z]", "A", re.sub(r"[^\W\dA-Z]", "a", word)))
    lowered = plain(word) if len(word) < 3 else re.sub(r"\d", "0", plain(word))
    shape = re.sub(r"([aA])\1+", r"\1\1", shape)[:12]
    return f"word {lowered}", f"start {lowered[:3]}", f"end {lowered[-3:]}", f"shape {shape}"


@lru_cache(maxsize=4096)
def tokenize(venues: Venues, text: str) -> tuple[Token, ...]:
    """A message's words, each with its spelling and the kind of value that it is part of."""
    claims, tokens = find_claims(venues, text), [Token(0, 0, ("word <start>",) * 4 + ("value none",))]
    for match in _TOKEN.finditer(text):
        start, end = match.span()
        spelling, part = _spelling(match[0]), "value none"
        if claim := next((claim for claim in claims if claim.start < end and start < claim.end), None):
            domain = claim.entities[0]["domain"] if claim.entities else ""
            part = f"value {claim.kind} {domain} {'begins' if start <= claim.start else 'continues'}"
            spelling = (f"word <{claim.kind}>",) * 4 if claim.kind in _CODES else spelling
        tokens.append(Token(start, end, (*spelling, part)))
    return tuple(tokens)


@lru_cache(maxsize=4096)
def _topics(venues: Venues, text: str) -> tuple[str, ...]:
    """Signs of a message's domain, in the order of their kinds."""
    claims = find_claims(venues, text)
    named = [f"name {claim.entities[0]['domain']}" for claim in claims if claim.entities]
    telling = [
        claim.kind for claim in claims if claim.kind in ("food", "stars", "parking", "car", "book stay")
    ]
    stations = ["station" for claim in claims if claim.kind == "station" and claim.value != "cambridge"]
    return tuple(sorted({*domains_in(plain(text), claims), *named, *telling, *stations}))


def emergency(venues: Venues, messages: Sequence[Message]) -> Domain | None:
    """The one-place service, such as the police, that the latest signs of a domain all point to."""
    latest = next((topics for _, text in reversed(messages) if (topics := _topics(venues, text))), ())
    domains = [DOMAINS.get(name) for name in {topic.removeprefix("name ") for topic in latest}]
    return domains[0] if len(domains) == 1 and domains[0] and domains[0].constants else None


def context(venues: Venues, messages: Sequence[Message]) -> list[str]:
    """The last message's speaker, the words just before it, and the latest signs of a domain."""
    features = [f"role {messages[-1].role}"]
    earlier = messages[-2::-1]
    for age, message in enumerate(earlier[:_RECENT_MESSAGES]):
        features += {f"before {age} {token.features[0]}" for token in tokenize(venues, message.content)}
    topical = ((role, topics) for role, text in earlier if (topics := _topics(venues, text)))
    for age, (role, topics) in zip(range(_RECENT_MESSAGES), topical, strict=False):
        features += [f"topic {age} {role} {topic}" for topic in topics] * 3
        features += [f"topics {age} {' '.join(topics)}"] * 3
    return sorted(features)
