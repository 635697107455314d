import math

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from benchmarks.coverage import Design, coverage
from luster.study.statistics.agreement import agreement
from luster.study.statistics.bias import biases
from luster.study.statistics.clustered import bounded_mean
from luster.study.statistics.leaderboard import leaderboard


def votes_of(*records, raters=5):
    """From (a, b, wins, ties, losses), dealt to the raters in turn."""
    rows = [
        (a, b, score)
        for a, b, *counts in records
        for score, n in zip((1, 0.5, 0), counts, strict=True)
        for _ in range(n)
    ]
    votes = pd.DataFrame(rows, columns=["a", "b", "score"])
    return votes.assign(rater=votes.index % raters, conversation=votes.index, shown_first=True, longer=None)


def notes(*records, **options):
    return {each.system: each.note for each in leaderboard(votes_of(*records, **options)).standings}


def test_two_systems_agree_with_a_t_interval_worked_by_hand():
    votes = votes_of(("x", "y", 23, 10, 7))
    shares = votes.groupby("rater")["score"].mean()
    points = 400 / math.log(10)
    margin = points * stats.t.ppf(0.975, 4) * stats.sem(shares) / (0.7 * 0.3)
    board = leaderboard(votes)
    x, y = board.standings
    assert (x.rating, y.rating) == pytest.approx((1073.595, 926.405))  # 400 log10(7/3) apart
    assert (x.high - x.low, x.votes) == (pytest.approx(margin), 40)
    gap = board.gap("x", "y")
    assert gap.high - gap.difference == pytest.approx(margin) and gap.more_votes == 0


def test_llmfao_agrees_with_two_independent_implementations(test_data):
    from benchmarks.results import llmfao_votes, with_evalica, with_statsmodels

    votes = llmfao_votes(test_data)
    ours = pd.DataFrame(leaderboard(votes).standings).set_index("system").sort_index()
    regression = with_statsmodels(votes)
    assert len(ours) == 59 and ours["votes"].sum() == 2 * 8931
    for theirs in (regression, with_evalica(votes, resamples=2)):
        assert (ours["rating"] - 1000 - theirs["rating"]).abs().max() < 0.05
    widths = (ours["high"] - ours["low"]) / (2 * 1.96 * regression["error"])
    assert widths.between(1, 1.2).all()  # ours also allow for the few raters who gave most votes


@pytest.mark.parametrize(
    "design", [Design("", 3, 4, 30, taste=0.8), Design("", 4, 30, 20, taste=0.8, uneven=1)]
)
def test_intervals_cover_the_truth_with_few_or_uneven_raters_who_have_tastes(design):
    assert 0.92 < coverage(design, 250)["ratings"] < 0.98


def test_a_number_that_would_mislead_becomes_a_statement():
    even = ("x", "y", 10, 0, 10)
    assert notes(("x", "y", 5, 0, 4))["x"] == "Too few votes: 9 of the 10 that a rating needs."
    sweep = notes(("x", "y", 12, 0, 0))
    assert sweep["x"].startswith("Unbeaten") and "lost all 12" in sweep["y"]
    found = notes(even, ("top", "x", 12, 0, 0), ("p", "q", 6, 0, 6), ("x", "x", 30, 0, 0))
    assert found["x"] == found["y"] == "" and found["top"].startswith("Unbeaten")
    assert found["p"] == found["q"] == "Not connected: no chain of votes links it to the rated systems."
    assert "went one way" in notes(even, ("p", "q", 6, 0, 6), ("p", "x", 3, 0, 0))["q"]
    # Its only loss is to a system that cannot be rated.
    assert notes(even, ("top", "x", 12, 0, 0), ("rare", "top", 1, 0, 0))["top"].startswith("Unbeaten")
    assert leaderboard(votes_of()).standings == []


def test_unanimous_raters_and_a_lone_rater_still_get_an_interval_with_width():
    for votes, by_rater in (
        (votes_of(("x", "y", 0, 20, 0)), True),
        (votes_of(("x", "y", 9, 0, 9), raters=1), False),
    ):
        board = leaderboard(votes)
        assert (
            board.votes.by_rater == by_rater and board.standings[0].low < 950 < 1050 < board.standings[0].high
        )


def test_more_votes_match_the_textbook_sample_size():
    gap = leaderboard(votes_of(("x", "y", 55, 0, 45), raters=100)).gap("x", "y")
    needed = (1.96 + 0.8416) ** 2 / (0.55 * 0.45 * math.log(55 / 45) ** 2)
    assert gap.more_votes + 100 == pytest.approx(needed, rel=0.05)
    assert leaderboard(votes_of(("x", "y", 50, 0, 50), raters=100)).gap("x", "y").more_votes is None


def test_bias_is_told_apart_from_strength():
    # x's odds are 2 and side A's are 3, and x is mostly on side A.
    votes = votes_of(("x", "y", 120, 0, 20), ("y", "x", 12, 0, 8), raters=7)
    side, length = biases(votes)
    assert side.share == pytest.approx(0.75) and side.low > 0.5 and length.share is None
    assert biases(votes.assign(longer=-8.0))[1].share == pytest.approx(0.25)
    assert "same system" in biases(votes_of(("x", "y", 30, 0, 10)))[0].note
    assert "one way" in biases(votes_of(("x", "y", 10, 0, 0), ("y", "x", 10, 0, 0)))[0].note


def test_alpha_matches_one_worked_by_hand():
    # Of 13 values, 7 are "n" and 6 "y". Two pairs disagree, and so does one value of a triple.
    items = ["yy", "nn", "yn", "ny", "nn", "yyn", "y"]
    labels = pd.DataFrame([(at, v) for at, item in enumerate(items) for v in item], columns=["item", "value"])
    found = agreement("", labels, "nominal")
    assert (found.alpha, found.items) == (pytest.approx(1 - (6 / 13) / (2 * 6 * 7 / (13 * 12))), 6)
    assert agreement("", labels.assign(value="y"), "nominal").alpha is None
    assert "Too few" in agreement("", labels[:4], "nominal").note


def test_a_mean_stays_on_its_scale_and_widens_with_clustering():
    def mean(values, raters):
        return bounded_mean(pd.DataFrame({"value": values, "rater": raters, "conversation": 0}), 1, 5)

    values = np.repeat([2, 3, 4, 5, 5], 20)
    apart, together = mean(values, np.arange(100)), mean(values, np.repeat(np.arange(5), 20))
    assert apart.value == together.value == pytest.approx(3.8)
    assert (apart.low, apart.high) == pytest.approx(
        stats.ttest_1samp(values, 0).confidence_interval(), abs=0.03
    )
    assert 1 < together.low < 2.5 and together.high < 5
    assert mean([5] * 10, np.arange(10))[1:3] == (pytest.approx(3.65, abs=0.01), 5)
    assert mean([4, 5], [0, 0]).low is None
