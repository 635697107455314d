import json
from dataclasses import replace

import pytest
from click.testing import CliRunner

from luster.cli import main
from luster.evaluation.replies import Share, log_ttr, tokens
from luster.evaluation.report import render_report
from luster.evaluation.simulation import Player, Settings, answer_by_rules, simulate
from luster.evaluation.statistics import interval, mcnemar, paired, success_interval
from luster.evaluation.summary import summarise
from luster.simulator.user import version
from luster.types import LusterError, Turn

SETTINGS = Settings(12, goals="development")
HOSTILE = '<img src="http://localhost/x"><script>alert(1)</script>'
RULES = Player("rules", "rules", answer_by_rules)
PARROT = Player("parrot", "<b>", lambda episodes: [Turn(response=HOSTILE)] * len(episodes))


def command(*arguments):
    return CliRunner().invoke(main, ["eval", "simulate", *arguments, "--goals", "development"])


def test_tokens_keep_times_and_prices_whole():
    assert tokens("It's 4.40 at 09:15, OK?") == ["it's", "4.40", "at", "09:15", ",", "ok", "?"]
    assert log_ttr(list("abababab")) == pytest.approx(1 / 3)


def test_intervals_match_their_textbook_values():
    assert success_interval([True] * 8 + [False] * 2) == pytest.approx((0.490, 0.943), abs=0.001)
    assert interval([Share(n % 2, 1) for n in range(400)]) == pytest.approx((0.451, 0.549), abs=0.005)
    assert interval([Share(0, 0)] * 3) is None


def test_paired_tests_see_a_small_steady_gain_and_no_gain_in_noise():
    assert mcnemar([False] * 6 + [True] * 50, [True] * 56) == pytest.approx(2 / 2**6)
    spread = [Share(n, 1) for n in range(40)]
    gain = paired(spread, [Share(n + 0.5, 1) for n in range(40)])
    assert gain[:3] == pytest.approx([0.5] * 3) and gain.p < 0.001
    assert paired(spread, spread[::-1]).p == 1
    assert paired(spread, spread) == (0, 0, 0, 1)


def test_an_interrupted_run_resumes_to_the_same_result(fresh_home):
    whole = simulate(RULES, SETTINGS)
    lines = whole.file.read_text().splitlines(keepends=True)
    whole.file.write_text("".join(lines[:5]) + lines[5][:100])
    played = set()

    def answer(episodes):
        played.update(episode.goal.id for episode in episodes)
        return answer_by_rules(episodes)

    assert simulate(RULES._replace(answer=answer), SETTINGS).outcomes == whole.outcomes
    assert len(played) == 7
    assert simulate(RULES._replace(checkpoint="retrained"), replace(SETTINGS, dialogues=1)).file != whole.file
    assert simulate(RULES, replace(SETTINGS, dialogues=1, seed=1)).file != whole.file


def test_a_damaged_run_is_named_and_can_be_replaced(fresh_home):
    settings = replace(SETTINGS, dialogues=1)
    simulate(RULES, settings).file.write_text("nonsense\n")
    with pytest.raises(LusterError, match="--fresh"):
        simulate(RULES, settings)
    assert len(simulate(RULES, settings, fresh=True).outcomes) == 1


def test_systems_are_compared_on_the_same_goals_and_the_report_shows_failures_as_text(fresh_home):
    runs = [simulate(player, SETTINGS) for player in (RULES, PARROT)]
    openings = [[outcome.episode.users[0] for outcome in run.outcomes] for run in runs]
    assert openings[0] == openings[1]

    rules, parrot = (summaries := summarise(runs, SETTINGS)).values()
    assert (parrot["success"], parrot["gave_up"], parrot["concept_error"]) == (0, 1, None)
    assert sum(parrot["causes"].values()) == 12
    assert parrot["tokens_per_turn"] == len(tokens(HOSTILE))
    assert parrot["vocabulary"] == len(set(tokens(HOSTILE)))
    assert parrot["paired"]["success"]["difference"] == -rules["success"]
    assert parrot["paired"]["success"]["p"] < 0.01
    assert parrot["paired"]["sentiment"]["high"] < 0

    page = render_report(runs, summaries)
    assert page.count("<details>") == 12 + sum(rules["causes"].values())
    assert page.count("<img") == page.count('src="data:image/svg') == 4
    assert "<script" not in page and "<b>" not in page
    assert "&lt;script&gt;" in page and "not comparable" in page


def test_the_command_plays_a_model_beside_the_rules(tiny_checkpoint, tmp_path):
    result = command("rules", "tiny", "--dialogues", "1", "--report", tmp_path / "report.html", "--json")
    rules, tiny = json.loads(result.stdout).values()
    assert (tiny["checkpoint"], tiny["simulator"], tiny["success"]) == (tiny_checkpoint.id, version(), 0)
    assert rules["turns"] >= 1 and tiny["paired"]["against"] == "rules"
    assert tiny_checkpoint.id in (tmp_path / "report.html").read_text()
    assert "ConvLab strict success" in command("rules", "--dialogues", "1").stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["rules", "nobody"], "nobody"),
        (["rules", "--report", "missing/report.html"], "missing is not a folder"),
    ],
)
def test_a_mistake_is_found_before_any_dialogue_is_played(fresh_home, arguments, message):
    result = command(*arguments)
    assert result.exit_code and message in result.stderr
    assert not (fresh_home / "evaluations").exists()
