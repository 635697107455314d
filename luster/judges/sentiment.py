"""How the simulated user would feel about a reply that a person was given.

It is put in the person's place, with what they had asked for so far as its errand. It hears, decides and
feels as `simulator.user` does, but words nothing, because the person says what comes next.
"""

from collections.abc import Sequence
from dataclasses import replace
from random import Random
from typing import NamedTuple

from luster.judges.types import Candidate
from luster.progress import progress
from luster.simulator.agenda import Move, having_said, pursue
from luster.simulator.cues import displeasure, notice
from luster.simulator.emotion import SENTIMENT, load_emotion_model
from luster.simulator.errand import Errand, update
from luster.simulator.features import Beat, features
from luster.simulator.hearing import interpret
from luster.simulator.persona import Persona
from luster.types import DONTCARE, GENERAL, Act, Conversation, Message
from luster.understanding.reader import load_understanding
from luster.world.goals import Task
from luster.world.ontology import DOMAINS
from luster.world.venues import Venues, load_venues


class _Moment(NamedTuple):
    """Just after a reply."""

    history: tuple[Beat, ...] = ()
    errands: tuple[Errand, ...] = ()  # the last is in hand
    sentiment: float | None = None


@progress("Asking the simulated user")
def expected_sentiments(candidates: Sequence[Candidate]) -> list[float | None]:
    """From -1 to 1. None until the person has raised one of the simulator's domains."""
    transcripts = [(*each.messages, Message("assistant", reply)) for each, reply in candidates]
    prefixes = list(dict.fromkeys(said[:end] for said in transcripts for end in range(1, len(said) + 1)))
    heard = load_understanding().read([Conversation(said) for said in prefixes])
    acts, venues = dict(zip(prefixes, heard, strict=True)), load_venues()
    # A prefix comes after those that it extends, so each reply is reacted to once.
    moments: dict[tuple[Message, ...], _Moment] = {}
    for said in prefixes:
        if [message.role for message in said[-2:]] == ["user", "assistant"]:
            beat = Beat(said[-2].content, acts[said[:-1]], "neutral", said[-1].content, acts[said])
            moments[said] = _after(venues, moments.get(said[:-2], _Moment()), beat)
    return [moments[said].sentiment for said in transcripts]


def _after(venues: Venues, moment: _Moment, beat: Beat) -> _Moment:
    history, errands = (*moment.history, beat), {errand.domain: errand for errand in moment.errands}
    domain = next((act.domain for act in beat.acts if act.domain in DOMAINS), next(reversed(errands), None))
    if not domain:
        return _Moment(history)
    before = _having_asked(venues, errands.pop(domain, Errand.of(Task(domain))), beat.acts)
    reply = interpret(venues, domain, beat.reply, beat.heard)
    errand, finding = update(venues, before, reply, beat.acts)
    errand = replace(errand, best=max(errand.best, errand.milestones))
    move = Move(domain, "finish", (Act("thank", GENERAL),))
    if finding.kind or not errand.done:
        _, manner, acts = pursue(errand, reply, finding, Random(0))
        move = Move(domain, manner, tuple(acts))
    cues = notice(venues, history, reply, before, errand, move)
    chances = load_emotion_model().probabilities(
        features(venues, history, move.acts, Persona()), displeasure(cues)
    )
    sentiment = sum(chances[emotion] * value for emotion, value in SENTIMENT.items())
    return _Moment(history, (*errands.values(), errand), sentiment)


def _having_asked(venues: Venues, errand: Errand, said: Sequence[Act]) -> Errand:
    kind, own = errand.kind, [act for act in said if act.domain == errand.domain]
    acts = [act._replace(value=act.value and venues.canonical(*act[1:])) for act in own]
    informed = {act.slot: act.value for act in acts if act.intent == "inform" and act.slot in kind.slots}
    given = {slot: value for slot, value in informed.items() if value not in ("", DONTCARE)}
    details = {slot: value for slot, value in given.items() if slot.startswith("book ")}
    asked = (act.slot for act in acts if act.intent == "request" and act.slot != kind.key)
    errand = replace(
        errand,
        wishes=errand.wishes | {slot: value for slot, value in given.items() if slot not in details},
        details=errand.details | details,
        requests=tuple(slot for slot in asked if slot in kind.attributes),
        venue=given.get(kind.key, errand.venue),
    )
    return having_said(errand, acts)
