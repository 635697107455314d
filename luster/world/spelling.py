"""Values as people write them, as the database spells them, and as a reply should show them."""

import re
from functools import lru_cache

from luster.types import DONTCARE

NUMBER_WORDS = (
    *("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven"),
    *("twelve", "thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen", "nineteen", "twenty"),
)
_DIGITS = {word: str(value) for value, word in enumerate(NUMBER_WORDS)}
_TIME = re.compile(r"(\d{1,2})(?:[:.]?(\d\d))?\s*(?:([ap])\.?m\.?)?")
_SMALL_WORDS = {"a", "and", "at", "by", "de", "du", "for", "from", "in", "of", "off", "on", "the"}
_CAPITALS = {"adc", "bmw", "hk", "b", "j"}
_PROPER_SLOTS = {"name", "address", "departure", "destination", "day", "book day"}
_COMMON_FOODS = {"seafood", "gastropub", "international", "modern", "oriental", "barbeque", "steakhouse"}
_COMMON_FOODS |= {"vegetarian", "vegan", "fusion", "traditional", "creative", "unusual", "world", "light"}
_COMMON_FOODS |= {"bites", "halal", "kosher", "bistro", "crossover", "the", "pizza", "sushi", "food"}
_SPACED = {"swimmingpool": "swimming pool", "concerthall": "concert hall"}
_MAKES = {"toyota", "skoda", "bmw", "honda", "ford", "audi", "lexus", "volvo", "volkswagen", "tesla"}


def number(text: str) -> str | None:
    """The digits of "3" or "three"."""
    text = text.strip().lower()
    return str(int(text)) if re.fullmatch(r"[0-9]{1,6}", text) else _DIGITS.get(text)


def clock_time(text: str) -> str | None:
    """ "7:30 pm", "1930" or "19.30" as "19:30". The timetable's "24:08" stays as it is."""
    text = text.strip().lower()
    if text in ("noon", "midday"):
        return "12:00"
    if not (match := _TIME.fullmatch(text)):
        return None
    hour, minute = int(match[1]), int(match[2] or 0)
    if match[3] and hour <= 12:
        hour = hour % 12 + 12 * (match[3] == "p")
    return f"{hour:02}:{minute:02}" if hour <= 24 and minute < 60 else None


def minutes(time: str) -> int:
    """Minutes from midnight to an "HH:MM" time."""
    return int(time[:2]) * 60 + int(time[3:])


def title(name: str) -> str:
    def capital(match: re.Match[str]) -> str:
        word = match[0]
        if word in _CAPITALS:
            return word.upper()
        return word if match.start() and word in _SMALL_WORDS else word.capitalize()

    return re.sub(r"(?<![\w'])[a-z][a-z']*", capital, name.lower())


@lru_cache(maxsize=50_000)
def display(slot: str, value: str) -> str:
    """A database value in normal written English."""
    if value == DONTCARE:
        return value
    if slot in ("postcode", "train id", "ref"):
        return value.upper()
    if slot in _PROPER_SLOTS:
        return title(value)
    if slot == "food":
        return " ".join(word if word in _COMMON_FOODS else word.capitalize() for word in value.split())
    if slot == "type":
        return " ".join(title(word) if word in _MAKES else _SPACED.get(word, word) for word in value.split())
    return value
