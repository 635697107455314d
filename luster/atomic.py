"""Writing a file so that neither Ctrl-C nor a power cut leaves half of it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives a path to write to. What is written there appears at `path` whole and on disk, or not at all."""
    with TemporaryDirectory(dir=path.parent) as folder:
        yield (draft := Path(folder, path.name))
        flush(draft)
        draft.replace(path)


def flush(path: Path) -> None:
    """Before a rename, or a power cut could leave the new name on an empty file."""
    with path.open("rb+") as file:
        os.fsync(file.fileno())
