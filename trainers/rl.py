"""`python -m trainers.rl`: PPO on the collected feedback."""

from itertools import count
from typing import Any

import click

from feedback_db import Snapshot
from luster.cli import Command, json_option, print_json
from luster.feedback import open_store
from luster.model.checkpoints import checkpoint_names, find_checkpoint, require_free_name
from luster.systems.registry import DEFAULT_SYSTEM
from trainers.options import setting_options
from trainers.rewards.selection import is_trial, select_labels
from trainers.rl_settings import Settings


@click.command(cls=Command)
@click.option("--from", "parent", default=DEFAULT_SYSTEM, show_default=True, help="The system to improve.")
@click.option(
    "--name",
    help="Of the new checkpoint. Repeat the command to resume its run.  [default: luster-human-N]",
)
@click.option(
    "--reward",
    type=click.Choice(["human"]),
    default="human",
    show_default=True,
    help="`human` is a model of the stored ratings and preferences.",
)
@click.option(
    "--source",
    "selection",
    multiple=True,
    help="Whose labels: human, import, import:NAME or simulator. Repeatable.  [default: human and import]",
)
@setting_options(Settings)
@json_option
def main(
    parent: str, name: str | None, reward: str, selection: tuple[str, ...], as_json: bool, **given: Any
) -> None:
    """Fit a reward model to the stored labels, train a system on it with PPO, and register the result."""
    settings = Settings(**{key: value for key, value in given.items() if value is not None})
    if name is not None:
        require_free_name(name)
    snapshot = select_labels(open_store(), selection)
    start = find_checkpoint(parent)
    from trainers.reinforcement import train

    if checkpoint := train(snapshot, selection, name or _unused_name(reward, snapshot), settings, start):
        if as_json:
            print_json({"name": checkpoint.name, "checkpoint": checkpoint.id, **checkpoint.training})
        else:
            trial = ", as a trial" if checkpoint.training["trial"] else ""
            click.echo(f"{checkpoint.id} is ready{trial}. Compare it with {parent} in the app.")


def _unused_name(reward: str, snapshot: Snapshot) -> str:
    taken = {name.lower() for name in checkpoint_names()}
    names = (f"luster-{'trial' if is_trial(snapshot) else reward}-{number}" for number in count(1))
    return next(name for name in names if name not in taken)


if __name__ == "__main__":
    main()
