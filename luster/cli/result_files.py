"""Files that a long command writes at its end. Until then an earlier one is left as it is."""

import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import click

from luster.atomic import replacing


class _ResultFile(click.Path):
    """A place that cannot be written to is refused before the work, and not after it."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        path = Path(value)
        if not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
            self.fail(f"{path.parent} is not a folder that can be written to.", param, ctx)
        if path.exists() and not path.is_file():
            self.fail(f"{path} is not a plain file.", param, ctx)
        return path.resolve()


RESULT_FILE = _ResultFile(dir_okay=False)


def write_lines(path: Path, rows: Iterable[Any]) -> None:
    with replacing(path) as draft, draft.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(row) + "\n" for row in rows)
