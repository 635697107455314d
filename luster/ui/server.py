"""Serving the app: on this machine, on a network, behind a proxy or through a share link."""

import gc
import os
import secrets
import socket
import sys
import webbrowser
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import uvicorn
from starlette.types import ASGIApp

from luster.address import DEFAULT_PORT, remember_address
from luster.arena.arena import Arena
from luster.arena.chats import DEFAULT_PAIR
from luster.arena.loading import Loader
from luster.feedback import open_store
from luster.interrupts import end_process
from luster.types import LusterError
from luster.ui.owner import SIGN_IN, Owner
from luster.ui.peers import is_loopback

_PORTS_TRIED = 100
_EVERY_INTERFACE = {"0.0.0.0": "127.0.0.1", "::": "::1"}  # and how this machine reaches each


def serve(host: str, port: int | None, public_url: str | None, share: bool, browser: bool) -> None:
    """Until Ctrl-C, which ends the process."""
    listener = listen(host, port)
    port, near = listener.getsockname()[1], _EVERY_INTERFACE.get(host, host)
    owner = Owner(private=is_loopback(host) and not public_url and not share)
    local = _url(near, port)
    if share:
        public_url = _share(near, port)
    address = public_url or _url(socket.gethostname() if host in _EVERY_INTERFACE else host, port)
    arena = Arena(open_store(), Loader(), address)
    with _building():
        from luster.ui.site import build_site, page_modules  # imports Gradio, so a wrong port is told first

        server = server_for(build_site(arena, owner))
    remember_address(address)

    sign_in = f"{SIGN_IN}#{owner.key}"  # a browser sends no fragment, so the key reaches no proxy's log
    print(f"LUSTER is at {local}/ (Ctrl-C stops it)")
    if not owner.private:
        print(f"Others reach it at {address}, where only a study's link opens without the owner's key.")
        print(f"Sign in, and keep this link to yourself: {local}{sign_in}")
    sys.stdout.flush()
    if browser:
        webbrowser.open(local if owner.private else local + sign_in)
    if owner.private:  # raters must not wait behind a pair that nobody may want
        arena.loader.preload(*DEFAULT_PAIR)
    for module in page_modules().values():
        if hasattr(module, "start"):
            module.start(arena)
    with suppress(KeyboardInterrupt):
        server.run([listener])
    end_process(0)  # every label is already committed


@contextmanager
def _building() -> Iterator[None]:
    """Start-up makes millions of lasting objects, which the garbage collector would keep searching."""
    gc.disable()
    try:
        yield
        gc.freeze()
    finally:
        gc.enable()


def listen(host: str, port: int | None) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    for candidate in range(DEFAULT_PORT, DEFAULT_PORT + _PORTS_TRIED) if port is None else [port]:
        try:
            return socket.create_server((host, candidate), family=family)
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "Unknown host"
    raise LusterError(f"Cannot listen on {host}, port {candidate}: {cause}. Change --port or --host.")


def server_for(site: ASGIApp) -> uvicorn.Server:
    config = uvicorn.Config(
        site,
        log_level="critical",  # `explain` logs faults
        proxy_headers=False,  # the guard must see who really connected
        ws="none",
        timeout_keep_alive=75,  # longer than a proxy's, which would else reuse a closing connection
        timeout_graceful_shutdown=1,  # an open page holds a stream
    )
    return uvicorn.Server(config)


def _share(host: str, port: int) -> str:
    from gradio.networking import setup_tunnel

    try:
        address = setup_tunnel(host, port, secrets.token_urlsafe(32), None, None)
    except Exception as error:  # Gradio raises many kinds, for its server, its download and its tunnel
        raise LusterError(f"Could not open a share link: {error}") from error
    return f"https://{address.partition('://')[2].rstrip('/')}"


def _url(host: str, port: int) -> str:
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
