"""The Training page: a form that queues a run, the queue, and one job in detail."""

from collections.abc import Callable
from dataclasses import fields
from typing import Any

import gradio as gr

from feedback_db.jobs import Jobs
from luster.arena.arena import Arena
from luster.jobs import plans, queue
from luster.jobs.plans import Plan
from luster.jobs.status import measure_cells, statuses
from luster.judges import judge_names
from luster.model.checkpoints import checkpoint_names
from luster.types import LusterError
from luster.ui.curves import curves_of
from luster.ui.parts import on, panel, tell
from luster.ui.rendering import render

_POLL_SECONDS = 1.5

Values = dict[Any, Any]  # by component


def start(arena: Arena) -> None:
    queue.keep_awake(Jobs(arena.store))


def build(arena: Arena, blocks: gr.Blocks) -> None:
    TrainingPage(arena).listen(blocks)


class TrainingPage:
    def __init__(self, arena: Arena) -> None:
        self.store, self.jobs = arena.store, Jobs(arena.store)
        self.chosen = gr.State("")  # the job in detail; empty for the first in the list
        self.offered = gr.State([])  # what this tab's form was last told: checkpoints, judges, labels
        self.timer = gr.Timer(_POLL_SECONDS)
        self.guide = panel("guide", events=["begin"])
        with gr.Row(elem_id="desk"):
            with gr.Column(elem_id="plan"):
                self._lay_out_form()
            with gr.Column(elem_id="runs"):
                self.queue = panel("queue", events=["open", "halt", "resume"])
                self.detail = panel("job", events=["remove"])

    def _lay_out_form(self) -> None:
        usual = Plan()
        panel("plan-title", "<h2>A new run</h2>")
        self.method = gr.Radio(_choices(plans.METHODS), value=usual.method, label="Method")
        self.reward = gr.Dropdown(_choices(plans.REWARDS), value=usual.reward, label="Reward")
        # The lists are filled in when the page loads, and `plans` checks what is chosen from them.
        self.judge = gr.Dropdown([], value=usual.judge, label="Judge", allow_custom_value=True, visible=False)
        with gr.Row(visible=False) as self.spending:
            self.shots = gr.Number(usual.shots, label="Examples shown", precision=0, min_width=80)
            self.budget = gr.Number(usual.budget, label="Budget, in calls", precision=0, min_width=80)
        self.parent = gr.Dropdown([], value=usual.parent, label="Start from", allow_custom_value=True)
        self.corpus = gr.Textbox(
            label="Corpus", placeholder="Its path on this machine", max_lines=1, visible=False
        )
        self.corrections = gr.Checkbox(label="Learn raters' corrections", visible=False)
        with gr.Row():
            self.name = gr.Textbox(label="Name", placeholder="Automatic", max_lines=1, min_width=80, scale=2)
            self.minutes = gr.Number(usual.minutes, label="Minutes", min_width=80, scale=1)
        self.options = gr.Textbox(label="Other options", placeholder="--seed 1 --rank 16", max_lines=1)
        self.outlook = panel("outlook")
        self.submit = gr.Button("Start", variant="primary", elem_id="start")
        self.form = {entry.name: getattr(self, entry.name) for entry in fields(Plan)}

    def listen(self, blocks: gr.Blocks) -> None:
        form, drawn = set(self.form.values()), [self.chosen, self.guide, self.queue, self.detail]
        lists = [self.offered, self.parent, self.judge]
        # The clock leaves `chosen` alone, or a tick that began before a click would undo it.
        on([blocks.load, self.timer.tick], self._draw, [self.chosen], drawn[1:])
        on([blocks.load, self.timer.tick], self._offer, [self.offered], lists)
        telling = (self.offered, self.method, self.reward, self.judge, self.shots, self.budget)
        shaped = [self.reward, self.judge, self.spending, self.corpus, self.corrections, self.outlook]
        triggers = [control.change for control in telling]
        on(triggers, self._shape_form, form, shaped, trigger_mode="always_last")
        on([self.submit.click], self._submit, form, [*drawn, self.name])
        on([self.guide.begin], self._begin, outputs=drawn)
        on([self.queue.open], self._acting(queue.find_job), outputs=drawn)
        on([self.queue.halt], self._acting(queue.stop), outputs=drawn)
        on([self.queue.resume], self._acting(queue.resume), outputs=drawn)
        on([self.detail.remove], self._acting(queue.remove), outputs=drawn)

    def _plan(self, values: Values) -> Plan:
        """A box that was emptied gives None."""
        usual, given = Plan(), {name: values[control] for name, control in self.form.items()}
        return Plan(**{name: value or type(getattr(usual, name))() for name, value in given.items()})

    def _shape_form(self, values: Values) -> Values:
        plan = self._plan(values)
        try:
            outlook = render("jobs/outlook", words=plans.describe(self.store, plan), possible=True)
        except LusterError as error:
            outlook = render("jobs/outlook", words=str(error), possible=False)
        shown = {
            self.reward: plan.method == "ppo",
            self.judge: plan.source == "judge",
            self.spending: plan.spends,
            self.corpus: plan.reads_corpus,
            self.corrections: plan.source == "sl",
        }
        return {part: gr.update(visible=wanted) for part, wanted in shown.items()} | {self.outlook: outlook}

    def _offer(self, offered: list[Any]) -> Values:
        checkpoints, judges = checkpoint_names(), judge_names()
        if (now := [checkpoints, judges, plans.label_count(self.store)]) == offered:
            return gr.skip()
        parents = [*((name, name) for name in checkpoints), ("The backbone (supervised only)", "")]
        return {
            self.offered: now,
            self.parent: gr.update(choices=parents),
            self.judge: gr.update(choices=judges),
        }

    def _submit(self, values: Values) -> Values:
        name = plans.start(self.store, self._plan(values))
        tell(f"{name} is queued. It goes on if you close this page or the app.")
        return self._show(name) | {self.name: ""}

    def _begin(self) -> Values:
        return self._show(plans.start_first(self.store))

    def _acting(self, action: Callable[[Jobs, str], object]) -> Callable[[gr.EventData], Values]:
        def act(clicked: gr.EventData) -> Values:
            action(self.jobs, clicked.job)
            return self._show(clicked.job)

        return act

    def _show(self, name: str) -> Values:
        return self._draw(name) | {self.chosen: name}

    def _draw(self, chosen: str) -> Values:
        listed = statuses(self.jobs)
        by_name = {status.job.name: status for status in listed}
        shown = by_name.get(chosen) or next(iter(listed), None)
        drawn = {
            self.queue: render("jobs/queue", statuses=listed, shown=shown),
            self.guide: "",
            self.detail: "",
        }
        if set(by_name) <= {plans.FIRST_NAME}:
            first, labels = by_name.get(plans.FIRST_NAME), plans.label_count(self.store)
            drawn[self.guide] = render("jobs/guide", first=first, labels=labels, plan=plans.FIRST_PLAN)
        if shown:
            curves = curves_of(self.jobs.curves(shown.job))
            drawn[self.detail] = render("jobs/job", status=shown, curves=curves, cells=measure_cells)
        return drawn


def _choices(titles: dict[str, str]) -> list[tuple[str, str]]:
    return [(title, value) for value, title in titles.items()]
