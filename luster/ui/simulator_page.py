"""The Simulator page: the simulated user talks to two systems while a person watches, and may take over."""

from collections.abc import Sequence
from typing import Any

import gradio as gr

from feedback_db import Side
from luster.arena.arena import Arena, View
from luster.arena.chats import Setup
from luster.arena.simulations import simulated_setup
from luster.ui.workspace import Values, Visit, Workspace


class SimulatorPage(Workspace):
    path = "/simulator"
    simulated = True
    placeholder = "Write a message to take over"
    restart_label = "New goal"

    def __init__(self, arena: Arena, blocks: gr.Blocks) -> None:
        super().__init__(arena, blocks)
        simulations = arena.simulations
        self.on([self.step.click], lambda visit: simulations.step(visit.author, visit.chat))
        self.on([self.run.click], lambda visit: simulations.run(visit.author, visit.chat))
        self.on([self.pause.click], lambda visit: simulations.pause(visit.author, visit.chat))

    def lay_out_controls(self) -> list[Any]:
        with gr.Row(elem_id="playback"):
            self.step = gr.Button("Step", variant="primary")
            self.run = gr.Button("Run to the end")
            self.pause = gr.Button("Pause", interactive=False)
        return [self.step, self.run, self.pause]

    def chosen_setup(self, values: Values) -> Setup:
        return simulated_setup(values[self.system_a], values[self.system_b])

    def draw(self, view: View) -> Values:
        # Not greyed while a reply is written, which would take the keyboard's focus off Step.
        playable = "simulator" in view.speakers.values() and not view.run.going
        enabled = {self.step: playable, self.run: playable, self.pause: view.run.going}
        return super().draw(view) | {button: gr.update(interactive=on) for button, on in enabled.items()}

    def send(self, visit: Visit, text: str, to: Sequence[Side]) -> None:
        self.arena.simulations.take_over(visit.author, visit.chat, text, to)


build = SimulatorPage
