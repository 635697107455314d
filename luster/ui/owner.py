"""Who the owner is: whoever has the key, or works at this machine while the app is private."""

import asyncio
import hmac
import os
import secrets
import time
from typing import Annotated

from fastapi import APIRouter, Form, Request
from starlette.requests import HTTPConnection
from starlette.responses import HTMLResponse, RedirectResponse, Response

from luster.arena.limits import RateLimit, TooFast
from luster.home import home
from luster.types import LusterError
from luster.ui.cookies import ORIGIN_COOKIE, OWNER_COOKIE, browser_token, cookie_header
from luster.ui.pages import PAGES
from luster.ui.peers import is_owners_program, looks_direct
from luster.ui.rendering import render

SIGN_IN = "/sign-in"
_LEAST_KEY_CHARACTERS = 20
_STRANGERS_A_MINUTE = 20
_SESSION_SECONDS = 30 * 24 * 3600


def owner_key() -> str:
    """Made on first use, in a file that only this account can read. It is too long to guess."""
    path = home() / "owner.key"
    if not path.exists():
        with open(path, "x", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(secrets.token_urlsafe(24))
    key = path.read_text("utf-8-sig").strip()
    if len(key) < _LEAST_KEY_CHARACTERS:
        raise LusterError(
            f"The key in {path} has under {_LEAST_KEY_CHARACTERS} characters. Delete the file for a new one."
        )
    return key


class Owner:
    def __init__(self, private: bool) -> None:
        """`private`: as far as we were told, only this machine can reach the app."""
        self.private, self.key = private, owner_key()
        self._at_this_machine: set[str] = set()  # browsers, because asking the operating system is slow
        self._strangers, self._ask_again_at = RateLimit(_STRANGERS_A_MINUTE, "strangers"), 0.0

    async def made(self, request: HTTPConnection) -> bool:
        """Whether the owner made this request."""
        token = browser_token(request)
        if self._is_signed_in(request):
            return True
        if not (self.private and looks_direct(request)):
            return False
        if token not in self._at_this_machine and time.monotonic() >= self._ask_again_at:
            if await asyncio.to_thread(is_owners_program, request.scope["client"], request.scope["server"]):
                self._at_this_machine.add(token)
            else:
                self._count_stranger()
        return token in self._at_this_machine

    def routes(self) -> APIRouter:
        router = APIRouter()

        @router.get(SIGN_IN)
        def ask(request: Request, then: str = "/") -> Response:
            signed_in = self._is_signed_in(request)
            return HTMLResponse(render("sign_in", then=then, wrong=False, signed_in=signed_in))

        @router.post(SIGN_IN)
        def sign_in(
            request: Request, key: Annotated[str, Form()] = "", then: Annotated[str, Form()] = "/"
        ) -> Response:
            if not _same(key.strip(), self.key):
                return HTMLResponse(render("sign_in", then=then, wrong=True, signed_in=False), 401)
            response = RedirectResponse(then if then in PAGES else "/", 303)
            session, origin = self._session(browser_token(request)), request.headers.get("origin", "")
            for name, value in ((OWNER_COOKIE, session), (ORIGIN_COOKIE, origin)):
                response.headers.append("Set-Cookie", cookie_header(request, name, value, _SESSION_SECONDS))
            return response

        @router.post(f"{SIGN_IN}/out")
        def sign_out(request: Request) -> Response:
            return RedirectResponse(SIGN_IN, 303, {"Set-Cookie": cookie_header(request, OWNER_COOKIE, "", 0)})

        return router

    def _count_stranger(self) -> None:
        """After many, a new browser needs the key for a while, so that strangers cannot keep us searching."""
        try:
            self._strangers.take(None)
        except TooFast as error:
            self._ask_again_at = time.monotonic() + error.seconds

    def _is_signed_in(self, request: HTTPConnection) -> bool:
        return _same(request.cookies.get(OWNER_COOKIE, ""), self._session(browser_token(request)))

    def _session(self, token: str) -> str:
        """It holds for one browser and one key, so it outlives a restart, and a new key ends it."""
        return hmac.new(self.key.encode(), token.encode(), "sha256").hexdigest()


def _same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(), secret.encode())
