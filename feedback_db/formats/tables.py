"""A comparison as rows of a spreadsheet."""

from collections import Counter
from collections.abc import Iterator, Mapping

from feedback_db.formats.votes import WINNERS
from feedback_db.records import Comparison, Json, Label, Side

Exclusions = Mapping[tuple[str | None, str | None], str]  # the reasons, by study and rater


def left_out(comparison: Comparison, record: Comparison | Label, exclusions: Exclusions) -> str:
    """Why results and training pass over the comparison or a label on it, if they do."""
    if comparison.void:
        return f"void: {comparison.void}"
    reason = exclusions.get((record.study, record.rater))
    return f"excluded rater: {reason}" if reason else ""


def turn_numbers(comparison: Comparison) -> dict[int | None, int]:
    """By message id: its place in its own chat, from 1."""
    counts: Counter[str] = Counter()
    numbers: dict[int | None, int] = {}
    for message in comparison.messages:
        counts[message.thread] += 1
        numbers[message.id] = counts[message.thread]
    return numbers


def label_rows(comparison: Comparison, exclusions: Exclusions) -> Iterator[Json]:
    messages, numbers = {message.id: message for message in comparison.messages}, turn_numbers(comparison)
    for label in comparison.labels:
        message = messages.get(label.message_id or 0)
        replies = {side: reply.response for side, reply in message.replies.items()} if message else {}
        for_both = message and message.identical and label.kind == "rating"
        yield {
            **_about(comparison, label),
            "system_a": comparison.system_a,
            "system_b": comparison.system_b,
            "turn": numbers.get(label.message_id),
            "side": "both" if for_both else label.side,
            "kind": label.kind,
            "value": label.value,
            "message": message and message.text,
            "reply_a": replies.get("a"),
            "reply_b": replies.get("b"),
            "left_out": left_out(comparison, label, exclusions),
            "created_at": label.created_at,
        }


def turn_rows(comparison: Comparison, exclusions: Exclusions) -> Iterator[Json]:
    systems: dict[Side, str] = {"a": comparison.system_a, "b": comparison.system_b}
    numbers = turn_numbers(comparison)
    for message in comparison.messages:
        for side, reply in message.replies.items():
            turn = reply.turn
            yield {
                **_about(comparison, comparison),
                "turn": numbers[message.id],
                "side": side,
                "system": systems[side],
                "message": message.text,
                "reply": reply.response,
                "continued": int(message.continued == side),
                **{part: turn.get(part) for part in ("emotion", "domain", "conduct", "checkpoint")},
                "left_out": left_out(comparison, comparison, exclusions),
                "created_at": reply.created_at,
            }


def vote_rows(comparison: Comparison, skipped: Counter[str]) -> Iterator[Json]:
    """In the form that is imported."""
    numbers = turn_numbers(comparison)
    for label in comparison.labels:
        if label.kind != "preference":
            continue
        if not (comparison.system_a and comparison.system_b):
            skipped["votes between systems with no names"] += 1
            continue
        yield {
            "left": comparison.system_a,
            "right": comparison.system_b,
            "winner": WINNERS[label.value],  # type: ignore[index]
            "worker": label.rater,
            "item": comparison.settings.get("item") or f"{comparison.key}/{numbers.get(label.message_id, 0)}",
            "source": label.source,
            "study": label.study,
            "conversation": comparison.key,
        }


def _about(comparison: Comparison, record: Comparison | Label) -> Json:
    return {
        "conversation": comparison.key,
        "source": record.source,
        "study": record.study,
        "rater": record.rater,
        "mode": comparison.mode,
        "goal": (comparison.goal or {}).get("id"),
    }
