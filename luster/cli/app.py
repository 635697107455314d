"""`luster app`"""

import sys

import click

from luster.cli import Command


@click.command("app", cls=Command)
@click.option("--port", type=click.IntRange(1, 65535), help="Default: the first free port from 7860.")
@click.option(
    "--browser/--no-browser",
    default=lambda: sys.stdout.isatty(),
    help="Open the page in a browser. Default: when run from a terminal.",
)
def command(port: int | None, browser: bool) -> None:
    """Start the web app, for this machine only."""
    from luster.ui.server import serve

    serve(port, browser)
