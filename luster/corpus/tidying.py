"""The corpus's replies as normal written English, with values spelled as the database step shows them."""

import re
from functools import cache

from luster.world.ontology import DOMAINS
from luster.world.spelling import display
from luster.world.venues import Venues

_POSTCODE = re.compile(r"\b([cp])\.? ?([be])\.? ?(\d) ?(\d?),? ?(\d) ?([a-z])\.? ?([a-z])\b", re.IGNORECASE)
_PHONE = re.compile(r"\(?\b0(?:\)?[ -]?\d){10}\b")
_CODE = re.compile(r"\btr ?(\d{4})\b", re.IGNORECASE)
_SHORT_TIME = re.compile(r"(?<![\d:])(\d:\d\d)\b(?! ?[ap]\.?m)", re.IGNORECASE)
_SENTENCE_START = re.compile(r"(?:^|(?<!\.[a-zA-Z])[.!?] +)[a-z]")
_MISSPELT = {"dont": "don't", "im": "I'm", "i": "I", "cant": "can't", "doesnt": "doesn't", "isnt": "isn't"}
_MISSPELT |= {"thats": "that's", "theres": "there's", "youre": "you're", "ok": "OK", "gbp": "pounds"}
_MISSPELT |= {"your welcome": "you're welcome", "alot": "a lot", "adress": "address", "refrence": "reference"}


@cache
def _spellings(venues: Venues) -> tuple[re.Pattern[str], dict[str, str]]:
    proper = ("address", "departure", "day", "food")
    slots = [(name, slot) for name, domain in DOMAINS.items() for slot in proper if slot in domain.attributes]
    spellings = {
        value: display(slot, value) for domain, slot in slots for value in venues.values(domain, slot)
    }
    spellings |= {car: display("type", car) for car in venues.cars} | _MISSPELT
    longest_first = sorted(spellings, key=len, reverse=True)
    return re.compile(rf"\b(?:{'|'.join(map(re.escape, longest_first))})\b"), spellings


def tidy(venues: Venues, text: str) -> str:
    text = re.sub(r" +([.,?!:;])(?!\d)", r"\1", " ".join(text.split()))
    text = _POSTCODE.sub(lambda match: "".join(match.groups()).upper(), text)
    text = re.sub(r"(?<=\w\w)([.,?!])(?=[A-Za-z]\w|I\b)", r"\1 ", text)
    text = _PHONE.sub(lambda match: re.sub(r"\D", "", match[0]), text)
    text = _SHORT_TIME.sub(r"0\1", _CODE.sub(r"TR\1", text))
    pattern, spellings = _spellings(venues)
    if len(text.lower()) == len(text):
        for match in reversed(list(pattern.finditer(text.lower()))):
            text = text[: match.start()] + spellings[match[0]] + text[match.end() :]
    for start, end, (entity, *_) in reversed(venues.mentions(text)):
        if "name" in entity:
            name, before = display("name", entity["name"]), text[:start]
            before = re.sub(r"\b[Tt]he $", "", before) if name.startswith("The ") else before
            text = before + name + text[end:]
    text = _SENTENCE_START.sub(lambda match: match[0].upper(), text)
    return text + _full_stop(text) if text[-1:].isalnum() else text


def _full_stop(text: str) -> str:
    last = re.split(r"[.!?] ", text)[-1]
    asks = re.match(
        r"(what|where|when|which|how|would|do|does|is|are|can|will|shall|may|should)\b", last, re.I
    )
    return "?" if asks else "."
