"""OpenAI-compatible endpoints: their settings, and the one way in which the product calls them.

A key is read from the environment when a call is made. It is in no setting, file or message.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self
from urllib.parse import urlsplit

import tomlkit
from filelock import FileLock
from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator
from tomlkit.exceptions import TOMLKitError

from luster.home import home
from luster.types import LusterError

if TYPE_CHECKING:
    from openai import OpenAI
    from openai.types.chat import ChatCompletionMessage

CONNECT_SECONDS = 5
_QUOTED_CHARACTERS = 200  # of what a server says about an error


class EndpointError(LusterError):
    def __init__(self, message: str, kind: str) -> None:
        super().__init__(message)
        self.kind = kind  # a few words, by which failures are counted


class Endpoint(BaseModel):
    # Errors leave out what was given, in case it is a key in the wrong place.
    model_config = ConfigDict(
        frozen=True, extra="forbid", str_strip_whitespace=True, hide_input_in_errors=True
    )

    url: str
    model: str = Field(min_length=1)
    key_variable: str | None = None  # the environment variable that holds the key
    timeout: float = Field(60, gt=0, le=3600)  # seconds of silence, in each attempt
    retries: int = Field(2, ge=0, le=10)  # after a 429, a 5xx or a time-out
    concurrency: int = Field(8, ge=1, le=256)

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

    @classmethod
    def checked(cls, fields: Any, place: str) -> Self:
        """From a user's settings. `place` starts the message when they are wrong."""
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            problem = error.errors()[0]
            setting, cause = "".join(map(str, problem["loc"])), problem["msg"].removeprefix("Value error, ")
            if problem["type"] == "extra_forbidden":
                cause = f"there is no such setting, only {', '.join(cls.model_fields)}"
            raise LusterError(": ".join(filter(None, (place, setting, cause))) + ".") from None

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
            completion = client.chat.completions.create(model=self.model, messages=list(messages), **request)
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
                model=self.model, messages=list(messages), stream=True, **request
            ) as chunks,
        ):
            for chunk in chunks:
                if chunk.choices and (piece := chunk.choices[0].delta.content):
                    yield piece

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


def endpoints_file() -> Path:
    return home() / "endpoints.toml"


def list_endpoints() -> dict[str, Endpoint]:
    return {
        name: Endpoint.checked(fields, f"{endpoints_file()}, [{name}]")
        for name, fields in _document().unwrap().items()
    }


def find_endpoint(name: str) -> Endpoint:
    endpoints = list_endpoints()
    if name not in endpoints:
        raise LusterError(
            f"There is no endpoint called {name!r}. There are: {', '.join(endpoints) or 'none'}. "
            "Add one with `luster endpoints add`."
        )
    return endpoints[name]


def save_endpoint(name: str, endpoint: Endpoint) -> None:
    """Add it, or replace the one of that name."""
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}", name):
        raise LusterError(
            f"{name!r} cannot name an endpoint: use up to 64 letters, digits, '.', '_' and '-'."
        )
    with _editing() as document:
        document[name] = endpoint.model_dump(exclude_defaults=True)


def remove_endpoint(name: str) -> None:
    with _editing() as document:
        if document.pop(name, None) is None:
            raise LusterError(f"There is no endpoint called {name!r}.")


def _document() -> tomlkit.TOMLDocument:
    path = endpoints_file()
    try:
        return tomlkit.parse(path.read_text("utf-8-sig") if path.exists() else "")
    except UnicodeDecodeError:
        raise LusterError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except TOMLKitError as error:
        raise LusterError(f"{path} is not TOML: {error}") from None


@contextmanager
def _editing() -> Iterator[tomlkit.TOMLDocument]:
    """The user's comments and order are kept."""
    path = endpoints_file()
    with FileLock(path.with_suffix(".lock")):
        yield (document := _document())
        (partial := path.with_suffix(".partial")).write_text(document.as_string(), "utf-8")
        partial.replace(path)
