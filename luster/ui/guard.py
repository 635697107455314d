"""The one door to the app. It sends raters' paths to their app, and lets only the owner into the other.

The two apps share no route, so a page or a handler cannot be left open by forgetting something in it.
"""

import re
from urllib.parse import unquote, urlencode, urlsplit

from starlette.datastructures import MutableHeaders
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.requests import HTTPConnection
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from luster.arena.limits import RateLimit, TooFast
from luster.ui.cookies import BROWSER_COOKIE, BROWSER_SECONDS, ORIGIN_COOKIE, browser_token, cookie_header
from luster.ui.owner import SIGN_IN, Owner
from luster.ui.pages import PAGES
from luster.ui.peers import is_loopback
from luster.ui.rendering import render

STATIC = "/public/"
OPEN_PATHS = ("/rate/", STATIC, SIGN_IN)
OPEN_REQUEST_BYTES = 64_000
OWNER_REQUEST_BYTES = 4_000_000  # far over any message, so that a long paste gets the rule's own words
REQUESTS_A_MINUTE = 600  # from one browser
BROWSERS_A_MINUTE = 300  # from one address, which may be a whole campus

# Everything else of Gradio's stays closed: uploads, files, the proxy, monitoring and the direct API.
_GRADIO_ROUTES = re.compile(
    r"/(config|theme\.css|favicon\.ico|manifest\.json|(assets|static|svelte)/.+"
    r"|gradio_api/(app_id|queue/join|queue/data))"
)
# No other origin is ever contacted, nor may frame us. Gradio's own scripts need inline code and eval.
_POLICY = "; frame-ancestors 'none'; form-action 'self'; base-uri 'self'"
_OPEN_POLICY = f"default-src 'self'; style-src 'self' 'unsafe-inline'{_POLICY}"
_OWNER_POLICY = f"default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:{_POLICY}"
_OWN_SITE = ("none", "same-origin")
_HEADERS = {"X-Content-Type-Options": "nosniff", "Referrer-Policy": "same-origin"}


class Guard:
    def __init__(self, open_app: ASGIApp, owner_app: ASGIApp, owner: Owner, address: str) -> None:
        self.open_app, self.owner_app, self.owner = open_app, owner_app, owner
        self._public_host = urlsplit(address).netloc
        self._requests = RateLimit(REQUESTS_A_MINUTE, "requests")
        self._browsers = RateLimit(BROWSERS_A_MINUTE, "new visitors from one address")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self.owner_app(scope, receive, send)
        request, path = HTTPConnection(scope), scope["path"]
        foreign = self._is_from_another_site(request)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                policy = _OPEN_POLICY if path.startswith(OPEN_PATHS) else _OWNER_POLICY
                headers.update(_HEADERS | {"Content-Security-Policy": policy})
                if path.startswith((STATIC, "/assets/", "/static/")):
                    headers.setdefault("Cache-Control", "no-cache" if path.startswith(STATIC) else "private")
                else:
                    headers["Cache-Control"] = (
                        "no-store"  # a proxy must not give one person's page to another
                    )
                    # Another site's request comes without the cookie, and a new one would replace it.
                    if not foreign and BROWSER_COOKIE in scope["state"]:
                        cookie = cookie_header(request, BROWSER_COOKIE, token, BROWSER_SECONDS)
                        headers.append("Set-Cookie", cookie)
            await send(message)

        token = browser_token(request)
        if foreign:
            app: ASGIApp = refusal(request, 403, "LUSTER answers only its own pages.")
        else:
            app = await self._app_for(request)
        await app(scope, receive, send_with_headers)

    async def _app_for(self, request: HTTPConnection) -> ASGIApp:
        path = request.scope["path"]
        if path.startswith(STATIC):
            return _limited(request, self.open_app, 0)
        if path.startswith(OPEN_PATHS):
            return self._too_fast(request) or _limited(request, self.open_app, OPEN_REQUEST_BYTES)
        if await self.owner.made(request):
            # A query chooses what a page opens, which is not for another site to say.
            steered = request.headers.get("sec-fetch-site", "none") not in _OWN_SITE and request.query_params
            if steered:
                return RedirectResponse(path, 303)
            return _limited(request, self.owner_app, OWNER_REQUEST_BYTES)
        if path in PAGES:
            return RedirectResponse(f"{SIGN_IN}?{urlencode({'then': path})}", 303)
        return refusal(request, 401, "This needs the owner's sign-in.")

    def _too_fast(self, request: HTTPConnection) -> Response | None:
        token = browser_token(request)
        try:
            if token not in self._requests:  # or dropping the cookie would lift the limit
                self._browsers.take(_address_of(request))
            self._requests.take(token)
        except TooFast as error:
            return too_fast(request, error)
        return None

    def _is_from_another_site(self, request: HTTPConnection) -> bool:
        """Another site may link to a page, and do nothing more."""
        headers, path = request.headers, request.scope["path"]
        if site := headers.get("sec-fetch-site"):
            is_link = request.scope["method"] == "GET" and headers.get("sec-fetch-dest") == "document"
            is_page = path in PAGES or path.startswith(OPEN_PATHS)
            return site not in _OWN_SITE and not (is_link and is_page)
        # Browsers leave that header out over plain HTTP, except to loopback.
        own = (headers.get("host"), headers.get("x-forwarded-host"), self._public_host)
        return "origin" in headers and headers["origin"].partition("://")[2] not in filter(None, own)


class GradioRoutes:
    """Closes the routes of Gradio's that the pages do not use, to the owner too."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, path = HTTPConnection(scope), scope["path"]
        # Gradio writes its own address into the page, and a proxy may not say what that is.
        scheme, _, host = unquote(request.cookies.get(ORIGIN_COOKIE, "")).partition("://")
        if host:
            MutableHeaders(scope=scope).update({"X-Forwarded-Proto": scheme, "X-Forwarded-Host": host})
        is_used = (path.rstrip("/") or "/") in PAGES or _GRADIO_ROUTES.fullmatch(path)
        app = self.app if is_used else refusal(request, 404, "There is no such page.")
        await app(scope, receive, send)


def refusal(request: HTTPConnection, status: int, problem: str) -> Response:
    """A page for a person who went there, and JSON for a script."""
    if "text/html" in request.headers.get("accept", ""):
        return HTMLResponse(render("refusal", problem=problem), status)
    return JSONResponse({"problem": problem}, status)


def too_fast(request: HTTPConnection, error: TooFast) -> Response:
    response = refusal(request, 429, str(error))
    response.headers["Retry-After"] = str(error.seconds)
    return response


def _limited(request: HTTPConnection, app: ASGIApp, most_bytes: int) -> ASGIApp:
    if int(request.headers.get("content-length", 0)) > most_bytes:
        return refusal(request, 413, f"The request is over the limit of {most_bytes:,} bytes.")
    return RequestBodyLimitMiddleware(app, most_bytes)  # for a body that does not say its length


def _address_of(request: HTTPConnection) -> str:
    """Behind a proxy on this machine, the address that it added last. A client can write the others."""
    address = request.client.host if request.client else ""
    forwarded = request.headers.get("x-forwarded-for", "").rpartition(",")[2].strip()
    return forwarded if forwarded and is_loopback(address) else address
