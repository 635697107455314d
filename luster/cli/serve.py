"""`luster serve`."""

import os
import socket

import click

from luster.progress import progress
from luster.types import LusterError

_LEAST_KEY_CHARACTERS = 16


@click.command("serve")
@click.argument("names", metavar="[SYSTEM]...", nargs=-1)
@click.option("--host", default="127.0.0.1", show_default=True, help="Any other needs LUSTER_SERVE_KEY.")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=8765, show_default=True, help="0 takes a free one."
)
def command(names: tuple[str, ...], host: str, port: int) -> None:
    """Serve systems over OpenAI's Chat Completions protocol.

    The systems that are named are loaded at once. With none named, any is loaded when it is asked for.
    """
    import uvicorn

    from luster.server.api import KEY_VARIABLE, build_api
    from luster.systems.registry import load_system
    from luster.ui.peers import is_loopback

    key = os.environ.get(KEY_VARIABLE, "").strip()
    if (key or not is_loopback(host)) and len(key) < _LEAST_KEY_CHARACTERS:
        raise LusterError(
            f"Set {KEY_VARIABLE} to a secret of {_LEAST_KEY_CHARACTERS} characters or more. "
            "Clients give it as their API key."
        )
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        raise LusterError(f"Cannot listen at {host}, port {port}: {error.strerror}.") from error
    with progress("Loading"):
        held = [load_system(name) for name in names]  # what is held stays in memory
    api = build_api([system.name for system in held], key)
    shown = f"[{host}]" if ":" in host else host
    click.echo(f"Serving at http://{shown}:{listener.getsockname()[1]}/v1 (Ctrl-C stops it)")
    config = uvicorn.Config(api, log_level="warning", proxy_headers=False, timeout_graceful_shutdown=2)
    uvicorn.Server(config).run([listener])
