"""Turns a draft into a response that passes the check, changing as little as it can."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from luster.grounding.check import check_sentence, find_faults, omissions, receipt
from luster.grounding.clauses import split_sentences
from luster.grounding.evidence import Evidence
from luster.grounding.faults import Fault
from luster.grounding.unsaid import unsaid
from luster.grounding.wording import say
from luster.types import Conversation, Entity, Turn
from luster.world.venues import Venues


@dataclass
class _Response:
    """Sentences that have passed the check, each in the light of those before it."""

    evidence: Evidence
    sentences: list[str] = field(default_factory=list)
    topic: tuple[Entity, ...] = ()

    def copy(self) -> Self:
        return replace(self, sentences=list(self.sentences))

    def add(self, sentence: str) -> list[Fault]:
        """Add a sentence, with right values in place of wrong ones. If it must be left out, say why."""
        faults, topic = check_sentence(self.evidence, sentence, self.topic)
        mended, left = sentence, faults
        # A second round mends the details that turn out to belong to a mended name.
        for _ in range(2):
            if mendable := sorted((fault for fault in left if fault.right), key=lambda fault: -fault.start):
                for fault in mendable:
                    mended = mended[: fault.start] + fault.right + mended[fault.end :]
                left, topic = check_sentence(self.evidence, mended, self.topic)
        if left:
            return faults
        self.sentences.append(mended)
        self.topic = topic
        return []


def _opening(evidence: Evidence, sentences: Sequence[str]) -> _Response:
    """The sentences that nothing will be put in front of: up to a dropped one, less closing questions."""
    response, opening = _Response(evidence), _Response(evidence)
    for sentence in sentences:
        if response.add(sentence):
            break
        if not sentence.endswith("?"):
            opening = response.copy()
    return opening


def checked_prefix(venues: Venues, conversation: Conversation, turn: Turn) -> str:
    """What can be shown of a draft that is still growing. The final response always starts with it."""
    complete = split_sentences(turn.draft)[:-1]
    return " ".join(_opening(Evidence(venues, conversation, turn), complete).sentences)


def repair(venues: Venues, conversation: Conversation, turn: Turn) -> Turn:
    """The turn with its `response` and `repairs`. Its `booking` must be settled first."""
    faults = find_faults(venues, conversation, turn)
    sentences = [sentence for sentence in split_sentences(turn.draft) if sentence]
    if not faults:
        return replace(turn, response=" ".join(sentences), repairs=())

    if sentences and sentences[-1][-1] not in ".!?":
        sentences[-1] += "."
    evidence = Evidence(venues, conversation, turn)
    response = _opening(evidence, sentences)
    rest = sentences[len(response.sentences) :]
    trial = response.copy()
    verdicts = [trial.add(sentence) for sentence in rest]
    wrong = {fault.kind for verdict in verdicts for fault in verdict}
    kept = [sentence for sentence, verdict in zip(rest, verdicts, strict=True) if not verdict]
    added = unsaid(evidence, " ".join(trial.sentences), wrong)
    asks = [sentence for sentence in added if sentence.endswith("?")]
    if asks:
        kept = [sentence for sentence in kept if not sentence.endswith("?")]
    for sentence in (*(sentence for sentence in added if sentence not in asks), *kept, *asks):
        response.add(sentence)
    if omissions(turn, response.sentences):
        response.sentences.append(say(receipt(turn.booking) if turn.booking else ()))
    messages = tuple(dict.fromkeys(fault.message for fault in faults))
    return replace(turn, response=" ".join(response.sentences), repairs=messages)
