"""The `luster` command. Each module of this folder that has a `command` adds it.

Every module is imported for `luster --help`, so it imports torch and gradio inside its functions.
"""

import json
import pkgutil
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from typing import TYPE_CHECKING, Any

import click

from feedback_db import StoreError
from luster.interrupts import INTERRUPTED, end_process, say_interrupted
from luster.types import LusterError

if TYPE_CHECKING:
    from luster.evaluation.tables import Table

json_option = click.option(
    "--json", "as_json", is_flag=True, help="Print JSON on standard output, and progress on standard error."
)


def print_json(value: Any) -> None:
    """One line, flushed, so that a pipe gets each result as it is ready."""
    click.echo(json.dumps(value))


def print_table(headers: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    from tabulate import tabulate

    click.echo(tabulate(rows, headers, intfmt=","))


def print_tables(tables: Iterable["Table"]) -> None:
    from tabulate import tabulate

    for table in tables:
        click.echo(f"\n{table.title}\n")
        click.echo(tabulate(table.rows, table.headers, disable_numparse=True))  # or "34.0" would be "34"
        click.echo(f"\n{table.note}")


class Command(click.Command):
    """Ends with one line and an exit code, on Ctrl-C or on a problem that the user can put right.

    For a program outside `luster`, such as a trainer: `@click.command(cls=Command)`.
    """

    def __call__(self, *args: Any, **options: Any) -> Any:
        try:
            return super().__call__(*args, **options)
        except SystemExit as ending:
            if ending.code == INTERRUPTED:
                end_process(INTERRUPTED)
            raise

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _clean_exits():
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with _clean_exits():
            return super().invoke(ctx)


@contextmanager
def _clean_exits() -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise  # click ends quietly when the reader has had enough, as `head` does
    except (LusterError, StoreError, OSError) as error:
        click.echo(f"Error: {error}", err=True)
        sys.exit(1)
    except KeyboardInterrupt:
        say_interrupted()
        sys.exit(INTERRUPTED)


class _Luster(Command, click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(str(command.name) for command in _commands())

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return next((command for command in _commands(cmd_name) if command.name == cmd_name), None)


def _commands(wanted: str = "") -> Iterator[click.Command]:
    """The module that is named like the wanted one comes first, so that the others need not be imported."""
    names = [found.name for found in pkgutil.iter_modules(__path__)]
    for name in sorted(names, key=lambda name: not name.startswith(wanted)):
        if command := getattr(import_module(f"{__name__}.{name}"), "command", None):
            yield command


@click.group("luster", cls=_Luster, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="luster")
def main() -> None:
    """Chat with dialogue systems side by side, rate them, and train on the ratings."""
