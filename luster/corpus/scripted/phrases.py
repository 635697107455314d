"""The notation of the files in `wording`.

A rule is named "table.key", and each of its lines is one way to say it. In a line, `(a|b|)` is a choice,
`<table.key>` is another rule, and `{name}` is a value that the caller gives.
"""

import re
import tomllib
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.resources import files
from random import Random

_CHOICE = re.compile(r"\(([^()]*)\)")
_RULE = re.compile(r"<([^<>]+)>")
PLACEHOLDER = re.compile(r"\{([^{}]+)\}")
_ARTICLE = re.compile(r"\b([Aa]) (?=(?!and\b|eu|uni|use|one\b)[aeiou])", re.IGNORECASE)


@cache
def rules() -> dict[str, list[str]]:
    paths = sorted(files(__package__).joinpath("wording").iterdir(), key=lambda path: path.name)
    return {
        f"{table}.{key}": text.strip("\n").splitlines()
        for path in paths
        for table, entries in tomllib.loads(path.read_text("utf-8")).items()
        for key, text in entries.items()
    }


def first_rule(*names: str) -> str | None:
    return next((name for name in names if name in rules()), None)


def template(rng: Random, rule: str) -> str:
    """One way to say a rule, with its placeholders still open."""
    text, replaced = rng.choice(rules()[rule]), 1
    while replaced:
        text, replaced = _CHOICE.subn(lambda choice: rng.choice(choice[1].split("|")), text)
    return _RULE.sub(lambda inner: template(rng, inner[1]), text)


def fill(text: str, values: Mapping[str, str]) -> str:
    text = PLACEHOLDER.sub(lambda name: values[name[1]], text)
    return re.sub(r"[, ]+([.?,])", r"\1", _ARTICLE.sub(r"\1n ", " ".join(text.split())))


def phrase(rng: Random, rule: str, **values: str) -> str:
    return fill(template(rng, rule), values)


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def joined(*parts: str) -> str:
    """Sentences in a row. One that follows a comma or a lead-in word loses its capital."""
    text = ""
    for part in filter(None, parts):
        if not text or text[-1] in ".!?":
            part = capitalised(part)
        elif not re.match(r"I\b|\w+ [A-Z]", part):
            part = part[0].lower() + part[1:]
        text = f"{text} {part}".lstrip()
    return text


def listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(items[:-1]), items[-1])))
