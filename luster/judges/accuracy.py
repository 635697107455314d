"""How well a judge's scores match people's ratings: Table 1 of the UGRO paper."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

import numpy as np
from scipy import stats
from sklearn.metrics import precision_recall_fscore_support

from luster.judges.types import Judge
from luster.judges.uss import Rated
from luster.types import LusterError

RATINGS = (1, 2, 3, 4, 5)
# Accuracy, precision, recall and F1, by the stem of the file that they were measured on.
PUBLISHED = {
    "MWOZ": {
        "HiGRU+ATTN": (0.797, 0.242, 0.240, 0.240),
        "BERT": (0.854, 0.316, 0.269, 0.271),
        "ChatGPT, zero-shot": (0.611, 0.216, 0.191, 0.191),
        "ChatGPT, few-shot": (0.781, 0.224, 0.208, 0.211),
    },
    "SGD": {
        "HiGRU+ATTN": (0.709, 0.258, 0.262, 0.261),
        "BERT": (0.778, 0.289, 0.269, 0.270),
        "ChatGPT, zero-shot": (0.516, 0.226, 0.266, 0.194),
        "ChatGPT, few-shot": (0.726, 0.266, 0.231, 0.236),
    },
}


def classification(labels: Sequence[int], scores: Sequence[float]) -> dict[str, float]:
    """Averaged over all five ratings, even those that nobody gave. A score counts as the nearest one."""
    given = np.floor(np.add(scores, 0.5)).astype(int)
    means = precision_recall_fscore_support(labels, given, labels=RATINGS, average="macro", zero_division=0)
    measures = dict(zip(("precision", "recall", "macro_f1"), map(float, means[:3]), strict=True))
    return {"accuracy": float(np.mean(given == labels)), **measures}


def rank_correlation(first: Sequence[float], second: Sequence[float]) -> float | None:
    """Spearman's. There is none if either side never varies."""
    return float(stats.spearmanr(first, second).statistic) if len({*first}) > 1 < len({*second}) else None


def beside_published(judge: str, stem: str, result: Mapping[str, Any]) -> list[list[str]]:
    """The rows of Table 1 for one file's result."""
    rows = {judge: [result[name] for name in result["always_3"]], "always 3": result["always_3"].values()}
    rows |= {f"{model} (published)": row for model, row in PUBLISHED.get(stem, {}).items()}
    return [[model, *(f"{figure:.1%}" for figure in figures)] for model, figures in rows.items()]


def measure(judge: Judge, files: Mapping[str, Sequence[Rated]]) -> dict[str, dict[str, Any]]:
    """On the replies that the judge answered for. Always answering 3 is measured on the same ones."""
    # All at once, so that too small a budget is found before any of it is spent.
    scores = iter(judge.rate([(each.conversation, each.reply) for rated in files.values() for each in rated]))
    results = {}
    for name, rated in files.items():
        kept = [(each, score.value) for each in rated if (score := next(scores))]
        if not kept:
            raise LusterError(f"The judge scored none of the replies in {name}. {judge.usage}")
        labels, values = [each.label for each, _ in kept], [value for _, value in kept]
        results[name] = {
            "replies": len(kept),
            "dropped": len(rated) - len(kept),
            **classification(labels, values),
            "rank_correlation": rank_correlation([fmean(each.ratings) for each, _ in kept], values),
            "always_3": classification(labels, [3] * len(kept)),
        }
    return results
