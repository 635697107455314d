"""`luster eval`: measures on a corpus, with the simulated user, and on recorded dialogues."""

from collections import Counter
from pathlib import Path
from typing import Any, BinaryIO, Literal

import click
from tqdm import tqdm

from luster.atomic import replacing
from luster.cli import json_option, print_json, print_table, print_tables
from luster.cli.corpus import data_option
from luster.cli.judging import MOST_DIALOGUES, agreement, compare, goals_option, satisfaction
from luster.cli.recorded import replies
from luster.cli.result_files import RESULT_FILE, write_lines
from luster.progress import progress
from luster.types import Sampling

_VERDICTS = ("complete", "success", "strict", "verified")

_no_repair = click.option(
    "--no-repair", is_flag=True, help="Show drafts as written, with the fact check off."
)
_paper_mode = click.option("--paper-mode", is_flag=True, help="Switch off all that is added to the paper.")


@click.group("eval", commands=[compare, satisfaction, agreement, replies])
def command() -> None:
    """Measure systems on a corpus, with the simulated user or by a judge, and measure judges."""


@command.command("corpus")
@click.argument("system")
@data_option
@click.option(
    "--split", type=click.Choice(["train", "validation", "test"]), default="test", show_default=True
)
@click.option("--limit", type=click.IntRange(1), help="Use only the split's first N dialogues.")
@click.option("--turns", type=RESULT_FILE, help="Write every turn beside its labels here, as JSON Lines.")
@_no_repair
@_paper_mode
@json_option
def corpus(
    system: str,
    data: Path,
    split: str,
    limit: int | None,
    turns: Path | None,
    no_repair: bool,
    paper_mode: bool,
    as_json: bool,
) -> None:
    """Turn-level measures, given only the dialogues' text."""
    from luster.corpus.labels import LABELS, labels_of, lacking
    from luster.corpus.reading import read_corpus
    from luster.systems.registry import find_system, load_system

    find_system(system)  # a misspelt name is found before the corpus is read
    [dialogues] = read_corpus(data, split)
    known = labels_of(dialogues)
    for label in LABELS:
        if label not in known:
            click.echo(lacking(data, label), err=True)
    from luster.evaluation.corpus import measure, predict, prediction_json
    from luster.world.venues import load_venues

    with progress(f"Loading {system}"):
        loaded, venues = load_system(system), load_venues()
    predictions = predict(loaded, dialogues[:limit], Sampling(repair=not no_repair, paper_mode=paper_mode))
    if turns:
        write_lines(turns, (prediction_json(venues, each) for each in predictions))
    result = {"system": loaded.name, "checkpoint": loaded.checkpoint, "split": split}
    with progress("Measuring"):
        result |= measure(venues, predictions)
    if as_json:
        print_json(result)
        return
    by_class: dict[str, Any] = {name: result.pop(f"{name}s") for name in ("emotion", "conduct")}
    print_table(["measure", "value"], [(name.replace("_", " "), _shown(result[name])) for name in result])
    for name, classes in by_class.items():
        if classes:
            click.echo()
            rows = [(label, *map(_shown, figures.values())) for label, figures in classes.items()]
            print_table([name, "F1", "precision", "recall", "turns"], rows)


def _shown(value: Any) -> str:
    return "n/a" if value is None else f"{value:.3f}" if isinstance(value, float) else str(value)


@command.command("simulate")
@click.argument("systems", metavar="SYSTEM...", nargs=-1, required=True)
@click.option("--dialogues", type=click.IntRange(1, MOST_DIALOGUES), default=200, show_default=True)
@click.option("--seed", type=int, default=0, show_default=True, help="Fixes the goals and the users.")
@goals_option
@click.option(
    "--report",
    type=RESULT_FILE,
    help="Where to write the HTML report.  [default: under LUSTER_HOME]",
)
@click.option("--fresh", is_flag=True, help="Play again the dialogues that an earlier run kept.")
@_no_repair
@_paper_mode
@json_option
def simulate(
    systems: tuple[str, ...],
    dialogues: int,
    seed: int,
    goals: Literal["development", "evaluation"],
    report: Path | None,
    fresh: bool,
    no_repair: bool,
    paper_mode: bool,
    as_json: bool,
) -> None:
    """Interactive measures with the simulated user, on the same goals for every SYSTEM.

    The system `rules` is a policy that is given the user's true acts. An interrupted run resumes.
    """
    with progress("Starting"):
        from luster.evaluation import simulation

    sampling = Sampling(repair=not no_repair, paper_mode=paper_mode)
    settings = simulation.Settings(dialogues, seed, goals, sampling)
    # All are loaded first, so that a misspelt name is not found an hour into the run.
    players = [simulation.load_player(name, sampling) for name in dict.fromkeys(systems)]
    runs = [simulation.simulate(player, settings, fresh) for player in players]
    with progress("Measuring"):
        from luster.evaluation.summary import summarise
        from luster.evaluation.tables import tables

        summaries = summarise(runs, settings)
    if as_json:
        print_json(summaries)
    else:
        print_tables(tables(summaries))
    with progress("Drawing the report"):
        from luster.evaluation.report import default_path, render_report

        with replacing(report := report or default_path(runs)) as draft:
            draft.write_text(render_report(runs, summaries), encoding="utf-8")
    click.echo(f"\nReport: {report}", err=True)


@command.command("episodes")
@click.argument("file", type=click.File("rb"))
@json_option
def episodes(file: BinaryIO, as_json: bool) -> None:
    """Referee act-level dialogues recorded with ConvLab. FILE is JSON Lines, or - for standard input."""
    from luster.evaluation.episodes import referee_file
    from luster.world.venues import load_venues

    verdicts = tqdm(referee_file(load_venues(), file), "Refereeing", leave=False, unit=" episodes", delay=1)
    rows: list[dict[str, Any]] = [
        {"id": name, **{kind: getattr(verdict, kind) for kind in _VERDICTS}}
        | {"causes": sorted({check.cause for check in verdict.failures})}
        for name, verdict in verdicts
    ]
    if as_json:
        for row in rows:
            print_json(row)
        return
    counts = {kind: sum(row[kind] for row in rows) for kind in _VERDICTS}
    causes = Counter(cause for row in rows for cause in row["causes"])
    for heading, table in (("verdict", counts.items()), ("cause of failure", causes.most_common())):
        print_table([heading, "episodes", "share"], [(k, n, f"{n / len(rows):.1%}") for k, n in table])
        click.echo()
    click.echo(f"{len(rows):,} episodes. Add --json for each one's verdicts.")
