"""`python -m benchmarks.complaints`: does a system notice a complaint, and say so?

The fifty complaints are model-written, apart from the training phrases, and must never be added to them.
"""

import re
from pathlib import Path

import click

from luster.cli import Command, json_option, print_json, print_table
from luster.progress import progress
from luster.systems.registry import DEFAULT_SYSTEM, load_system
from luster.types import Conversation, finished_turns

_OPENINGS = (
    "I need a cheap place to stay in the north.",
    "Can you find me an Indian restaurant?",
    "I want a train from Ely to Cambridge on Tuesday.",
    "What is there to see in the centre?",
    "Book a table at Golden Wok for four.",
)
_ACKNOWLEDGES = re.compile(r"sorry|apolog|forgive|my (mistake|fault)|frustrat|you're right", re.IGNORECASE)


@click.command(cls=Command)
@click.argument("system", default=DEFAULT_SYSTEM)
@json_option
def main(system: str, as_json: bool) -> None:
    """Complain about an ordinary answer of SYSTEM, and count the complaints that it acknowledges."""
    with progress("Answering"):
        loaded = load_system(system)
        opened = [Conversation().with_user(text) for text in _OPENINGS]
        answered = list(map(Conversation.with_turn, opened, finished_turns(loaded, opened)))
        complaints = Path(__file__).with_suffix(".txt").read_text("utf-8").splitlines()
        turns = finished_turns(
            loaded, [answered[at % len(answered)].with_user(text) for at, text in enumerate(complaints)]
        )
    recognised = [turn for turn in turns if turn.emotion in ("dissatisfied", "abusive")]
    counts = {
        "complaints": len(complaints),
        "recognised": len(recognised),
        "recognised_and_acknowledged": sum(bool(_ACKNOWLEDGES.search(turn.response)) for turn in recognised),
    }
    if as_json:
        print_json(counts)
    else:
        rows = [(text, turn.emotion, turn.response) for text, turn in zip(complaints, turns, strict=True)]
        print_table(["Complaint", "Emotion", "Reply"], rows)
        click.echo(", ".join(f"{count} {name.replace('_', ' ')}" for name, count in counts.items()))


if __name__ == "__main__":
    main()
