"""The simulated user. One is immutable, so keeping a reference to it is a fork."""

import hashlib
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cache
from itertools import chain
from random import Random
from typing import Any, Literal, Self

from luster.simulator import agenda
from luster.simulator.agenda import SETBACKS, Move
from luster.simulator.cues import Cues, displeasure, notice
from luster.simulator.emotion import SENTIMENT, WEIGHTS_FILE, draw_emotion, load_emotion_model
from luster.simulator.errand import Errand, Finding, update
from luster.simulator.features import Beat, features
from luster.simulator.grammar import PHRASE_FILES
from luster.simulator.hearing import Reply, interpret
from luster.simulator.persona import PERSONA_FILE, Persona, draw_persona
from luster.simulator.wording import utter
from luster.types import GENERAL, Act, Conversation, LusterError, Message
from luster.understanding.reader import load_understanding
from luster.world.goals import Goal
from luster.world.goals_card import attribute_name, describe
from luster.world.referee import Check
from luster.world.venues import load_venues

_BEHAVIOUR = "1.1"  # raise it when the code changes what a user says or feels
MAX_TURNS = 25


@cache
def version() -> str:
    """Changes with the behaviour, the weights and the wording. Results compare only within one version."""
    shipped = [WEIGHTS_FILE, PERSONA_FILE, *PHRASE_FILES]
    content = "".join(file.read_text("utf-8") for file in shipped) + load_understanding().version
    return f"{_BEHAVIOUR}+{hashlib.sha256(content.encode()).hexdigest()[:8]}"


@dataclass(frozen=True)
class User:
    """A user who has just spoken."""

    goal: Goal
    seed: int
    held_out: bool  # whether they also use the wording that is kept for evaluation
    persona: Persona
    errands: tuple[Errand, ...]  # those begun so far; the last is in hand
    history: tuple[Beat, ...] = ()
    frustration: int = 0
    manner: agenda.Manner = "open"
    acts: tuple[Act, ...] = ()
    utterance: str = ""
    emotion: str = "neutral"
    probabilities: dict[str, float] = field(default_factory=dict)
    cues: Cues = field(default_factory=dict)  # the coded effects behind that emotion

    @property
    def sentiment(self) -> int:
        return SENTIMENT.get(self.emotion, 0)

    @property
    def heard(self) -> tuple[Act, ...]:
        """What they understood of the system's last reply."""
        return self.history[-1].heard if self.history else ()

    @property
    def outcome(self) -> Literal["", "finished", "gave up"]:
        return "finished" if self.manner == "finish" else "gave up" if self.manner == "give up" else ""

    @property
    def done(self) -> bool:
        return bool(self.outcome)

    def progress(self) -> list[Check]:
        """The goal's checklist as the user believes it to stand. The referee may know better."""
        waiting = [Errand.of(task) for task in self.goal.tasks[len(self.errands) :]]
        checks = []
        for task, errand in zip(self.goal.tasks, (*self.errands, *waiting), strict=True):
            lines = {}
            if errand.needs_name or errand.kind.timetabled:
                offered = bool(errand.venue or errand.told)
                lines[f"Find one {describe(task.domain, task.constraints)}"] = errand.found and offered
            if task.books:
                lines[f"Book it {describe(task.domain, task.booking or task.constraints)}"] = errand.booked
            lines |= {f"Get the {attribute_name(task.domain, s)}": s in errand.told for s in task.requests}
            checks += [Check(task.domain, label, done) for label, done in lines.items()]
        return checks

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        history = (
            Beat(utterance, _acts(acts), emotion, reply, _acts(heard), complained)
            for utterance, acts, emotion, reply, heard, complained in fields["history"]
        )
        rebuilt: dict[str, Any] = {
            "goal": Goal.from_json(fields["goal"]),
            "persona": Persona(**fields["persona"]),
            "errands": tuple(map(Errand.from_json, fields["errands"])),
            "history": tuple(history),
            "acts": _acts(fields["acts"]),
        }
        return cls(**fields | rebuilt)


def _acts(rows: Sequence[Sequence[str]]) -> tuple[Act, ...]:
    return tuple(Act(*row) for row in rows)


