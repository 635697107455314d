"""The reward source `human`: a model of the stored labels, on the contexts where they were given."""

import random
from collections.abc import Sequence
from itertools import islice

from feedback_db import Snapshot
from luster.types import Conversation, LusterError, Turn
from trainers.rewards.labels import Labels
from trainers.rewards.reward_model import RewardModel


class HumanReward:
    def __init__(self, snapshot: Snapshot, passes: int, seed: int = 0) -> None:
        labels = Labels.of(snapshot)
        if not labels.tell_replies_apart():
            raise LusterError(
                "No label puts one reply above another, so there is nothing to learn yet. "
                "Prefer one reply to another, or give two replies different ratings."
            )
        self.model = RewardModel(labels, seed)
        contexts = list({conversation.messages: conversation for conversation, _ in labels.replies}.values())
        self.context_count, shuffler = len(contexts), random.Random(seed)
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
