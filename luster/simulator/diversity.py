"""How varied the simulator's wording is beside real users': `python -m luster.simulator.diversity`."""

import re
from collections.abc import Sequence
from pathlib import Path
from random import Random
from statistics import fmean

import click

from luster.cli import Command, json_option, print_json, print_table
from luster.cli.corpus import CORPUS
from luster.corpus.reading import read_corpus
from luster.evaluation.simulation import answer_by_rules
from luster.simulator.episodes import play
from luster.simulator.user import version
from luster.world.goals import draw_goals
from luster.world.ontology import DOMAINS
from luster.world.spelling import NUMBER_WORDS
from luster.world.venues import Venues, load_venues

_TOKEN = re.compile(r"[\w']+")
_VALUE = "VALUE"


def delexicalised(venues: Venues, texts: Sequence[str]) -> list[list[str]]:
    """Each text's words, with one mark for every name, number and database value."""
    values = {
        value
        for name, domain in DOMAINS.items()
        for slot in domain.slots
        for value in venues.values(name, slot)
    }
    words = sorted({*values, *NUMBER_WORDS} - {"yes", "no"}, key=len, reverse=True)
    pattern = re.compile(rf"\b(?:\d[\d:]*|{'|'.join(map(re.escape, words))})\b")
    found = []
    for text in texts:
        for mention in reversed(venues.mentions(text)):
            text = f"{text[: mention.start]}0{text[mention.end :]}"
        found.append(_TOKEN.findall(pattern.sub(_VALUE, text.lower())))
    return found


def diversity(venues: Venues, texts: Sequence[str]) -> dict[str, float]:
    """Counts grow with the sample, so compare only samples of one size."""
    utterances = delexicalised(venues, texts)

    def distinct(n: int) -> int:
        return len({tuple(words[at : at + n]) for words in utterances for at in range(len(words) - n + 1)})

    return {
        "words": distinct(1),
        "bigrams": distinct(2),
        "trigrams": distinct(3),
        "unique": len(set(map(tuple, utterances))) / len(utterances),
        "length": fmean(map(len, utterances)),
    }


@click.command(cls=Command)
@click.option("--data", required=True, type=CORPUS, help="MultiWOZ or EmoWOZ.")
@click.option("--dialogues", default=600, show_default=True, type=click.IntRange(min=1))
@json_option
def main(data: Path, dialogues: int, as_json: bool) -> None:
    """Compare equal samples of simulated utterances and the validation split's, values masked."""
    venues = load_venues()
    goals = draw_goals(venues, "development", dialogues)
    samples = {"real users": [e.user for d in read_corpus(data, "validation")[0] for e in d.exchanges]}
    for name, held_out in (("simulator", False), ("simulator with held-out wording", True)):
        samples[name] = [
            user.utterance for e in play(answer_by_rules, goals, held_out=held_out) for user in e.users
        ]
    size = min(map(len, samples.values()))
    rows = {name: diversity(venues, Random(0).sample(texts, size)) for name, texts in samples.items()}
    if as_json:
        print_json({"simulator": version(), "utterances": size, "samples": rows})
    else:
        table = [[name, *(round(value, 3) for value in row.values())] for name, row in rows.items()]
        print_table([f"{size:,} utterances, simulator {version()}", *rows["real users"]], table)


if __name__ == "__main__":
    main()
