"""How people type: times and numbers in words, typos, and no capitals."""

import re
from random import Random

from luster.corpus.scripted.phrases import phrase, rules
from luster.world.spelling import NUMBER_WORDS

_MINUTE_WORDS = {15: "fifteen", 30: "thirty", 45: "forty-five", 10: "ten", 20: "twenty", 40: "forty"}
_KEYBOARD = ("qwertyuiop", "asdfghjkl", "zxcvbnm")
_LONG_WORD = re.compile(r"\b[A-Za-z]{5,}\b")
# One slip turns these into each other, or into nothing that can be read.
_FRAGILE = {"north", "south", "three", "seven", "eight", "night", "there"}


def spoken_number(rng: Random, digits: str) -> str:
    return NUMBER_WORDS[int(digits)] if int(digits) < len(NUMBER_WORDS) and rng.random() < 0.5 else digits


def spoken_time(rng: Random, time: str, meal: bool = False) -> str:
    """An "HH:MM" time on the twelve-hour clock. The time of a `meal` needs no "pm" to be understood."""
    hour, minute = int(time[:2]), int(time[3:])
    if not 1 <= hour <= 23:
        return time
    if time == "12:00" and rng.random() < 0.6:
        return rng.choice(("noon", "midday"))
    dial = (hour - 1) % 12 + 1
    word, figure = NUMBER_WORDS[dial], spoken_number(rng, str(dial))
    forms = [f"{dial}:{minute:02}", f"{dial}:{minute:02}", f"{dial}.{minute:02}"]
    if minute == 0:
        forms += [str(dial), str(dial), str(dial), word, word, f"{figure} o'clock"]
    elif minute in _MINUTE_WORDS:
        forms.append(f"{word} {_MINUTE_WORDS[minute]}")
    if minute == 30:
        forms += [f"half past {figure}", f"half past {word}", f"half {word}"]
    elif minute == 15:
        forms.append(f"quarter past {figure}")
    elif minute == 45 and dial != 11:
        forms.append(f"quarter to {spoken_number(rng, str(dial % 12 + 1))}")
    said = rng.choice(forms)
    if (11 <= hour <= 21 if meal else 8 <= hour <= 12) and rng.random() < 0.4:
        return said
    if (said[-1].isdigit() and rng.random() < 0.8) or hour == 12 or rng.random() < 0.3:
        mark = rng.choice(("{}m", "{}m", " {}m", " {}m", " {}.m.")).format("a" if hour < 12 else "p")
        return said + (mark if said[-1].isdigit() else f" {mark.strip()}")
    part = "morning" if hour < 12 else "afternoon" if hour < 18 else "evening"
    return f"{said} at night" if hour > 20 and rng.random() < 0.5 else f"{said} in the {part}"


def _slip(rng: Random, word: str) -> str:
    at = rng.randrange(1, len(word) - 1)
    letter = word[at].lower()
    row = next(row for row in _KEYBOARD if letter in row)
    neighbour = row[abs(row.index(letter) - 1)]
    middle = rng.choice(
        (word[at + 1], word[at + 1] + letter, letter * 2 + word[at + 1], neighbour + word[at + 1])
    )
    return word[:at] + middle + word[at + 2 :]


def misspelt(rng: Random, text: str) -> str:
    """With a typo in one or two of its longer words."""
    words = [word for word in _LONG_WORD.findall(text) if word.lower() not in _FRAGILE]
    for word in rng.sample(words, min(len(words), rng.choice((1, 1, 2)))):
        text = text.replace(word, _slip(rng, word), 1)
    return text


def casual(rng: Random, text: str) -> str:
    """With no capitals, little punctuation, and the odd abbreviation."""

    def shortened(word: re.Match[str]) -> str:
        rule = f"abbreviation.{word[0]}"
        return phrase(rng, rule) if rule in rules() and rng.random() < 0.25 else word[0]

    text = re.sub(r"[a-z]+", shortened, text.lower())
    dropped = r"[.,!?]+(?= |$)|'" if rng.random() < 0.5 else r"[.!?]+$"
    return re.sub(dropped, "", text).strip() or text
