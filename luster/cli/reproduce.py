"""`luster reproduce`: a paper's whole pipeline, in paper mode."""

import shlex
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from luster.cli import json_option, print_json, print_tables
from luster.cli.corpus import CORPUS, data_option
from luster.cli.judging import MOST_DIALOGUES, budget_option, judge_option, shots_option
from luster.judges import describe_budget, load_judge
from luster.progress import progress
from luster.reproduction.pipeline import Stage, run_stages
from luster.types import LusterError

if TYPE_CHECKING:
    from luster.evaluation.tables import Table

_OPTIONS = (
    data_option,
    click.option("--prefix", default="paper-", show_default=True, help="Of the checkpoints' names."),
    click.option("--backbone", help="A model's name or folder.  [default: the paper's]"),
    click.option(
        "--sl-options", "sl", default="", type=shlex.split, metavar="TEXT", help="For every supervised stage."
    ),
    click.option(
        "--rl-options", "rl", default="", type=shlex.split, metavar="TEXT", help="For every RL stage."
    ),
    click.option("--dry-run", is_flag=True, help="Print the training commands, and run nothing."),
    json_option,
)


def _pipeline_options(function: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_OPTIONS):
        function = option(function)
    return function


def _reproduce(
    stages: Sequence[Stage],
    measure: Callable[[], dict[str, Any]],
    tables: Callable[[dict[str, Any]], Iterable["Table"]],
    dry_run: bool,
    as_json: bool,
) -> None:
    if dry_run:
        commands = list(map(str, stages))
        return print_json(commands) if as_json else click.echo("\n".join(commands))
    run_stages(stages)
    results = measure()
    if as_json:
        return print_json(results)
    print_tables(tables(results))


@click.group("reproduce")
def command() -> None:
    """Run a paper's whole pipeline, and print its tables beside the published ones. It needs a GPU."""


@command.command("luster")
@click.option(
    "--rl-dialogues", type=click.IntRange(1), default=1000, show_default=True, help="For every RL stage."
)
@click.option(
    "--dialogues",
    type=click.IntRange(1, MOST_DIALOGUES),
    default=3000,
    show_default=True,
    help="To evaluate each system on.",
)
@click.option("--fnctod", is_flag=True, help="Evaluate fnctod too, at its endpoint.")
@_pipeline_options
def luster(
    data: Path,
    prefix: str,
    backbone: str | None,
    sl: list[str],
    rl: list[str],
    rl_dialogues: int,
    dialogues: int,
    fnctod: bool,
    dry_run: bool,
    as_json: bool,
) -> None:
    """Train and evaluate the LUSTER paper's systems. Repeat the command to resume."""
    from luster.corpus.labels import labels_of, lacking
    from luster.corpus.reading import read_corpus
    from luster.systems.registry import problem_of

    with progress("Starting"):
        from luster.reproduction import luster_paper

    if fnctod and (problem := problem_of(luster_paper.FNCTOD)):
        raise LusterError(problem)
    [sample] = read_corpus(data, "validation", needs=("states", "acts"))
    left_out = set() if fnctod else {luster_paper.FNCTOD}
    if "emotions" not in labels_of(sample):
        left_out |= set(luster_paper.EMOTIONAL)
        names = ", ".join(luster_paper.EMOTIONAL)
        click.echo(
            f"{lacking(data, 'emotions')}\nThese learn from them, and are left out: {names}.", err=True
        )
    stages = luster_paper.stages(data, prefix, backbone, rl_dialogues, sl, rl)
    stages = [stage for stage in stages if stage.name.removeprefix(prefix) not in left_out]
    measure = partial(luster_paper.measure, prefix, dialogues, left_out)
    _reproduce(stages, measure, luster_paper.tables, dry_run, as_json)


@command.command("ugro")
@click.option("--sgd", type=CORPUS, help="Schema-Guided Dialogue, to train on too.")
@click.option(
    "--uss",
    multiple=True,
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="MWOZ.txt or SGD.txt, for Table 1. Repeatable.",
)
@judge_option
@shots_option
@budget_option
@_pipeline_options
def ugro(
    data: Path,
    sgd: Path | None,
    uss: tuple[Path, ...],
    judge: str,
    shots: int,
    budget: int,
    prefix: str,
    backbone: str | None,
    sl: list[str],
    rl: list[str],
    dry_run: bool,
    as_json: bool,
) -> None:
    """Train and evaluate the UGRO paper's systems, on each corpus. Repeat the command to resume."""
    with progress("Starting"):
        from luster.reproduction import ugro_paper

    corpora = {ugro_paper.MULTIWOZ: data} | ({ugro_paper.SGD: sgd} if sgd else {})
    judging = ["--judge", judge, "--shots", str(shots), "--budget", str(budget)]
    stages = list(ugro_paper.stages(corpora, prefix, backbone, judging, sl, rl))
    click.echo(describe_budget(judge, shots, budget), err=True)
    tests, table_1 = {}, {}
    if not dry_run:  # first, so that a wrong file or judge is not found after a day of training
        tests = ugro_paper.read_tests(corpora)
        table_1 = ugro_paper.judge_accuracy(
            load_judge(judge, shots, budget, partial(click.echo, err=True)), uss
        )

    def measure() -> dict[str, Any]:
        return {"satisfaction": table_1, "replies": ugro_paper.measure(tests, prefix)}

    _reproduce(stages, measure, ugro_paper.tables, dry_run, as_json)
