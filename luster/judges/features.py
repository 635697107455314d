"""What the satisfaction model sees: a reply, and the words before it. Never the user's reaction."""

import math
import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

import numpy as np
from scipy import sparse
from sklearn.feature_extraction import FeatureHasher
from tqdm import tqdm

from luster.judges.types import Candidate

WIDTH = 2**18
_PAIRED_WORDS = 12  # of each side, so that a long message cannot make millions of pairs
_COMMON = frozenset(
    re.findall(
        r"\w+",
        "a an the i is are am be to of in on at it that this and or for me my you your would will like",
    )
) | {",", "."}


def words_of(text: str) -> list[str]:
    """Numbers all count as one word: nobody has a taste for a particular phone number."""
    return re.findall(r"[\w']+|[^\w\s]", re.sub(r"\d+", "0", text.lower().replace("\u2019", "'")))


def overlap(words: Iterable[str], others: Iterable[str]) -> float:
    first, second = set(words), set(others)
    return len(first & second) / max(len(first | second), 1)


def phrases_of(words: Sequence[str]) -> list[str]:
    return [f"{first} {second}" for first, second in zip(["(start)", *words], [*words, "(end)"], strict=True)]


def feature_matrix(candidates: Iterable[Candidate]) -> sparse.csr_matrix:
    shown = tqdm(candidates, "Reading replies", leave=False, unit=" replies", delay=2)
    return FeatureHasher(WIDTH, dtype=np.float32).transform(map(_features, shown))


def _features(candidate: Candidate) -> dict[str, float]:
    conversation, reply = candidate
    said, history = words_of(reply), [(role, _cached_words(text)) for role, text in conversation.messages]
    asked, earlier = history[-1][1], [words for role, words in history if role == "assistant"]
    phrases, topics, wanted = phrases_of(said), _topics(said), _topics(asked)
    known = {word for _, words in history for word in words}
    # Each from 0 to 1. They go in by steps too, since both too much and too little can be wrong.
    measures = {
        "length": math.log1p(len(said)) / 5,
        "sentences": sum(word in ".?!" for word in said) / 8,
        "questions": said.count("?") / 4,
        "repeats itself": 2 * (1 - len(set(phrases)) / len(phrases)),
        "repeats a reply": max((overlap(said, words) for words in earlier), default=0),
        "echoes": overlap(said, asked),
        "takes up": len(set(topics) & set(wanted)) / 6,
        "keeps to the subject": len(set(topics) & known) / max(len(topics), 1),
        "lateness": len(earlier) / 12,
    }
    features = {"constant": 3.0}
    for name, measure in measures.items():
        features |= {f"{name} over {step}": 0.25 for step in range(math.ceil(8 * min(measure, 1)))}

    def add(group: str, size: float, names: Iterable[str]) -> None:
        distinct = set(names)
        features.update((f"{group} {name}", size / math.sqrt(len(distinct) + 5)) for name in distinct)

    add("says", 1.0, [*said, *phrases])
    add("asked", 0.7, [*asked, *phrases_of(asked)])
    add("before", 0.3, earlier[-1] if earlier else ())
    add("pairs", 1.0, (f"{a} {b}" for a in wanted[:_PAIRED_WORDS] for b in topics[:_PAIRED_WORDS]))
    return features


_cached_words = lru_cache(maxsize=4096)(words_of)  # candidates share their histories


def _topics(words: Sequence[str]) -> list[str]:
    return [word for word in dict.fromkeys(words) if word not in _COMMON]
