"""The reward source `human`: a model of the stored labels, on the contexts where they were given."""

import random
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any

from feedback_db import Snapshot
from luster.feedback import open_store
from luster.judges.satisfaction import Satisfaction
from luster.progress import progress
from luster.types import Conversation, LusterError, Turn
from trainers.rewards import Request
from trainers.rewards.labels import Labels
from trainers.rewards.reward_model import RewardModel
from trainers.rewards.selection import (
    TRIAL_LABELS,
    id_ranges,
    is_trial,
    label_record,
    restricted,
    select_labels,
)

Json = dict[str, Any]


class HumanReward:
    def __init__(self, request: Request) -> None:
        passes, seed = request.settings.passes, request.settings.seed
        snapshot, self._record = labels_for(request)
        labels = Labels.of(snapshot)
        if not labels.tell_replies_apart():
            raise LusterError(
                "No label puts one reply above another, so there is nothing to learn yet. "
                "Prefer one reply to another, or give two replies different ratings."
            )
        start = Satisfaction.load()
        with progress("Fitting the reward model"):
            self.model = RewardModel(labels, start, seed)
            held_out = self.model.held_out()
        report = {"start": start.id, "trust": round(self.model.trust, 2), "held_out": held_out}
        self._record["reward_model"] = report | self.model.tastes()
        request.say("\n".join(_about_reward_model(self._record["reward_model"])))
        contexts = list({conversation.messages: conversation for conversation, _ in labels.replies}.values())
        shuffler = random.Random(seed)
        self._order = [each for _ in range(passes) for each in shuffler.sample(contexts, len(contexts))]

    def contexts(self, start: int, count: int) -> list[Conversation]:
        return self._order[start : start + count]

    def score(
        self, conversations: Sequence[Conversation], candidates: Sequence[Sequence[Turn]]
    ) -> list[list[float]]:
        pairs = zip(conversations, candidates, strict=True)
        replies = [(conversation, turn) for conversation, turns in pairs for turn in turns]
        ratings = iter(self.model.rate(replies) if replies else ())
        return [list(islice(ratings, len(turns))) for turns in candidates]

    def record(self) -> Json:
        return self._record


def labels_for(
    request: Request, narrow: Callable[[Snapshot], Snapshot] | None = None
) -> tuple[Snapshot, Json]:
    """The labels that a run learns from, and what its checkpoint says of them. The user is told too."""
    snapshot = select_labels(open_store(), request.options["selection"], request.options["studies"])
    snapshot = narrow(snapshot) if narrow else snapshot
    # A resumed run keeps to the labels that it began with.
    snapshot = restricted(snapshot, request.kept.setdefault("labels", id_ranges(snapshot)))
    record = {"trial": is_trial(snapshot), "labels": label_record(snapshot)}
    request.say("\n".join(_about_labels(record)))
    return snapshot, record


def _about_labels(record: Json) -> Iterator[str]:
    for source, kinds in record["labels"]["sources"].items():
        counts = ", ".join(f"{kind.replace('_', ' ')} {count:,}" for kind, count in kinds.items())
        yield f"Labels from {source}: {counts}."
    if record["trial"]:
        yield f"This is a trial: under {TRIAL_LABELS} labels show the loop working, but teach little."


def _about_reward_model(report: Json) -> Iterator[str]:
    if not report["held_out"]:
        yield "The reward model's accuracy is unknown: there is no second conversation to hold out."
    for kind, result in report["held_out"].items():
        ranks = f" Rank correlation: {result['rank_correlation']:.2f}." if kind == "ratings" else ""
        yield (
            f"Reward model on {result['count']:,} {kind} of held-out conversations: {result['accuracy']:.1%} "
            f"right, against {result['baseline']:.1%} for {result['baseline_rule']}.{ranks}"
        )
    yield f"It started from the satisfaction model, and gives that a weight of {report['trust']:.2f}."
    for taste in ("likes", "dislikes"):
        yield f"It {taste}: {'; '.join(report[taste]) or 'nothing'}."
