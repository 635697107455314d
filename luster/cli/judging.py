"""The commands of `luster eval` that use a judge, and the options that they share with the trainer."""

import random
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal

import click

from luster.cli import json_option, print_json, print_table
from luster.cli.result_files import RESULT_FILE, write_lines
from luster.judges import DEFAULT_BUDGET, DEFAULT_JUDGE, MOST_SHOTS, describe_budget, is_local, load_judge
from luster.judges.types import Candidate, Contest, Judge
from luster.progress import progress
from luster.types import LusterError

MOST_DIALOGUES = 20_000
_BAR = 50  # characters
_say = partial(click.echo, err=True)

judge_option = click.option(
    "--judge",
    default=DEFAULT_JUDGE,
    show_default=True,
    help="The shipped model, the name of an endpoint, or a .npz file from trainers.satisfaction.",
)
shots_option = click.option(
    "--shots",
    type=click.IntRange(0, MOST_SHOTS),
    default=MOST_SHOTS,
    show_default=True,
    help="Rated examples in an endpoint's prompt.",
)
budget_option = click.option(
    "--budget",
    type=click.IntRange(0),
    default=DEFAULT_BUDGET,
    show_default=True,
    help="The most calls to make to the judge's endpoint.",
)
source_option = click.option(
    "--source",
    "selection",
    multiple=True,
    help="Whose labels: human, import, import:NAME or simulator. Repeatable.  [default: human and import]",
)
study_option = click.option(
    "--study", "studies", multiple=True, help="Use only the labels that this study asked for. Repeatable."
)
goals_option = click.option(
    "--goals",
    type=click.Choice(["development", "evaluation"]),
    default="evaluation",
    show_default=True,
    help="Diagnose on development goals, and report on evaluation goals.",
)


def _announced(name: str, shots: int, budget: int, private: bool = False) -> Judge:
    _say(describe_budget(name, shots, budget))
    with progress("Loading the judge"):
        return load_judge(name, shots, budget, _say, private)


def _report(name: str, judge: Judge, result: dict[str, Any], as_json: bool) -> bool:
    """Say what the judge cost, and print the JSON if that is wanted."""
    if not is_local(name):
        _say(str(judge.usage))
    if as_json:
        print_json({"judge": judge.id, **result, "usage": judge.usage.to_json()})
    return as_json


@click.command("judge")
@click.argument("a", metavar="SYSTEM_A")
@click.argument("b", metavar="SYSTEM_B")
@judge_option
@budget_option
@click.option("--dialogues", type=click.IntRange(1, MOST_DIALOGUES), default=200, show_default=True)
@click.option("--seed", type=int, default=0, show_default=True, help="Fixes the goals and the users.")
@goals_option
@click.option(
    "--verdicts",
    type=RESULT_FILE,
    help="Write each goal's dialogues, verdicts and reasons here, as JSON Lines.",
)
@json_option
def compare(
    a: str,
    b: str,
    judge: str,
    budget: int,
    dialogues: int,
    seed: int,
    goals: Literal["development", "evaluation"],
    verdicts: Path | None,
    as_json: bool,
) -> None:
    """Wins, ties and losses of one system against another, on the same goals, asked in both orders."""
    with progress("Starting"):
        from luster.evaluation import simulation
        from luster.judges.pairwise import judge_both_ways, tally
        from luster.world.goals_card import goal_card

    if a == b:
        raise LusterError("Name two different systems.")
    loaded = _announced(judge, MOST_SHOTS, budget)
    players = [simulation.load_player(name) for name in (a, b)]
    runs = [simulation.simulate(player, simulation.Settings(dialogues, seed, goals)) for player in players]
    contests = []
    for (first, _), (second, _) in zip(*(run.outcomes for run in runs), strict=True):
        goal = " ".join(sentence for sentences in goal_card(first.goal).values() for sentence in sentences)
        contests.append(Contest(goal, first.conversation.messages, second.conversation.messages))
    judged = judge_both_ways(loaded, contests)
    if verdicts:
        lines = (
            {"goal": goal, "result": result, "a": first, "b": second}
            | {"a_first": a_first and a_first._asdict(), "b_first": b_first and b_first._asdict()}
            for (goal, first, second), (result, a_first, b_first) in zip(contests, judged, strict=True)
        )
        write_lines(verdicts, lines)
    summary = tally(judged)
    if not _report(judge, loaded, {"a": runs[0].checkpoint, "b": runs[1].checkpoint, **summary}, as_json):
        _print_tally(a, b, summary)


