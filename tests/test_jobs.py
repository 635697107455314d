"""Jobs: real processes, a real database, and a trainer so small that it only counts."""

import json
import os
import signal
import threading
import time
from contextlib import closing
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
import torch
from click.testing import CliRunner

from feedback_db.jobs import Jobs
from luster.cli import main
from luster.evaluation.simulation import Player, Settings, answer_by_rules, simulate
from luster.feedback import open_store
from luster.jobs import comparing, pausing, plans, queue
from luster.jobs.files import is_held, run_folder, runner_lock
from luster.jobs.plans import Plan
from luster.jobs.status import measure_cells, statuses
from luster.jobs.verdict import compare
from luster.model.checkpoints import checkpoint_names, register
from luster.replying import Replying
from luster.types import LusterError, Turn, Update
from trainers.runs import Run

MAIN = SimpleNamespace(is_main_process=True)
COUNTER = """
import os, pathlib, sys, time, types
from trainers.runs import Run

run = Run(sys.argv[-1].removeprefix("--name="), {}, types.SimpleNamespace(is_main_process=True))
try:
    first = (run.resume() or {"step": 0})["step"] + 1
    for step in range(first, 500):
        if step == 3:
            run.save({"step": step})
        run.report(step, step / 500, {"began at": first, "process": os.getpid()})
        time.sleep(0.05)
finally:
    run.close(finished=False)
"""


@pytest.fixture
def jobs(fresh_home):
    return Jobs(open_store())


@pytest.fixture
def no_runner(monkeypatch):
    monkeypatch.setattr(queue, "wake", lambda jobs: None)


def until(condition):
    deadline = time.monotonic() + 300
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.2)
    return result


def luster_jobs(*arguments):
    return CliRunner().invoke(main, ["jobs", *arguments])


def checkpoint(name, parent=None):
    def write(folder):
        (folder / "adapter_model.safetensors").write_text(name)

    return register(name, write, backbone="", revision=None, emotional=True, training={}, parent=parent)


def test_a_job_resumes_from_its_save_after_a_kill_and_then_stops_when_asked(jobs, tmp_path, monkeypatch):
    (tmp_path / "counter.py").write_text(COUNTER)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("LUSTER_NICE", "1")

    def latest(figure):
        return jobs.curves(jobs.find("count")).get(figure, [(0, 0)])[-1]

    queue.submit(jobs, "count", ["counter"])
    queue.submit(jobs, "next", ["json.tool", "--no-such-option"])
    try:
        until(lambda: latest("process")[0] > 5)
        assert [status.words for status in statuses(jobs)][1] == "Queued behind count"
        trainer = psutil.Process(int(latest("process")[1]))
        assert trainer.nice() > psutil.Process().nice() or os.name == "nt"
        autogroup = Path(f"/proc/{trainer.pid}/autogroup")
        assert not autogroup.exists() or autogroup.read_text().endswith("nice 1\n")
        for process in (trainer.parent(), trainer):  # as a power cut would
            process.kill()
        until(lambda: queue.settle(jobs)[0].state == "queued" and not is_held(runner_lock()))

        until(lambda: luster_jobs("list") and latest("began at")[1] == 4)
        assert [value for _, value in jobs.curves(jobs.find("count"))["began at"]][:4] == [1, 1, 1, 4]
    finally:
        queue.stop(jobs, "count")
    until(lambda: jobs.find("next").state == "failed" and not is_held(runner_lock()))
    assert "unrecognized arguments: --no-such-option" in jobs.find("next").problem
    assert jobs.find("count").state == "stopped"
    assert "count" not in checkpoint_names() and run_folder("count").exists()
    assert luster_jobs("remove", "count").exit_code == 0
    assert not jobs.find("count") and not run_folder("count").exists()


@pytest.mark.parametrize(
    ("fields", "made", "expected"),
    [
        ({"background": True}, False, ("training", "queued")),
        ({"background": True, "restarts": queue.MOST_RESTARTS}, False, ("training", "failed")),
        ({"background": True, "state": "stopping"}, False, ("training", "stopped")),
        ({"background": False}, False, ("training", "stopped")),
        ({"background": False}, True, ("comparing", "queued")),
    ],
)
def test_what_follows_the_death_of_a_process(jobs, fields, made, expected):
    jobs.add("dead", command=["trainers.rl"], folder="", **{"state": "running"} | fields)
    if made:
        checkpoint("dead")
    [job] = queue.settle(jobs)
    assert (job.stage, job.state) == expected


