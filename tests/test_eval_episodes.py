import json

import pytest
from click.testing import CliRunner

from luster.cli import main
from luster.evaluation.episodes import referee_episode

BOOKED = {"book day": "sunday", "book people": "3", "book stay": "1"}


def episode(*, postcode="cb41la", row=21, state=BOOKED, more=()):
    """Home from Home is the hotel in row 21."""
    goal = {
        "info": {"name": "home from home", "pricerange": "moderate"},
        "reqt": {"postcode": "?"},
        "book": {"stay": "1", "day": "sunday", "people": "3"},
    }
    turns = [
        [["recommend", "hotel", "name", "home from home"], ["inform", "hotel", "postcode", postcode]],
        [["book", "hotel", "", ""], ["inform", "hotel", "ref", f"{row:08}"]],
        *more,
    ]
    return {
        "id": "a",
        "goal": {"hotel": goal},
        "turns": [{"actions": t, "state": {"hotel": state}} for t in turns],
    }


def run(text, *options):
    return CliRunner().invoke(main, ["eval", "episodes", "-", *options], input=text)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, [True, True, True, True]),
        ({"postcode": "nearby"}, [False, False, False, False]),
        ({"postcode": "cb11ab"}, [True, False, False, False]),
        ({"row": 14}, [True, False, False, False]),
        ({"row": 999}, [False, False, False, False]),
        ({"state": BOOKED | {"book day": "monday"}}, [True, True, False, False]),
        (
            {"more": [[["book", "train", "", ""], ["inform", "train", "ref", "00000007"]]]},
            [True] * 3 + [False],
        ),
        ({"more": [[["inform", "hotel", "phone", "01223000000"]]]}, [True, True, True, False]),
    ],
)
def test_each_verdict_adds_a_demand(venues, changes, expected):
    verdict = referee_episode(venues, episode(**changes))
    assert [verdict.complete, verdict.success, verdict.strict, verdict.verified] == expected


def test_the_command_prints_a_line_for_each_episode_of_a_windows_file():
    lines = [json.dumps(episode()), "", json.dumps(episode(row=14) | {"id": 7})]
    first, second = map(json.loads, run("\r\n".join(lines).encode("utf-8-sig"), "--json").stdout.splitlines())
    assert first == {"id": "a", "causes": []} | dict.fromkeys(
        ("complete", "success", "strict", "verified"), True
    )
    assert (second["id"], second["success"], second["causes"][-1]) == (7, False, "wrong venue")
    assert "50.0%" in run("\n".join(lines)).stdout


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"goal": ', "Line 2 is not one JSON object"),
        ('{"turns": []}', "Line 2 is not an episode: it has no 'goal'"),
        ('{"goal": {}, "turns": []}', "its goal is empty"),
        ('{"goal": {"spa": {"info": {}}}, "turns": []}', "unknown domain 'spa'"),
        ('{"goal": {"hotel": {"reqt": {"pool": "?"}}}, "turns": []}', "unknown slot 'pool'"),
        ('{"goal": {"hotel": {"info": {}}}, "turns": [{"actions": [["bye"]]}]}', "is not [intent, domain"),
    ],
)
def test_a_bad_line_is_named_and_nothing_is_printed(line, message):
    result = run(f"{json.dumps(episode())}\n{line}", "--json")
    assert (result.exit_code, result.stdout) == (1, "")
    assert message in result.stderr


def test_it_agrees_with_convlab_and_verifies_no_injected_fault(venues, test_data):
    episodes = [json.loads(line) for line in (test_data / "convlab/episodes.jsonl").read_text().splitlines()]
    verdicts = [referee_episode(venues, each) for each in episodes]
    agreed = [
        all(getattr(verdict, kind) == value for kind, value in each["convlab"].items())
        for each, verdict in zip(episodes, verdicts, strict=True)
    ]
    assert sum(agreed) / len(agreed) >= 0.99
    verified = {each["injected_fault"] for each, v in zip(episodes, verdicts, strict=True) if v.verified}
    # A dropped answer does no harm where the system gave it twice.
    assert verified == {"none", "answer dropped"}
