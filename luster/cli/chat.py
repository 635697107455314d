"""`luster chat`."""

import sys
from collections.abc import Iterator

import click

from luster.cli import json_option, print_json
from luster.cli.answering import answering_options, decoded, input_lines, loaded_system, report_failure
from luster.types import (
    EXPLORING,
    GREEDY,
    Conversation,
    LusterError,
    Slots,
    Turn,
    Update,
    finished_turns,
    require_sendable,
)


@click.command("chat")
@answering_options
@click.option("--internals", is_flag=True, help="Show each step of a turn, on standard error.")
@json_option
def command(name: str, sample: bool, seed: int, internals: bool, as_json: bool) -> None:
    """Chat on standard input. An empty line starts a new conversation."""
    system, sampling = loaded_system(name), EXPLORING if sample else GREEDY
    conversation, failed = Conversation(seed=seed), False
    _prompt(f"Chatting with {system.name}. An empty line starts again, and Ctrl-D ends.\n")
    for number, line in input_lines():
        try:
            if not (text := decoded(line)):
                conversation = Conversation(seed=seed)
                _prompt("New conversation.\n")
                continue
            require_sendable(text)
            asked = conversation.with_user(text)
            if as_json:
                [turn] = finished_turns(system, [asked], sampling, seed + number)
                print_json(turn.to_json())
            else:
                turn = _stream(system.respond([asked], sampling, seed + number))
            if internals:
                click.secho(
                    "\n".join(f"  {step:<9} {told}" for step, told in _steps(turn)), dim=True, err=True
                )
            conversation = asked.with_turn(turn)
        except LusterError as error:
            report_failure(number, error, as_json)
            failed = True
        _prompt()
    if sys.stdin.isatty():
        click.echo(err=True)
    elif failed:
        sys.exit(1)


def _prompt(notice: str = "") -> None:
    if sys.stdin.isatty():
        click.echo(notice + click.style("> ", bold=True), nl=False, err=True)


def _stream(updates: Iterator[Update]) -> Turn:
    """Print one conversation's response as it grows: each update starts with what the last one held."""
    shown = ""
    for update in updates:
        if update.error:
            click.echo(nl=bool(shown))
            raise update.error
        click.echo(update.turn.response[len(shown) :], nl=update.done)
        shown = update.turn.response or shown
    return update.turn


def _steps(turn: Turn) -> Iterator[tuple[str, str]]:
    """The parts that the system filled in, in the order that it took them."""
    if turn.emotion:
        yield "emotion", _with_confidence(turn, "emotion", turn.emotion)
    if turn.domain:
        yield "domain", _with_confidence(turn, "domain", turn.domain)
    for domain, slots in (turn.state or {}).items():
        yield "state", f"{domain}: {_listed(slots)}"
    if result := turn.database:
        booking = "" if result.status == "none" else f", booking {result.status}"
        missing = f" (needs {', '.join(result.missing)})" if result.missing else ""
        yield "database", f"{result.count} found{booking}{missing}"
        if result.entity:
            yield "entity", _listed({k: v for k, v in result.entity.items() if k not in ("domain", "id")})
    if turn.actions:
        yield (
            "actions",
            "; ".join(
                " ".join(filter(None, act[:3])) + (act.value and f" = {act.value}") for act in turn.actions
            ),
        )
    if turn.conduct:
        yield "conduct", _with_confidence(turn, "conduct", turn.conduct)
    if turn.repairs:
        yield "draft", turn.draft
        yield from (("repair", fault) for fault in turn.repairs)


def _with_confidence(turn: Turn, step: str, label: str) -> str:
    probability = turn.probabilities.get(step, {}).get(label)
    return label if probability is None else f"{label} ({probability:.0%})"


def _listed(slots: Slots) -> str:
    return ", ".join(f"{slot} = {value}" for slot, value in slots.items())
