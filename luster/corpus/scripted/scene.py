"""A scripted dialogue as it unfolds, and the feelings that colour the user's messages."""

from dataclasses import replace
from random import Random

from luster.corpus.scripted.agent import EMERGENCIES, Move, Reply
from luster.corpus.scripted.phrases import first_rule, joined, phrase
from luster.corpus.scripted.speech import casual, misspelt
from luster.corpus.scripted.user import Voice
from luster.types import GENERAL, Conversation, Entity, Exchange, State, Turn
from luster.world.acts import settle
from luster.world.lookup import look_up
from luster.world.venues import Venues

_INSULT_SHARE = 0.17
# The chance that a calm message is given each other feeling. "neutral" adds words that only resemble one.
_FEELINGS = {"satisfied": 0.12, "excited": 0.035, "fearful": 0.02, "apologetic": 0.015, "neutral": 0.12}


class Derailed(Exception):
    """The user's words led the database step to an entity that the script did not mean."""


def grievance(rng: Random, opening: bool) -> tuple[str, str]:
    """A complaint or an insult, and its emotion."""
    rules = ("complaint.opening", "complaint.any", "complaint.midway", "remark.dissatisfied")
    weights = (3, 3, 1, 3) if opening else (1, 4, 5, 7)
    complaints = [phrase(rng, rule) for rule in rng.choices(rules, weights, k=rng.choice((1, 1, 1, 2)))]
    if rng.random() < _INSULT_SHARE:
        return joined(*complaints[1:], phrase(rng, "insult.any")), "abusive"
    return joined(*complaints), "dissatisfied"


def either_side(rng: Random, text: str, remark: str) -> str:
    return joined(remark, text) if remark.endswith(",") or rng.random() < 0.7 else joined(text, remark)


class Scene:
    def __init__(self, venues: Venues, rng: Random) -> None:
        self.venues, self.rng = venues, rng
        self.conversation = Conversation(seed=rng.getrandbits(32))
        self.state: State = {}
        self.exchanges: list[Exchange] = []
        self.settled: dict[str, Entity] = {}  # the venue last offered in each domain
        self.foreseen = ""  # a later errand's request, to be made in the same message as the next one's
        self._replies: list[Reply] = []
        self.temper = rng.choice((0.0, 0.03, 0.1, 0.25, 0.4))  # the chance of a grievance in a message
        self.terse = rng.choice((0.05, 0.2, 0.7))
        self._casual = rng.choice((0.0, 0.1, 0.95))
        self._typos = rng.choice((0.0, 0.1, 0.35))

    @property
    def last(self) -> Reply:
        return self._replies[-1]

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def phrase(self, rule: str, **values: str) -> str:
        return phrase(self.rng, rule, **values)

    def voice(self, domain: str) -> Voice:
        return Voice(self.rng, self.venues, domain, self.terse)

    def play(self, move: Move) -> Reply:
        """Have the user make a move, in whatever mood, and return the agent's reply to it."""
        reply = self._exchange(self._coloured(move))
        if move.wish != "goodbye" and not self._failed() and self.chance(self.temper / 2):
            self.complain(move.domain)
        return reply

    def complain(self, domain: str) -> None:
        """A message that is a grievance and nothing else."""
        text, emotion = grievance(self.rng, not self.exchanges)
        self._exchange(Move("complain", domain, text, emotion=emotion))

    def _failed(self) -> bool:
        return bool(self._replies) and (self.last.did("nooffer") or self.last.did("nobook"))

    def _coloured(self, move: Move) -> Move:
        if move.emotion != "neutral" or move.wish in ("goodbye", "unclear"):
            return move
        if self._failed():
            rule = self.rng.choice(("complaint", "fearful", "neutral", "neutral", ""))
            if not rule:
                return move
            emotion = "dissatisfied" if rule == "complaint" else rule
            return replace(move, text=joined(self.phrase(f"{rule}.failure"), move.text), emotion=emotion)
        if self.chance(self.temper / 2):
            remark, emotion = grievance(self.rng, not self.exchanges)
            return replace(move, text=either_side(self.rng, move.text, remark), emotion=emotion)
        pleasing = bool(self._replies) and self.last.conduct != "apologetic" and not self.last.requested
        for emotion, probability in _FEELINGS.items():
            if emotion == "satisfied" and (not pleasing or move.wish in ("another", "decline")):
                continue
            if move.domain not in EMERGENCIES and self.chance(probability):
                free = first_rule(f"remark.{emotion}") if self.chance(0.4) else None
                remark = self.phrase(free or f"{emotion}.any")
                after = emotion != "satisfied"
                text = either_side(self.rng, move.text, remark) if after else joined(remark, move.text)
                return replace(move, text=text, emotion=emotion)
        return move

    def _typed(self, move: Move) -> str:
        text = joined(move.text)
        if self.chance(self._typos):
            text = misspelt(self.rng, text)
        if move.emotion in ("dissatisfied", "abusive") and self.chance(0.05):
            return text.upper()
        return casual(self.rng, text) if self.chance(self._casual) else text

    def _exchange(self, move: Move) -> Reply:
        text, domain = self._typed(move), move.domain
        self.conversation = self.conversation.with_user(text)
        slots = {slot: value for slot, value in (self.state.get(domain, {}) | move.slots).items() if value}
        if slots:
            self.state = self.state | {domain: slots}
        database = None if domain == GENERAL else look_up(self.venues, self.conversation, domain, slots)
        if move.about and database and database.entity != move.about:
            raise Derailed
        reply = Reply(self.rng, move, slots, database, self.last if self._replies else None)
        labels = Turn(move.emotion, domain, self.state, database, tuple(reply.acts), reply.conduct)
        turn = settle(replace(labels, draft=reply.text, response=reply.text))
        if turn.offered:
            self.settled[domain] = turn.offered
        self.conversation = self.conversation.with_turn(turn)
        self.exchanges.append(Exchange(text, turn))
        self._replies.append(reply)
        return reply
