"""OpenAI-compatible endpoints: their settings, and the one way in which the product calls them.

A key is read from the environment when a call is made. It is in no setting, file or message.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from pydantic import Field, field_validator

from luster.settings import Entry, place_of, read_section
from luster.types import LusterError

if TYPE_CHECKING:
    from openai import OpenAI
    from openai.types.chat import ChatCompletionMessage

CONNECT_SECONDS = 5
_OPTIONAL = ("temperature", "seed", "max_tokens", "response_format")
_QUOTED_CHARACTERS = 200  # of what a server says about an error


class EndpointError(LusterError):
    def __init__(self, message: str, kind: str) -> None:
        super().__init__(message)
        self.kind = kind  # a few words, by which failures are counted


class Endpoint(Entry):
    url: str
    model: str = Field(min_length=1)
    key_variable: str | None = None  # the environment variable that holds the key
    timeout: float = Field(60, gt=0, le=3600)  # seconds of silence, in each attempt
    retries: int = Field(2, ge=0, le=10)  # after a 429, a 5xx or a time-out
    concurrency: int = Field(8, ge=1, le=256)
    plain: bool = False  # for a model that refuses a temperature, a length limit or a response schema

    @field_validator("url")
    @classmethod
    def _plain_address(cls, url: str) -> str:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0 or " " in url:
            raise ValueError("it should be an address such as http://127.0.0.1:8080/v1")
        if "@" in parts.netloc or parts.query or parts.fragment:
            raise ValueError("it may hold no password or query, because those would be stored")
        return url.rstrip("/").removesuffix("/chat/completions")

    @field_validator("key_variable")
    @classmethod
    def _variable_name(cls, name: str | None) -> str | None:
        if name and not re.fullmatch(r"[A-Z_][A-Z0-9_]{0,63}", name):
            raise ValueError("it should be the name of an environment variable, in capitals, and not the key")
        return name or None

    def key(self) -> str:
        """Empty for a server that needs none. OPENAI_API_KEY goes unasked to OpenAI alone."""
        variable = self.key_variable or ("OPENAI_API_KEY" if self._is_openai() else None)
        key = os.environ.get(variable, "").strip() if variable else ""
        if variable and not re.fullmatch(r"[!-~]+", key):
            raise EndpointError(f"Set the environment variable {variable} to the key for {self.url}.", "key")
        return key

    def chat(self, messages: Sequence[Any], **request: Any) -> ChatCompletionMessage:
        """One Chat Completions call. `request` is passed on: temperature, tools and the like."""
        with self._calling() as client:
            completion = client.chat.completions.create(
                model=self.model, messages=list(messages), **self._accepted(request)
            )
            message = completion.choices[0].message
            if message.refusal or completion.choices[0].finish_reason == "content_filter":
                raise EndpointError(f"{self.model} refused to answer.", "refused")
            if not isinstance(message.content, str | None):
                raise TypeError("the content is not text")
            return message

    def stream(self, messages: Sequence[Any], **request: Any) -> Iterator[str]:
        """The answer's text, piece by piece."""
        with (
            self._calling() as client,
            client.chat.completions.create(
                model=self.model, messages=list(messages), stream=True, **self._accepted(request)
            ) as chunks,
        ):
            for chunk in chunks:
                if chunk.choices and (piece := chunk.choices[0].delta.content):
                    yield piece

    def _accepted(self, request: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in request.items() if not (self.plain and name in _OPTIONAL)}

    def _is_openai(self) -> bool:
        parts = urlsplit(self.url)
        return parts.scheme == "https" and parts.hostname == "api.openai.com"

    @contextmanager
    def _calling(self) -> Iterator[OpenAI]:
        import openai

        key = self.key()
        try:
            yield _client(self, key)
        except openai.APITimeoutError:
            raise EndpointError(f"{self.url} gave no answer in {self.timeout:g} s.", "time-out") from None
        except openai.APIConnectionError:
            raise EndpointError(f"{self.url} could not be reached.", "unreachable") from None
        except openai.APIError as error:
            status = getattr(error, "status_code", None)
            if status in (401, 403):  # such an answer often quotes part of the key
                raise EndpointError(
                    f"{self.url} answered {status}. Check the key, and the endpoint's key_variable.", "key"
                ) from None
            said = str(error.body.get("message", error.body) if isinstance(error.body, dict) else error)
            said = " ".join((said.replace(key, "[key]") if key else said).split())[:_QUOTED_CHARACTERS]
            kind = "rate limit" if status == 429 else "server error"
            raise EndpointError(f"{self.url} answered {status or 'with an error'}: {said}", kind) from None
        except (AttributeError, IndexError, TypeError, ValueError):  # the client does not validate answers
            raise EndpointError(
                f"{self.url} did not answer in the Chat Completions format.", "server error"
            ) from None


@lru_cache(maxsize=32)
def _client(endpoint: Endpoint, key: str) -> OpenAI:
    import openai

    # The client adds headers from the user's OpenAI environment, which other hosts must not see.
    custom = [line.partition(":")[0].strip() for line in os.getenv("OPENAI_CUSTOM_HEADERS", "").split("\n")]
    ambient = [] if endpoint._is_openai() else ["OpenAI-Organization", "OpenAI-Project", *custom]
    headers: dict[str, Any] = {name: openai.omit for name in ambient if name.lower() != "authorization"}
    key = key or "none"  # the client insists on one, and would fall back on OPENAI_API_KEY
    return openai.OpenAI(
        base_url=endpoint.url,
        api_key=key,
        default_headers=headers | {"Authorization": f"Bearer {key}"},
        timeout=openai.Timeout(endpoint.timeout, connect=min(CONNECT_SECONDS, endpoint.timeout)),
        max_retries=endpoint.retries,
        # A redirect would send the dialogues to a host that the user did not name.
        http_client=openai.DefaultHttpxClient(follow_redirects=False),
    )


def list_endpoints() -> dict[str, Endpoint]:
    return {
        name: Endpoint.checked(fields, place_of("endpoints", name))
        for name, fields in read_section("endpoints").items()
    }


def find_endpoint(name: str) -> Endpoint:
    endpoints = list_endpoints()
    if name not in endpoints:
        raise LusterError(
            f"There is no endpoint called {name!r}. There are: {', '.join(endpoints) or 'none'}. "
            "Add one with `luster endpoints add`."
        )
    return endpoints[name]
