"""`luster study`: a blind rating study, from its settings to its approval list."""

from __future__ import annotations

import sys
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from feedback_db import Store
from feedback_db.studies import Studies
from luster.address import last_address
from luster.cli import json_option, print_json, print_table
from luster.cli.output import force_option, whole_file
from luster.feedback import open_store

if TYPE_CHECKING:
    from luster.study.design import Study

_name = click.argument("name")


@click.group("study")
def command() -> None:
    """Run a blind rating study: create it, open it, send the link, and approve the raters."""


@command.command()
def template() -> None:
    """Print a settings file with every setting, its meaning and its default."""
    from luster.arena.chats import DEFAULT_PAIR
    from luster.study.settings import Settings, as_toml

    click.echo(as_toml(Settings(name="my-study", systems=list(DEFAULT_PAIR))), nl=False)


@command.command()
@click.argument("name_or_file")
@click.option("--system", "systems", multiple=True, help="A system to compare. Give two or more.")
@click.option("--mode", help="two_chats, pick or annotation.  [default: two_chats]")
@click.option("--raters", type=int, help="How many must finish.  [default: 50]")
@click.option("--comparisons", type=int, help="For each rater.  [default: 4]")
@click.option("--goals", type=int, help="How many different goal cards.  [default: 20]")
@click.option("--question", "questions", multiple=True, help="Ask this beside the vote. Repeatable.")
@click.option("--consent", help="The consent text.")
@click.option("--set", "others", multiple=True, metavar="KEY=VALUE", help="Any other setting. Repeatable.")
@click.option("--replace", is_flag=True, help="Replace the settings of a draft of that name.")
@json_option
def create(name_or_file: str, others: tuple[str, ...], replace: bool, as_json: bool, **options: Any) -> None:
    """Create a draft, from a name or a TOML file. Options override the file."""
    from luster.progress import progress
    from luster.study import design
    from luster.study.settings import checked, read_settings

    fields = {key: value for key, value in options.items() if value not in (None, ())}
    fields |= {key.strip(): value for key, _, value in (other.partition("=") for other in others)}
    store, path = open_store(), Path(name_or_file)
    if path.is_file() or path.suffix.lower() == ".toml":
        settings = read_settings(path, fields, partial(design.resolved, store))
    else:
        settings = checked({"name": name_or_file} | fields)
    with progress("Checking the settings"):
        study = design.create(store, settings, replace)
    _show(store, study, as_json)


@command.command()
@_name
@json_option
def check(name: str, as_json: bool) -> None:
    """Measure how often a draft's systems give identical replies."""
    store = open_store()
    _show(store, _previewed(store, name), as_json)


@command.command("open")
@_name
@click.option("--yes", is_flag=True, help="Do not ask. It asks only in a terminal.")
@json_option
def open_(name: str, yes: bool, as_json: bool) -> None:
    """Freeze a study and let raters in, or reopen a closed one."""
    from luster.progress import progress
    from luster.study import design

    store = open_store()
    study = _previewed(store, name)
    if study.status == "draft" and sys.stdin.isatty() and not yes:
        click.echo("\n".join(_likeness(study)), err=True)
        click.confirm(f"Open {name}? Its checkpoints and settings are then frozen", abort=True, err=True)
    with progress("Laying out the raters' steps"):
        study = design.open_study(store, name)
    _show(store, study, as_json)


@command.command()
@_name
@json_option
def close(name: str, as_json: bool) -> None:
    """Let nobody new in. Those who have begun can finish."""
    from luster.study import design

    design.close_study(store := open_store(), name)
    _show(store, design.find(store, name), as_json)


@command.command()
@_name
def delete(name: str) -> None:
    """Delete a draft."""
    Studies(open_store()).delete(name)
    click.echo(f"Deleted {name}.")


@command.command("list")
@json_option
def list_(as_json: bool) -> None:
    """List the studies."""
    from luster.study import design

    store = open_store()
    found = [_described(store, study) for study in design.all_studies(store)]
    if as_json:
        print_json(found)
    elif found:
        rows = (
            [x["name"], x["status"], x["settings"]["mode"], x["finished"], x["settings"]["raters"]]
            for x in found
        )
        print_table(["study", "status", "mode", "finished", "of"], rows)
    else:
        click.echo("There are no studies yet. Make one with `luster study create`.")


