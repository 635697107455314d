"""ConvLab's concept error: how well a text states its acts' values, whether or not they are true."""

from collections.abc import Iterable

from luster.grounding.claims import Claim, find_claims, normal_value, plain
from luster.grounding.evidence import address_words, is_true
from luster.types import DONTCARE, Act
from luster.world.names import words
from luster.world.ontology import TIME_SLOTS
from luster.world.venues import Venues

_KINDS = dict.fromkeys(TIME_SLOTS, "time") | {"price": "money", "entrance fee": "money"}
_NO_VALUES = {"", "yes", "no", "none", "?", DONTCARE}
# Kinds that a text can hold without meaning a value: "anything else in Cambridge?", "the museum".
_INCIDENTAL = {"parking", "internet", "proper", "type"}


def _states(venues: Venues, claim: Claim, act: Act) -> bool:
    if claim.kind == "address":
        return act.slot in ("address", "departure", "destination") and address_words(
            claim.value
        ) <= address_words(act.value)
    value = normal_value(_KINDS.get(act.slot, act.slot), act.value)
    if claim.value in (value, venues.canonical(act.domain, act.slot, act.value)):
        return True
    if claim.kind in ("car", "food"):
        return is_true({"type": value}, "type", claim.value)
    return any(inner[:2] == claim[:2] for inner in find_claims(venues, act.value))


def is_stated(venues: Venues, act: Act, text: str) -> bool:
    """Whether a text gives an act's value, in any spelling."""
    if any(_states(venues, claim, act) for claim in find_claims(venues, text)):
        return True
    return f" {' '.join(words(act.value))} " in f" {' '.join(words(text))} "


def concept_errors(venues: Venues, acts: Iterable[Act], text: str) -> tuple[int, int, int]:
    """How many of the acts' values the text lacks, how many it adds, and how many the acts have.

    Pooled over turns, the error rate is (missing + hallucinated) / values.
    """
    valued = {(act.slot, plain(act.value)): act for act in acts if plain(act.value) not in _NO_VALUES}
    missing = sum(not is_stated(venues, act, text) for act in valued.values())
    added = {
        claim[:2]
        for claim in find_claims(venues, text)
        if claim.kind not in _INCIDENTAL
        and claim.value != "cambridge"
        and not any(_states(venues, claim, act) for act in valued.values())
    }
    return missing, len(added), len(valued)
