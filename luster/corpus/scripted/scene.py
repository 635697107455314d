"""A scripted dialogue as it unfolds, and the feelings that colour the user's messages."""

from dataclasses import replace
from random import Random

from luster.corpus.scripted.agent import EMERGENCIES, Move, Reply, Wish
from luster.corpus.scripted.phrases import first_rule, joined, phrase
from luster.corpus.scripted.speech import casual, misspelt
from luster.corpus.scripted.user import Voice
from luster.types import DONTCARE, GENERAL, Conversation, Entity, Exchange, State, Turn
from luster.world.acts import settle
from luster.world.lookup import look_up
from luster.world.ontology import TIME_SLOTS
from luster.world.spelling import display
from luster.world.venues import Venues

_INSULT_SHARE = 0.17
_MISHEARD = 0.15
_MISHEARABLE = ("area", "price range", "food", "day", "book day", "book people", "book stay", "book time")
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

    def draw(self, domain: str, slot: str, unlike: str | None) -> str:
        rng = self.rng
        if slot in TIME_SLOTS:
            hours = (11, 12, 13, 14, 17, 18, 18, 19, 19, 20, 21) if slot == "book time" else range(7, 23)
            value = f"{rng.choice(hours):02}:{rng.choice((0, 0, 0, 15, 30, 30, 45)):02}"
        elif slot == "book people":
            value = str(rng.choice((1, 1, 2, 2, 2, 3, 3, 4, 4, 5, 6, 7, 8, 9, 10, 12)))
        elif slot == "book stay":
            value = str(rng.choice((1, 1, 2, 2, 3, 3, 4, 5, 6, 7)))
        else:
            value = rng.choice(self.venues.values(domain, slot))
        return self.draw(domain, slot, unlike) if value == unlike else value

    def play(self, move: Move) -> Reply:
        """Have the user make a move, in whatever mood, and return the agent's reply to it."""
        move = self._coloured(move)
        reply = self._misunderstanding(move) if self.chance(_MISHEARD) else None
        reply = reply or self._exchange(move)
        if move.wish != "goodbye" and not self._failed() and self.chance(self.temper / 2):
            self.complain(move.domain)
        return reply

    def complain(self, domain: str) -> None:
        """A message that is a grievance and nothing else."""
        text, emotion = grievance(self.rng, not self.exchanges)
        self._exchange(Move("complain", domain, text, emotion=emotion))

    def _misunderstanding(self, move: Move) -> Reply | None:
        """The agent gets a value wrong, in a reply that is not taught, and the user puts it right."""
        given = [slot for slot, value in move.slots.items() if slot in _MISHEARABLE and value != DONTCARE]
        if not given or move.wish not in ("search", "book") or move.asks:
            return None
        slot = self.rng.choice(given)
        wrong = self.draw(move.domain, slot, unlike=move.slots[slot])
        conversation, turn, reply = self._answered(replace(move, slots=move.slots | {slot: wrong}))
        if not any(act[2:] == (slot, display(slot, wrong)) for act in reply.acts):
            return None  # the user could not have noticed
        state = self.state | {move.domain: self.state.get(move.domain, {}) | move.slots}
        self._record(conversation, replace(turn, state=state, actions=None), reply)
        voice = self.voice(move.domain)
        words, old = voice.part(slot, move.slots[slot], "bare"), voice.value(slot, wrong)
        text = self.phrase("complaint.misheard", words=words, old=old)
        wish: Wish = "rebook" if reply.did("book") else move.wish
        return self._exchange(Move(wish, move.domain, text, emotion="dissatisfied", about=move.about))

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
        conversation, turn, reply = self._answered(move)
        self._record(conversation, turn, reply)
        return reply

    def _answered(self, move: Move) -> tuple[Conversation, Turn, Reply]:
        domain, conversation = move.domain, self.conversation.with_user(self._typed(move))
        slots = self.state.get(domain, {}) | move.slots
        database = None if domain == GENERAL else look_up(self.venues, conversation, domain, slots)
        if move.about and database and database.entity != move.about:
            raise Derailed
        reply = Reply(self.rng, move, slots, database, self.last if self._replies else None)
        state = self.state | {domain: slots} if slots else self.state
        labels = Turn(move.emotion, domain, state, database, tuple(reply.acts), reply.conduct)
        return conversation, settle(replace(labels, draft=reply.text, response=reply.text)), reply

    def _record(self, conversation: Conversation, turn: Turn, reply: Reply) -> None:
        self.state = turn.state or {}
        if turn.offered:
            self.settled[reply.domain] = turn.offered
        self.conversation = conversation.with_turn(turn)
        self.exchanges.append(Exchange(conversation.messages[-1].content, turn))
        self._replies.append(reply)
