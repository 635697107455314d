"""`luster rehearse`"""

import signal
import sys
from functools import partial
from typing import Any

import click

from luster.cli import Command, json_option, print_json, print_table


def _count(name: str, default: int, least: int, most: int, meaning: str) -> Any:
    return click.option(
        name, type=click.IntRange(least, most), default=default, show_default=True, help=meaning
    )


@click.command("rehearse", cls=Command)
@click.option("--systems", nargs=2, help="Two checkpoints. Default: the app's first pair.")
@click.option("--mode", type=click.Choice(["pick", "two_chats"]), default="pick", show_default=True)
@_count("--raters", 50, 1, 200, "All at once.")
@_count("--comparisons", 2, 1, 20, "For each rater.")
@_count("--messages", 4, 2, 15, "In each comparison.")
@click.option(
    "--thinking",
    type=click.FloatRange(0, 600),
    default=20,
    show_default=True,
    help="The mean number of seconds before each message.",
)
@_count("--baseline-replies", 8, 1, 10_000, "How many of each system's replies are timed with generate.")
@_count("--seed", 0, 0, 2**31, "Fixes what the raters write, and when.")
@json_option
def command(systems: tuple[str, str] | None, as_json: bool, **options: Any) -> None:
    """Hold a study with scripted raters, a trainer and a crash, in a temporary home, and check the result."""
    from luster.arena.chats import DEFAULT_PAIR
    from luster.rehearsal.run import Plan, rehearse

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # or the trainer would outlive it
    report = rehearse(Plan(systems or DEFAULT_PAIR, **options), partial(click.echo, err=True))
    figures = report.figures
    if as_json:
        print_json(
            {"passed": report.passed, "checks": [check._asdict() for check in report.checks]} | figures
        )
    else:
        rows = [(check.name, "passed" if check.passed else "FAILED", check.detail) for check in report.checks]
        print_table(("Check", "Result", "Measured"), rows)
        if figures:
            click.echo(_SUMMARY.format(**figures))
    sys.exit(not report.passed)


_SUMMARY = """
The median wait for both replies was {median_seconds:.2f} s.
The outage lasted {outage_seconds:.1f} s and met {messages_in_outage} of {messages} messages. \
With those, the 95th percentile is {p95_with_outage_seconds:.1f} s.
generate took {baseline_reply_seconds:.2f} s a reply on {baseline_replies_timed} of these replies. \
Its waits are worked out from those times, for the same raters in one queue."""
