"""A comparison as a rater may see it: the words, and nothing else.

No name, checkpoint, internals, error, id or time gets past here. Rows' ids would say which reply came first.
"""

from typing import NamedTuple

from feedback_db import Choice, Comparison, Side, UserMessage
from luster.arena.answering import SIDES

OTHER: dict[Side, Side] = {"a": "b", "b": "a"}


class BlindRound(NamedTuple):
    text: str
    to: list[Side]  # who was asked, as shown
    replies: dict[Side, str]  # by the side shown
    same: bool  # one conversation, in which both systems said the same
    vote: Choice | None  # the rater's own, in their own chat
    continued: Side | None


def shown(side: Side, swapped: bool) -> Side:
    """From the stored side to the one on the page, or back."""
    return OTHER[side] if swapped else side


def is_swapped(comparison: Comparison, swapped: bool) -> bool:
    return swapped and comparison.mode != "single"


def rounds_of(comparison: Comparison) -> list[dict[Side, UserMessage]]:
    """What was sent together, by the side that answers it."""
    rounds: list[dict[Side, UserMessage]] = []
    for message in comparison.messages:
        if message.thread == "shared":
            rounds.append(dict.fromkeys(SIDES if comparison.mode == "pick" else SIDES[:1], message))
        elif message.thread == "b" and rounds and _is_only_to_a(rounds[-1], message.text):
            rounds[-1]["b"] = message
        else:
            rounds.append({message.thread: message})
    return rounds


def blind_rounds(
    comparison: Comparison, swapped: bool = False, own: bool = False, waiting: bool = False
) -> list[BlindRound]:
    """While `waiting`, the last round has no replies, so that the quicker system cannot be told."""
    swapped, rounds = is_swapped(comparison, swapped), rounds_of(comparison)
    blind = []
    for asked in rounds:
        first, hidden = next(iter(asked.values())), waiting and asked is rounds[-1]
        replies = {
            shown(side, swapped): message.replies[side].response.strip()
            for side, message in asked.items()
            if side in message.replies and not hidden
        }
        vote = comparison.value("preference", first.id) if own else None
        to = sorted(shown(side, swapped) for side in asked)
        same = first.identical and not hidden
        blind.append(
            BlindRound(first.text, to, dict(sorted(replies.items())), same, vote, vote and first.continued)
        )
    return blind


def _is_only_to_a(asked: dict[Side, UserMessage], text: str) -> bool:
    return list(asked) == ["a"] and asked["a"].text == text