@command.command()
@_name
@click.option(
    "--settings", "as_file", is_flag=True, help="Print its settings as a file, to keep or to reuse."
)
@json_option
def show(name: str, as_file: bool, as_json: bool) -> None:
    """Show a study's link and progress."""
    from luster.study import design
    from luster.study.settings import as_toml

    study = design.find(store := open_store(), name)
    if as_file and not as_json:
        click.echo(as_toml(study.settings), nl=False)
    else:
        _show(store, study, as_json)


@command.command()
@_name
@click.option("-o", "--output", type=click.Path(dir_okay=False, path_type=Path), help="Write a CSV file.")
@force_option
@click.option("--ids", is_flag=True, help="Print only the participant IDs to approve, one a line.")
@json_option
def approvals(name: str, output: Path | None, force: bool, ids: bool, as_json: bool) -> None:
    """List the raters, each to approve, flagged or unfinished."""
    from luster.study import design, progress

    store = open_store()
    rows = progress.approvals(store, design.find(store, name))
    if output:
        with whole_file(output, force) as draft:
            progress.write_approvals(rows, draft)
    if as_json:
        print_json([row._asdict() for row in rows])
    elif ids:
        click.echo(
            "".join(f"{x.participant}\n" for x in rows if x.participant and x.decision == "approve"), nl=False
        )
    elif output:
        click.echo(f"Raters written: {len(rows):,}.")
    else:
        headers = ["participant", "decision", "excluded", "code", "steps", "median seconds"]
        print_table(headers, ([row.participant or row.rater, *row[1:6]] for row in rows))


@command.command()
@_name
@click.argument("participant")
def readmit(name: str, participant: str) -> None:
    """Print a new return code for a rater who lost theirs. The old code and browser stop working."""
    from luster.study import design, enrolling

    store = open_store()
    click.echo(enrolling.readmit(Studies(store), design.find(store, name), participant))


def _previewed(store: Store, name: str) -> Study:
    from luster.arena.loading import Loader
    from luster.progress import progress
    from luster.study import design

    study = design.find(store, name)
    if not design.needs_preview(study):
        return study
    with progress("Putting the same conversations to each system"):
        return design.preview(store, study, Loader().system)


def _described(store: Store, study: Study) -> dict[str, Any]:
    from luster.study.progress import progress

    return {
        "name": study.name,
        "status": study.status,
        "link": study.link(last_address()),
        "settings": study.settings.model_dump(),
        "checkpoints": study.checkpoints,
        "identical_replies": study.likeness,
    } | asdict(progress(store, study))


def _likeness(study: Study) -> list[str]:
    lines = [
        f"Identical replies, {' and '.join(pair['systems'])}: {pair['identical']} of {pair['of']}."
        for pair in study.likeness
    ]
    return [*lines, study.warning] if study.warning else lines


def _show(store: Store, study: Study, as_json: bool) -> None:
    told, settings = _described(store, study), study.settings
    if as_json:
        print_json(told)
        return
    subjects = study.checkpoints.values() or settings.systems or settings.conversations
    lines = [
        f"{study.name} ({study.status}): {settings.mode}, {', '.join(subjects)}.",
        f"Raters: {settings.raters:,}. Comparisons for each: {settings.comparisons}.",
        *_likeness(study),
    ]
    if study.status == "draft":
        lines.append(f"To freeze it and get its link: luster study open {study.name}")
    else:
        lines += [
            f"Finished: {told['finished']:,}. At work: {told['active']:,}. Away: {told['away']:,}.",
            *(f"Raters excluded, {reason}: {count:,}." for reason, count in told["excluded"].items()),
            *(f"Void comparisons: {count:,}. {reason}" for reason, count in told["void"].items()),
            *(f"Nobody can join. {problem}" for problem in told["changed_systems"]),
            f"Link, while `luster app` runs: {told['link']}",
        ]
    click.echo("\n".join(lines))
