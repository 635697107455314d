"""`python -m trainers.rl`: improve a system with a reward from people, a judge or the simulated user."""

from dataclasses import fields, replace
from functools import partial
from pkgutil import resolve_name
from typing import Any

import click

from luster.cli import Command, json_option, print_json
from luster.cli.corpus import CORPUS
from luster.feedback import open_store
from luster.jobs.queue import unused_name
from luster.model.checkpoints import find_checkpoint
from luster.progress import progress
from luster.systems.registry import DEFAULT_SYSTEM, require_new_name
from trainers.options import given, setting_options
from trainers.rewards import Request
from trainers.rewards.options import reward_options
from trainers.rewards.selection import is_trial, select_labels
from trainers.rl_settings import PRESETS, SIMULATED, Settings, preset_settings

METHODS = {"ppo": "trainers.reinforcement:train", "dpo": "trainers.dpo:train"}


@click.command(cls=Command)
@click.option("--from", "parent", default=DEFAULT_SYSTEM, show_default=True, help="The system to improve.")
@click.option(
    "--name",
    help="Of the new checkpoint. Repeat the command to resume its run.  [default: luster-REWARD-N]",
)
@click.option(
    "--reward",
    type=click.Choice(["human", "judge", *SIMULATED]),
    default="human",
    show_default=True,
    help="`human` is a model of the stored ratings and preferences. The last three are the simulator's.",
)
@click.option(
    "--method",
    type=click.Choice(list(METHODS)),
    default="ppo",
    show_default=True,
    help="`dpo` learns from the stored preferences directly.",
)
@click.option("--data", type=CORPUS, help="A corpus, for a judge's contexts or to pretrain the critics.")
@click.option(
    "--preset",
    type=click.Choice(list(PRESETS)),
    default="default",
    help="`paper` is the LUSTER paper's Table A.2, with ALBERT critics.",
)
@reward_options
@setting_options(Settings)
@json_option
def main(
    parent: str, name: str | None, reward: str, method: str, preset: str, as_json: bool, **options: Any
) -> None:
    """Train a system on a reward, and register the result."""
    chosen = given({entry.name: options.pop(entry.name) for entry in fields(Settings)})
    start = find_checkpoint(parent)
    settings = replace(preset_settings(preset, reward, start.kind), **chosen)
    if method == "dpo" and reward != "human":
        raise click.UsageError("--method dpo needs people's preferences, so it goes with --reward human.")
    if options["data"] and reward in SIMULATED and (reward == "sentiment" or settings.lookahead):
        raise click.UsageError(
            "With the simulator, --data only pretrains the critics of a state and an action. Leave it out, "
            "or use --reward success or combined with --critic phrases or --preset paper."
        )
    if name is not None:
        require_new_name(name)
    trial = reward == "human" and is_trial(
        select_labels(open_store(), options["selection"], options["studies"])
    )
    name = name or unused_name(f"luster-{'trial' if trial else reward}")  # an unfinished run's is taken up
    request = Request(name, start, reward, settings, options, partial(click.echo, err=True))
    with progress("Starting"):
        train = resolve_name(METHODS[method])
    if checkpoint := train(request):
        if as_json:
            print_json({"name": checkpoint.name, "checkpoint": checkpoint.id, **checkpoint.training})
        else:
            aside = ", as a trial" if checkpoint.training.get("trial") else ""
            click.echo(f"{checkpoint.id} is ready{aside}. Compare it with {parent} in the app.")


if __name__ == "__main__":
    main()
