"""`python -m trainers.sl`: supervised training on a corpus."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from luster.cli import Command, json_option, print_json
from luster.model.checkpoints import find_checkpoint, require_free_name
from trainers.options import setting_options
from trainers.sl_settings import PRESETS, Settings


@click.command(cls=Command)
@click.option(
    "--data",
    required=True,
    type=click.Path(exists=True, path_type=Path),
    help="A ConvLab unified archive, or its folder.",
)
@click.option("--name", required=True, help="Of the new checkpoint. Repeat the command to resume its run.")
@click.option("--from", "parent", help="Continue this checkpoint's adapter, on its backbone.")
@click.option(
    "--preset",
    type=click.Choice(list(PRESETS)),
    default="default",
    help="`paper` is Phi-3.5-mini with Table A.1.",
)
@setting_options(Settings)
@json_option
def main(data: Path, name: str, parent: str | None, preset: str, as_json: bool, **given: Any) -> None:
    """Train a LUSTER system to imitate a corpus."""
    require_free_name(name)
    start = find_checkpoint(parent) if parent else None
    settings = replace(PRESETS[preset], **{key: value for key, value in given.items() if value is not None})
    if start and (
        fixed := [
            key for key in ("backbone", "rank", "alpha", "dropout", "modules") if given[key] is not None
        ]
    ):
        raise click.UsageError(f"--{fixed[0]} cannot be changed when an adapter is continued with --from.")
    from trainers.supervised import train

    if checkpoint := train(data, name, settings, start):
        if as_json:
            print_json({"name": name, "checkpoint": checkpoint.id, **checkpoint.training})
        else:
            click.echo(f"{checkpoint.id} is ready. Try it with: luster chat {name}")


if __name__ == "__main__":
    main()
