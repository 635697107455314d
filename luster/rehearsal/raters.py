"""A scripted rater, who takes a study over HTTP as its page does, and notes what the app acknowledged."""

import threading
import time
from random import Random
from typing import Any, NamedTuple

import httpx

from feedback_db.records import Json
from luster.corpus.scripted import scripted_dialogue
from luster.rehearsal.processes import App
from luster.types import LusterError
from luster.world.venues import load_venues

_PATIENCE_SECONDS = 600  # for one request, or for one pair of replies
_RETRY_SECONDS = 1.0


class Line(NamedTuple):
    thinking: float  # seconds, before it is sent
    text: str


class Wait(NamedTuple):
    """From the first try at sending a message until both replies were whole."""

    began: float
    ended: float


class Entry(NamedTuple):
    """A message or a label, in a form that both a rater and the database can give."""

    step: int
    round: int | None
    kind: str  # "message", or a kind of label
    side: str | None
    value: str


def script(rng: Random, comparisons: int, messages: int, thinking: float) -> list[list[Line]]:
    """Each conversation is the user's side of scripted dialogues, so it does not react to the replies."""
    conversations = []
    for _ in range(comparisons):
        texts: list[str] = []
        while len(texts) < messages:
            texts += [exchange.user for exchange in scripted_dialogue(load_venues(), rng).exchanges]
        conversations.append([Line(thinking * rng.uniform(0.5, 1.5), text) for text in texts[:messages]])
    return conversations


class Rater(threading.Thread):
    def __init__(self, app: App, path: str, participant: str, conversations: list[list[Line]]) -> None:
        super().__init__(daemon=True)
        self.participant, self.conversations = participant, conversations
        self.acknowledged: list[Entry] = []
        self.waits: list[Wait] = []
        self.error = self.code = ""
        self.is_waiting = False
        self._app, self._path, self._rng = app, path, Random(participant)
        # Loopback needs no certificates, which take a moment to load.
        self._client = httpx.Client(timeout=_PATIENCE_SECONDS, trust_env=False, verify=False)

    def run(self) -> None:
        try:
            with self._client:
                self._take_part()
        except Exception as error:
            self.error = f"{self.participant}: {str(error) or type(error).__name__}"

    def _take_part(self) -> None:
        self._request("")
        self._call("/consent", participant=self.participant)
        state = self._call("/start")
        for lines in self.conversations:
            step = state["step"]
            for number, line in enumerate(lines):
                time.sleep(line.thinking)
                state = self._say(state, number, line.text)
                if state["voting"] is not None:
                    choice = self._rng.choice(("a", "b", "tie", "both_bad"))
                    state = self._call("/vote", step=step, round=state["voting"], choice=choice)
                    self.acknowledged.append(Entry(step, number, "preference", None, choice))
            answers = {asked["name"]: self._rng.choice(asked["options"]) for asked in state["questions"]}
            state = self._call("/answers", step=step, answers=answers)
            for name, value in answers.items():
                kind, _, side = name.partition("-")
                self.acknowledged.append(Entry(step, None, kind, side or None, str(value)))
        self.code = state["code"] if state["stage"] == "done" else ""

    def _say(self, state: Json, number: int, text: str) -> Json:
        began, step = time.monotonic(), state["step"]
        self.is_waiting = True
        state = self._call("/message", step=step, sent=state["sent"], text=text, to="both")
        self.acknowledged.append(Entry(step, number, "message", None, text))
        while state["waiting"]:
            if time.monotonic() - began > _PATIENCE_SECONDS:
                raise LusterError(f"No reply came in {_PATIENCE_SECONDS} seconds.")
            state = self._request("/state?wait=1").json()
        if state["step"] != step or len(state["rounds"][-1]["replies"]) != 2:
            raise LusterError("A system failed, and the comparison was void.")
        self.is_waiting = False
        self.waits.append(Wait(began, time.monotonic()))
        return state

    def _call(self, action: str, **fields: Any) -> Json:
        return self._request(action, fields).json()

    def _request(self, action: str, fields: Json | None = None) -> httpx.Response:
        """Only the outage excuses a failure. The request is then repeated, even if it had got through."""
        url = self._app.url + self._path + action
        while True:
            began = time.monotonic()
            try:
                response = self._client.request("GET" if fields is None else "POST", url, json=fields)
            except httpx.TransportError:
                if not self._app.was_down(began, time.monotonic()):
                    raise
                time.sleep(_RETRY_SECONDS)
                continue
            if response.status_code != 200:
                raise LusterError(f"{action or 'The page'} gave {response.status_code}: {response.text:.200}")
            return response
