"""Whether a request comes straight from a program of the owner's, and not through a proxy or a tunnel.

A proxy on this machine connects from loopback, and may rewrite `Host` and add nothing. So beside
reading the headers, we ask the operating system who holds the other end of the connection.
"""

import re
from contextlib import suppress

import psutil
from starlette.requests import HTTPConnection

_LOOPBACK = re.compile(r"(localhost|127(\.\d+){3}|\[?::1\]?)(:\d+)?")
_RELAY_HEADER = re.compile(r"forwarded|via|x-forwarded-.*|x-real-ip|x-original-.*|.*-(client|connecting)-ip")
# These relay from a process that does not itself listen.
_TUNNEL = re.compile(r"(sshd?|sshd-session|socat|nc|ncat|ngrok|cloudflared|frpc.*|bore|tailscaled)(\.exe)?")


def is_loopback(host: str) -> bool:
    return bool(_LOOPBACK.fullmatch(host))


def looks_direct(request: HTTPConnection) -> bool:
    """By `Host`, this also rules out a site that has pointed its own name at loopback."""
    return (
        bool(request.client and is_loopback(request.client.host))
        and is_loopback(request.headers.get("host", ""))
        and request.scope["http_version"] != "1.0"  # what nginx speaks to an app, and no browser does
        and not any(map(_RELAY_HEADER.fullmatch, request.headers))
    )


def is_owners_program(client: tuple[str, int], server: tuple[str, int]) -> bool:
    """Whether the client runs under this account and relays for nobody. False when it cannot be told."""
    account = psutil.Process().username()
    # The newest first, which is the likeliest. Process by process, because macOS shows no more to a user.
    for pid in reversed(psutil.pids()):
        with suppress(psutil.Error):
            process = psutil.Process(pid)
            sockets = process.net_connections("tcp") if process.username() == account else []
            if any((found.laddr, found.raddr) == (client, server) for found in sockets):
                listening = {found.laddr.port for found in sockets if found.status == psutil.CONN_LISTEN}
                in_use = {found.laddr.port for found in sockets if found.status == psutil.CONN_ESTABLISHED}
                return not (listening & in_use) - {server[1]} and not _TUNNEL.fullmatch(process.name())
    return False
