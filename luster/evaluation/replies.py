"""Measures of replies that need no label: concept error, repairs and style."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from luster.grounding.concept import concept_errors
from luster.types import Turn
from luster.world.venues import Venues

# A time, a price or a contraction is one token, and so is each punctuation mark.
_TOKEN = re.compile(r"\w+(?:['\u2019:.]\w+)*|[^\w\s]")


class Share(NamedTuple):
    part: float
    whole: float


def pooled(shares: Sequence[Share]) -> float | None:
    whole = sum(share.whole for share in shares)
    return sum(share.part for share in shares) / whole if whole else None


def reply_shares(venues: Venues, turns: Sequence[Turn]) -> dict[str, Share]:
    """The counts behind each rate. A system that shows no acts, or no draft, adds nothing to them."""

    def concept_error(texts: list[str]) -> Share:
        counts = [
            concept_errors(venues, turn.actions, text)
            for turn, text in zip(turns, texts, strict=True)
            if turn.actions is not None
        ]
        return Share(sum(missing + added for missing, added, _ in counts), sum(n for *_, n in counts))

    drafted = [turn for turn in turns if turn.draft or turn.repairs]
    return {
        "concept_error": concept_error([turn.response for turn in turns]),
        "concept_error_unchecked": concept_error([t.draft if t.repairs else t.response for t in turns]),
        "repaired": Share(sum(bool(turn.repairs) for turn in drafted), len(drafted)),
    }


def tokens(text: str) -> list[str]:
    return _TOKEN.findall(text.lower())


def log_ttr(words: Sequence[str]) -> float:
    """The logarithm of the number of types over that of the number of tokens. It needs two tokens."""
    return math.log(len(set(words))) / math.log(len(words))
