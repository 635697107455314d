"""Transitions from a corpus, on which to pretrain the critics."""

from collections.abc import Iterator, Sequence

from luster.corpus.lessons import prepare
from luster.types import Dialogue
from luster.world.venues import load_venues
from trainers.contexts import contexts
from trainers.critics.learning import Outcome, Transition
from trainers.critics.texts import action_text, state_text
from trainers.rewards.simulator import task_reward


def corpus_transitions(dialogues: Sequence[Dialogue]) -> Iterator[Transition]:
    """Every dialogue counts as a success."""
    for dialogue in dialogues:
        exchanges = prepare(load_venues(), dialogue, paper_mode=True).exchanges
        states = [state_text(*context) for context in contexts(exchanges)]
        for exchange, state, after in zip(exchanges, states, [*states[1:], None], strict=False):
            outcome = Outcome(task_reward(over=after is None, succeeded=True), after)
            yield Transition(state, (action_text(exchange.turn),), (outcome,))
