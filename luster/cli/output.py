"""A command's output file."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from luster.types import LusterError

force_option = click.option("--force", is_flag=True, help="Replace the file if it exists.")


@contextmanager
def whole_file(path: Path, force: bool) -> Iterator[Path]:
    """Gives a path to write to. The file appears at `path` whole and on disk, or not at all."""
    if path.exists() and not force:
        raise LusterError(f"{path} exists. Pass --force to replace it.")
    if not path.parent.is_dir():
        raise LusterError(f"There is no folder {path.parent}.")
    with TemporaryDirectory(dir=path.parent) as folder:
        yield (draft := Path(folder, path.name))
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.replace(path)
