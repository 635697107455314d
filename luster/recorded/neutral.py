"""One form for anyone's reply, so that neither a rater nor BLEU can tell systems apart by their notation.

"[hotel_name] is a guesthouse , it 's [value_price] -ly priced ." and "Acorn is a guest house, it's cheaply
priced." both become "[name] is a [type], it is [price] priced." It goes by the text alone.
"""

import re
import tomllib
from importlib.resources import files

from luster.grounding.claims import find_claims, plain
from luster.world.ontology import DOMAINS
from luster.world.spelling import NUMBER_WORDS
from luster.world.venues import Venues

_TABLES = tomllib.loads(files(__package__).joinpath("neutral.toml").read_text("utf-8"))
_PLACEHOLDERS = {
    alias.replace(" ", ""): name
    for name, aliases in _TABLES["placeholders"].items()
    for alias in (name, *aliases)
}
_CONTRACTIONS: dict[str, str] = _TABLES["contractions"]

_PLACEHOLDER = re.compile(r"\[([\w ]+)\](?: ?-(?:e?s|ly)\b|(?:e?s|ly)\b)?")
_PREFIX = re.compile(rf"^(?:value|{'|'.join(DOMAINS)})_")
_CONTRACTION = re.compile(rf"(?:{'|'.join(_CONTRACTIONS)})\b")
_TYPES = "|".join(value for domain in DOMAINS.values() for value in domain.slots.get("type", ()))
# What tokenisers and length limits did to the published text.
_UNDOING = (
    (r"\[[\w ]*$", ""),
    (r"(?<=[a-z]) ?-(e?s|ly)\b", r"\1"),
    (r" (n't|'(?:s|re|m|ll|ve|d))\b", r"\1"),
    (r"(?<=\d) : (?=\d\d\b)", ":"),
    (r"(?<!\S)1(?![^\s,?!.]|[.,]\d)", "one"),
)
# Values that are left, and marks of a value that one notation keeps and another does not.
_LEVELLING = (
    (rf"\b(?:{_TYPES})s?\b", "[type]"),
    (r"\b\d+(?:[.:]\d+)*\b", "[number]"),
    (rf"(?<!how )\b(?:{'|'.join(NUMBER_WORDS[2:])}|several|many|numerous|(?:quite )?a few)\b", "[number]"),
    (r"\ban (?=\[)", "a "),
    (r"\bthe (?=\[name\])", ""),
    (r"(?<=\])-(?=[a-z])", " "),
    (r" ([.,?!:;])", r"\1"),
    (r"([.,?!:;])(?=\[|[a-z]{2})", r"\1 "),
)
_CAPITAL = re.compile(r"(?:^|[.?!] )[a-z]|\bi\b")


def neutral(venues: Venues, text: str) -> str:
    text = " ".join(text.replace("\u2019", "'").split())
    for pattern, replacement in _UNDOING:
        text = re.sub(pattern, replacement, text)
    spans = [(*match.span(), _name(match[1]) or "value") for match in _PLACEHOLDER.finditer(text)]
    masked = _PLACEHOLDER.sub(lambda match: "#" * len(match[0]), text)
    text = plain(text)
    for kind, _, start, end, entities in find_claims(venues, masked):
        if kind == "entrance fee":  # its claim is a whole phrase, such as "admission is free"
            spans += [(*match.span(), "price") for match in re.compile("free").finditer(text, start, end)]
        elif name := _name(DOMAINS[entities[0]["domain"]].key if entities else kind):
            spans.append((start, end, name))
    for start, end, name in sorted(spans, reverse=True):
        text = f"{text[:start]}[{name}]{text[end:]}"
    text = _CONTRACTION.sub(lambda match: _CONTRACTIONS[match[0]], text)
    for pattern, replacement in _LEVELLING:
        text = re.sub(pattern, replacement, text)
    return _CAPITAL.sub(lambda match: match[0].upper(), text.strip())


def _name(written: str) -> str | None:
    return _PLACEHOLDERS.get(re.sub("[ _]", "", _PREFIX.sub("", written.lower())))
