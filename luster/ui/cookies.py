"""The secret that a browser's conversations are kept under, and the owner's session."""

import re
import secrets
from urllib.parse import quote

from starlette.requests import HTTPConnection

BROWSER_COOKIE, OWNER_COOKIE = "luster_rater", "luster_owner"
ORIGIN_COOKIE = "luster_origin"  # the address at which the owner signed in, as their browser saw it
BROWSER_SECONDS = 400 * 24 * 3600  # the longest that browsers allow


def browser_token(request: HTTPConnection) -> str:
    """The browser's secret, or on its first visit the one that the guard is about to give it."""
    sent = request.cookies.get(BROWSER_COOKIE, "")
    if re.fullmatch(r"[0-9a-f]{64}", sent):
        return sent
    return request.scope.setdefault("state", {}).setdefault(BROWSER_COOKIE, secrets.token_hex(32))


def cookie_header(request: HTTPConnection, name: str, value: str, seconds: int) -> str:
    headers = request.headers
    over_tls = headers.get("x-forwarded-proto") == "https" or headers.get("origin", "").startswith("https:")
    return f"{name}={quote(value)}; Max-Age={seconds}; Path=/; HttpOnly; SameSite=Lax{'; Secure' * over_tls}"
