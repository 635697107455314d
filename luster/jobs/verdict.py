"""Whether training made a system worse than its parent, from their dialogues on the same goals."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from luster.evaluation.misreadings import misreadings
from luster.evaluation.replies import Share, pooled
from luster.evaluation.simulation import Outcome
from luster.evaluation.statistics import paired
from luster.simulator.diversity import delexicalised
from luster.world.venues import load_venues

_NOTABLE_FALL = 0.01  # a smaller one is flagged only if chance cannot explain it


def _success(outcomes: Sequence[Outcome]) -> list[Share]:
    return [Share(verdict.passed, 1) for _, verdict in outcomes]


def _state_accuracy(outcomes: Sequence[Outcome]) -> list[Share]:
    shares = []
    for episode, _ in outcomes:
        pairs = zip(episode.users, episode.turns, strict=False)
        right = [not misreadings(user.errands[-1], turn) for user, turn in pairs if turn.domain]
        shares.append(Share(sum(right), len(right)))
    return shares


def _diversity(outcomes: Sequence[Outcome]) -> list[Share]:
    """The share of replies that are distinct once names and numbers are masked."""
    texts = ([turn.response for turn in episode.turns] for episode, _ in outcomes)
    dialogues = [list(map(tuple, delexicalised(load_venues(), replies))) for replies in texts]
    uses = Counter(reply for replies in dialogues for reply in replies)
    return [Share(sum(1 / uses[reply] for reply in replies), len(replies)) for replies in dialogues]


def _sentiment(outcomes: Sequence[Outcome]) -> list[Share]:
    return [Share(episode.sentiment, 1) for episode, _ in outcomes]


def _words(outcomes: Sequence[Outcome]) -> list[Share]:
    return [Share(sum(len(t.response.split()) for t in e.turns), len(e.turns)) for e, _ in outcomes]


class Measure(NamedTuple):
    shares: Callable[[Sequence[Outcome]], list[Share]]  # one for each dialogue
    must_not_fall: bool


MEASURES = {
    "success": Measure(_success, True),
    "state accuracy": Measure(_state_accuracy, True),
    "diversity": Measure(_diversity, True),
    "sentiment": Measure(_sentiment, False),
    "words a reply": Measure(_words, False),
}


def compare(parent: Sequence[Outcome], child: Sequence[Outcome]) -> dict[str, dict[str, Any]]:
    """Each measure that the child has. With no parent's outcomes there is only `after`."""
    rows = {}
    for name, measure in MEASURES.items():
        before, after = measure.shares(parent), measure.shares(child)
        if pooled(after) is None:
            continue
        rows[name] = row = {"before": pooled(before), "after": pooled(after), "fell": False, "clear": False}
        if change := paired(before, after):
            clear = change.high < 0 or change.low > 0
            fell = change.difference < 0 and (clear or round(change.difference, 9) <= -_NOTABLE_FALL)
            row |= change._asdict() | {"fell": fell and measure.must_not_fall, "clear": clear}
    return rows
