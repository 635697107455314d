"""Every table of the results, each worked out when it is first asked for."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import get_args

import numpy as np
import pandas as pd

from feedback_db import SIMULATOR
from feedback_db.records import CorrectionKind
from feedback_db.rules import SCALES
from luster.results.evidence import SHARED, Evidence
from luster.results.provenance import flags
from luster.results.success import finished_chats
from luster.simulator.emotion import SENTIMENT
from luster.study.statistics.agreement import Agreement, Level, agreement
from luster.study.statistics.bias import Bias, biases
from luster.study.statistics.clustered import FEWEST_CLUSTERS, Mean, bounded_mean
from luster.study.statistics.leaderboard import Gap, Leaderboard, Standing, leaderboard
from luster.types import EMOTIONS

MOST_TURNS = 20
_FEWEST_CHATS = 3  # for a turn's mean
_AGREEING = {
    "rating": "Satisfaction",
    "fluency": "Fluency",
    "goal_met": "Goal met",
    "felt": "How they felt",
    "emotion": "Corrected emotion",
    "conduct": "Corrected conduct",
    "state": "Corrected state",
    "actions": "Corrected actions",
}


@dataclass(frozen=True)
class Report:
    evidence: Evidence

    @cached_property
    def leaderboard(self) -> Leaderboard:
        return leaderboard(self.evidence.votes)

    @cached_property
    def flags(self) -> list[tuple[str, str]]:
        return list(flags(self.evidence))

    @property
    def standings(self) -> list[Standing]:
        return self.leaderboard.standings

    @cached_property
    def gaps(self) -> list[Gap]:
        return self.leaderboard.gaps()

    @cached_property
    def wins(self) -> pd.DataFrame:
        """The share of the points that the row's system took from the column's, in the ranking's order."""
        points, names = self.leaderboard.votes.points(), self.leaderboard.votes.systems
        order = [standing.system for standing in self.standings]
        return (pd.DataFrame(points, names, names) / (points + points.T)).loc[order, order]

    @cached_property
    def pairs(self) -> pd.DataFrame:
        """The counts behind `wins`."""
        votes, names = self.leaderboard.votes, self.leaderboard.votes.systems
        won = votes.table(votes.score == 1) + votes.table(votes.score == 0).T
        tied = votes.table(votes.score == 0.5)
        index = pd.MultiIndex.from_product([names, names], names=["system", "against"])
        counts = {"wins": won.ravel(), "ties": (tied + tied.T).ravel(), "losses": won.T.ravel()}
        pairs = pd.DataFrame(counts, index).astype(int)
        return pairs[pairs.any(axis=1)]

    @cached_property
    def outcomes(self) -> dict[str, dict[str, Mean]]:
        """By measure, and then by system. A measure with no labels is absent."""
        evidence, chats = self.evidence, self._finished
        ratings = evidence.scores("rating")
        measures = {
            "Satisfaction with a reply (1-5)": (ratings[ratings["message"] != 0], SCALES["rating"]),
            "Satisfaction with the dialogue (1-5)": (ratings[ratings["message"] == 0], SCALES["rating"]),
            "Refereed success": (chats.assign(value=chats["passed"])[chats["passed"].isin([0, 1])], (0, 1)),
            "Goal met, by the rater": (evidence.scores("goal_met"), SCALES["goal_met"]),
            "Fluency (1-10)": (evidence.scores("fluency"), SCALES["fluency"]),
        }
        return {
            measure: {system: bounded_mean(rows, *scale) for system, rows in labels.groupby("system")}
            for measure, (labels, scale) in measures.items()
            if len(labels)
        }

    @cached_property
    def agreements(self) -> list[Agreement]:
        """Of each kind of label that some item has from two raters."""
        votes, labels = self.evidence.preferences, self.evidence.labels
        # Each imported vote is a conversation of its own, and its item may be shown either way round.
        votes = votes.assign(
            conversation=votes["conversation"].mask(votes["item"].notna(), 0),
            first=np.minimum(votes["a"], votes["b"]),
            second=np.maximum(votes["a"], votes["b"]),
        )
        votes = _items(votes, "item", "first", "second")
        swapped = votes["a"] != votes.groupby("item")["a"].transform("first")
        found = [
            agreement(
                "Votes", votes.assign(value=votes["score"].mask(swapped, 1 - votes["score"])), "nominal"
            )
        ]
        kinds = set(labels["kind"].unique())
        for kind in (kind for kind in _AGREEING if kind in kinds):
            rows = (
                self.evidence.reviews(kind)
                if kind in get_args(CorrectionKind)
                else labels[labels["kind"] == kind]
            )
            for on_reply, part in rows.groupby(rows["message"] != 0):
                about = (" with a reply" if on_reply else " with a dialogue") if kind == "rating" else ""
                level: Level = "ordinal" if kind in ("rating", "fluency") else "nominal"
                found.append(agreement(_AGREEING[kind] + about, _items(part, "side"), level))
        return [each for each in found if each.items]

    @cached_property
    def biases(self) -> list[Bias]:
        votes = self.evidence.votes
        # An annotation study swaps the sides on the screen, and stores them unswapped.
        annotated = votes["study"].notna() & (votes["study"] != votes["held_in"])
        return biases(votes.assign(shown_first=~annotated)) if len(votes) else []

    @cached_property
    def emotions(self) -> pd.DataFrame:
        """By system and user turn: how many messages, their mean sentiment, and each emotion's share."""
        chats = self.evidence.chats
        chats = chats[chats["turn"] <= MOST_TURNS]
        if self.evidence.scope.source == SIMULATOR:
            emotion = chats["felt"]
        else:
            read = self.evidence.replies.dropna(subset="emotion").drop_duplicates("message")
            corrected = self.evidence.labels[self.evidence.labels["kind"] == "emotion"]
            counted = corrected.groupby(["message", "value"]).size().sort_values(kind="stable").reset_index()
            commonest = counted.drop_duplicates("message", keep="last").set_index("message")["value"]
            emotion = commonest.reindex(chats.index).combine_first(read.set_index("message")["emotion"])
        counts = chats.assign(emotion=emotion).groupby(["system", "turn", "emotion"]).size().unstack()
        counts = counts.reindex(columns=list(EMOTIONS)).fillna(0).rename_axis(columns=None)
        totals = counts.sum(axis=1).astype(int)
        table = counts.div(totals, axis=0)
        table.insert(0, "sentiment", sum(sign * table[name] for name, sign in SENTIMENT.items()))
        table.insert(0, "messages", totals)
        return table[totals >= _FEWEST_CHATS].reset_index()

    @cached_property
    def feelings(self) -> pd.DataFrame:
        """How many raters said that each system's dialogue left them feeling each way."""
        counts = self.evidence.scores("felt").groupby(["system", "value"]).size().unstack()
        return counts.reindex(columns=list(EMOTIONS)).fillna(0).astype(int).rename_axis(columns=None)

    @cached_property
    def _finished(self) -> pd.DataFrame:
        return finished_chats(self.evidence)

    @property
    def summary(self) -> str:
        evidence, votes = self.evidence, self.evidence.votes
        raters = evidence.labels["rater"].nunique()
        studies = f" in {', '.join(evidence.scope.studies)}" if evidence.scope.studies else ""
        return (
            f"{_counted(len(votes), 'vote')} among {_counted(len(evidence.labels), 'label')} from "
            f"{evidence.scope.source}{studies}" + (f", by {_counted(raters, 'rater')}." if raters else ".")
        )

    def remarks(self, outcomes: bool = True) -> Iterator[str]:
        """What a reader must know to read the ranking rightly, and the outcomes too if they are shown."""
        evidence = self.evidence
        if len(evidence.votes) and not self.leaderboard.votes.by_rater:
            yield (
                f"Fewer than {FEWEST_CLUSTERS} raters are named, so the intervals allow for clustering by "
                "conversation, and say nothing of how other raters would vote."
            )
        if evidence.left_out:
            yield f"Left out: {_counted(evidence.left_out, 'label')} of void comparisons and excluded raters."
        if not evidence.scope.systems and (unnamed := len(evidence.preferences) - len(evidence.votes)):
            yield f"Not ranked: {_counted(unnamed, 'vote')} between systems with no names."
        if own := len(evidence.votes) - len(self.leaderboard.votes.a):
            yield f"Not ranked: {_counted(own, 'vote')} between a system and itself."
        if outcomes and (waiting := self._finished["passed"].isna().sum()):
            yield (
                f"Success is from a random sample so far: {waiting:,} of {len(self._finished):,} chats await "
                "the referee. Refresh to referee more, or run luster leaderboard for all."
            )
        if outcomes and any(SHARED in systems for systems in self.outcomes.values()):
            yield f"A dialogue marked {SHARED} was written by both systems, and is credited to neither."


def _items(labels: pd.DataFrame, *also: str) -> pd.DataFrame:
    """A rater who labelled an item twice, as in two studies, counts once."""
    item = labels.groupby(["conversation", "message", *also], dropna=False).ngroup()
    labels = labels.assign(item=item)
    return labels[labels["rater"].isna() | ~labels.duplicated(["item", "rater"], keep="last")]


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
