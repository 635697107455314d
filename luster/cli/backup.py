"""`luster backup`: a copy of the database."""

from pathlib import Path

import click

from feedback_db.backup import back_up
from luster.cli import json_option, print_json
from luster.cli.output import force_option, whole_file
from luster.feedback import open_store
from luster.types import LusterError


@click.command("backup")
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@force_option
@json_option
def command(file: Path, force: bool, as_json: bool) -> None:
    """Copy the database of chats, labels and studies to FILE. The app may keep running."""
    store = open_store()
    if file.exists() and file.samefile(store.connections.path):
        raise LusterError(f"{file} is the database itself.")
    with whole_file(file, force) as draft:
        back_up(store, draft)
    size = file.stat().st_size
    if as_json:
        print_json({"file": str(file), "bytes": size})
    else:
        click.echo(f"Saved {file} ({size / 1e6:,.1f} MB).")
