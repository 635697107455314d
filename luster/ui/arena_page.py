"""The Arena page: a person talks to two systems, and rates them."""

from collections.abc import Sequence
from typing import Any

import gradio as gr

from feedback_db import Side
from luster.arena.chats import Setup
from luster.ui.rendering import MODES
from luster.ui.workspace import Values, Visit, Workspace

_TASKS = {True: "Goal card", False: "Free chat"}


class ArenaPage(Workspace):
    path = "/"
    simulated = False
    placeholder = "Write a message"
    restart_label = "New conversation"

    def lay_out_setup(self) -> list[Any]:
        modes = [(title, mode) for mode, title in MODES.items()]
        self.mode = gr.Radio(modes, value=Setup().mode, label="Compare by")
        self.task = gr.Radio(list(_TASKS.values()), value=_TASKS[Setup().with_goal], label="Task")
        return [self.mode, self.task]

    def chosen_setup(self, values: Values) -> Setup:
        with_goal = values[self.task] == _TASKS[True]
        return Setup(values[self.system_a], values[self.system_b], values[self.mode], with_goal)

    def draw_setup(self, setup: Setup) -> Values:
        return super().draw_setup(setup) | {self.mode: setup.mode, self.task: _TASKS[setup.with_goal]}

    def send(self, visit: Visit, text: str, to: Sequence[Side]) -> None:
        self.arena.chats.send(visit.author, visit.chat, text, to)


build = ArenaPage
