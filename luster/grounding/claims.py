"""The values that a text states, found without asking whether they are true."""

import re
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from typing import NamedTuple

from luster.grounding.phrases import CUES, NUMERIC, SAID, SHORT_STATIONS, WORDS
from luster.types import Entity
from luster.world.ontology import DOMAINS
from luster.world.spelling import clock_time, number
from luster.world.venues import Venues


class Claim(NamedTuple):
    kind: str  # a slot, or "time", "money", "station", "car" or "proper" (a name that no table holds)
    value: str  # in the database's spelling
    start: int
    end: int
    entities: tuple[Entity, ...] = ()  # those that a "name" can mean


_TENS = ("twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety")
_ANY_NUMBER = re.compile(rf"\d|\b{WORDS['number']}\b|noon")
_REFERENCE = re.compile(
    r"\b(?:[A-Z0-9]{8}|(?=[a-z]*\d)(?=\d*[a-z])[a-z0-9]{8}|(?=\w*\d)(?=\d*[A-Z])[A-Z0-9]{6,})\b"
)
_STREET_ALONE = re.compile(rf"\b{WORDS['road']}(?:,? {WORDS['district']})*\b")
_ANY_CUISINE = re.compile(rf"(?<=[a-z,] )(?<!the )[A-Z][a-z]+(?= {WORDS['cuisine']}\b)")
_PLAINLY_A_STREET = re.compile(r" (?:road|street|lane|avenue)\b")
_CAPITALISED = re.compile(r"(?<![\w'])[A-Z][A-Za-z']*(?:(?: of the | of | & |[ -])[A-Z][A-Za-z']*)*(?!\w)")
_ORDINARY, _VENUE_WORD = re.compile(WORDS["ordinary"]), re.compile(rf"\b{WORDS['venue']}\b")
_DESCRIPTIVE = {"area", "price range", "type", "food", "parking", "internet", "entrance fee"}


def _bounded(source: str) -> re.Pattern[str]:
    return re.compile(rf"(?<!\w)(?:{source})(?!\w)")


_NUMERIC_PATTERNS = [(kind, _bounded(source)) for kind, source in NUMERIC]


def plain(text: str) -> str:
    """Lower case with straight apostrophes, and every character where it was."""
    return text.replace("\u0130", "I").lower().replace("\u2019", "'")


def whole_number(text: str) -> int | None:
    tens, _, units = text.replace("-", " ").replace(",", "").partition(" ")
    if tens in _TENS:
        return 20 + 10 * _TENS.index(tens) + int(number(units) or 0)
    return int(digits) if (digits := number(text.replace(",", ""))) else None


def normal_value(kind: str, text: str) -> str:
    """One spelling for all the ways of writing a value."""
    text = plain(text)
    if kind in ("phone", "postcode", "train id", "ref"):
        return re.sub(r"\W", "", text)
    if kind == "time":
        hour = re.sub(" o'?clock", "", text)
        return clock_time(number(hour) or hour) or text
    if kind == "money":
        figure = re.search(rf"{WORDS['amount']}|{WORDS['number']}(?= ?[pgdeq])", text)
        amount = figure and (
            figure[0].replace(",", "") if figure[0][0].isdigit() else whole_number(figure[0])
        )
        foreign = re.search(r"\$|dollar|euro", text)
        return text if foreign or amount is None else f"{float(amount):.2f} pounds"
    if kind == "duration":
        parts = re.findall(rf"({WORDS['quantity']})[ -]?(h|m)", text)
        return f"{sum((whole_number(n) or 0) * (60 if unit == 'h' else 1) for n, unit in parts)} minutes"
    if kind in ("stars", "book stay", "book people", "choice"):
        return text if (count := whole_number(text)) is None else str(count)
    return text


def _any_of(values: Iterable[str]) -> str:
    longest_first = sorted(set(values), key=lambda value: (-len(value), value))
    return "|".join(re.escape(value).replace(",", ",?") for value in longest_first)


