"""Command-line options from a settings dataclass, so that each setting is written once."""

from collections.abc import Callable, Mapping
from dataclasses import field, fields
from typing import Any

import click

POSITIVE = click.FloatRange(0, min_open=True)
SHARE = click.FloatRange(0, 1, max_open=True)


def setting(default: Any, help_text: str, kind: Any = None) -> Any:
    return field(default=default, metadata={"help": help_text, "type": kind or type(default)})


def given(options: Mapping[str, Any]) -> dict[str, Any]:
    """Those that were not left out."""
    return {name: value for name, value in options.items() if value is not None}


def setting_options(settings: type) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """An option for each field of a dataclass that has `help` in its metadata. One left out is None."""

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        for entry in reversed([entry for entry in fields(settings) if "help" in entry.metadata]):
            flag, kind = f"--{entry.name.replace('_', '-')}", entry.metadata["type"]
            help_text = f"{entry.metadata['help']}  [default: {entry.default}]"
            flag = f"{flag}/--no-{flag[2:]}" if kind is bool else flag
            command = click.option(flag, type=kind, default=None, help=help_text)(command)
        return command

    return decorate
