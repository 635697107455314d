"""Two systems' dialogues on the same goals, put to a judge in both orders: the LUSTER paper's Figure 4."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from scipy import stats

from luster.evaluation.statistics import success_interval
from luster.judges.types import Contest, Judge, Verdict
from luster.types import LusterError

Result = Literal["win", "loss", "tie", "inconsistent", "identical", "dropped"]


class Judged(NamedTuple):
    result: Result  # for A, whose dialogue is the contest's first
    a_first: Verdict | None = None
    b_first: Verdict | None = None


def judge_both_ways(judge: Judge, contests: Sequence[Contest]) -> list[Judged]:
    """A win needs both orders to agree, so a judge that favours one position finds no winner."""
    different = [contest for contest in contests if contest.first != contest.second]
    orders = (each for goal, a, b in different for each in (Contest(goal, a, b), Contest(goal, b, a)))
    verdicts = iter(judge.compare(list(orders)))
    return [
        Judged("identical") if contest.first == contest.second else _judged(next(verdicts), next(verdicts))
        for contest in contests
    ]


def _judged(a_first: Verdict | None, b_first: Verdict | None) -> Judged:
    if not a_first or not b_first:
        return Judged("dropped", a_first, b_first)
    agreed: dict[tuple[str, str], Result] = {
        ("first", "second"): "win",
        ("second", "first"): "loss",
        ("tie", "tie"): "tie",
    }
    return Judged(agreed.get((a_first.winner, b_first.winner), "inconsistent"), a_first, b_first)


def tally(judged: Sequence[Judged]) -> dict[str, Any]:
    counts = Counter(each.result for each in judged)
    if counts["dropped"] == len(judged):
        raise LusterError("No goal was judged in both orders, so there is no result.")
    wins, losses = counts["win"], counts["loss"]
    summary: dict[str, Any] = {
        "wins": wins,
        "ties": counts["tie"] + counts["inconsistent"] + counts["identical"],
        "losses": losses,
        **{result: counts[result] for result in ("inconsistent", "identical", "dropped")},
        **dict.fromkeys(("win_share", "low", "high", "p")),
    }
    if decided := wins + losses:
        low, high = success_interval([True] * wins + [False] * losses)
        p = float(stats.binomtest(wins, decided).pvalue)
        summary |= {"win_share": wins / decided, "low": low, "high": high, "p": p}
    named = Counter(verdict.winner for _, *both in judged for verdict in both if verdict)
    chosen = named["first"] + named["second"]
    return summary | {"first_share": named["first"] / chosen if chosen else None}
