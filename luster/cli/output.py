"""A command's output file."""

from contextlib import AbstractContextManager
from pathlib import Path

import click

from luster.atomic import replacing
from luster.types import LusterError

force_option = click.option("--force", is_flag=True, help="Replace the file if it exists.")


def whole_file(path: Path, force: bool) -> AbstractContextManager[Path]:
    if path.exists() and not force:
        raise LusterError(f"{path} exists. Pass --force to replace it.")
    if not path.parent.is_dir():
        raise LusterError(f"There is no folder {path.parent}.")
    return replacing(path)
