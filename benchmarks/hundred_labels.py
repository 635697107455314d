"""`python -m benchmarks.hundred_labels`: what 100 ratings teach, with and without the satisfaction model.

All is on dialogues that the satisfaction model never saw. Half of them give the ratings, one rater's for each
reply, and the other half test the result. The `terse` raters are the same people with a taste added: they
take a point off a reply of more than 20 words.
"""

import random
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import fmean, stdev

import click
import numpy as np
from tqdm import trange

from luster.cli import Command, json_option, print_json, print_table
from luster.judges.accuracy import rank_correlation
from luster.judges.satisfaction import Satisfaction
from luster.judges.uss import Rated, read_rated
from luster.types import Turn
from trainers.rewards.labels import Labels, Observation, share_of_scale
from trainers.rewards.reward_model import RewardModel
from trainers.satisfaction import spoiled

LABELS, TESTED, DRAWS = 100, 300, 10
TASTES: dict[str, Callable[[str], int]] = {
    "as they are": lambda _: 0,
    "terse": lambda text: -(len(text.split()) > 20),
}


def _labels(rated: Sequence[Rated], taste: Callable[[str], int], rng: random.Random) -> Labels:
    labels = Labels([(each.conversation, Turn(response=each.reply)) for each in rated])
    for place, each in enumerate(rated):
        rating = max(1, rng.choice(each.ratings) + taste(each.reply))
        labels.observations.append(
            Observation("rating", each.opening, {place: 1}, share_of_scale(rating), "uss")
        )
    return labels


@click.command(cls=Command)
@click.argument("path", metavar="FILE", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@json_option
def main(path: Path, as_json: bool) -> None:
    """Fit the reward model to 100 ratings from a USS file, ten times, and test it on other dialogues."""
    rated, start = [each for each in read_rated(path) if each.held_out], Satisfaction.load()
    openings, figures = sorted({each.opening for each in rated}), defaultdict(list)
    for draw in trange(DRAWS, unit="draw", leave=False):
        rng = random.Random(draw)
        teaching = set(rng.sample(openings, len(openings) // 2))
        taught = rng.sample([each for each in rated if each.opening in teaching], LABELS)
        others = [each for each in rated if each.opening not in teaching]
        tested = rng.sample(others, TESTED)
        origins, _, texts = zip(*rng.sample(list(spoiled(tested, rng)), TESTED), strict=True)
        replies = [(each.conversation, each.reply) for each in tested]
        replies += [(tested[at].conversation, text) for at, text in zip(origins, texts, strict=True)]
        turns = [(conversation, Turn(response=text)) for conversation, text in replies]
        alone = [score.value for score in start.rate(replies)]
        for raters, taste in TASTES.items():
            labels = _labels(taught, taste, rng)
            truth = [fmean(each.ratings) + taste(each.reply) for each in tested]
            for model, scores in (
                ("labels alone", RewardModel(labels, None).rate(turns)),
                ("satisfaction model alone", alone),
                ("both", RewardModel(labels, start).rate(turns)),
            ):
                caught = np.less(scores[TESTED:], np.take(scores, origins)).mean()
                figures[raters, model].append(
                    (rank_correlation(scores[:TESTED], truth) or 0.0, float(caught))
                )
    rows = []
    for (raters, model), draws in figures.items():
        ranks, lower = zip(*draws, strict=True)
        means = {"rank_correlation": fmean(ranks), "deviation": stdev(ranks), "spoiled_lower": fmean(lower)}
        rows.append(
            {"raters": raters, "model": model} | {name: round(mean, 3) for name, mean in means.items()}
        )
    if as_json:
        print_json(rows)
    else:
        print_table([name.replace("_", " ") for name in rows[0]], [list(row.values()) for row in rows])


if __name__ == "__main__":
    main()
