"""`luster leaderboard`: what the votes and ratings say."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click

from feedback_db.selection import is_selected
from luster.cli import json_option, print_json
from luster.feedback import open_store

_WIDEST_MATRIX = 10


@click.command("leaderboard")
@click.option(
    "--source",
    default="",
    help="human, import, import:NAME, simulator or judge:NAME.  [default: the first of these with votes]",
)
@click.option("--study", "studies", multiple=True, help="Use only this study's labels. Repeatable.")
@click.option(
    "--votes-on",
    type=click.Choice(["all", "replies", "dialogues"]),
    default="all",
    show_default=True,
    help="Rank by votes between two replies, between two whole dialogues, or both.",
)
@click.option("--system", "systems", multiple=True, help="Rank only the votes among these. Repeatable.")
@click.option("--gap", nargs=2, metavar="A B", help="Give only the gap between these two systems.")
@click.option(
    "-o",
    "--output",
    type=click.Path(file_okay=False, path_type=Path),
    help="Also write every table and plot into this folder.",
)
@json_option
def command(gap: tuple[str, str] | None, output: Path | None, as_json: bool, **scope: Any) -> None:
    """Rank systems from one source's votes, and report satisfaction, success, agreement and bias."""
    from luster.progress import progress
    from luster.results import tables
    from luster.results.evidence import Evidence, Scope
    from luster.results.report import Report
    from luster.results.success import referee_chats

    with progress("Reading the labels"):
        evidence = Evidence(open_store(), Scope(**scope))
    whole = not as_json and not gap
    if whole or output:
        referee_chats(evidence)
    report = Report(evidence)
    with progress("Working out the figures"):
        first = tables.gaps(report, [report.leaderboard.gap(*gap)]) if gap else tables.leaderboard(report)
        shown = tables.filled_tables(report) if whole else {"gaps": first}
    click.echo("\n".join([report.summary, *report.remarks(outcomes=whole)]), err=as_json)
    if others := [
        source for source in evidence.available if not is_selected(source, [evidence.scope.source])
    ]:
        click.echo(f"Kept apart (see --source): {', '.join(others)}.", err=as_json)
    if not first.figures:
        click.echo(
            "There are no votes to rank. Vote in the app, or use `luster feedback import`.", err=as_json
        )
    if as_json:
        print_json(first.figures)
    else:
        for name, table in shown.items():
            too_wide = name == "wins" and len(table.cells) > _WIDEST_MATRIX
            body = "Too wide to print: see --output or --system." if too_wide else table.laid_out("simple")
            click.echo(f"\n{click.style(table.title, bold=True)}\n{body}")
    if output:
        output.mkdir(parents=True, exist_ok=True)
        # Moved in when all are drawn, so that Ctrl-C leaves no mixture of old figures and new.
        with progress("Drawing"), TemporaryDirectory(dir=output) as folder:
            from luster.results.downloads import write_all

            written = [file.replace(output / file.name) for file in write_all(report, Path(folder))]
        click.echo(f"\nWrote {len(written)} files into {output}.", err=True)
