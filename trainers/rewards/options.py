"""The options of `trainers.rl` that belong to one reward source. They reach it in `Request.options`."""

import click

reward_options = click.option(
    "--source",
    "selection",
    multiple=True,
    help="Whose labels: human, import, import:NAME or simulator. Repeatable.  [default: human and import]",
)
