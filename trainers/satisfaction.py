"""`python -m trainers.satisfaction`: fit the small satisfaction model to the USS ratings."""

import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path
from statistics import fmean
from typing import Any

import click
import numpy as np
from scipy import sparse
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GroupKFold

from luster.atomic import replacing
from luster.cli import Command, json_option, print_json
from luster.cli.corpus import CORPUS
from luster.judges.accuracy import classification
from luster.judges.features import WIDTH, feature_matrix
from luster.judges.satisfaction import Array, Satisfaction, Thresholds, scores_of
from luster.judges.uss import Rated, read_rated
from luster.progress import progress
from luster.types import LusterError

FOLDS = 4
RATING_PENALTY, SOUNDNESS_FREEDOM = 12.0, 3.0
LEAST_USES = 5  # of a feature, for it to get a weight
THRESHOLDS = np.linspace(0.01, 0.15, 15)
# The ways of spoiling a reply, and the share of replies that get each. The subtle ones need the most.
FAULTS = {
    "from another dialogue": 0.8,
    "liked in another dialogue": 0.4,  # or a policy would learn to say such things whatever it was asked
    "from the dialogue's end": 0.3,
    "from another turn": 0.3,
    "repeated": 0.15,
    "echoed": 0.1,
    "looping": 0.15,
    "cut short": 0.15,
    "shuffled": 0.1,
    "random words": 0.1,
    "padded": 0.25,
}


