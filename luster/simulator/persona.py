"""Who the user is: what colours their emotion, how long they persist, and how they type."""

import tomllib
from collections.abc import Iterable
from dataclasses import dataclass, field
from importlib.resources import files
from random import Random

from luster.types import Dialogue
from luster.world.ontology import DOMAINS

PERSONA_FILE = files(__package__).joinpath("personas.toml")
_SHARES = tomllib.loads(PERSONA_FILE.read_text("utf-8"))


@dataclass(frozen=True)
class Persona:
    impolite: bool = False
    events: dict[str, str] = field(default_factory=dict)  # by domain: "excited" or "fearful"
    patience: int = 5  # the fruitless turns that make the user give up
    casual: bool = False  # types in lower case


def draw_persona(domains: Iterable[str], random: Random) -> Persona:
    events: dict[str, str] = {}
    for domain in domains:
        for emotion, shares in _SHARES["events"].items():
            if random.random() < shares.get(domain, 0):
                events.setdefault(domain, emotion)
    return Persona(
        impolite=random.random() < _SHARES["impolite"],
        events=events,
        patience=random.choice(_SHARES["patience"]),
        casual=random.random() < _SHARES["casual"],
    )


def persona_of(dialogue: Dialogue) -> Persona:
    """A corpus user's persona, read off the whole dialogue's emotion labels as langEmoUS does."""
    events: dict[str, str] = {}
    for exchange in dialogue.exchanges:
        if (emotion := exchange.turn.emotion) and emotion in _SHARES["events"]:
            events = {act.domain: emotion for act in exchange.user_acts if act.domain in DOMAINS} | events
    return Persona(any(exchange.turn.emotion == "abusive" for exchange in dialogue.exchanges), events)
