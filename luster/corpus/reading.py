"""A corpus in any format that is known."""

from collections.abc import Sequence
from pathlib import Path

from luster.corpus.sgd import is_sgd, read_sgd
from luster.corpus.unified import read_splits
from luster.types import Dialogue
from luster.world.ontology import DOMAINS


def read_corpus(path: Path, *splits: str) -> list[list[Dialogue]]:
    return [read_sgd(path, split) for split in splits] if is_sgd(path) else read_splits(path, *splits)


def is_of_this_world(dialogues: Sequence[Dialogue]) -> bool:
    """Whether they are labelled with the venue database's domains, as MultiWOZ's are."""
    return any(exchange.turn.domain in DOMAINS for dialogue in dialogues for exchange in dialogue.exchanges)
