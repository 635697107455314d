"""A ConvLab system agent that talks to `luster serve`.

Copy this one file into your ConvLab environment. It needs Python 3.8 or later, and nothing else.

    agent = LusterAgent("luster-base-emotion")
    session = BiSession(agent, user_agent, evaluator=MultiWozEvaluator())
"""

from __future__ import annotations

import json
import os
import re
from copy import deepcopy
from types import SimpleNamespace
from typing import Any
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener


class LusterAgent:
    """Text in, and text out. With `return_semantic_acts` the acts come out, for a user with no NLU.

    `options` go into each request: `paper_mode=True`, `repair=False`, `temperature=0.9`, `seed=1`.
    """

    def __init__(
        self,
        system: str,
        url: str = "http://127.0.0.1:8765/v1",
        key: str | None = None,
        return_semantic_acts: bool = False,
        timeout: float = 600,
        **options: Any,
    ) -> None:
        self.name, self.return_semantic_acts = "sys", return_semantic_acts
        self._url, self._timeout = url.rstrip("/"), timeout
        self._key = key or os.environ.get("LUSTER_SERVE_KEY", "").strip()
        # In ConvLab's world no booking slot is ever taken.
        self._options = {"model": system, "refusals": False, **options}
        self._ontology = self._request("ontology")
        # ConvLab's evaluation loops look at these parts of a pipeline agent. An `nlg` tells them it writes.
        self.nlg, self.dst = SimpleNamespace(), SimpleNamespace()
        self.agent_saves: list[dict[str, Any]] = []
        self.init_session()

    def init_session(self, **_: Any) -> None:
        self.turn: dict[str, Any] = {}  # the last one, with its emotion and conduct
        self._messages: list[dict[str, Any]] = []
        self.dst.state = {
            "belief_state": self._belief_state({}),
            "user_action": [],
            "system_action": [],
            "booked": {},
            "request_state": {},
            "terminated": False,
            "history": [],
        }

    def response(self, observation: str) -> str | list[list[str]]:
        if not isinstance(observation, str):
            raise TypeError("LusterAgent reads text, so the user agent needs an NLG.")
        # A simulated user sometimes has nothing to say, and the server takes no empty message.
        asked = {"role": "user", "content": observation.strip() or "..."}
        answer = self._request("chat/completions", {**self._options, "messages": [*self._messages, asked]})
        message = answer["choices"][0]["message"]
        self._messages += [asked, message]  # its `turn` goes back with it, and so the server may restart
        self.turn = message["turn"]
        self.agent_saves.append(self.turn)

        text, acts, state = self._with_row_numbers(message["content"]), self._acts(), self.dst.state
        state.update(belief_state=self._belief_state(self.turn["state"] or {}), system_action=acts)
        state["history"] += [["user", observation], [self.name, text]]
        state["booked"].update({act[1]: [{act[2]: act[3]}] for act in acts if act[0] == "book"})
        return deepcopy(acts) if self.return_semantic_acts else text

    def get_in_da(self) -> None:
        """The systems track a state, and do not name the user's acts."""

    def get_out_da(self) -> list[list[str]]:
        return deepcopy(self.dst.state["system_action"])

    def is_terminated(self) -> None:
        """Ending the dialogue is the user's choice."""

    def get_reward(self) -> None:
        """The user or the evaluator gives it."""

    def state_return(self) -> dict[str, Any]:
        return deepcopy({"history": self._messages, "dst_state": self.dst.state})

    def state_replace(self, agent_state: dict[str, Any]) -> None:
        self._messages, self.dst.state = deepcopy((agent_state["history"], agent_state["dst_state"]))

    def _belief_state(self, tracked: dict[str, dict[str, str]]) -> dict[str, dict[str, str]]:
        """Empty slots too: the evaluator passes any booking of a state that has no booking slots."""
        return {
            name: {slot: tracked.get(name, {}).get(slot, "") for slot in domain["slots"]}
            for name, domain in self._ontology.items()
        }

    def _with_row_numbers(self, text: str) -> str:
        """ConvLab's evaluator reads a reference as the booked entity's row in its database, in 8 digits."""
        for message in self._messages:
            booking = message.get("turn", {}).get("booking")
            if booking and not self._ontology[booking["domain"]]["dispatched"]:
                text = re.sub(
                    re.escape(booking["reference"]), booking["entity"]["id"].zfill(8), text, flags=re.I
                )
        return text

    def _acts(self) -> list[list[str]]:
        """In lower case, like ConvLab's database. The evaluator wants `book` and its reference together."""
        acts = [[*act[:3], self._with_row_numbers(act[3]).lower()] for act in self.turn["actions"] or ()]
        booking = self.turn["booking"]
        acts = [act for act in acts if act[0] != "book"]
        if booking:
            domain = booking["domain"]
            acts.append(["book", domain, "", ""])
            if not self._ontology[domain]["dispatched"]:
                acts = [act for act in acts if act[:3] != ["inform", domain, "ref"]]
                acts.append(["inform", domain, "ref", self._with_row_numbers(booking["reference"])])
        return acts

    def _request(self, path: str, body: dict[str, Any] | None = None) -> Any:
        headers = {"Content-Type": "application/json", "Authorization": f"Bearer {self._key}"}
        request = Request(f"{self._url}/{path}", json.dumps(body).encode() if body else None, headers)
        try:
            # A campus proxy from the environment could not reach this machine's loopback.
            with build_opener(ProxyHandler({})).open(request, timeout=self._timeout) as answer:
                return json.load(answer)
        except HTTPError as error:
            raise RuntimeError(f"{self._url} answered {error.code}: {error.read().decode()}") from None
        except OSError as error:
            raise RuntimeError(
                f"{self._url} cannot be reached ({error}). Is `luster serve` running?"
            ) from None
