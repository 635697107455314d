"""`luster feedback`: ratings and preferences in and out."""

import json
import sys
from collections import Counter
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TextIO

import click

from feedback_db import LabelCount
from luster.cli import json_option, print_json, print_table
from luster.feedback import open_store
from luster.types import LusterError

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.group("feedback")
def command() -> None:
    """Import, export and count ratings and preferences."""


@command.command("import")
@click.argument("file", type=_FILE)
@click.option("--name", help="Give the labels the source import:NAME.  [default: the file's name]")
@click.option(
    "--exclude-held-out",
    "corpus",
    type=_FILE,
    help="Leave out the dialogues that are in this unified corpus archive's validation and test splits.",
)
@json_option
def import_(file: Path, name: str | None, corpus: Path | None, as_json: bool) -> None:
    """Import trl's preference JSON Lines, a USS file or a full export.

    All of FILE is imported or none of it, and what is already stored is not added again.
    """
    from luster.feedback_import import import_feedback

    report = import_feedback(open_store(), file, name, corpus)
    if as_json:
        print_json(vars(report))
        return
    click.echo(
        f"Conversations: {report.added:,} added, {report.updated:,} updated, "
        f"{report.already_there:,} already there."
    )
    for source, count in report.labels.items():
        click.echo(f"New labels from {source}: {count:,}.")
    click.echo(_left_out(report.skipped), nl=False)


@command.command()
@click.option(
    "--format",
    "form",
    type=click.Choice(["preference", "kto", "sft", "full"]),
    default="preference",
    show_default=True,
    help="preference is for trl's DPO and reward trainers, kto and sft for those, and full loses nothing.",
)
@click.option(
    "--source",
    "selection",
    multiple=True,
    help="human, import, import:NAME or simulator. Repeatable.  [default: human and import; all for full]",
)
@click.option(
    "-o", "--output", type=click.Path(dir_okay=False, path_type=Path), help="[default: standard output]"
)
@click.option("--force", is_flag=True, help="Replace the output file if it exists.")
@json_option
def export(form: str, selection: tuple[str, ...], output: Path | None, force: bool, as_json: bool) -> None:
    """Write feedback as JSON Lines. Raters appear only as pseudonyms."""
    from feedback_db.exporting import export_rows

    if output and output.exists() and not force:
        raise LusterError(f"{output} exists. Pass --force to replace it.")
    if output and not output.parent.is_dir():
        raise LusterError(f"There is no folder {output.parent}.")
    store = open_store()
    known = ", ".join(store.sources()) or "none"
    for name in selection:
        if not store.sources([name]):
            raise LusterError(f"No label has the source {name!r}. Sources with labels: {known}.")
    skipped: Counter[str] = Counter()
    rows = export_rows(store, form, selection, skipped)
    first = next(rows, None)
    if first is None:
        reasons = f"Sources with labels: {known}.\n{_left_out(skipped)}"
        raise LusterError(f"There is nothing to export in the {form} format. {reasons.strip()}")
    count = _save(chain([first], rows), output) if output else _write(chain([first], rows), sys.stdout)
    if as_json and output:
        print_json({"format": form, "rows": count, "skipped": skipped})
    else:
        click.echo(f"Rows written: {count:,}.\n{_left_out(skipped)}", nl=False, err=True)


@command.command()
@json_option
def summary(as_json: bool) -> None:
    """Count the stored labels by source."""
    counts = open_store().label_counts()
    if as_json:
        print_json([count._asdict() for count in counts])
    elif counts:
        print_table([name.replace("_", " ") for name in LabelCount._fields], counts)
    else:
        click.echo("There are no labels yet. Rate some replies in the app, or import a file.")


def _write(rows: Iterable[Any], file: TextIO) -> int:
    count = 0
    for row in rows:
        file.write(json.dumps(row) + "\n")
        count += 1
    return count


def _save(rows: Iterable[Any], path: Path) -> int:
    """The file appears whole or not at all."""
    with TemporaryDirectory(dir=path.parent) as folder:
        draft = Path(folder, path.name)
        with draft.open("w", encoding="utf-8") as file:
            count = _write(rows, file)
        draft.replace(path)
    return count


def _left_out(skipped: Counter[str]) -> str:
    return "".join(f"Left out, {what}: {count:,}.\n" for what, count in skipped.items())
