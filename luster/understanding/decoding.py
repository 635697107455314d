"""From the network's scores to acts."""

from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

from luster.grounding.claims import find_claims
from luster.grounding.clauses import Clause, split_clauses, split_sentences
from luster.types import Act, Message
from luster.understanding.features import Token, tokenize
from luster.understanding.network import Inventory
from luster.world.venues import Venues

Array = NDArray[np.float32]
AMENITIES = ("parking", "internet")
# A value of one of these kinds is whole or it is wrong, so a span that takes part of one takes it all.
_WHOLE = {"name", "phone", "postcode", "ref", "train id", "time"}
_MARK_THRESHOLD = -0.2


@cache
def _transitions(count: int) -> Array:
    """(from, to): a value can only be continued where it has begun."""
    allowed = np.zeros((count, count), np.float32)
    for continuing in range(2, count, 2):
        allowed[:, continuing] = -np.inf
        allowed[continuing - 1 : continuing + 1, continuing] = 0
    return allowed


def _best_tags(scores: Array) -> list[int]:
    """Viterbi. The first token is the start sign, which is outside any value."""
    transitions = _transitions(scores.shape[1])
    best, pointers = np.where(np.arange(scores.shape[1]) == 0, 0, -np.inf), []
    for row in scores[1:]:
        paths = best[:, None] + transitions
        pointers.append(paths.argmax(0))
        best = paths.max(0) + row
    tags = [int(best.argmax())]
    for pointer in reversed(pointers):
        tags.append(int(pointer[tags[-1]]))
    return tags[::-1]


def _spans(
    inventory: Inventory, tokens: Sequence[Token], tags: Array, spans: Array
) -> Iterator[tuple[int, int, Act]]:
    best = _best_tags(tags)
    for first, tag in enumerate(best):
        if tag % 2:
            last = first
            while best[last + 1 : last + 2] == [tag + 1]:
                last += 1
            scores = spans[first : last + 1].sum(0)
            fitting = (
                number for number, act in enumerate(inventory.spans) if act.slot == inventory.slots[tag // 2]
            )
            yield tokens[first].start, tokens[last].end, inventory.spans[max(fitting, key=scores.__getitem__)]


def _clauses(venues: Venues, message: Message) -> list[Clause]:
    sentences = split_sentences(message.content)
    return [clause for sentence in sentences for clause in split_clauses(venues, sentence)]


def _announced(venues: Venues, message: Message) -> set[str]:
    """Intents that a system has put in so many words. A user acts on them, so none may be lost."""
    clauses = _clauses(venues, message) if message.role == "assistant" else []
    stated = [clause for clause in clauses if not clause.asks and not clause.has("excused")]
    cues = {"nobook": "plainly_refused", "bye": "farewell"}
    return {intent for intent, cue in cues.items() if any(clause.has(cue) for clause in stated)}


def _with_polarity(venues: Venues, message: Message, act: Act) -> Act:
    """The corpus does not record whether a system said yes or no to an amenity, so the words decide."""
    if act.slot not in AMENITIES or act.value or act.intent in ("request", "select"):
        return act
    clauses = _clauses(venues, message)
    # In "I found no place with parking", it is the place that is denied.
    denials = [
        clause.before(claim, "without(?: free)?") if act.intent == "nooffer" else clause.denies(claim)
        for clause in clauses
        for claim in clause.of_kind(act.slot)
    ]
    denied = denials[0] if denials else bool(clauses[0].has("refusing"))
    return act._replace(value="no" if denied else "yes")


def decode(
    venues: Venues, inventory: Inventory, message: Message, tags: Array, spans: Array, marks: Array
) -> tuple[Act, ...]:
    """A message's acts in the order of its text, with values as it writes them."""
    text, tokens, placed = message.content, tokenize(venues, message.content), []
    whole = [claim for claim in find_claims(venues, text) if claim.kind in _WHOLE]
    for start, end, act in _spans(inventory, tokens, tags, spans):
        for claim in whole:
            if claim.start < end and start < claim.end and act.slot != "address":
                start, end = min(start, claim.start), max(end, claim.end)
        placed.append((start, act._replace(value=text[start:end])))
    present = set[int](np.flatnonzero(marks.max(0) > _MARK_THRESHOLD).tolist())
    for intent in _announced(venues, message) - {act.intent for _, act in placed}:
        bare = [
            number for number, act in enumerate(inventory.marks) if (act.intent, act.slot) == (intent, "")
        ]
        present.update(sorted(bare, key=lambda number: marks[:, number].max())[-1:])
    for number in present:
        act = _with_polarity(venues, message, inventory.marks[number])
        placed.append((tokens[int(marks[:, number].argmax())].start, act))
    return tuple(dict.fromkeys(act for _, act in sorted(placed)))
