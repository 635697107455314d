"""How far each chat of a comparison has got with its goal, as the referee sees it."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import lru_cache

from feedback_db import Comparison, Thread, UserMessage
from feedback_db.rules import THREADS
from luster.arena.problems import explain
from luster.evaluation.refereeing import referee
from luster.feedback import conversation_of
from luster.types import Conversation, Turn
from luster.world.goals import Goal
from luster.world.referee import Check, Verdict


@dataclass(frozen=True)
class _Case:
    """A chat up to one reply. What came before a reply never changes, so the reply identifies it."""

    key: Hashable
    comparison: Comparison = field(compare=False)
    last: UserMessage | None = field(compare=False)


def verdicts(comparison: Comparison) -> dict[Thread, Verdict]:
    """Nothing without a goal, or before the conversation has gone on from a reply."""
    settled = {message.thread: message for message in comparison.messages if message.continued}
    if not comparison.goal or not settled:
        return {}
    found = {}
    for thread in THREADS[comparison.mode]:
        last = settled.get(thread)
        key = (comparison.key, last.id, last.continued) if last else (comparison.key,)
        if verdict := _verdict(_Case(key, comparison, last)):
            found[thread] = verdict
    return found


def checklist(by_thread: dict[Thread, Verdict]) -> dict[str, dict[str, dict[Thread, Check]]]:
    """The chats' checks side by side: by domain, by label and by chat."""
    lines: dict[str, dict[str, dict[Thread, Check]]] = {}
    for thread, verdict in by_thread.items():
        for check in verdict.checks:
            lines.setdefault(check.domain, {}).setdefault(check.label, {})[thread] = check
    return lines


@lru_cache(maxsize=256)  # a page is drawn again for every streamed sentence
def _verdict(case: _Case) -> Verdict | None:
    comparison, last = case.comparison, case.last
    conversation = Conversation(seed=comparison.seed)
    if last and last.continued:
        turn = Turn.from_json(last.replies[last.continued].turn)
        conversation = conversation_of(comparison.contexts()[last.id]).with_turn(turn)
    assert comparison.goal
    try:
        return referee(Goal.from_json(comparison.goal), conversation)
    except Exception as error:  # the checklist is an aid, and must not lock a rater out of their chat
        explain(error)
        return None
