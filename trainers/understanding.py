"""Trains the model that reads dialogue acts from text, and measures it.

An archive's training acts may be model-labelled, so most of its validation split is learnt from too.
The rest of that split is held out to choose on.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from luster.atomic import replacing
from luster.cli import Command, json_option, print_json, print_table
from luster.cli.corpus import data_option
from luster.corpus.reading import read_corpus
from luster.progress import progress
from luster.understanding.reader import WEIGHTS
from trainers.options import SHARE, given, setting, setting_options


@dataclass(frozen=True)
class Settings:
    epochs: int = setting(6, "Passes over the training split.", click.IntRange(1))
    scripted: int = setting(1200, "Scripted dialogues to add.", click.IntRange(0))
    dropout: float = setting(0.2, "Dropout around the LSTM.", SHARE)
    seed: int = setting(0, "Decides the examples, their order and the first weights.")


@click.command(cls=Command)
@data_option
@click.option(
    "--weights",
    type=click.Path(dir_okay=False, path_type=Path),
    help="The file to write, or with --measure to read.",
)
@click.option(
    "--measure", type=click.Choice(["validation", "test"]), help="Train nothing; give act F1 on this split."
)
@setting_options(Settings)
@json_option
def main(data: Path, weights: Path | None, measure: str | None, as_json: bool, **options: Any) -> None:
    """Train the understanding model. Without --weights, it replaces the one in the package."""
    with progress("Starting"):
        import torch

        from luster.understanding.reader import load_understanding
        from trainers.understanding_fit import act_scores, fit, held_out

    weights = weights or WEIGHTS
    if measure:
        [dialogues] = read_corpus(data, measure, needs=["acts"])
        dialogues = held_out(dialogues) if measure == "validation" else dialogues
    else:
        if not weights.parent.is_dir():
            raise click.UsageError(f"There is no folder {weights.parent} to write the weights in.")
        torch.set_flush_denormal(True)  # Adam's averages for rare words decay into slow, subnormal numbers
        train, validation = read_corpus(data, "train", "validation", needs=["acts"])
        network = fit(train, validation, **vars(Settings(**given(options))))
        with replacing(weights) as draft:
            network.save(draft)
        load_understanding.cache_clear()
        dialogues = held_out(validation)
    with progress("Measuring"):
        scores = act_scores(load_understanding(weights), dialogues)
    if as_json:
        print_json(scores)
    else:
        rows = [[speaker, *(round(each, 3) for each in row.values())] for speaker, row in scores.items()]
        print_table(["", *scores["user"]], rows)


if __name__ == "__main__":
    main()
