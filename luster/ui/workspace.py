"""What both chat pages are made of: the transcript, the side panels, and the handlers behind them."""

import asyncio
import re
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

import gradio as gr

from feedback_db import Author, Comparison, Side, StoreError
from luster.arena.answering import SIDES
from luster.arena.arena import Arena, View
from luster.arena.chats import DEFAULT_PAIR, Setup, setup_of
from luster.arena.problems import EXPECTED
from luster.ui.cookies import BROWSER_COOKIE
from luster.ui.parts import EVENT_OPTIONS, masthead, panel, warn
from luster.ui.rendering import render

_RECIPIENTS: dict[str, Sequence[Side]] = {"Both": SIDES, "A": ("a",), "B": ("b",)}
_CONTROLS = files(__package__).joinpath("controls.js").read_text("utf-8")
_FRAME_SECONDS = 0.06
_BUSY_POLL_SECONDS, _IDLE_POLL_SECONDS = 0.7, 3.0

Values = dict[Any, Any]  # by component


@dataclass
class Visit:
    """One event from one tab."""

    author: Author
    chat: int  # the comparison on the tab; 0 until it has one
    values: Values
    clicked: gr.EventData
    opened: bool = False  # whether the action put `chat` on the tab
    sent: bool = False


class Workspace(ABC):
    path: str
    simulated: bool
    placeholder: str
    restart_label: str

    def __init__(self, arena: Arena, blocks: gr.Blocks) -> None:
        self.arena = arena
        self._newest: dict[str, Visit] = {}  # by tab: the one event that may draw on it
        self._lay_out()
        self._listen(blocks)

    @abstractmethod
    def chosen_setup(self, values: Values) -> Setup:
        """What the controls of the top bar ask for."""

    @abstractmethod
    def send(self, visit: Visit, text: str, to: Sequence[Side]) -> None: ...

    def lay_out_setup(self) -> list[Any]:
        """Add the page's controls to the top bar, and return them."""
        return []

    def lay_out_controls(self) -> list[Any]:
        """Add the page's controls above the message box, and return them."""
        return []

    def draw_setup(self, setup: Setup) -> Values:
        names = self.arena.loader.names()
        return {
            self.system_a: gr.update(value=setup.system_a, choices=names),
            self.system_b: gr.update(value=setup.system_b, choices=names),
            self.to: gr.update(value="Both", visible=setup.mode == "two_chats"),
        }

    def draw(self, view: View) -> Values:
        return {
            self.chat: view.comparison.id,
            **{part: render(part.elem_id, view=view, current=self.path) for part in self._panels},
        }

    def _lay_out(self) -> None:
        names = self.arena.loader.names()
        self.timer = gr.Timer(_BUSY_POLL_SECONDS)
        self.chat = gr.Number(0, precision=0, visible=False)
        self.offered = gr.Textbox(" ".join(names), visible=False)  # the names in this tab's lists
        header = masthead(self.path, _CONTROLS)
        with gr.Row(elem_id="setup"):
            self.system_a, self.system_b = (
                gr.Dropdown(names, value=name, label=f"System {side.upper()}", elem_classes=f"side-{side}")
                for side, name in zip(SIDES, DEFAULT_PAIR, strict=True)
            )
            self.setup = [self.system_a, self.system_b, *self.lay_out_setup()]
            self.restart = gr.Button(self.restart_label, elem_id="restart")
        self.loading = _panel("loading")
        with gr.Row(elem_id="workspace"):
            with gr.Column(elem_id="chat"):
                self.transcript = _panel("transcript", render("waiting"))
                self.controls = self.lay_out_controls()
                with gr.Row(elem_id="composer"):
                    self.message = _text_box("Message", self.placeholder)
                    self.to = gr.Radio(
                        list(_RECIPIENTS), value="Both", label="To", visible=False, elem_id="to"
                    )
                    self.send_button = gr.Button("Send", variant="primary", elem_id="send")
            with gr.Column(elem_id="aside"):
                goal = _panel("goal")
                with gr.Column(elem_id="verdict"):
                    self.overall = _panel("overall")
                    self.comment = _text_box("Comment", "Add a comment")
                    commented = _panel("commented")
                training = _panel("training")
                self.history = _panel("history")
        self._panels = [header, self.transcript, goal, self.overall, commented, training]

    def _listen(self, blocks: gr.Blocks) -> None:
        self.on([blocks.load], lambda visit: None)
        self.on([self.history.reopen], lambda visit: self._open(visit, int(visit.clicked.chat)))
        self.on([self.restart.click], self._restart, self.setup, "once")
        self.on([control.input for control in self.setup], self._change_setup, self.setup, "always_last")
        self.on([self.message.submit, self.send_button.click], self._send, [self.message, self.to])
        self.on([self.transcript.retry, self.loading.retry], self._retry)
        self.on([self.transcript.rate, self.overall.rate], self._rate)
        self.on([self.transcript.prefer, self.overall.prefer], self._prefer)
        self.on([self.comment.submit], self._comment, [self.comment])
        self.on([self.comment.blur], self._leave_comment, [self.comment])
        lists = [self.offered, self.system_a, self.system_b]
        outputs = [self.loading, self.timer, *lists]
        gr.on([blocks.load, self.timer.tick], self._poll, lists, outputs, preprocess=False, **EVENT_OPTIONS)

    def on(
        self,
        triggers: list[Any],
        action: Callable[[Visit], object],
        inputs: Sequence[Any] = (),
        trigger_mode: str = "multiple",
    ) -> None:
        """Do the action as the browser's rater, then show what the store holds until all is quiet."""

        async def handle(values: Values, request: gr.Request, clicked: gr.EventData) -> AsyncIterator[Values]:
            tab = request.session_hash
            visit = self._newest[tab] = Visit(Author(""), int(values[self.chat] or 0), values, clicked)
            try:
                await asyncio.to_thread(self._act, action, visit, request)
                async for frame in self._frames(visit, lambda: self._newest.get(tab) is visit):
                    yield frame or gr.skip()
            except Exception as error:
                warn(error)
                yield gr.skip()
            finally:
                if self._newest.get(tab) is visit:
                    del self._newest[tab]

        outputs = [self.chat, self.message, self.to, self.comment, self.history]
        outputs += [*self._panels, *self.setup, *self.controls]
        for listen in triggers:  # `gr.on` cannot take a panel's own events
            listen(handle, {self.chat, *inputs}, outputs, trigger_mode=trigger_mode, **EVENT_OPTIONS)

    def _act(self, action: Callable[[Visit], object], visit: Visit, request: gr.Request) -> None:
        visit.author = self.arena.store.sign_in(request.cookies.get(BROWSER_COOKIE, ""))
        try:
            if not visit.chat:  # the page has just loaded, or is still waiting for its first goal
                self._arrive(visit, dict(request.query_params))
            action(visit)
        except Exception as error:
            warn(error)  # and go on, because this event has taken over the drawing of any streaming reply

    async def _frames(self, visit: Visit, newest: Callable[[], bool]) -> AsyncIterator[Values]:
        yield {self.message: ""} if visit.sent else {}
        first = True
        while visit.chat and newest():
            view, frame = await asyncio.to_thread(self._frame, visit, first)
            if newest():
                yield frame
            if not view.busy:
                return
            first = False
            while newest() and self.arena.unchanged(view):
                await asyncio.sleep(_FRAME_SECONDS)

    def _frame(self, visit: Visit, first: bool) -> tuple[View, Values]:
        view = self.arena.view(visit.author, visit.chat)
        comparison, frame = view.comparison, self.draw(view)
        if first and visit.opened:
            frame |= self.draw_setup(setup_of(comparison)) | {self.comment: comparison.value("comment") or ""}
        if first and (visit.opened or len(view.rounds) == 1):
            begun = [found for found in self._recent(visit) if found.messages]
            frame[self.history] = render("history", comparisons=begun, current=comparison.id)
        return view, frame

    def _recent(self, visit: Visit) -> list[Comparison]:
        return self.arena.chats.recent(visit.author, self.simulated)

    def _arrive(self, visit: Visit, query: dict[str, str]) -> None:
        """Open the conversation or the pair that the address names, or else the newest, or else a new one."""
        setup = self.chosen_setup({control: control.value for control in self.setup})
        try:
            if re.fullmatch(r"[0-9]{1,15}", query.get("chat", "")):
                return self._open(visit, int(query["chat"]))
            if "a" in query and "b" in query:
                pair = setup._replace(system_a=query["a"], system_b=query["b"])
                return self._open(visit, self.arena.chats.blank(visit.author, pair))
        except EXPECTED as error:
            warn(error)
        if recent := self._recent(visit):
            return self._open(visit, recent[0].id)
        self.arena.loader.preload(*DEFAULT_PAIR)  # which shows progress, if the goal needs a download
        self._open(visit, self.arena.chats.blank(visit.author, setup))

    def _open(self, visit: Visit, chat: int) -> None:
        if bool(setup_of(self.arena.store.comparison(visit.author, chat)).simulator) != self.simulated:
            raise StoreError("That conversation belongs to the other page.")
        self.arena.chats.resume(visit.author, chat)
        visit.chat, visit.opened = chat, True

    def _restart(self, visit: Visit) -> None:
        self._open(visit, self.arena.chats.start(visit.author, self.chosen_setup(visit.values)))

    def _change_setup(self, visit: Visit) -> None:
        setup = self.chosen_setup(visit.values)
        # A list also reports "input" when it only loses the focus.
        if setup != setup_of(self.arena.store.comparison(visit.author, visit.chat)):
            self._open(visit, self.arena.chats.blank(visit.author, setup))

    def _retry(self, visit: Visit) -> None:
        self.arena.chats.resume(visit.author, visit.chat)

    def _send(self, visit: Visit) -> None:
        self.send(visit, visit.values[self.message] or "", _RECIPIENTS[visit.values[self.to]])
        visit.sent = True

    def _rate(self, visit: Visit) -> None:
        clicked, store = visit.clicked, self.arena.store
        if clicked.message:
            store.rate_reply(visit.author, int(clicked.message), clicked.side, clicked.score)
        else:
            store.rate_dialogue(visit.author, visit.chat, clicked.side, clicked.score)

    def _prefer(self, visit: Visit) -> None:
        if visit.clicked.message:
            self.arena.chats.vote(visit.author, int(visit.clicked.message), visit.clicked.choice)
        else:
            self.arena.store.prefer_overall(visit.author, visit.chat, visit.clicked.choice)

    def _comment(self, visit: Visit) -> None:
        self.arena.store.comment(visit.author, visit.chat, visit.values[self.comment] or "")

    def _leave_comment(self, visit: Visit) -> None:
        saved = self.arena.store.comparison(visit.author, visit.chat).value("comment")
        # An empty box may only be a second tab's, so it erases nothing.
        if (visit.values[self.comment] or "").strip() not in ("", saved):
            self._comment(visit)

    def _poll(self, offered: str, system_a: str, system_b: str) -> Values:
        """What is the same for every browser: loading progress, and the systems on offer."""
        names, progress = self.arena.loader.names(), self.arena.loader.progress(system_a, system_b)
        frame = {
            self.loading: render("loading", progress=progress),
            self.timer: _BUSY_POLL_SECONDS if progress.activity else _IDLE_POLL_SECONDS,
        }
        if offered != " ".join(names):
            frame[self.offered] = " ".join(names)
            frame |= {choice: gr.update(choices=names) for choice in (self.system_a, self.system_b)}
        return frame


def _panel(name: str, content: str = "") -> gr.HTML:
    return panel(name, content, ("rate", "prefer", "retry", "reopen"), _CONTROLS)


def _text_box(label: str, placeholder: str) -> gr.Textbox:
    return gr.Textbox(
        label=label, placeholder=placeholder, container=False, max_lines=6, elem_id=label.lower()
    )
