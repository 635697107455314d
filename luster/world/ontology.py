"""The domains and their slots, as read from `ontology.toml`."""

import tomllib
from dataclasses import dataclass, field
from importlib.resources import files

from luster.types import Slots

TIME_SLOTS = frozenset({"leave at", "arrive by", "book time"})
NUMBER_SLOTS = frozenset({"book people", "book stay", "stars"})
PLACE_SLOTS = frozenset({"departure", "destination"})


@dataclass(frozen=True)
class Domain:
    name: str
    slots: dict[str, list[str]]
    attributes: list[str]
    key: str = ""
    booking: list[str] = field(default_factory=list)
    refusable: list[str] = field(default_factory=list)
    columns: dict[str, str] = field(default_factory=dict)
    constants: Slots = field(default_factory=dict)

    @property
    def dispatched(self) -> bool:
        """Whether its entity is sent on demand, like a taxi, and not found in a table."""
        return not self.key

    @property
    def timetabled(self) -> bool:
        return "leave at" in self.attributes


DOMAINS = {
    name: Domain(name, **fields)
    for name, fields in tomllib.loads(files(__package__).joinpath("ontology.toml").read_text("utf-8")).items()
}
