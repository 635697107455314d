"""How the simulated user would feel about a reply that a person was given.

It is put in the person's place. Its goal is what they had asked for so far, as it reads their words.
"""

from collections.abc import Sequence
from dataclasses import replace

from luster.judges.types import Candidate
from luster.simulator.agenda import having_said
from luster.simulator.emotion import SENTIMENT
from luster.simulator.errand import Errand
from luster.simulator.persona import Persona
from luster.simulator.user import User, react
from luster.types import DONTCARE, Act, Conversation, Message
from luster.understanding.reader import load_understanding
from luster.world.goals import Goal, Task
from luster.world.ontology import DOMAINS
from luster.world.venues import load_venues

Said = tuple[Message, ...]


def expected_sentiments(candidates: Sequence[Candidate]) -> list[float | None]:
    """From -1 to 1. None until the person has raised one of the simulator's domains."""
    transcripts = [(*each.messages, Message("assistant", reply)) for each, reply in candidates]
    prefixes = list(dict.fromkeys(said[:end] for said in transcripts for end in range(1, len(said) + 1)))
    acts = dict(
        zip(prefixes, load_understanding().read([Conversation(said) for said in prefixes]), strict=True)
    )
    # A reply's prefix comes after those of the replies before it, so each is reacted to once.
    users: dict[Said, User] = {}
    for said in prefixes:
        if [message.role for message in said[-2:]] == ["user", "assistant"]:
            user = _having_spoken(users.get(said[:-2]), said[-2].content, acts[said[:-1]])
            if user:
                users[said] = _having_heard(user, said[-1].content, acts[said])
    return [
        sum(users[said].probabilities[emotion] * value for emotion, value in SENTIMENT.items())
        if said in users
        else None
        for said in transcripts
    ]


def _having_spoken(user: User | None, text: str, acts: tuple[Act, ...]) -> User | None:
    errands = {errand.domain: errand for errand in user.errands} if user else {}
    domain = next((act.domain for act in acts if act.domain in DOMAINS), next(reversed(errands), None))
    if not domain:
        return None
    venues, kind = load_venues(), DOMAINS[domain]
    acts = tuple(
        act._replace(value=venues.canonical(domain, act.slot, act.value))
        if act.domain == domain and act.value
        else act
        for act in acts
    )
    own = [act for act in acts if act.domain == domain]
    given = {
        a.slot: a.value
        for a in own
        if a.intent == "inform" and a.slot in kind.slots and a.value not in ("", DONTCARE)
    }
    details = {slot: value for slot, value in given.items() if slot.startswith("book ")}
    errand = errands.pop(domain, None) or Errand.of(Task(domain))
    errand = replace(
        errand,
        wishes=errand.wishes | {slot: value for slot, value in given.items() if slot not in details},
        details=errand.details | details,
        requests=tuple(
            a.slot for a in own if a.intent == "request" and a.slot in kind.attributes and a.slot != kind.key
        ),
        venue=given.get(kind.key, errand.venue),
    )
    begun = (*errands.values(), having_said(errand, acts))
    goal = Goal("person", "development", 0, tuple(Task(each.domain) for each in begun))
    history = user.history if user else ()
    return User(goal, 0, False, Persona(), begun, history, acts=acts, utterance=text)


def _having_heard(user: User, reply: str, heard: tuple[Act, ...]) -> User:
    """It keeps what it has learnt, but not what it would have said next: the person says that."""
    after = react(user, reply, heard)
    errand = replace(after.errands[-1], spoken=user.errands[-1].spoken)
    return replace(after, errands=(*after.errands[:-1], errand))
