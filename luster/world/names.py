"""Finding venue names in text, however they are punctuated or shortened."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from typing import NamedTuple

from luster.types import Entity
from luster.world.spelling import number

Words = tuple[str, ...]

_WORD = re.compile(r"guest ?houses?\b|b ?(?:&|and|n) ?b\b|&|[a-z0-9]+(?:['\u2019]s\b)?", re.IGNORECASE)
_STREET = re.compile(r" (?:road|rd|street)\b", re.IGNORECASE)  # Lensfield Road is not the Lensfield
_SAME = {"st": "saint", "&": "and", "center": "centre", "theater": "theatre", "caffe": "cafe"}
_SAME |= {"archaelogy": "archaeology", "guest house": "guesthouse", "shaddia": "shaddai"}
# A name still identifies its venue without one of these endings...
_ENDINGS: Words = ("guesthouse", "hotel", "restaurant", "b&b", "bed and breakfast", "cambridge", "nightclub")
_ENDINGS += ("restaurant bar", "and bar", "restaurant and bar", "and bistro", "and wine shop", "and grill")
_ENDINGS += ("chinese food takeaway", "and astroturf pitch", "fen causeway", "co", "pizzeria", "cinema")
_ENDINGS += (
    "restaurant and coffee bar",
    "of the history of science",
    "at girton college",
    "lodge guesthouse",
)
# ...unless what is left is everyday English.
_EVERYDAY = {
    "ask",
    "j",
    "bridge",
    "place",
    "a and b",
    "sesame",
    "city centre north",
    "old school",
    "gonville",
}
_EVERYDAY |= {"good luck", "cambridge", "city stop", "peking", "junction", "mahal of", "cambridge lodge"}


class Mention(NamedTuple):
    start: int
    end: int
    entities: tuple[Entity, ...]  # several trains can share an ID


def _normal(word: str) -> str:
    word = re.sub("['\u2019]", "", word.lower())
    if re.fullmatch(r"b ?(&|and|n) ?b", word):
        return "b&b"
    word = number(word) or _SAME.get(word, word)
    # "King's College", "Kings College" and "King College" are one name.
    return word.removesuffix("s") if len(word) > 4 else word


def words(text: str) -> Words:
    return tuple(_normal(word) for word in _WORD.findall(text))


def _aliases(name: str) -> Iterator[str]:
    yield name
    yield name.replace("bed and breakfast", "b&b").replace(" b and b", " bed and breakfast")
    bare = re.sub(r"^(the|restaurant(?= alimentum)) ", "", name).replace("guest house", "guesthouse")
    shortened = (bare.removesuffix(f" {ending}") for ending in _ENDINGS)
    yield from (alias for alias in (bare, *shortened) if alias not in _EVERYDAY)


def is_part_of(part: str, name: str) -> bool:
    wanted = set(words(part)) - {"the"}
    return bool(wanted) and wanted <= set(words(name))


class NameIndex:
    def __init__(self, named: Iterable[tuple[str, Entity]]) -> None:
        full: dict[str, list[Entity]] = defaultdict(list)
        for name, entity in named:
            full[name].append(entity)
        self._entities = {words(alias): tuple(full[name]) for name in full for alias in _aliases(name)}
        self._entities |= {words(name): tuple(entities) for name, entities in full.items()}
        self._longest: dict[str, int] = defaultdict(int)
        for alias in self._entities:
            self._longest[alias[0]] = max(self._longest[alias[0]], len(alias))
        self._squashed = {"".join(alias): entities for alias, entities in self._entities.items()}

    def mentions(self, text: str) -> list[Mention]:
        spans = list(_WORD.finditer(text))
        normal = tuple(_normal(span[0]) for span in spans)
        found, at = [], 0
        while at < len(spans):
            for length in range(min(self._longest.get(normal[at], 0), len(spans) - at), 0, -1):
                alias, last = normal[at : at + length], spans[at + length - 1]
                # The nightclub called The Place is only told from "the place" by its capital.
                named = alias in self._entities and (alias != ("the", "place") or last[0] == "Place")
                if named and not _STREET.match(text, last.end()):
                    found.append(Mention(spans[at].start(), last.end(), self._entities[alias]))
                    at += length - 1
                    break
            at += 1
        return found

    def resolve(self, name: str) -> Entity | None:
        """The entity that a whole value names, allowing for a typo, or for words left out or added."""
        wanted = words(name)
        wanted = wanted[1:] if wanted[:1] == ("the",) and wanted not in self._entities else wanted
        if not wanted:
            return None
        if exact := self._squashed.get("".join(wanted)):
            return exact[0]
        holders = [entities[0] for alias, entities in self._entities.items() if set(wanted) <= set(alias)]
        if holders:
            return holders[0] if all(holder is holders[0] for holder in holders) else None
        if close := get_close_matches("".join(wanted), self._squashed, n=1, cutoff=0.86):
            return self._squashed[close[0]][0]
        within = self.mentions(name)
        return within[0].entities[0] if len(within) == 1 else None
