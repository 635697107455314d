"""`luster app`"""

import re
import sys

import click

from luster.cli import Command


def _origin(context: click.Context, option: click.Parameter, url: str | None) -> str | None:
    if url and not re.fullmatch(r"https?://[\w.\[\]:-]+/?", url, re.IGNORECASE):
        raise click.BadParameter("give a scheme and a host with no path, such as https://study.example.org.")
    return url and url.rstrip("/").lower()


@click.command("app", cls=Command)
@click.option("--port", type=click.IntRange(1, 65535), help="Default: the first free port from 7860.")
@click.option("--host", default="127.0.0.1", help="The address to listen on. 0.0.0.0 is every network.")
@click.option("--public-url", callback=_origin, help="The address at which a reverse proxy offers the app.")
@click.option("--share", is_flag=True, help="Get a public link through Gradio's tunnel.")
@click.option(
    "--browser/--no-browser",
    default=lambda: sys.stdout.isatty(),
    help="Open the page in a browser. Default: when run from a terminal.",
)
def command(port: int | None, host: str, public_url: str | None, share: bool, browser: bool) -> None:
    """Start the web app. Once others can reach it, all but a study's link needs the owner's key."""
    if share and public_url:
        raise click.UsageError("Choose one of --share and --public-url.")
    click.secho("Starting LUSTER...", dim=True, err=True)
    from luster.ui.server import serve

    serve(host, port, public_url, share, browser)