def _print_tally(a: str, b: str, summary: dict[str, Any]) -> None:
    counts = {f"{a} wins": summary["wins"], "tie": summary["ties"], f"{b} wins": summary["losses"]}
    shares = {name: count / sum(counts.values()) for name, count in counts.items()}
    rows = [(name, counts[name], f"{share:.1%}", "#" * round(_BAR * share)) for name, share in shares.items()]
    print_table(["result", "goals", "share", ""], rows)
    lines = [
        "Among the ties, {identical:,} had identical dialogues, "
        "and {inconsistent:,} got a different verdict in each order."
    ]
    if summary["win_share"] is not None:
        lines += [
            "{a} took {win_share:.1%} of the goals with a winner (95%: {low:.1%} to {high:.1%}; p = {p:.2g})."
        ]
    if summary["first_share"] is not None:
        lines += [
            "When the judge named a winner, it named the one shown first {first_share:.1%} of the time."
        ]
    if summary["dropped"]:
        lines += ["Left out for want of an answer: {dropped:,} goals."]
    click.echo("\n" + "\n".join(lines).format(a=a, **summary))


@click.command()
@click.argument(
    "paths",
    metavar="FILE...",
    nargs=-1,
    required=True,
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
)
@judge_option
@shots_option
@budget_option
@click.option(
    "--split",
    type=click.Choice(["train", "test"]),
    default="test",
    show_default=True,
    help="Choose a judge on `train`, and report on `test`, which the shipped model has not seen.",
)
@click.option("--limit", type=click.IntRange(1), help="Use only N replies of each file, drawn at random.")
@json_option
def satisfaction(
    paths: tuple[Path, ...], judge: str, shots: int, budget: int, split: str, limit: int | None, as_json: bool
) -> None:
    """How well a judge predicts the ratings in USS files: Table 1 of the UGRO paper."""
    with progress("Starting"):
        from luster.judges.accuracy import beside_published, measure
        from luster.judges.uss import read_rated

    loaded, files = _announced(judge, shots, budget), {}
    for path in paths:
        if not (rated := [each for each in read_rated(path) if each.held_out == (split == "test")]):
            raise LusterError(
                f"{path} has no dialogue in the {split} part. The test part is a fifth of them."
            )
        files[str(path)] = random.Random(0).sample(rated, len(rated))[:limit]
    results = measure(loaded, files)
    if _report(judge, loaded, {"split": split, "files": results}, as_json):
        return
    for name, result in results.items():
        click.echo(f"\n{name}: {result['replies']:,} replies scored, {result['dropped']:,} dropped\n")
        table = beside_published(loaded.id, Path(name).stem, result)
        print_table(["judge", "accuracy", "precision", "recall", "macro-F1"], table)
        click.echo(f"\nRank correlation with the raters' mean: {_figure(result['rank_correlation'])}")


@click.command()
@judge_option
@shots_option
@budget_option
@source_option
@study_option
@click.option(
    "--limit",
    type=click.IntRange(1),
    default=200,
    show_default=True,
    help="Use only N conversations, drawn at random.",
)
@json_option
def agreement(
    judge: str,
    shots: int,
    budget: int,
    selection: tuple[str, ...],
    studies: tuple[str, ...],
    limit: int,
    as_json: bool,
) -> None:
    """How well the simulator's sentiment and a judge agree with people, on the replies that they labelled."""
    from feedback_db.selection import DEFAULT_SELECTION
    from luster.feedback import open_store

    with progress("Reading the labels"):
        snapshot = open_store().snapshot(selection or DEFAULT_SELECTION, studies)
    if not snapshot.count_by_source():
        raise LusterError(
            "There are no such ratings or preferences. Rate replies in the app, or import some."
        )
    loaded = _announced(judge, shots, budget, private=True)
    with progress("Starting"):
        from luster.judges.agreement import LEAST_ITEMS, agreement
        from luster.judges.sentiment import expected_sentiments

    def judged(candidates: Sequence[Candidate]) -> list[float | None]:
        return [score.value if score else None for score in loaded.rate(candidates)]

    result = agreement(snapshot, {"simulator": expected_sentiments, "judge": judged}, limit)
    if _report(judge, loaded, result, as_json):
        return
    named = ["source", "labels", "scorer", "items", "measure"]
    rows = [
        [
            *map(row.get, named),
            _figure(row["value"]),
            "" if row["low"] is None else f"{row['low']:.2f} to {row['high']:.2f}",
        ]
        for row in result["rows"]
    ]
    print_table([*named, "value", "95% interval"], rows)
    click.echo(
        f"\n{result['replies']:,} replies of {result['conversations']:,} conversations. Left out, because "
        f"the simulator or the judge gave no score: {result['unscored']:,}.\nChance is 0 for a rank "
        f"correlation and 0.5 for the same winner. A figure needs {LEAST_ITEMS} items that differ."
    )


def _figure(value: float | None) -> str:
    return "n/a" if value is None else f"{value:.2f}"
