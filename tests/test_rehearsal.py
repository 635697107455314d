"""The rehearsal's raters on a real server, and whether its checks notice what they are there for."""

import math
import subprocess
import sys
from random import Random
from types import SimpleNamespace

import pytest

from feedback_db.studies import Studies
from luster.arena.chats import DEFAULT_PAIR
from luster.home import home
from luster.model.checkpoints import find_checkpoint
from luster.rehearsal import report
from luster.rehearsal.baseline import waits_in_turn
from luster.rehearsal.processes import temporary_home
from luster.rehearsal.raters import Line, Rater, Wait, script
from luster.study import design
from luster.study.settings import Settings
from tests.test_safety import running  # noqa: F401


@pytest.mark.parametrize("mode", ["pick", "two_chats"])
def test_scripted_raters_finish_and_the_checks_see_a_lost_an_extra_and_a_failed_one(running, mode):  # noqa: F811
    store, app = running.arena.store, SimpleNamespace(url=running.url, was_down=lambda *_: False)
    design.create(store, Settings(name=mode, mode=mode, systems=DEFAULT_PAIR, raters=4, comparisons=2))
    path, studies = design.open_study(store, mode).path, Studies(store)
    raters = [Rater(app, path, f"{mode}{seed}", script(Random(seed), 2, 2, 0)) for seed in range(3)]
    for rater in raters:
        rater.start()
    for rater in raters:
        rater.join()
    assert [check.detail for check in report.check_raters(studies, mode, raters)] == [
        "0 errors",
        "3 of 3 have their code",
    ]
    assert report.check_storage(studies, mode, raters).passed

    told = raters[0].acknowledged
    told[-1] = told[-1]._replace(value="another")
    told.append(told[0])
    storage = report.check_storage(studies, mode, raters)
    assert not storage.passed
    assert storage.detail.endswith("2 lost, 1 extra")

    unlucky = Rater(app, path, f"{mode}-unlucky", [[Line(0, "fail one")]])
    unlucky.run()
    errors, finishing = report.check_raters(studies, mode, [*raters, unlucky])
    assert not errors.passed and not finishing.passed
    assert "void" in errors.detail


def test_the_baselines_queue_against_one_worked_by_hand():
    # Sent at 1, 2, 5 and 17; served 1-4, 4-7, 7-10 and 17-20.
    assert waits_in_turn([[1, 1], [2, 10]], [3]) == [3, 5, 5, 3]
    # Saturated, everyone waits for a whole round of the others, less their own thinking.
    assert waits_in_turn([[20] * 8] * 50, [4])[-1] == 50 * 4 - 20


def test_only_messages_that_met_the_outage_are_left_out():
    app = SimpleNamespace(killed_at=10, back_at=14)
    waits = [Wait(1, 2), Wait(9, 20), Wait(15, 21), Wait(20.5, 23.5)]
    figures = report.wait_figures(app, [SimpleNamespace(waits=waits)])
    assert (figures["messages_in_outage"], figures["outage_seconds"], figures["median_seconds"]) == (2, 10, 2)
    assert report.check_speed({"p95_seconds": 2, "baseline_p95_seconds": 10}).passed
    assert not report.check_speed({"p95_seconds": 2.1, "baseline_p95_seconds": 10}).passed
    assert not report.check_speed({"p95_seconds": math.nan, "baseline_p95_seconds": 10}).passed


def test_the_temporary_home_takes_its_processes_with_it_and_leaves_the_real_one_alone(tiny_checkpoint):
    own, files = home(), set(home().iterdir())
    with temporary_home([tiny_checkpoint]):
        folder = home()
        assert find_checkpoint("tiny").folder == folder / "checkpoints" / "tiny"
        child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
    assert child.poll() is not None
    assert not folder.exists()
    assert (home(), set(own.iterdir())) == (own, files)
