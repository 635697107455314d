"""BLEU and ROUGE against a corpus's own replies: Table 2 of the UGRO paper."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from statistics import fmean
from typing import Any

from rouge_score.rouge_scorer import RougeScorer
from rouge_score.tokenizers import DefaultTokenizer

from luster.corpus.reading import is_of_this_world
from luster.evaluation.corpus import bleu
from luster.evaluation.tables import Table, figure
from luster.progress import progress
from luster.recorded.answers import Contender, answers
from luster.recorded.files import Recording
from luster.recorded.neutral import neutral
from luster.types import Dialogue
from luster.world.venues import load_venues

MEASURES = {"bleu": "BLEU", "rouge": "ROUGE", "rouge1": "ROUGE-1", "rouge2": "ROUGE-2", "rougeL": "ROUGE-L"}
FORMS = {"delexicalised": "delexicalised", "as_written": "as written"}


def overlap(replies: Sequence[str], references: Sequence[str]) -> dict[str, float]:
    """Each ROUGE is the mean F1 of a reply, unstemmed. `rouge` is the mean of the three, as in the paper."""
    kinds = ["rouge1", "rouge2", "rougeL"]
    scorer = RougeScorer(kinds, tokenizer=DefaultTokenizer(use_stemmer=False))
    scores = [scorer.score(reference, reply) for reply, reference in zip(replies, references, strict=True)]
    means = {kind: fmean(score[kind].fmeasure for score in scores) for kind in kinds}
    return {"bleu": bleu(replies, references), "rouge": fmean(means.values()), **means}


def measure(contender: Contender, dialogues: Sequence[Dialogue]) -> dict[str, Any]:
    """A recording has no values to be scored as written, and only MultiWOZ can be delexicalised."""
    checkpoint, replies = answers(contender, dialogues)
    references = [exchange.turn.response for dialogue in dialogues for exchange in dialogue.exchanges]
    delexicalised = None
    with progress(f"Scoring {checkpoint}"):
        if is_of_this_world(dialogues):
            delexicalised = overlap([*map(_levelled, replies)], [*map(_levelled, references)])
        as_written = None if isinstance(contender, Recording) else overlap(replies, references)
    return {
        "checkpoint": checkpoint,
        "dialogues": len(dialogues),
        "turns": len(replies),
        "empty_replies": sum(not reply.strip() for reply in replies),
        "delexicalised": delexicalised,
        "as_written": as_written,
    }


@lru_cache(maxsize=50_000)  # every system is scored against the same references
def _levelled(text: str) -> str:
    """A placeholder becomes one word of its own. BLEU would count its brackets as two more matches."""
    return re.sub(r"\[(\w+)\]", r" slot\1 ", neutral(load_venues(), text))


def points(scores: dict[str, float] | None, measure: str) -> str:
    return figure(100 * scores[measure] if scores else None, None, ".1f")


def tables(corpus: str, systems: dict[str, dict[str, Any]]) -> Iterator[Table]:
    first = next(iter(systems.values()))
    note = f"Turns: {first['turns']:,}. Dialogues: {first['dialogues']:,}. Scores are out of 100."
    if empty := [f"{name} {row['empty_replies']:,}" for name, row in systems.items() if row["empty_replies"]]:
        note += f" Empty replies: {', '.join(empty)}."
    for form, words in FORMS.items():
        scored = {name: row[form] for name, row in systems.items() if row[form]}
        if rows := [[name, *(points(scores, what) for what in MEASURES)] for name, scores in scored.items()]:
            yield Table(f"{corpus}, {words}", note, ["", *MEASURES.values()], rows)
