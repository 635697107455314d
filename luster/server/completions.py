"""Chat Completions requests, answered by a System. The message of an answer also has the `turn`."""

import hashlib
import json
import secrets
import threading
import time
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, Literal

from pydantic import Field

from luster.foreign import Chat, Said, conversation_from
from luster.types import EXPLORING, Conversation, LusterError, Sampling, System, Turn, Update

Json = dict[str, Any]
_REMEMBERED_TURNS = 100_000


class Request(Chat):
    """Other fields are ignored. The last three are ours."""

    model: str
    stream: bool | None = None
    temperature: float | None = Field(None, ge=0, le=2)
    seed: int | None = Field(None, ge=-(2**63), lt=2**63)
    n: Literal[1] | None = None
    repair: bool = True
    paper_mode: bool = False
    refusals: bool = True

    def sampling(self) -> Sampling:
        words = self.temperature or 0
        return Sampling(min(words, EXPLORING.action_temperature), words, self.repair, self.paper_mode)


class Completions:
    """Most clients send back only the words, so what each answer offered and booked is remembered by them."""

    def __init__(self) -> None:
        self._effects: OrderedDict[bytes, Turn] = OrderedDict()
        self._lock = threading.Lock()

    def conversation(self, request: Request) -> Conversation:
        with self._lock:
            messages = [
                said.model_copy(update={"turn": said.turn or self._effects.get(key)})
                for said, key in zip(request.messages, _keys(request.messages), strict=True)
            ]
        return replace(conversation_from(messages, request.seed or 0), refusals=request.refusals)

    def whole(self, system: System, request: Request, conversation: Conversation) -> Json:
        *_, (_, turn, _, _) = self._updates(system, request, conversation)
        message = {"role": "assistant", "content": turn.response, "turn": turn.to_json()}
        choice = {"index": 0, "message": message, "finish_reason": "stop"}
        return _envelope(system, "chat.completion") | {"choices": [choice]}

    def chunks(self, system: System, request: Request, conversation: Conversation) -> Iterator[Json]:
        """Each sentence once it has passed the fact check, and then the Turn."""
        envelope, shown = _envelope(system, "chat.completion.chunk"), ""

        def chunk(finish_reason: str | None = None, **delta: Any) -> Json:
            return envelope | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}

        yield chunk(role="assistant", content="")
        for update in self._updates(system, request, conversation):
            if piece := update.turn.response[len(shown) :]:
                yield chunk(content=piece)
                shown += piece
        yield chunk("stop", turn=update.turn.to_json())

    def _updates(self, system: System, request: Request, conversation: Conversation) -> Iterator[Update]:
        seed = (
            secrets.randbits(31) if request.seed is None else (request.seed + len(request.messages)) % 2**31
        )
        for update in system.respond([conversation], request.sampling(), seed):
            if update.error:
                raise update.error
            if update.done:
                self._remember(request.messages, update.turn)
                yield update
                return
            yield update
        raise LusterError(f"{system.name} stopped without a reply.")

    def _remember(self, messages: Sequence[Said], turn: Turn) -> None:
        *_, key = _keys([*messages, Said(role="assistant", content=turn.response)])
        with self._lock:
            self._effects[key] = Turn(offered=turn.offered, booking=turn.booking)
            self._effects.move_to_end(key)
            if len(self._effects) > _REMEMBERED_TURNS:
                self._effects.popitem(last=False)


def _keys(messages: Sequence[Said]) -> Iterator[bytes]:
    """For each message, a hash of the dialogue up to it. Prompts, which may hold the time, are left out."""
    running = hashlib.sha256()
    for said in messages:
        if said.role in ("user", "assistant"):
            running.update(json.dumps([said.role, said.content.split()]).encode())
        yield running.digest()


def _envelope(system: System, kind: str) -> Json:
    return {
        "id": f"chatcmpl-{secrets.token_hex(12)}",
        "object": kind,
        "created": int(time.time()),
        "model": system.name,
        "system_fingerprint": system.checkpoint,
    }
