"""What `luster chat` and `luster reply` share: their options, their input and their errors."""

import sys
from collections.abc import Callable, Iterator

import click

from luster.cli import print_json
from luster.types import LusterError, System


def answering_options(function: Callable[..., None]) -> Callable[..., None]:
    options = (
        click.argument("name", metavar="SYSTEM"),
        click.option("--sample", is_flag=True, help="Sample actions and words, and not the likeliest."),
        click.option(
            "--seed",
            type=click.IntRange(0, 2**32 - 1),
            default=0,
            show_default=True,
            help="Fixes sampling, booking references and which slots are taken.",
        ),
    )
    for option in reversed(options):
        function = option(function)
    return function


def loaded_system(name: str) -> System:
    from luster.systems.registry import load_system

    click.secho(f"Loading {name}...", dim=True, err=True)
    return load_system(name)


def input_lines() -> Iterator[tuple[int, bytes]]:
    """Left as bytes, so that a line that is not text spoils only itself."""
    return enumerate(sys.stdin.buffer, start=1)


def decoded(line: bytes) -> str:
    try:
        return line.decode("utf-8-sig").strip()
    except UnicodeDecodeError as error:
        raise LusterError("It is not UTF-8 text.") from error


def report_failure(number: int, error: LusterError, as_json: bool) -> None:
    """In JSON the error takes the answer's place, so that answers still line up with the input."""
    click.echo(f"Error: {error}" if sys.stdin.isatty() else f"Error: line {number}: {error}", err=True)
    if as_json:
        print_json({"error": str(error), "line": number})
