"""What the server lets through: this machine's browsers, on the routes that the pages use."""

import re
import secrets
from collections.abc import Iterable

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

COOKIE = "luster_rater"
_COOKIE_SECONDS = 400 * 24 * 3600  # the longest that browsers allow
_LOOPBACK = re.compile(r"(localhost|127\.0\.0\.1)(:\d+)?")
# Everything else of Gradio's stays closed: uploads, files, the proxy, monitoring and the direct API.
_ROUTES = re.compile(
    r"/(config|theme\.css|favicon\.ico|manifest\.json|(assets|static|svelte)/.+"
    r"|gradio_api/(startup-events|app_id|queue/join|queue/data))"
)
_HEADERS = {
    # Gradio's own scripts need inline code and eval. No other origin is ever contacted, nor may frame us.
    "Content-Security-Policy": "default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:; "
    "frame-ancestors 'none'; form-action 'self'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
}


class Guard:
    """Also gives each browser the secret cookie that its conversations are kept under."""

    def __init__(self, app: ASGIApp, pages: Iterable[str]) -> None:
        self.app, self.pages = app, set(pages)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self.app(scope, receive, send)
        request = HTTPConnection(scope)
        is_page = (scope["path"].rstrip("/") or "/") in self.pages

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                if is_page:
                    headers.append("Set-Cookie", _cookie(request.cookies.get(COOKIE, "")))
            await send(message)

        if not _is_local(request, is_page):
            refusal = PlainTextResponse("LUSTER answers only its own pages, at localhost or 127.0.0.1.", 403)
            await refusal(scope, receive, send)
        elif is_page or _ROUTES.fullmatch(scope["path"]):
            await self.app(scope, receive, send_with_headers)
        else:
            await PlainTextResponse("Not found.", 404)(scope, receive, send)


def _is_local(request: HTTPConnection, is_page: bool) -> bool:
    """Another site may link to a page, and do nothing more, even by pointing its own name at loopback."""
    host = request.headers.get("host", "")
    own_origin = f"http://{host}"
    return (
        bool(_LOOPBACK.fullmatch(host))
        and request.headers.get("origin", own_origin) == own_origin
        and (
            request.headers.get("sec-fetch-site", "none") in ("none", "same-origin")
            # Only a visit is sure to bring the cookie; anything else would be handed a new one in its place.
            or (is_page and request.headers.get("sec-fetch-dest") == "document")
        )
    )


def _cookie(token: str) -> str:
    if not re.fullmatch(r"[0-9a-f]{64}", token):
        token = secrets.token_hex(32)
    return f"{COOKIE}={token}; Max-Age={_COOKIE_SECONDS}; Path=/; HttpOnly; SameSite=Lax"