def spoiled(rated: Sequence[Rated], rng: random.Random) -> Iterator[tuple[int, str, str]]:
    """Unsound replies, made from sound ones: the place of the context in `rated`, the fault and the text."""
    by_dialogue = defaultdict(list)
    for each in rated:
        by_dialogue[each.opening].append(each.reply)
    liked = [each for each in rated if each.label > 3] or rated
    for at, each in enumerate(rated):
        words, messages = each.reply.split(), each.conversation.messages
        cut = rng.randrange(len(words) or 1)
        texts = {
            "from another dialogue": rng.choice(rated).reply,
            "liked in another dialogue": rng.choice(liked).reply,
            "from the dialogue's end": by_dialogue[each.opening][-1],
            "from another turn": rng.choice(by_dialogue[each.opening]),
            "repeated": messages[-2].content if messages[1:] else each.reply,
            "echoed": messages[-1].content,
            "looping": " ".join(words + words[cut:] * rng.randint(1, 3)),
            "cut short": " ".join(words[: cut // 2]),
            "shuffled": " ".join(rng.sample(words, len(words))),
            "random words": " ".join(
                rng.choice(other.reply.split() or [""]) for other in rng.choices(rated, k=cut)
            ),
            "padded": " ".join(
                [each.reply, *(other.reply for other in rng.choices(rated, k=rng.randint(2, 4)))]
            ),
        }
        for fault, text in texts.items():
            if rng.random() < FAULTS[fault] and text != each.reply:
                yield at, fault, text


def train(files: Sequence[Sequence[Rated]], seed: int = 0) -> tuple[Satisfaction, dict[str, Any]]:
    """The model, and its figures in cross-validation by dialogue, which also chooses its thresholds."""
    rated = [each for file in files for each in file]
    dialogues = np.unique([each.opening for each in rated], return_inverse=True)[1]
    if len(set(dialogues)) < 2 * FOLDS or not all(files):
        raise LusterError(
            f"Training needs {2 * FOLDS} rated dialogues outside the test part, and some in each file."
        )
    file_of = np.repeat(range(len(files)), [len(file) for file in files])
    shares = np.array([[np.less(e.ratings, 3).mean(), np.greater(e.ratings, 3).mean()] for e in rated])
    # Each file had its own raters, and how kind they were says nothing about a reply.
    shares -= np.array([shares[file_of == file].mean(0) for file in range(len(files))])[file_of]
    origins, faults, texts = map(np.array, zip(*spoiled(rated, random.Random(seed)), strict=True))
    sound = feature_matrix((each.conversation, each.reply) for each in rated)
    unsound = feature_matrix((rated[at].conversation, text) for at, text in zip(origins, texts, strict=True))

    heads, unsound_heads = np.zeros((len(rated), 3)), np.zeros((len(origins), 3))
    for kept, left in GroupKFold(FOLDS).split(shares, groups=dialogues):
        is_kept = np.isin(origins, kept)
        weights = _fit(sound[kept], shares[kept], unsound[is_kept])
        heads[left], unsound_heads[~is_kept] = sound[left] @ weights, unsound[~is_kept] @ weights
    labels = np.array([each.label for each in rated])

    def macro_f1s(thresholds: Thresholds) -> list[float]:
        scores, parts = scores_of(heads, thresholds), (file_of == file for file in range(len(files)))
        return [classification(labels[part], scores[part])["macro_f1"] for part in parts]

    grid = (Thresholds(*pair) for pair in product(THRESHOLDS, repeat=2))
    best = max(grid, key=lambda thresholds: fmean(macro_f1s(thresholds)))
    caught = scores_of(unsound_heads, best) < scores_of(heads, best)[origins]
    return Satisfaction(_fit(sound, shares, unsound), best), {
        "replies": len(rated),
        "macro_f1": macro_f1s(best),
        "scored_lower": {
            fault: float(caught[faults == fault].mean()) for fault in sorted(set(faults.tolist()))
        },
    }


def _fit(sound: sparse.csr_matrix, shares: Array, unsound: sparse.csr_matrix) -> Array:
    both = sparse.vstack([sound, unsound], "csr")
    used = np.flatnonzero(both.getnnz(axis=0) >= LEAST_USES)
    ratings = Ridge(RATING_PENALTY, fit_intercept=False, solver="lsqr").fit(sound[:, used], shares)
    soundness = LogisticRegression(
        C=SOUNDNESS_FREEDOM,
        fit_intercept=False,
        class_weight="balanced",
        solver="liblinear",
        dual=True,
        tol=0.1,
        random_state=0,
    ).fit(both[:, used], np.arange(both.shape[0]) < len(shares))
    weights = np.zeros((WIDTH, 3), np.float32)
    weights[used] = np.vstack([ratings.coef_, soundness.coef_]).T
    return weights


_EXISTING = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command(cls=Command)
@click.argument("paths", metavar="FILE...", nargs=-1, required=True, type=_EXISTING)
@click.option("--corpus", type=CORPUS, help="The dialogues of its validation and test splits are left out.")
@click.option("--out", required=True, type=click.Path(dir_okay=False, path_type=Path), help="A .npz file.")
@click.option("--seed", type=int, default=0, show_default=True, help="Fixes the spoiled replies.")
@json_option
def main(paths: tuple[Path, ...], corpus: Path | None, out: Path, seed: int, as_json: bool) -> None:
    """Fit a satisfaction model to files of rated replies. A fifth of the dialogues are kept for testing."""
    if out.suffix != ".npz" or not out.parent.is_dir():
        raise LusterError("--out should name a .npz file in a folder that exists.")
    files = [[each for each in read_rated(path, corpus) if not each.held_out] for path in paths]
    with progress(f"Fitting {FOLDS + 1} times to {sum(map(len, files)):,} replies"):
        model, figures = train(files, seed)
    with replacing(out) as draft:
        model.save(draft)
    if as_json:
        print_json({"judge": model.id, **figures})
        return
    for path, f1 in zip(paths, figures["macro_f1"], strict=True):
        click.echo(f"Macro-F1 on {path.name}, in cross-validation: {f1:.1%}")
    for fault, share in figures["scored_lower"].items():
        click.echo(f"Spoiled replies that score below the real one ({fault}): {share:.1%}")
    click.echo(f"Wrote {model.id}. Use it with --judge {out}.")


if __name__ == "__main__":
    main()
