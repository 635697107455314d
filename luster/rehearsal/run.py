"""The course of a rehearsal."""

import time
from collections.abc import Callable, Sequence
from random import Random
from statistics import fmean
from typing import Literal, NamedTuple

from tqdm import tqdm

from feedback_db import Comparison, Store
from feedback_db.jobs import Jobs
from feedback_db.records import Json
from feedback_db.studies import Studies
from luster.feedback import open_store
from luster.model.checkpoints import Checkpoint, find_checkpoint
from luster.rehearsal import report
from luster.rehearsal.processes import App, Trainer, temporary_home
from luster.rehearsal.raters import Rater, script
from luster.study import design
from luster.study.settings import checked
from luster.types import LusterError

_WATCH_SECONDS = 0.05


class Plan(NamedTuple):
    systems: tuple[str, str]
    mode: Literal["pick", "two_chats"]
    raters: int
    comparisons: int  # for each rater
    messages: int  # in each comparison
    thinking: float  # the mean number of seconds before each message
    baseline_replies: int  # of each system
    seed: int


def rehearse(plan: Plan, say: Callable[[str], None]) -> report.Report:
    checkpoints = [find_checkpoint(name) for name in plan.systems]
    if other := next((found for found in checkpoints if found.kind != "luster"), None):
        raise LusterError(f"{other.name} is of the kind {other.kind}. The baseline needs the kind luster.")
    with temporary_home(checkpoints) as end_processes:
        store = open_store()
        studies = Studies(store)
        paths = _open_study(store, "rehearsal", plan), _open_study(store, "warm-up", _warm_up(plan))
        say("Starting the app and a trainer")
        trainer, app = Trainer(Jobs(store), plan.systems[0]), App()
        raters, [first] = (
            _raters(app, paths[0], "rater", plan),
            _raters(app, paths[1], "first", _warm_up(plan)),
        )
        first.run()  # a study's raters come to an app that has its models loaded
        if first.error:
            raise LusterError(f"The app could not serve one rater. {first.error}")
        while not trainer.is_running():
            time.sleep(_WATCH_SECONDS)
        _hold_study(app, trainer, raters, plan.raters * plan.comparisons * plan.messages)
        checks = [
            report.check_storage(studies, "rehearsal", raters),
            *report.check_raters(studies, "rehearsal", raters),
            report.check_trainer(trainer),
        ]
        end_processes()
        if any(rater.error for rater in raters):  # it was not the planned load, so its times say nothing
            return report.Report(checks, {})
        say("Timing generate on the same conversations")
        comparisons = [comparison for _, comparison in report.comparisons_of(studies, "rehearsal")]
        figures = report.wait_figures(app, raters) | _baseline(plan, checkpoints, comparisons, raters)
        return report.Report([*checks, report.check_speed(figures)], figures)


def _warm_up(plan: Plan) -> Plan:
    return plan._replace(raters=1, comparisons=1, messages=1, thinking=0)


def _open_study(store: Store, name: str, plan: Plan) -> str:
    fields = {"name": name, "systems": list(plan.systems), "mode": plan.mode, "seed": plan.seed}
    sizes = {"raters": plan.raters, "comparisons": plan.comparisons, "min_messages": plan.messages}
    design.create(store, checked(fields | sizes | {"goal_set": "development"}))
    return design.open_study(store, name).path


def _raters(app: App, path: str, stem: str, plan: Plan) -> list[Rater]:
    rng = Random(f"{stem}-{plan.seed}")
    return [
        Rater(app, path, f"{stem}{number}", script(rng, plan.comparisons, plan.messages, plan.thinking))
        for number in range(plan.raters)
    ]


def _hold_study(app: App, trainer: Trainer, raters: Sequence[Rater], messages: int) -> None:
    """The app is killed once half of the messages are answered, at a moment when another is not yet."""
    for rater in raters:
        rater.start()
    killed = False
    with tqdm(total=messages, desc="Raters", unit=" messages", mininterval=1) as bar:
        while any(rater.is_alive() for rater in raters):
            bar.update(sum(len(rater.waits) for rater in raters) - bar.n)
            if not killed and bar.n >= messages // 2 and any(rater.is_waiting for rater in raters):
                bar.set_description("Raters, after SIGKILL")
                app.crash()
                killed = True
            app.require_alive()
            trainer.watch()
            time.sleep(_WATCH_SECONDS)
    if not killed and not any(rater.error for rater in raters):
        raise LusterError("The raters finished before the app could be killed. Give them more messages.")


def _baseline(
    plan: Plan, checkpoints: Sequence[Checkpoint], comparisons: Sequence[Comparison], raters: Sequence[Rater]
) -> Json:
    from luster.rehearsal.baseline import reply_seconds, waits_in_turn  # imports torch

    a, b = (reply_seconds(checkpoint, comparisons, plan.baseline_replies) for checkpoint in checkpoints)
    thinking = [[line.thinking for lines in rater.conversations for line in lines] for rater in raters]
    waits = waits_in_turn(thinking, list(map(sum, zip(a, b, strict=True))))
    return {
        "baseline_replies_timed": len(a + b),
        "baseline_reply_seconds": fmean(a + b),
        "baseline_median_seconds": report.percentile(waits, 50),
        "baseline_p95_seconds": report.percentile(waits, 95),
    }
