"""`luster reply`."""

import sys
from itertools import islice

import click

from luster.cli import json_option, print_json
from luster.cli.answering import answering_options, decoded, input_lines, loaded_system, report_failure
from luster.progress import progress
from luster.types import EXPLORING, GREEDY, Conversation, LusterError, Sampling, System, Turn

MAX_LINE_BYTES = 200_000


@click.command("reply")
@answering_options
@click.option(
    "--batch-size",
    type=click.IntRange(1, 1024),
    default=64,
    show_default=True,
    help="Lines to read before answering. Use 1 for a program that waits for each answer.",
)
@json_option
def command(name: str, sample: bool, seed: int, batch_size: int, as_json: bool) -> None:
    """Answer a file of conversations, batched and in order.

    Each line of standard input, {"messages": [{"role", "content"}]}, gets one line of output.
    A bad line gets an error, the others are still answered, and the exit code is 1.
    """
    system, sampling = loaded_system(name), EXPLORING if sample else GREEDY
    lines = ((number, line) for number, line in input_lines() if line.strip())
    failed = False
    while batch := dict(islice(lines, 1 if sys.stdin.isatty() else batch_size)):
        outcomes = _answer(system, batch, sampling, seed)
        for number in batch:
            outcome = outcomes[number]
            if isinstance(outcome, LusterError):
                report_failure(number, outcome, as_json)
                failed = True
            elif as_json:
                print_json(outcome.to_json())
            if not as_json:
                click.echo(" ".join(outcome.response.split()) if isinstance(outcome, Turn) else "")
    if failed:
        sys.exit(1)


def _answer(
    system: System, batch: dict[int, bytes], sampling: Sampling, seed: int
) -> dict[int, Turn | LusterError]:
    outcomes: dict[int, Turn | LusterError] = {}
    conversations = {}
    for number, line in batch.items():
        try:
            conversations[number] = _conversation(line, seed)
        except LusterError as error:
            outcomes[number] = error
    numbers = list(conversations)
    with progress(f"Answering lines {min(batch):,} to {max(batch):,}", " lines", len(numbers)) as bar:
        for update in system.respond(list(conversations.values()), sampling, seed + min(batch)):
            if update.done or update.error:
                outcomes[numbers[update.position]] = update.error or update.turn
                bar.update()
    return outcomes


def _conversation(line: bytes, seed: int) -> Conversation:
    from pydantic import ValidationError

    from feedback_db.formats.lines import first_fault
    from luster.foreign import Chat, conversation_from

    if len(line) > MAX_LINE_BYTES:
        raise LusterError(f"It has {len(line):,} bytes, and the limit is {MAX_LINE_BYTES:,}.")
    try:
        messages = Chat.model_validate_json(decoded(line)).messages
    except ValidationError as error:
        raise LusterError(first_fault(error)) from error
    return conversation_from(messages, seed)
