"""`luster backup`: a copy of the database."""

from contextlib import AbstractContextManager
from pathlib import Path

import click

from feedback_db import Store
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
    from luster.progress import progress

    store = open_store()
    with copy_file(store, file, force) as draft, progress("Copying"):
        back_up(store, draft)
    size = file.stat().st_size
    if as_json:
        print_json({"file": str(file), "bytes": size})
    else:
        click.echo(f"Saved {file} ({size / 1e6:,.1f} MB).")


def copy_file(store: Store, path: Path, force: bool) -> AbstractContextManager[Path]:
    """`whole_file`, for what is copied out of the store: not even `force` puts that in the store's place."""
    if path.exists() and path.samefile(store.connections.path):
        raise LusterError(f"{path} is the database itself.")
    return whole_file(path, force)
