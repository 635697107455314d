"""The venue database: its rows, its spelling, and queries on it."""

import re
from difflib import get_close_matches
from functools import cache, lru_cache
from typing import Any

from luster.types import DONTCARE, Entity, Slots
from luster.world.names import Mention, NameIndex, is_part_of
from luster.world.ontology import DOMAINS, NUMBER_SLOTS, PLACE_SLOTS, TIME_SLOTS, Domain
from luster.world.spelling import clock_time, minutes, number
from luster.world.tables import load_tables

_DONTCARE = {"dontcare", "dont care", "don't care", "do n't care", "do nt care", "any", "no preference"}
_UNKNOWN = {"", "?", "none", "not mentioned", "not given"}
_SYNONYMS = {
    "mutliple sports": "multiple sports",
    "center": "centre",
    "central": "centre",
    "moderately": "moderate",
    "theater": "theatre",
}


def _entity(domain: Domain, row_number: int, row: dict[str, Any]) -> Entity:
    values = {slot: str(row.get(domain.columns.get(slot, slot), "")).lower() for slot in domain.attributes}
    known = {slot: _SYNONYMS.get(value, value) for slot, value in values.items() if value not in _UNKNOWN}
    known = domain.constants | known
    ordered = {slot: known[slot] for slot in domain.attributes if slot in known}
    return {"domain": domain.name, "id": str(row_number), **ordered}


def arrival(entity: Entity) -> int:
    """Minutes from the midnight before a train leaves until it arrives."""
    arrives = minutes(entity["arrive by"])
    return arrives + 24 * 60 * (arrives < minutes(entity["leave at"]))


def fits(entity: Entity, slot: str, value: str) -> bool:
    """Whether an entity meets one constraint, given in the database's spelling."""
    if slot in TIME_SLOTS:
        if not (time := clock_time(value)):
            return True
        leaves_late_enough = minutes(entity["leave at"]) >= minutes(time)
        return leaves_late_enough if slot == "leave at" else arrival(entity) <= minutes(time)
    return value == DONTCARE or entity.get(slot) == value


class Venues:
    def __init__(self, tables: dict[str, Any]) -> None:
        self._rows: dict[str, list[Entity]] = {}
        self.cars: list[str] = []
        for name, domain in DOMAINS.items():
            table = tables[name]
            if domain.dispatched:
                pattern = table[0] if isinstance(table, list) else table
                self.cars = [
                    f"{tint} {make}" for tint in pattern["taxi_colors"] for make in pattern["taxi_types"]
                ]
                table = []
            elif "phone" in domain.constants:
                table = [*table, {}]  # the place as a whole, after its departments
            self._rows[name] = [_entity(domain, position, row) for position, row in enumerate(table)]
        keyed = {name: [(row[DOMAINS[name].key], row) for row in rows] for name, rows in self._rows.items()}
        self._names = {name: NameIndex(pairs) for name, pairs in keyed.items() if DOMAINS[name].key == "name"}
        self._places = NameIndex(pair for name in self._names for pair in keyed[name])
        everything = NameIndex(pair for pairs in keyed.values() for pair in pairs)
        self._mentions = lru_cache(maxsize=20_000)(everything.mentions)
        self._having = lru_cache(maxsize=20_000)(self._rows_having)
        self.canonical = lru_cache(maxsize=50_000)(self._canonical)
        self.values = cache(self._values)

    def rows(self, domain: str) -> list[Entity]:
        return self._rows[domain]

    def mentions(self, text: str) -> list[Mention]:
        """The venue names and train IDs in a text, in order."""
        return self._mentions(text)

    def spelled(self, domain: str, slots: Slots) -> Slots:
        """Slots in the database's spelling, less those that have no value."""
        return {
            slot: known for slot, value in slots.items() if (known := self.canonical(domain, slot, value))
        }

    def query(self, domain: str, slots: Slots) -> list[Entity]:
        """The rows that meet every constraint, in table order. Booking details constrain nothing."""
        attributes = DOMAINS[domain].attributes
        wanted = {slot: self.canonical(domain, slot, slots[slot]) for slot in attributes if slot in slots}
        exact = tuple((slot, value) for slot, value in wanted.items() if value and slot not in TIME_SLOTS)
        times = [(slot, value) for slot, value in wanted.items() if slot in TIME_SLOTS]
        return [row for row in self._having(domain, exact) if all(fits(row, *time) for time in times)]

    def search(self, domain: str, slots: Slots) -> list[Entity]:
        """A query in which part of a name finds all that have it: "Pizza Hut" has three branches."""
        name = slots.get("name", DONTCARE)
        if name == DONTCARE or self.query(domain, {"name": name}):
            return self.query(domain, slots)
        return [row for row in self.query(domain, slots | {"name": ""}) if is_part_of(name, row["name"])]

    def _rows_having(self, domain: str, exact: tuple[tuple[str, str], ...]) -> list[Entity]:
        if not exact:
            return self._rows[domain]
        return [row for row in self._having(domain, exact[:-1]) if fits(row, *exact[-1])]

    def _values(self, domain: str, slot: str) -> list[str]:
        """The ontology's candidates for a slot, or else every value that the table has for it."""
        return DOMAINS[domain].slots.get(slot) or sorted(
            {row[slot] for row in self._rows[domain] if slot in row}
        )

    def _canonical(self, domain: str, slot: str, value: str) -> str:
        """A value in the database's spelling. One that it lacks is only tidied; "" is no value."""
        value = " ".join(value.lower().split())
        if value in _UNKNOWN:
            return ""
        if value in _DONTCARE:
            return DONTCARE
        if slot in TIME_SLOTS:
            return clock_time(value) or value
        if slot in NUMBER_SLOTS:
            return number(value) or value
        if domain not in DOMAINS:
            return value
        if slot == "name" and domain in self._names:
            return (self._names[domain].resolve(value) or {}).get("name", value)
        if slot in PLACE_SLOTS and DOMAINS[domain].dispatched:
            # Part of a venue's name, such as "ely" or "museum", may well mean somewhere else.
            place = self._places.resolve(value)
            return place["name"] if place and len(value) > 2 and value != "cambridge" else value
        if slot in DOMAINS[domain].slots:
            return self._nearest(
                value, self.values(domain, slot), partial=slot in (*PLACE_SLOTS, "department")
            )
        return value

    def _nearest(self, value: str, candidates: list[str], partial: bool) -> str:
        value = "yes" if value == "free" and "yes" in candidates else _SYNONYMS.get(value, value)
        squashed = {re.sub(r"\W", "", candidate): candidate for candidate in candidates}
        bare = re.sub(r"\b(train|railway|station|food|cuisine)\b|\W", "", value)
        if bare in squashed:
            return squashed[bare]
        holders = [name for name in candidates if partial and bare and bare in re.sub(r"\W", "", name)]
        if len(holders) == 1 and len(bare) > 3:
            return holders[0]
        close = get_close_matches(bare, squashed, n=1, cutoff=0.86)
        return squashed[close[0]] if close else value


@cache
def load_venues() -> Venues:
    return Venues(load_tables())
