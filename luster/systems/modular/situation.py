"""What an act-level policy knows of a dialogue: which slots are filled or asked for, and never a value."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple, get_args

from luster.model.steps import Steps
from luster.systems.rules import stated_wishes
from luster.types import DONTCARE, EMOTIONS, GENERAL, Act, BookingStatus, Conversation, DatabaseResult, Turn
from luster.understanding.reader import load_understanding
from luster.world.acts import GENERAL_INTENTS
from luster.world.lookup import look_up
from luster.world.ontology import DOMAINS
from luster.world.venues import Venues

if TYPE_CHECKING:
    from luster.simulator.episodes import Episode

_COUNTS = (0, 1, 2, 4, 10, 30)  # where each band of matches begins
_SLOTS = list(dict.fromkeys(slot for d in DOMAINS.values() for slot in (*d.slots, *d.attributes, "ref")))
_OUTCOMES = ("recommend", "nooffer", "offerbook", "book", "nobook")

FEATURES = (
    *(f"emotion {emotion}" for emotion in EMOTIONS),
    *(f"domain {domain}" for domain in (GENERAL, *DOMAINS)),
    *(f"found {count}" for count in _COUNTS),
    *(f"booking {status}" for status in get_args(BookingStatus)),
    *(
        f"{what} {slot}"
        for what in ("wished", "any", "missing", "user inform", "user request", "system request")
        for slot in _SLOTS
    ),
    *(f"user {intent}" for intent in ("inform", "request", "greet", "thank", "bye")),
    *(f"system {intent}" for intent in ("inform", "request", *_OUTCOMES, *GENERAL_INTENTS)),
    "opening",
    "entity",
    "entity offered",
    "another offered",
    "booked before",
)


class Situation(NamedTuple):
    turn: Turn  # up to the database step
    features: frozenset[str]


@dataclass(frozen=True)
class Overheard(Conversation):
    """A conversation with what was meant in it, for training on acts, where no text is read."""

    user_acts: tuple[tuple[Act, ...], ...] = ()  # of each of the user's messages
    system_acts: tuple[Act, ...] = ()  # of the last reply
    emotion: str = "neutral"


def overheard(episode: "Episode") -> Overheard:
    return Overheard(
        **vars(episode.conversation),
        user_acts=tuple(user.acts for user in episode.users),
        system_acts=episode.turns[-1].actions or () if episode.turns else (),
        emotion=episode.user.emotion,
    )


def as_meant(venues: Venues, conversation: Overheard, steps: Steps, paper_mode: bool) -> Situation:
    """The situation that a faultless tracker would find."""
    domain, state = stated_wishes(conversation.user_acts)
    found = (
        look_up(venues, conversation, domain, state.get(domain, {}), paper_mode)
        if domain in DOMAINS
        else None
    )
    turn = Turn(conversation.emotion, domain, state, found)
    return _situation(conversation, turn, conversation.user_acts[-1], conversation.system_acts, steps)


def as_read(conversations: Sequence[Conversation], tracked: Sequence[Turn], steps: Steps) -> list[Situation]:
    """From each tracker's Turn, and the acts that are read in the last message and the reply before it."""
    earlier = {
        at: replace(each, messages=each.messages[:-1])
        for at, each in enumerate(conversations)
        if len(each.messages) > 1
        and each.messages[-2].role == "assistant"
        and each.messages[-2].content.strip()
    }
    acts = load_understanding().read([*conversations, *earlier.values()])
    replied = dict(zip(earlier, acts[len(conversations) :], strict=True))
    return [
        _situation(conversation, turn, acts[at], replied.get(at, ()), steps)
        for at, (conversation, turn) in enumerate(zip(conversations, tracked, strict=True))
    ]


def _situation(
    conversation: Conversation, turn: Turn, user: Sequence[Act], system: Sequence[Act], steps: Steps
) -> Situation:
    if not steps.emotional:
        chances = {step: each for step, each in turn.probabilities.items() if step != "emotion"}
        turn = replace(turn, emotion=None, probabilities=chances)
    slots = (turn.state or {}).get(turn.domain or GENERAL, {})
    found = {f"emotion {turn.emotion}", f"domain {turn.domain}"}
    found |= {f"{'any' if value == DONTCARE else 'wished'} {slot}" for slot, value in slots.items()}
    found |= {"opening"} if len(conversation.messages) == 1 else set()
    found |= {*_of_database(conversation, turn.database)} if turn.database else set()
    for speaker, acts in (("user", user), ("system", system)):
        found |= {
            name for act in acts for name in (f"{speaker} {act.intent}", f"{speaker} {act.intent} {act.slot}")
        }
    return Situation(turn, frozenset(found.intersection(FEATURES)))


def _of_database(conversation: Conversation, database: DatabaseResult) -> Iterator[str]:
    yield f"found {_COUNTS[bisect_right(_COUNTS, database.count) - 1]}"
    yield f"booking {database.status}"
    yield from (f"missing {slot}" for slot in database.missing)
    if entity := database.entity:
        yield "entity"
        offered = [
            offer.entity for offer in conversation.offered if offer.entity["domain"] == entity["domain"]
        ]
        if offered:
            yield "entity offered" if offered[-1] == entity else "another offered"
        if any(booking.domain == entity["domain"] for booking in conversation.bookings):
            yield "booked before"