def test_a_run_in_a_terminal_shows_and_can_be_stopped(jobs):
    handler, run = signal.getsignal(signal.SIGTERM), Run("mine", {"seed": 0}, MAIN)
    with pytest.raises(KeyboardInterrupt):
        try:
            run.sample(lambda conversations: [Turn(response="Hello.")] * len(conversations))
            run.report(1, 0.25, {"step": 1, "reward": 2.0, "kl": float("nan"), "note": "text"})
            run.report(1, 0.5, {"entropy": 3})
            run.save({})
            shown = json.loads(luster_jobs("show", "mine", "--json").stdout)
            assert (shown["status"], shown["progress"]) == ("Training: step 1", 0.5)
            assert shown["curves"] == {"reward": [[1, 2]], "entropy": [[1, 3]]}
            assert set(shown["samples"]["before"].values()) == {"Hello."}
            assert "Stop it first" in luster_jobs("remove", "mine").output
            queue.stop(jobs, "mine")
            until(lambda: False)
        finally:
            run.close(finished=False)
    assert signal.getsignal(signal.SIGTERM) == handler
    stopped = jobs.find("mine")
    assert stopped.state == "stopped"
    with pytest.raises(LusterError, match="different seed"):
        Run("mine", {"seed": 1}, MAIN)
    assert jobs.find("mine") == stopped


def test_a_run_that_fails_says_why(jobs):
    run = Run("mine", {}, MAIN)
    with pytest.raises(LusterError, match="already training"):
        try:
            Run("MINE", {}, MAIN)
        finally:
            assert jobs.find("mine").state == "running"
            run.close(finished=False)
    assert (jobs.find("mine").state, jobs.find("mine").problem[:15]) == ("failed", "Another process")


@pytest.mark.parametrize("direction", ["forward", "backward"])
def test_a_job_pauses_in_the_middle_of_a_pass_until_the_replies_are_written(jobs, monkeypatch, direction):
    monkeypatch.setattr(pausing, "_LOOK_SECONDS", 0.0)
    model, reply, events = torch.nn.Sequential(*(torch.nn.Linear(2, 2) for _ in range(4))), Replying(), []
    writing = threading.Event()

    def write_a_reply():
        with reply.one():
            writing.set()
            time.sleep(0.1)
            events.append(statuses(jobs)[0].words)

    def a_message_arrives(*_):
        threading.Thread(target=write_a_reply).start()
        writing.wait()

    if direction == "forward":
        model[1].register_forward_pre_hook(a_message_arrives)
        model[2].register_forward_pre_hook(lambda *_: events.append("next layer"))
    else:
        model[2].weight.register_hook(a_message_arrives)
        model[0].weight.register_hook(lambda *_: events.append("next layer"))
    run = Run("patient", {}, MAIN)
    model(torch.ones(2)).sum().backward()
    run.report(1, 1, {})
    run.close(finished=True)
    assert events == ["Paused while replies are written", "next layer"]
    assert jobs.find("patient").paused_seconds > 0
    with reply.one():
        model[3](torch.ones(2))  # this would never return if the process were still a job


def test_falls_are_flagged(fresh_home):
    def outcomes(name, change):
        player = Player(name, name, lambda episodes: list(map(change, answer_by_rules(episodes))))
        return simulate(player, Settings(6, goals="development")).outcomes

    good = outcomes("good", lambda turn: turn)

    def changed(change):
        return [
            o._replace(episode=replace(o.episode, turns=tuple(map(change, o.episode.turns)))) for o in good
        ]

    def fallen(parent, child):
        return [name for name, row in compare(parent, child).items() if row["fell"]]

    assert compare(good, good)["state accuracy"]["after"] == 1
    assert fallen(good, good) == fallen((), good) == []
    assert fallen(good, changed(lambda turn: replace(turn, state={}))) == ["state accuracy"]
    parrot = changed(lambda turn: replace(turn, response=f"There are {len(turn.response)}."))
    assert fallen(good, parrot) == ["diversity"] and fallen(parrot, good) == []
    once = [outcomes("mute", lambda turn: Turn(response="Well."))[0], *good[1:]]
    assert measure_cells("success", compare(good, once)["success"]) == (
        *("100.0%", "83.3%", "-16.7", "-50.0 to +0.0"),
        "Fell, perhaps by chance",
    )


