"""`python -m trainers.sl`: supervised training on a corpus, and on raters' corrections."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from luster.cli import Command, json_option, print_json
from luster.cli.corpus import CORPUS
from luster.cli.judging import study_option
from luster.feedback import open_store
from luster.model.checkpoints import find_checkpoint
from luster.model.steps import SEQ2SEQ
from luster.progress import progress
from luster.systems.registry import DEFAULT_SYSTEM, require_new_name
from trainers.options import given, setting_options
from trainers.rewards.selection import select_corrections
from trainers.sl_settings import ADAPTER_SHAPE, PRESETS, Settings, resolved


@click.command(cls=Command)
@click.option("--data", type=CORPUS, help="A corpus: a path, or a name from `luster corpus list`.")
@click.option(
    "--feedback", is_flag=True, help="Learn raters' corrections too, or with no --data, only those."
)
@study_option
@click.option("--name", required=True, help="Of the new checkpoint. Repeat the command to resume its run.")
@click.option("--from", "parent", help="Continue this checkpoint's adapter, or with --stack build on it.")
@click.option(
    "--preset",
    type=click.Choice(list(PRESETS)),
    help="`small` stacks a 5 MB adapter in half an hour. `paper` is Phi-3.5-mini with Table A.1. "
    "`ugro` is Flan-T5-small in half an hour, and `ugro-paper` is Flan-T5-large. "
    "With no --data, the default is `feedback`.",
)
@setting_options(Settings)
@json_option
def main(
    data: Path | None,
    feedback: bool,
    studies: tuple[str, ...],
    name: str,
    parent: str | None,
    preset: str | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Train a system to imitate a corpus, or raters' corrections."""
    if not feedback and (studies or not data):
        raise click.UsageError(
            "--study goes with --feedback." if data else "Give --data, --feedback or both."
        )
    require_new_name(name)
    labels = select_corrections(open_store(), studies) if feedback else None
    parent = parent or (None if data else DEFAULT_SYSTEM)
    preset = preset or ("default" if data else "feedback")
    start = find_checkpoint(parent) if parent else None
    chosen = given(options)
    inherited: dict[str, Any] = {"kind": start.kind, "emotion": start.emotional} if start else {}
    settings = resolved(replace(PRESETS[preset], **inherited | chosen), start)
    if start and "backbone" in chosen:
        raise click.UsageError("--backbone cannot be given with --from, which has its own.")
    if start and not settings.stack and (fixed := [key for key in ADAPTER_SHAPE if key in chosen]):
        raise click.UsageError(f"--{fixed[0]} cannot be changed when an adapter is continued. Add --stack.")
    if settings.kind == "modular" and not data:
        raise click.UsageError("A modular system's policy is learned from a corpus: give --data.")
    if settings.kind == SEQ2SEQ and feedback:
        raise click.UsageError("A seq2seq system learns from a corpus alone: leave out --feedback.")
    with progress("Starting"):
        from trainers.supervised import train

    if checkpoint := train(data, name, settings, start, labels, not start and "emotion" not in chosen):
        if as_json:
            print_json({"name": name, "checkpoint": checkpoint.id, **checkpoint.training})
        else:
            click.echo(f"{checkpoint.id} is ready. Try it with: luster chat {name}")


if __name__ == "__main__":
    main()
