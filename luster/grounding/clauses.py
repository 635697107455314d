"""A reply's sentences and clauses."""

import re
from dataclasses import dataclass
from functools import cached_property, lru_cache

from luster.grounding.claims import Claim, find_claims, plain
from luster.grounding.phrases import CUES, DOMAIN_CUES
from luster.world.venues import Venues

# It looks only one character ahead, so more text never takes a boundary back.
_BOUNDARY = re.compile(
    r"(?<=[.!?])(?<!\b[Ss]t\.)(?<!\b[Rr]ef\.)(?:(?<![ap]\.m\.)(?<!\b[Nn]o\.)\s+|\s+(?=[A-Z]))"
)


def split_sentences(text: str) -> list[str]:
    """The last item is what follows the last boundary, and may be empty."""
    return [" ".join(sentence.split()) for sentence in _BOUNDARY.split(text.lstrip())]


def domains_in(lowered: str, claims: tuple[Claim, ...]) -> list[str]:
    """The domains that a text's words, other than its names and addresses, point to."""
    for claim in claims:
        if claim.kind in ("name", "address"):
            lowered = lowered[: claim.start] + " " * (claim.end - claim.start) + lowered[claim.end :]
    return [domain for domain, cue in DOMAIN_CUES.items() if cue.search(lowered)]


@dataclass(frozen=True)
class Clause:
    text: str  # lower case; the rest of its sentence is blank, so that positions are the sentence's
    claims: tuple[Claim, ...]

    def has(self, cue: str, start: int = 0, end: int | None = None) -> re.Match[str] | None:
        return CUES[cue].search(self.text, start, len(self.text) if end is None else end)

    def before(self, claim: Claim, pattern: str) -> bool:
        """Whether a pattern ends just where a claim starts."""
        return bool(re.search(rf"\b(?:{pattern}) $", self.text[max(0, claim.start - 40) : claim.start]))

    def denies(self, claim: Claim) -> bool:
        start = max(
            *(self.text.rfind(stop, 0, claim.start) for stop in (" and ", ", it", ", they")),
            claim.start - 45,
            0,
        )
        after = self.text[claim.end :].startswith((" is not", " isn't", " are not", " is unavailable"))
        return after or bool(self.has("negation", start, claim.start))

    def of_kind(self, *kinds: str) -> list[Claim]:
        return [claim for claim in self.claims if claim.kind in kinds]

    @cached_property
    def asks(self) -> bool:
        return self.text.endswith("?") or bool(CUES["question"].match(self.text.lstrip()))

    @cached_property
    def domains(self) -> list[str]:
        return domains_in(self.text, self.claims)


@lru_cache(maxsize=20_000)
def split_clauses(venues: Venues, sentence: str) -> tuple[Clause, ...]:
    lowered, claims = plain(sentence), find_claims(venues, sentence)
    starts = sorted({0, *(match.start() for match in CUES["clause"].finditer(lowered))})
    return tuple(
        Clause(" " * start + lowered[start:end], tuple(c for c in claims if start <= c.start < end))
        for start, end in zip(starts, [*starts[1:], len(lowered)], strict=True)
    )
