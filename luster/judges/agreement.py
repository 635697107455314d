"""How well a judge, and the simulator's sentiment, agree with people on the same replies."""

import random
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from feedback_db import Answer, Preference, Rating, Snapshot
from luster.feedback import conversation_of
from luster.judges.accuracy import rank_correlation
from luster.judges.types import Candidate
from luster.progress import progress

Scorer = Callable[[Sequence[Candidate]], Sequence[float | None]]
Measure = Callable[[Sequence[float], Sequence[float]], float | None]

PEOPLE = "other people"
LEAST_ITEMS = 10  # for a figure, and of conversations for its interval
_RESAMPLES = 500


class _Item(NamedTuple):
    """A rated reply or dialogue, or a pair with a winner, with all the labels that it was given."""

    conversation: str
    given: list[int]  # ratings, or 1 for each vote for side a and -1 for side b
    scores: dict[str, float]  # by scorer; for a pair, a's less b's


def agreement(
    snapshot: Snapshot, scorers: Mapping[str, Scorer], most_conversations: int, seed: int = 0
) -> dict[str, Any]:
    """Sources are never pooled. What one scorer cannot score is left out for all of them."""
    labels: list[Rating | Preference] = [*snapshot.ratings]
    labels += [preference for preference in snapshot.preferences if preference.choice in ("a", "b")]
    keys = sorted({label.comparison for label in labels})
    chosen = set(random.Random(seed).sample(keys, min(most_conversations, len(keys))))
    labels = [label for label in labels if label.comparison in chosen]
    answers = {answer.reply.id: answer for label in labels for side in _sides(label) for answer in side}
    candidates = {
        key: (conversation_of(context), reply.response) for key, (context, reply) in answers.items()
    }
    scores: dict[str, dict[int, float]] = {}
    for name, scorer in scorers.items():
        found = zip(candidates, scorer(list(candidates.values())), strict=True)
        scores[name] = {key: score for key, score in found if score is not None}
        candidates = {key: candidates[key] for key in scores[name]}

    groups: dict[tuple[str, str], dict[Any, _Item]] = defaultdict(dict)
    for label in labels:
        sides = [
            [answer.reply.id for answer in side if answer.reply.id in candidates] for side in _sides(label)
        ]
        if all(sides):
            means = {name: [fmean(scores[name][key] for key in side) for side in sides] for name in scorers}
            item = _Item(label.comparison, [], {name: a - sum(b) for name, (a, *b) in means.items()})
            kind = f"{'dialogue' if label.whole_dialogue else 'reply'} {type(label).__name__.lower()}s"
            value = label.score if isinstance(label, Rating) else 1 if label.choice == "a" else -1
            groups[label.source, kind].setdefault(str(sides), item).given.append(value)
    with progress("Resampling"):
        rows = [
            {"source": source, "labels": kind, **row}
            for (source, kind), items in sorted(groups.items())
            for row in _rows(list(items.values()), kind.endswith("ratings"), seed)
        ]
    return {
        "conversations": len(chosen),
        "replies": len(candidates),
        "unscored": len(answers) - len(candidates),
        "rows": rows,
    }


def _sides(label: Rating | Preference) -> list[tuple[Answer, ...]]:
    return [label.answers] if isinstance(label, Rating) else [label.a, label.b]


def _rows(items: list[_Item], rated: bool, seed: int) -> list[dict[str, Any]]:
    points = {
        name: [(i.conversation, i.scores[name], fmean(i.given)) for i in items] for name in items[0].scores
    }
    # People against one another show how much agreement there is to be had.
    if several := [item for item in items if len(item.given) > 1]:
        points[PEOPLE] = [(item.conversation, item.given[0], fmean(item.given[1:])) for item in several]
    measure = rank_correlation if rated else _same_winner
    return [
        {"scorer": name, "measure": "rank correlation" if rated else "same winner", "items": len(found)}
        | _estimate(measure, found, seed)
        for name, found in points.items()
    ]


def _same_winner(margins: Sequence[float], votes: Sequence[float]) -> float:
    """A margin of zero counts as half right."""
    return float((1 + np.sign(margins) * np.sign(votes)).mean() / 2)


def _estimate(measure: Measure, points: list[tuple[str, float, float]], seed: int) -> dict[str, float | None]:
    """With a 95% interval from resampling whole conversations."""
    by_conversation = defaultdict(list)
    for conversation, *point in points:
        by_conversation[conversation].append(point)
    clusters = list(by_conversation.values())

    def measured(drawn: list[list[list[float]]]) -> float | None:
        return measure(*zip(*(point for cluster in drawn for point in cluster), strict=True))

    value = measured(clusters) if len(points) >= LEAST_ITEMS else None
    if value is None or len(clusters) < LEAST_ITEMS:
        return {"value": value, "low": None, "high": None}
    draw = partial(random.Random(seed).choices, clusters, k=len(clusters))
    values = [found for _ in range(_RESAMPLES) if (found := measured(draw())) is not None]
    low, high = np.percentile(values, [2.5, 97.5]).tolist()
    return {"value": value, "low": low, "high": high}
