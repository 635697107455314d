"""A model behind an OpenAI-compatible endpoint."""

import multiprocessing
from collections.abc import Sequence
from multiprocessing.pool import ThreadPool
from typing import TYPE_CHECKING, Any

from luster.endpoints import Endpoint, EndpointError
from luster.foreign import checked_reply
from luster.systems.outside.base import OneByOne
from luster.systems.outside.prompting import chat_messages
from luster.types import Conversation, Message, Sampling, Turn

if TYPE_CHECKING:
    from openai.types.chat import ChatCompletionMessage

_SPARE_SECONDS = 30  # for the pauses between attempts


class Remote(OneByOne):
    """From the history straight to a reply. `options` are added to each request."""

    def __init__(self, identity: str, endpoint: Endpoint, prompt: str, options: dict[str, Any]) -> None:
        super().__init__(identity, endpoint.concurrency)
        self._endpoint, self._prompt, self._options = endpoint, prompt, options

    def answer(self, conversation: Conversation, sampling: Sampling, seed: int) -> Turn:
        message = self._write(self._prompt, conversation, sampling, seed)
        # `luster serve` at the other end also sends the internals and the booking.
        turn = getattr(message, "turn", None)
        parts = turn if isinstance(turn, dict) else {}
        return checked_reply(parts | {"response": (message.content or "").strip()})

    def _write(
        self, prompt: str, conversation: Conversation, sampling: Sampling, seed: int
    ) -> "ChatCompletionMessage":
        temperature = sampling.response_temperature
        # Greedy decoding leaves the seed to `luster serve`'s booking desk, which needs the conversation's.
        seed = seed if temperature else conversation.seed
        return self._call(prompt, conversation.messages, temperature=temperature, seed=seed)

    def _call(self, prompt: str, messages: Sequence[Message], **request: Any) -> "ChatCompletionMessage":
        endpoint, request = self._endpoint, {"max_tokens": 300, "extra_body": self._options} | request
        # The client's time-out is on silence, which a server that sends spaces to keep alive never reaches.
        seconds = endpoint.timeout * (endpoint.retries + 1) + _SPARE_SECONDS
        with ThreadPool(1) as pool:
            call = pool.apply_async(endpoint.chat, [chat_messages(prompt, messages)], request)
            try:
                return call.get(seconds)
            except multiprocessing.TimeoutError:
                raise EndpointError(f"{endpoint.url} did not finish in {seconds:g} s.", "time-out") from None
