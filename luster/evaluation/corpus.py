"""Turn-level measures on a corpus. The system is given the dialogue's text and nothing else."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from sacrebleu import BLEU
from tqdm import tqdm

from luster.evaluation.replies import pooled, reply_shares
from luster.types import (
    CONDUCTS,
    EMOTIONS,
    GREEDY,
    Conversation,
    Dialogue,
    LusterError,
    Sampling,
    Slots,
    System,
    Turn,
)
from luster.world.ontology import DOMAINS
from luster.world.venues import Venues


class Prediction(NamedTuple):
    dialogue: str
    number: int  # of the turn in its dialogue, from 0
    conversation: Conversation
    label: Turn
    turn: Turn  # empty if the system could not answer, and so wrong on every measure
    error: str = ""


def predict(system: System, dialogues: Sequence[Dialogue], sampling: Sampling = GREEDY) -> list[Prediction]:
    return answered(system, questions(dialogues), sampling)


def answered(system: System, asked: Sequence[Prediction], sampling: Sampling = GREEDY) -> list[Prediction]:
    predictions = list(asked)
    with tqdm(total=len(predictions), desc=system.name, unit="turn", mininterval=1) as progress:
        for update in system.respond([prediction.conversation for prediction in predictions], sampling):
            if update.done:
                answer = {"error": str(update.error)} if update.error else {"turn": update.turn}
                predictions[update.position] = predictions[update.position]._replace(**answer)
                progress.update()
    if all(prediction.error for prediction in predictions):
        raise LusterError(predictions[0].error if predictions else "There are no turns to evaluate.")
    return predictions


def questions(dialogues: Sequence[Dialogue]) -> list[Prediction]:
    """Every turn, not yet answered."""
    return [question for dialogue in dialogues for question in _questions(dialogue)]


def _questions(dialogue: Dialogue) -> Iterator[Prediction]:
    conversation = Conversation()
    for number, exchange in enumerate(dialogue.exchanges):
        conversation = conversation.with_user(exchange.user)
        yield Prediction(dialogue.id, number, conversation, exchange.turn, Turn())
        conversation = conversation.with_turn(Turn(response=exchange.turn.response))


def measure(venues: Venues, predictions: Sequence[Prediction]) -> dict[str, Any]:
    """Every measure, as a fraction. One is None if the system or the corpus lacks its part."""
    turns, labels = [p.turn for p in predictions], [p.label for p in predictions]
    mistakes = [state_mistakes(venues, p.label, p.turn) for p in predictions]
    active = [label.domain not in wrong for label, wrong in zip(labels, mistakes, strict=True)]
    tracks = all(any(turn.state is not None for turn in side) for side in (turns, labels))
    has_domains = all(any(turn.domain for turn in side) for side in (turns, labels))
    emotion_f1, emotions = _f1(EMOTIONS, [(p.label.emotion, p.turn.emotion) for p in predictions])
    conduct_f1, conducts = _f1(CONDUCTS, [(p.label.conduct, p.turn.conduct) for p in predictions])
    return {
        "dialogues": len({p.dialogue for p in predictions}),
        "turns": len(predictions),
        "unanswered": sum(bool(p.error) for p in predictions),
        "joint_goal_accuracy": _share([not wrong for wrong in mistakes] if tracks else []),
        "active_state_accuracy": _share(
            [right for right, label in zip(active, labels, strict=True) if tracks and label.domain in DOMAINS]
        ),
        "domain_accuracy": _share(
            [p.turn.domain == p.label.domain for p in predictions] if has_domains else []
        ),
        "emotion_macro_f1": emotion_f1,
        "conduct_macro_f1": conduct_f1,
        "bleu": bleu([turn.response for turn in turns], [label.response for label in labels]),
        **{name: pooled([share]) for name, share in reply_shares(venues, turns).items()},
        "emotions": emotions,
        "conducts": conducts,
    }


def bleu(replies: Sequence[str], references: Sequence[str]) -> float:
    score = BLEU(lowercase=True, force=True).corpus_score(replies, [references]).score
    return min(score / 100, 1)  # identical texts score a rounding error over 100


def state_mistakes(venues: Venues, label: Turn, turn: Turn) -> dict[str, list[str]]:
    """The slots that are wrong, missing or spare, in each domain that has any."""
    if label.state is None:
        return {}
    if turn.state is None:
        return {domain: [] for domain in DOMAINS}
    wrong = {
        domain: _wrong_slots(venues, domain, label.state.get(domain, {}), turn.state.get(domain, {}))
        for domain in DOMAINS
    }
    return {domain: slots for domain, slots in wrong.items() if slots}


def _wrong_slots(venues: Venues, domain: str, label: Slots, tracked: Slots) -> list[str]:
    def right(slot: str) -> bool:
        accepted = {venues.canonical(domain, slot, value) for value in label.get(slot, "").split("|")}
        return venues.canonical(domain, slot, tracked.get(slot, "")) in accepted

    return [slot for slot in label | tracked if not right(slot)]


def _share(hits: Sequence[bool]) -> float | None:
    return sum(hits) / len(hits) if hits else None


def _f1(
    classes: Sequence[str], pairs: Sequence[tuple[str | None, str | None]]
) -> tuple[float | None, dict[str, dict[str, float]] | None]:
    """The mean F1 of the classes that are labelled or predicted at least once, and each one's figures."""
    known = [(label, guess or "") for label, guess in pairs if label]
    if not any(guess for _, guess in known):
        return None, None
    from sklearn.metrics import precision_recall_fscore_support  # it takes two seconds to import

    seen = [name for name in classes if any(name in pair for pair in known)]
    scores = precision_recall_fscore_support(*zip(*known, strict=True), labels=seen, zero_division=0)
    each = {
        name: {"f1": float(f1), "precision": float(precision), "recall": float(recall), "turns": int(count)}
        for name, precision, recall, f1, count in zip(seen, *scores, strict=True)
    }
    return sum(figures["f1"] for figures in each.values()) / len(each), each


def prediction_json(venues: Venues, prediction: Prediction) -> dict[str, Any]:
    """A turn beside its labels, for reading."""
    label = prediction.label.to_json()
    return {
        "dialogue": prediction.dialogue,
        "number": prediction.number,
        "before": [message.content for message in prediction.conversation.messages[-2:-1]],
        "user": prediction.conversation.messages[-1].content,
        "state_mistakes": state_mistakes(venues, prediction.label, prediction.turn),
        "label": {
            part: label[part] for part in ("emotion", "domain", "state", "actions", "conduct", "response")
        },
        "turn": prediction.turn.to_json(),
        "error": prediction.error or None,
    }
