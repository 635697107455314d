"""`luster feedback`: ratings and preferences in and out."""

import sys
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click

from feedback_db import LabelCount
from luster.cli import json_option, print_json, print_table
from luster.cli.output import force_option, whole_file
from luster.feedback import open_store
from luster.types import LusterError

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.group("feedback")
def command() -> None:
    """Import, export, count and erase ratings and preferences."""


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
    """Import a CSV of votes, trl's preference JSON Lines, a USS file or a full export.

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
    type=click.Choice(["preference", "kto", "sft", "full", "csv", "turns", "votes"]),
    default="preference",
    show_default=True,
    help="JSON Lines: preference, kto and sft for trl's trainers, or full, which loses nothing. "
    "CSV: a row for each label (csv), reply (turns) or vote (votes).",
)
@click.option(
    "--source",
    "sources",
    multiple=True,
    help="human, import, import:NAME or simulator. Repeatable.  "
    "[default: human and import for trl's formats and votes; otherwise all]",
)
@click.option("--study", "studies", multiple=True, help="Only this study's. Repeatable.")
@click.option("--system", default="", help="Only conversations with this system.")
@click.option("--rater", default="", help="Only conversations that this rater held or labelled.")
@click.option("--search", "text", default="", help="Only conversations that hold this text.")
@click.option(
    "-o", "--output", type=click.Path(dir_okay=False, path_type=Path), help="[default: standard output]"
)
@force_option
@json_option
def export(form: str, output: Path | None, force: bool, as_json: bool, **wanted: Any) -> None:
    """Write feedback as JSON Lines or CSV. Raters appear only as pseudonyms."""
    from tqdm import tqdm

    from feedback_db.exporting import encoding_of, export_rows, write_rows
    from feedback_db.search import Search

    store = open_store()
    known = f"Sources with labels: {', '.join(store.sources()) or 'none'}."
    for name in wanted["sources"]:
        if not store.sources([name]):
            raise LusterError(f"No label has the source {name!r}. {known}")
    skipped: Counter[str] = Counter()
    rows = export_rows(store, form, Search(**wanted), skipped)
    with ExitStack() as stack:
        file = sys.stdout
        if output:
            draft = stack.enter_context(whole_file(output, force))
            file = stack.enter_context(draft.open("w", encoding=encoding_of(form), newline=""))
        progress = stack.enter_context(
            tqdm(rows, "Writing", unit=" rows", delay=2, leave=False, disable=None)
        )
        if not (count := write_rows(iter(progress), form, file)):
            reasons = f"{known}\n{_left_out(skipped)}".strip()
            raise LusterError(f"There is nothing to export in the {form} format. {reasons}")
    if as_json and output:
        print_json({"format": form, "rows": count, "skipped": skipped})
    else:
        click.echo(f"Rows written: {count:,}.\n{_left_out(skipped)}", nl=False, err=True)


@command.command()
@click.argument("rater")
@click.option("--yes", is_flag=True, help="Do not ask first.")
@json_option
def erase(rater: str, yes: bool, as_json: bool) -> None:
    """Erase a rater's chats and labels for good, and list the checkpoints that learnt from them.

    RATER is a pseudonym, or a platform's participant or worker ID.
    """
    from feedback_db.erasing import delete_rater, scrub, traces
    from luster.results.provenance import taught_by

    store = open_store()
    if not (found := traces(store, rater)):
        scrub(store)  # which finishes an erasure that was cut short
        raise LusterError(f"There is no rater {rater!r}, and the database's files hold no deleted rows.")
    taught = taught_by(found.pseudonym, found.label_ids)
    labels = ", ".join(f"{count:,} from {source}" for source, count in found.labels.items()) or "none"
    click.echo(f"{found.pseudonym} has {found.conversations:,} conversations. Labels: {labels}.", err=as_json)
    click.echo(f"Checkpoints that learnt from them: {', '.join(taught) or 'none'}.", err=as_json)
    if not yes:
        click.confirm("Erase this rater? It cannot be undone.", abort=True, err=True)
    delete_rater(store, found.pseudonym)
    scrub(store)
    if as_json:
        counts = {"conversations": found.conversations, "labels": found.labels}
        print_json({"rater": found.pseudonym, **counts, "checkpoints": taught})
    else:
        click.echo("Erased. Checkpoints, unfinished training runs, backups and exports are not changed.")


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


def _left_out(skipped: Counter[str]) -> str:
    return "".join(f"Left out, {what}: {count:,}.\n" for what, count in skipped.items())
