"""A study's settings, its plan, and the lines in which a rater corrects a Turn."""

import json
from collections import Counter
from itertools import combinations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from luster.study import corrections, plans
from luster.study.settings import Settings, as_toml, read_settings
from luster.types import LusterError


def spread(counts, keys):
    return max(counts[key] for key in keys) - min(counts[key] for key in keys)


@given(st.integers(2, 5), st.integers(1, 30), st.integers(1, 6), st.integers(0, 9), st.integers(0, 9))
def test_pairs_goals_and_sides_are_balanced_however_early_a_study_stops(size, raters, each, spare, seed):
    systems, goals = list("vwxyz"[:size]), each + spare
    chosen = Settings(name="s", systems=systems, raters=raters, comparisons=each, goals=goals, seed=seed)
    met, pairs = Counter(), list(combinations(systems, 2))
    for seat in plans.chat_seats(chosen):
        assert len({step.item for step in seat}) == each
        met.update(key for step in seat for key in (step.item, step.systems, frozenset(step.systems)))
        assert spread(met, range(goals)) <= 1 and spread(met, list(map(frozenset, pairs))) <= 1
        assert all(spread(met, [pair, pair[::-1]]) <= 1 for pair in pairs)


def test_each_goal_is_met_from_both_sides():
    seats = plans.chat_seats(Settings(name="s", systems=["x", "y"]))
    assert set(Counter((step.item, step.systems) for seat in seats for step in seat).values()) == {5}


@settings(max_examples=25)
@given(st.text(st.characters(categories=["L", "N", "P", "S"]), min_size=1))
def test_a_state_and_actions_survive_being_shown_as_lines(value):
    state = {"train": {"departure": value, "day": "monday"}}
    acts = [["inform", "train", "price", value], ["book", "train", "", ""], ["request", "train", "day", ""]]
    for part, parsed in (("state", state), ("actions", acts)):
        assert json.loads(corrections.as_label(part, corrections.as_text(part, parsed))) == parsed


def test_settings_as_people_save_them(tmp_path):
    clean = Settings(
        name="pilot", systems=["x", "y"], mode="two_chats", questions=["goal_met"], consent='É "q"\n\\b'
    )
    (file := tmp_path / "pilot.toml").write_text(as_toml(clean), "utf-8-sig", newline="\r\n")
    assert read_settings(file, {}) == clean
    file.write_text(
        '# My study\n\nSystems = "x; y"\nMODE = "Two chats"\nraters = "50"\nQuestions = ["Goal-met"]'
    )
    assert read_settings(file, {"consent": clean.consent}) == clean


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (b"My study\nraters = 2", "line 1"),
        (b"\nratres = 2", "line 2: ratres: there is no such setting. The nearest is raters"),
        (b"raters = 0", "line 1: raters: .* greater than or equal to 1, not 0"),
        (b"raters = true", "line 1: raters"),
        (b"raters = 1\nRaters = 2", "line 2: raters: it is set twice"),
        (b'\nsystems = ["x", "x"]', "line 2: systems: name two or more"),
        (b'\nconsent = "caf\xe9"', "line 2: it is not UTF-8"),
        (b"#" * 100_001, "limit of 100,000 bytes"),
    ],
    ids=range(8),
)
def test_bad_settings_name_the_line_and_the_cause(tmp_path, text, cause):
    (file := tmp_path / "pilot.toml").write_bytes(text)
    with pytest.raises(LusterError, match=cause):
        read_settings(file, {})