def start(goal: Goal, seed: int = 0, held_out: bool = False) -> User:
    """A user who has said their first words. They depend on nothing but the arguments."""
    persona = draw_persona((task.domain for task in goal.tasks), Random(f"{goal.id} {seed} persona"))
    errand = Errand.of(goal.tasks[0])
    user = User(goal, seed, held_out, persona, (errand,))
    return _speak(
        user, Move(errand.domain, "open", tuple(agenda.introduce(errand, _chance(user, "acts")))), {}
    )


def step(users: Sequence[User], texts: Sequence[str]) -> list[User]:
    """Each user after reading a system's reply. The same user and text always give the same result."""
    if any(user.done for user in users):
        raise LusterError("The simulated user has left this conversation.")
    heard = load_understanding().read([_transcript(*each) for each in zip(users, texts, strict=True)])
    return [react(*each) for each in zip(users, texts, heard, strict=True)]


def _transcript(user: User, reply: str) -> Conversation:
    """The words alone: no offers, no ledger, no acts."""
    pairs = [*((beat.utterance, beat.reply) for beat in user.history), (user.utterance, reply)]
    messages = ((Message("user", said), Message("assistant", answer)) for said, answer in pairs)
    return Conversation(tuple(chain.from_iterable(messages)))


def react(user: User, text: str, heard: Sequence[Act]) -> User:
    """The user after a reply that they took to mean `heard`."""
    venues, before = load_venues(), user.errands[-1]
    beat = Beat(user.utterance, user.acts, user.emotion, text, tuple(heard), user.manner in SETBACKS)
    reply = interpret(venues, before.domain, text, heard)
    errand, finding = update(venues, before, reply, user.acts)
    errand = replace(errand, best=max(errand.best, errand.milestones))
    user = replace(user, history=(*user.history, beat), errands=(*user.errands[:-1], errand))
    user, move = _decide(user, reply, finding)

    fruitless = move.manner in SETBACKS and errand.best == before.best
    user = replace(user, frustration=max(0, user.frustration + (1 if fruitless else -1)))
    if move.manner != "finish" and (
        user.frustration >= user.persona.patience or len(user.history) >= MAX_TURNS
    ):
        move = move._replace(manner="give up")
    return _speak(user, move, notice(venues, user.history, reply, before, errand, move))


def _chance(user: User, purpose: str) -> Random:
    """Independent of the reply, so that forks of one user differ only by what they were told."""
    return Random(f"{user.goal.id} {user.seed} {len(user.history)} {purpose}")


def _decide(user: User, reply: Reply, finding: Finding) -> tuple[User, Move]:
    errand, random = user.errands[-1], _chance(user, "acts")
    declined = agenda.declines(errand, reply, random)
    if finding.kind or not errand.done:
        errand, manner, acts = agenda.pursue(errand, reply, finding, random)
        user = replace(user, errands=(*user.errands[:-1], errand))
        return user, Move(errand.domain, manner, (*declined, *acts))
    if len(user.errands) == len(user.goal.tasks):
        bye = [Act("bye", GENERAL)] * (random.random() < 0.45)
        return user, Move(errand.domain, "finish", (*declined, Act("thank", GENERAL), *bye))
    task = user.goal.tasks[len(user.errands)]
    offered = {errand.domain: errand.venue for errand in user.errands}
    route = {slot: offered[domain] for slot, domain in task.route.items()}
    errand = Errand.of(replace(task, constraints=route | task.constraints))
    user = replace(user, errands=(*user.errands, errand))
    return user, Move(errand.domain, "next", (*declined, *agenda.introduce(errand, random)))


def _speak(user: User, move: Move, cues: Cues) -> User:
    # One who gives up feels as they would about having to say it all again.
    moment = features(load_venues(), user.history, move.acts, user.persona)
    probabilities = load_emotion_model().probabilities(moment, displeasure(cues))
    emotion = draw_emotion(probabilities, _chance(user, "mood").random())
    thankless = move.manner == "finish" and SENTIMENT.get(emotion, 0) < 0
    if move.manner == "give up" or thankless:
        declined = (act for act in move.acts if act.intent == "nobook" and thankless)
        move = move._replace(acts=(*declined, Act("bye", GENERAL)))
    return replace(
        user,
        errands=(*user.errands[:-1], agenda.having_said(user.errands[-1], move.acts)),
        manner=move.manner,
        acts=move.acts,
        utterance=utter(move, emotion, list(cues), user.persona, user.held_out, _chance(user, "words")),
        emotion=emotion,
        probabilities=probabilities,
        cues=cues,
    )
