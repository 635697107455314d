"""`python -m benchmarks`"""

import os
import pkgutil
import shutil
import traceback
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from luster.cli import Command, json_option, print_json, print_table
from luster.cli.corpus import CORPUS
from luster.model.checkpoints import find_checkpoint
from luster.progress import progress
from luster.systems.registry import DEFAULT_SYSTEM
from luster.types import LusterError

# Each is a function that takes a Bench and yields Figures.
ROWS = {
    "one-user": "benchmarks.decoding:one_user",
    "unusual": "benchmarks.decoding:unusual_messages",
    "throughput": "benchmarks.decoding:throughput",
    "supervised": "benchmarks.training:supervised",
    "ppo": "benchmarks.training:ppo_samples",
    "log-probabilities": "benchmarks.training:log_probability_gap",
    "background": "benchmarks.background:replies_while_training",
    "long": "benchmarks.footprint:long_conversations",
    "start-up": "benchmarks.footprint:start_up",
    "memory": "benchmarks.footprint:memory",
    "leaderboard": "benchmarks.results:ranking",
    "pages": "benchmarks.results:pages",
}


def _test_corpus() -> Path | None:
    folder = os.environ.get("LUSTER_TEST_DATA")
    return Path(folder, "emowoz", "data.zip") if folder else None


@click.command(cls=Command)
@click.option("--only", multiple=True, type=click.Choice(list(ROWS)), help="Run this row. May be repeated.")
@click.option("--system", default=DEFAULT_SYSTEM, show_default=True, help="Whose weights to measure.")
@click.option(
    "--data",
    type=CORPUS,
    default=_test_corpus,
    help="A corpus. Default: the one in LUSTER_TEST_DATA, or else scripted dialogues.",
)
@click.option("--split", type=click.Choice(["test", "validation"]), default="test", show_default=True)
@click.option("--seed", default=0, show_default=True, help="Chooses the dialogues.")
@click.option("--scale", type=click.FloatRange(0, 2, min_open=True), default=1.0, help="Multiplies the work.")
@click.option(
    "--llama-server",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    default=lambda: shutil.which("llama-server"),
    help="llama.cpp's server. Default: the one on PATH; without one, its figures are skipped.",
)
@click.option("--llama-slots", type=click.IntRange(1, 256), default=16, show_default=True)
@click.option("--generate-batch", type=click.IntRange(1), help="Default: 64 on a CPU, and all on a GPU.")
@json_option
def main(only: tuple[str, ...], system: str, as_json: bool, **settings: Any) -> None:
    """Measure every speed figure beside its baseline, on the same weights and threads."""
    with progress("Starting"):
        import torch

        from benchmarks.bench import Bench

    bench = Bench(find_checkpoint(system), **settings)
    click.echo(f"{bench.checkpoint.id} on {bench.device}, {torch.get_num_threads()} threads", err=True)
    figures, failed = [], []
    for row in only or ROWS:
        try:
            with progress(f"Measuring {row} on {bench.inputs}") as bar:
                for figure in pkgutil.resolve_name(ROWS[row])(bench):
                    figures.append({"row": row, **asdict(figure), "ratio": figure.ratio})
                    bar.write(" | ".join(filter(None, _cells(figures[-1]))), bar.fp)
        except LusterError:
            raise
        except Exception:  # the other rows take minutes, and are still worth having
            traceback.print_exc()
            failed.append(row)
    if as_json:
        print_json(figures)
    else:
        print_table(["Work", "LUSTER", "Baseline", "", "Ratio", "Must", "Aim", "Note"], map(_cells, figures))
    if failed:
        raise LusterError(f"These rows failed: {', '.join(failed)}.")


def _cells(figure: dict[str, Any]) -> list[str]:
    def shown(key: str, unit: str) -> str:
        return "" if figure[key] is None else f"{float(f'{figure[key]:.3g}'):g}{unit}"

    unit, ratios = f" {figure['unit']}", (shown(key, "x") for key in ("ratio", "must", "aim"))
    return [
        figure["name"],
        shown("value", unit),
        figure["baseline"],
        shown("baseline_value", unit),
        *ratios,
        figure["note"],
    ]


if __name__ == "__main__":
    main()
