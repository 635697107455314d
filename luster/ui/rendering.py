"""The pages' HTML. Jinja escapes every value, so what people and models write stays text."""

from itertools import groupby
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from feedback_db import Comparison
from luster.arena.answering import SIDES, system_name
from luster.arena.chats import setup_of
from luster.arena.checklist import checklist
from luster.feedback import LEAST_TRAINING_LABELS
from luster.study.questions import VOTES
from luster.types import DONTCARE
from luster.ui.pages import PAGES
from luster.world.goals import Goal
from luster.world.goals_card import goal_card
from luster.world.ontology import DOMAINS
from luster.world.spelling import display

SCALE = {1: "Very dissatisfied", 2: "Dissatisfied", 3: "Neutral", 4: "Satisfied", 5: "Very satisfied"}
MODES = {"pick": "Pick a reply", "two_chats": "Two chats"}


def render(template: str, **values: Any) -> str:
    return _TEMPLATES.get_template(f"{template}.html").render(**values).strip()


def _card(comparison: Comparison) -> dict[str, list[list[str]]]:
    """Each sentence in pieces, of which every second one is a value to set in bold."""
    card = goal_card(Goal.from_json(comparison.goal), "\0{}\0".format) if comparison.goal else {}
    return {domain: [sentence.split("\0") for sentence in sentences] for domain, sentences in card.items()}


def _written(value: str, slot: str) -> str:
    return "any" if value == DONTCARE else display(slot, value)


_TEMPLATES = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters["written"] = _written
_TEMPLATES.globals.update(
    SCALE=SCALE,
    CHOICES=VOTES,
    MODES=MODES,
    SIDES=SIDES,
    LEAST_TRAINING_LABELS=LEAST_TRAINING_LABELS,
    PAGES=PAGES,
    DOMAINS=DOMAINS,
    card=_card,
    runs=lambda acts: groupby(acts, lambda act: (act.intent, act.domain)),
    checklist=checklist,
    setup_of=setup_of,
    system_name=system_name,
)
