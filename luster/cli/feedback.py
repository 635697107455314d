"""`luster feedback`: ratings and preferences in and out."""

import sys
from collections import Counter
from contextlib import ExitStack, closing
from io import TextIOWrapper
from pathlib import Path
from typing import Any, cast

import click

from feedback_db import LabelCount
from luster.cli import json_option, print_json, print_table
from luster.cli.backup import copy_file
from luster.cli.corpus import CORPUS
from luster.cli.output import force_option
from luster.feedback import open_store
from luster.types import LusterError


@click.group("feedback")
def command() -> None:
    """Import, export, count and erase ratings and preferences."""


@command.command("import")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--name", help="Give the labels the source import:NAME.  [default: the file's name]")
@click.option(
    "--exclude-held-out",
    "corpus",
    type=CORPUS,
    help="Leave out the dialogues that are in this corpus's validation and test splits.",
)
@click.option(
    "--overlap",
    type=click.Choice(["ask", "same", "different"]),
    default="ask",
    show_default=True,
    help="Whether votes with no worker or item are the stored ones that they look like. "
    "With ask, a doubt stops the import.",
)
@json_option
def import_(file: Path, name: str | None, corpus: Path | None, overlap: Any, as_json: bool) -> None:
    """Import a CSV of votes, trl's preference JSON Lines, a USS file or a full export.

    All of FILE is imported or none of it, and what is already stored is not added again.
    """
    from luster.feedback_import import import_feedback, report_lines

    report = import_feedback(open_store(), file, name, corpus, overlap)
    if as_json:
        print_json(vars(report))
    else:
        click.echo("\n".join(report_lines(report)))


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
    from feedback_db.exporting import SUFFIXES, encoding_of, export_rows, left_out_lines, write_rows
    from feedback_db.search import Search
    from luster.progress import counting, progress

    store = open_store()
    known = f"Sources with labels: {', '.join(store.sources()) or 'none'}."
    for name in wanted["sources"]:
        if not store.sources([name]):
            raise LusterError(f"No label has the source {name!r}. {known}")
    if output and (suffix := output.suffix.lower()) in SUFFIXES.values() and suffix != SUFFIXES[form]:
        fitting = ", ".join(name for name in SUFFIXES if SUFFIXES[name] == suffix)
        raise LusterError(f"The {form} format is not {suffix}. For that, --format is one of {fitting}.")
    skipped: Counter[str] = Counter()

    def losses() -> list[str]:
        return [*left_out_lines(skipped), "--format full keeps everything."] if skipped else []

    with ExitStack() as stack:
        if output:
            draft = stack.enter_context(copy_file(store, output, force))
            file = stack.enter_context(draft.open("w", encoding=encoding_of(form), newline=""))
        else:
            (file := cast(TextIOWrapper, sys.stdout)).reconfigure(encoding="utf-8", newline="")
        rows = stack.enter_context(closing(export_rows(store, form, Search(**wanted), skipped)))
        bar = stack.enter_context(progress("Writing", " rows"))
        if not (count := write_rows(counting(rows, bar), form, file)):
            raise LusterError(
                "\n".join([f"There is nothing to export in the {form} format. {known}", *losses()])
            )
    if as_json and output:
        print_json({"format": form, "rows": count, "skipped": skipped})
    else:
        click.echo("\n".join([f"Rows written: {count:,}.", *losses()]), err=True)


@command.command()
@click.argument("rater")
@click.option("--yes", is_flag=True, help="Do not ask first.")
@json_option
def erase(rater: str, yes: bool, as_json: bool) -> None:
    """Erase a rater's chats and labels for good, and list the checkpoints that learnt from them.

    RATER is a pseudonym, or a platform's participant or worker ID.
    """
    from feedback_db.erasing import delete_rater, scrub, traces
    from luster.progress import progress
    from luster.results.provenance import taught_by

    def rewrite() -> None:
        with progress("Rewriting the database"):
            scrub(store)

    store = open_store()
    if not (found := traces(store, rater)):
        rewrite()  # which finishes an erasure that was cut short
        raise LusterError(f"There is no rater {rater!r}, and the database's files hold no deleted rows.")
    taught = taught_by(found.pseudonym, found.label_ids)
    labels = ", ".join(f"{count:,} from {source}" for source, count in found.labels.items()) or "none"
    click.echo(f"{found.pseudonym} has {found.conversations:,} conversations. Labels: {labels}.", err=as_json)
    click.echo(f"Checkpoints that learnt from them: {', '.join(taught) or 'none'}.", err=as_json)
    if not yes:
        click.confirm("Erase this rater? It cannot be undone.", abort=True, err=True)
    delete_rater(store, found.pseudonym)
    try:
        rewrite()
    except KeyboardInterrupt:
        click.echo("Their rows are deleted, but still in the files. Repeat this command.", err=True)
        raise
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