@cache
def _listed(venues: Venues) -> tuple[re.Pattern[str], list[tuple[str, str]]]:
    """One pattern for the values that can be listed, and each of its groups' kind and value."""

    def values(slot: str) -> list[str]:
        holders = (name for name, domain in DOMAINS.items() if slot in domain.attributes)
        return [value.strip(", ") for name in holders for value in venues.values(name, slot)]

    parts = [part.strip() for address in values("address") for part in address.split(",")]
    stations = values("departure") + values("destination")
    sources = {
        ("address", ""): _any_of([*values("address"), *(part for part in parts if " " in part)]),
        ("station", ""): _any_of(stations),
        **{("station", name): short for name, short in SHORT_STATIONS.items()},
        ("department", ""): _any_of(values("department")),
        ("day", ""): _any_of(values("day")),
        ("food", ""): _any_of(values("food")),
        ("car", ""): rf"(?:{WORDS['colour']} )?{WORDS['make']}",
        **SAID,
    }
    return _bounded("|".join(f"({source})" for source in sources.values())), list(sources)


def _candidates(venues: Venues, text: str, lowered: str) -> Iterator[Claim]:
    for mention in venues.mentions(text):
        entity = mention.entities[0]
        yield Claim("name", entity[DOMAINS[entity["domain"]].key], *mention)
    pattern, groups = _listed(venues)
    for match in pattern.finditer(lowered):
        kind, value = groups[(match.lastindex or 0) - 1]
        yield Claim(kind, value or match[0], *match.span())
    if _ANY_NUMBER.search(lowered):
        for kind, pattern in _NUMERIC_PATTERNS:
            for match in pattern.finditer(lowered):
                yield Claim(kind, normal_value(kind, match[1]), *match.span(1))
    for match in _REFERENCE.finditer(text):
        if not match[0].isalpha() or not (text.isupper() or _ORDINARY.fullmatch(match[0].lower())):
            yield Claim("ref", match[0].lower(), *match.span())
    yield from (Claim("food", match[0].lower(), *match.span()) for match in _ANY_CUISINE.finditer(text))
    for match in _STREET_ALONE.finditer(lowered):
        if text[match.start() : match.end()].istitle() or _PLAINLY_A_STREET.search(match[0]):
            yield Claim("address", match[0], *match.span())


def _proper_names(text: str, lowered: str, claims: list[Claim]) -> Iterator[Claim]:
    """Phrases that are written or introduced as names, though no table holds them."""
    rest, undescribed = text, lowered
    for claim in claims:
        blank = "#" * (claim.end - claim.start)
        undescribed = undescribed[: claim.start] + blank + undescribed[claim.end :]
        if claim.kind not in _DESCRIPTIVE and claim.value != "cambridge":
            rest = rest[: claim.start] + blank + rest[claim.end :]
    for match in () if text.isupper() else _CAPITALISED.finditer(rest):
        start, end = match.span()
        phrase = lowered[start:end]
        opens = not text[:start].rstrip(" \"'(-") or text[:start].rstrip()[-1] in ".!?:"
        venue_like = " " in phrase.removeprefix("the ") and _VENUE_WORD.search(phrase)
        if opens and not (venue_like or CUES["after_name"].match(lowered[end:])):
            start += len(phrase.partition(" ")[0])
        odd = [
            word
            for word in re.findall(r"[a-z][a-z']*", undescribed[start:end])
            if not _ORDINARY.fullmatch(word)
        ]
        if odd or (venue_like and CUES["before_name"].search(lowered[: match.start()])):
            start += lowered[start] == " "
            yield Claim("proper", lowered[start:end], start, end)
    for match in CUES["lower_case_name"].finditer(undescribed):
        if text[match.start(1)].islower() and not match[1].split()[0].endswith(("ing", "ly", "ed")):
            yield Claim("proper", match[1], *match.span(1))


def _longest(claims: Iterable[Claim]) -> list[Claim]:
    """Of claims that overlap, the longest; of those equally long, the first."""
    kept: list[Claim] = []
    for claim in sorted(claims, key=lambda claim: claim.start - claim.end):
        if all(claim.end <= other.start or other.end <= claim.start for other in kept):
            kept.append(claim)
    return sorted(kept, key=lambda claim: claim.start)


@lru_cache(maxsize=20_000)
def find_claims(venues: Venues, text: str) -> tuple[Claim, ...]:
    """Every name, number and attribute in a text, in order and without overlaps."""
    lowered = plain(text)
    claims = _longest(_candidates(venues, text, lowered))
    return tuple(_longest([*claims, *_proper_names(text, lowered, claims)]))
