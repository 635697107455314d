"""Fits the simulated user's emotion model: `python -m trainers.emotion --data PATH`."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import click
import numpy as np
from numpy.typing import NDArray
from sklearn.feature_extraction import DictVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, log_loss

from luster.atomic import replacing
from luster.cli import Command, json_option, print_json, print_table
from luster.cli.corpus import data_option
from luster.corpus.reading import read_corpus
from luster.progress import progress
from luster.simulator.emotion import EmotionModel, draw_emotion
from luster.simulator.features import Beat, Features, features
from luster.simulator.persona import persona_of
from luster.types import EMOTIONS, Dialogue, LusterError
from luster.world.venues import Venues, load_venues

_REGULARISATIONS = (0.3, 1.0, 3.0, 10.0)
_RARITY_BOOSTS = (0.0, 0.1, 0.2, 0.3, 0.4, 0.5)
# The persona and the next acts both tell of the label, so the score is also given without them.
_ABLATIONS = {
    "without the persona": ("persona",),
    "without the next acts": ("acts",),
    "without either": ("persona", "acts"),
}


class Moments(NamedTuple):
    features: list[Features]
    emotions: list[str]

    def without(self, groups: tuple[str, ...]) -> "Moments":
        kept = [
            {name: x for name, x in each.items() if not name.startswith(groups)} for each in self.features
        ]
        return Moments(kept, self.emotions)


def moments(venues: Venues, dialogues: Sequence[Dialogue]) -> Moments:
    found = Moments([], [])
    for dialogue in dialogues:
        persona, history = persona_of(dialogue), list[Beat]()
        for exchange in dialogue.exchanges:
            turn = exchange.turn
            if turn.emotion:
                found.features.append(features(venues, history, exchange.user_acts, persona))
                found.emotions.append(turn.emotion)
            history.append(
                Beat(
                    exchange.user,
                    exchange.user_acts,
                    turn.emotion or "neutral",
                    turn.response,
                    turn.actions or (),
                )
            )
    return found


def fit(train: Moments, validation: Moments) -> EmotionModel:
    """The simulator samples from the model, so its regularisation is chosen by likelihood."""
    if missing := [emotion for emotion in EMOTIONS if emotion not in train.emotions]:
        raise LusterError(
            f"The train split has no turn labelled {missing[0]}. Use a corpus with EmoWOZ's labels."
        )
    vectorizer = DictVectorizer()
    inputs, held_out = vectorizer.fit_transform(train.features), vectorizer.transform(validation.features)
    labels, truth = ([EMOTIONS.index(emotion) for emotion in each.emotions] for each in (train, validation))
    best = min(
        (LogisticRegression(C=c, max_iter=1000).fit(inputs, labels) for c in _REGULARISATIONS),
        key=lambda model: log_loss(truth, model.predict_proba(held_out), labels=model.classes_),
    )
    weights = dict(zip(vectorizer.feature_names_, best.coef_.T.round(3).tolist(), strict=True))
    return EmotionModel(best.intercept_.round(3).tolist(), weights)


def _scores(truth: Sequence[str], predicted: Sequence[str]) -> dict[str, float]:
    each = f1_score(truth, predicted, labels=EMOTIONS, average=None, zero_division=0)
    return {"macro": float(each.mean()), **dict(zip(EMOTIONS, each.tolist(), strict=True))}


def _likeliest(model: EmotionModel, given: Moments, boost: NDArray[np.float64]) -> dict[str, float]:
    return _scores(
        given.emotions, [EMOTIONS[(model.logits(each) + boost).argmax()] for each in given.features]
    )


def score_likeliest(
    model: EmotionModel, train: Moments, validation: Moments, reported: Moments
) -> dict[str, float]:
    """F1 of the likeliest emotion, with rare ones favoured as far as helps on the validation split."""
    rarity = -np.log([train.emotions.count(emotion) for emotion in EMOTIONS])
    boost = max(_RARITY_BOOSTS, key=lambda boost: _likeliest(model, validation, boost * rarity)["macro"])
    return _likeliest(model, reported, boost * rarity)


def score_sampled(model: EmotionModel, reported: Moments) -> dict[str, float]:
    moods = np.random.default_rng(0).random(len(reported.features))
    drawn = [
        draw_emotion(model.probabilities(x), mood) for x, mood in zip(reported.features, moods, strict=True)
    ]
    return _scores(reported.emotions, drawn)


@click.command(cls=Command)
@data_option
@click.option(
    "--split", type=click.Choice(["validation", "test"]), default="validation", help="To report on."
)
@click.option(
    "--out", type=click.Path(dir_okay=False, path_type=Path), help="Write the weights to this file."
)
@json_option
def main(data: Path, split: str, out: Path | None, as_json: bool) -> None:
    """Fit the simulated user's emotion model on the train split, and report F1 for the next user emotion."""
    if out and not out.parent.is_dir():
        raise LusterError(f"There is no folder {out.parent} to write the weights in.")
    splits = read_corpus(data, "train", "validation", split, needs=("states", "acts", "emotions"))
    with progress("Fitting"):
        train, validation, reported = (moments(load_venues(), each) for each in splits)
        model = fit(train, validation)
    if out:
        with replacing(out) as draft:
            draft.write_text(json.dumps(asdict(model)) + "\n", "utf-8")
    with progress("Measuring"):
        rows = {
            "likeliest": score_likeliest(model, train, validation, reported),
            "sampled": score_sampled(model, reported),
        }
        for name, groups in _ABLATIONS.items():
            less = [each.without(groups) for each in (train, validation, reported)]
            rows[f"likeliest, {name}"] = score_likeliest(fit(*less[:2]), *less)
    turns = {emotion: reported.emotions.count(emotion) for emotion in EMOTIONS}
    if as_json:
        print_json({"split": split, "turns": turns, "f1": rows})
    else:
        table: list[list[Any]] = [[name, *(f"{f1:.3f}" for f1 in row.values())] for name, row in rows.items()]
        print_table([f"F1 on {split}", "macro", *(f"{e} ({count})" for e, count in turns.items())], table)


if __name__ == "__main__":
    main()