def test_a_finished_run_is_compared_with_its_parent(jobs, monkeypatch):
    parent, run = checkpoint("old"), Run("new", {}, MAIN)
    checkpoint("new", parent)
    run.close(finished=True)
    assert statuses(jobs)[0].words == "Trained; comparison queued"

    def system(name):
        def respond(conversations, *_):
            return (Update(at, Turn(response=name), True) for at in range(len(conversations)))

        return SimpleNamespace(respond=respond)

    def player(name):
        answer = answer_by_rules if name == parent.id else lambda them: [Turn(response="No.")] * len(them)
        return Player(name, name, answer)

    monkeypatch.setattr(comparing, "load_system", system)
    monkeypatch.setattr(comparing, "load_player", player)
    comparing.main(["new", "--goals", "3"], standalone_mode=False)
    [job] = json.loads(luster_jobs("list", "--json").stdout)
    assert (job["status"], job["fell"]) == ("Finished", ["success", "diversity"])
    assert [set(replies.values()) for replies in job["samples"].values()] == [{parent.id}, {"new"}]
    assert "-100.0 to -100.0  Fell" in luster_jobs("show", "new").output


@pytest.mark.parametrize(
    ("plan", "message"),
    [
        (Plan(), "needs 20 ratings or votes, and there are 0"),
        (Plan(reward="success", name="luster-base"), "none is ever overwritten"),
        (Plan(reward="success", name="../up"), "cannot be a name"),
        (Plan(reward="success", parent="nobody"), "no system called"),
        (Plan(reward="success", parent=""), "Choose a system"),
        (Plan(reward="success", minutes=0), "minutes above 0"),
        (Plan(reward="success", options="--seed '1"), "no closing quotation"),
        (Plan(reward="judge", judge="nobody"), "nobody"),
        (Plan(reward="judge", judge="far", budget=0), "at least one call"),
        (Plan(method="sl"), "Give the path of a corpus"),
        (Plan(method="sl", corpus="/no/such.zip"), "no corpus at"),
    ],
)
def test_a_plan_that_could_only_fail_is_refused(jobs, no_runner, plan, message):
    with pytest.raises(LusterError, match=message):
        plans.start(open_store(), plan)
    assert jobs.all() == []


@pytest.mark.parametrize(
    "plan",
    [
        *(Plan(reward=reward) for reward in plans.REWARDS),
        Plan(method="dpo", reward="judge"),
        Plan(method="sl", parent="", corpus="."),
        Plan(method="sl", corrections=True),
    ],
)
def test_the_trainers_accept_every_plan_and_no_option_undoes_the_form(plan):
    module, *arguments = plans.command(
        replace(plan, minutes=2, judge="far", budget=7, options="--minutes 9 --seed 4")
    )
    trainer = import_module(module).main
    with closing(trainer.make_context(module, [*arguments, "--name=new"])) as context:
        assert (context.params["minutes"], context.params["seed"]) == (2, 4)
        assert plan.source != "judge" or context.params["budget"] == 7


def test_the_command_queues_a_trainers_own_options(jobs, no_runner):
    assert luster_jobs("add", "rl", "--reward", "success", "--name", "one", "--seed=2").exit_code == 0
    assert jobs.find("one").command == ["trainers.rl", "--reward", "success", "--seed=2"]
    assert "A job called ONE exists" in luster_jobs("add", "sl", "--name", "ONE").output
    luster_jobs("add", "sl")
    for action in ("stop", "resume"):
        assert luster_jobs(action, "one").exit_code == 0
    assert [job.name for job in jobs.all()] == ["luster-sl-1", "one"]
    assert "no job called 'two'" in luster_jobs("stop", "two").output
