"""A turn as a request for each step, which is how a general-purpose decoder is asked for one.

The baselines are spared what can be spared from outside: cues are never decoded, a step with one option
is not asked, and an option's request ends as soon as the option is known.
"""

import math
from collections.abc import Sequence
from typing import Any

from luster.model.walk import Choice, Trie, Walk


def endings(node: Trie) -> list[tuple[int, ...]]:
    """The shortest continuations that each settle on one option."""
    if len(node.options) == 1:
        return [()]
    return [(token, *rest) for token, branch in node.branches.items() for rest in endings(branch)]


def token_limit(walk: Walk[Any]) -> int:
    if walk.node:
        return max(map(len, endings(walk.node)))
    return walk.asks[0].limit - (len(walk.tokens) - walk.answer_start)


def accept(walk: Walk[Any], tokens: Sequence[int]) -> None:
    """Move a walk on by the tokens that answered its request."""
    start = len(walk.tokens)
    for position, token in enumerate(tokens, start):
        if position == len(walk.tokens):  # otherwise the walk has laid it down already, as the only way on
            walk.take(Choice(token, math.nan, [float(token == other) for other in walk.allowed or ()]))
