"""Expands the phrase rules in `phrases/`.

A rule is a list of templates, of which one is drawn. In a template `<rule>` draws from another rule,
`(a|b|)` picks an alternative, `{fill}` takes a value, and `a/an` agrees with the next word. A domain's table
overrides the common one.
"""

import re
import tomllib
from collections import ChainMap, defaultdict
from functools import cache
from importlib.resources import files
from random import Random

from luster.world.ontology import DOMAINS

PHRASE_FILES = sorted(files(__package__).joinpath("phrases").iterdir(), key=lambda file: file.name)
_HELD_OUT_FILE = "held_out.toml"
_COMMON = "common"
_CHOICE = re.compile(r"\(([^()]*)\)")
_REFERENCE = re.compile(r"<([^<>]+)>")
_ARTICLE = re.compile(r"a/an\s+(?=(\S+))")
_VOWEL_SOUND = re.compile(r"(?!one|eu|uro)[aeiou8]", re.IGNORECASE)

Rules = dict[str, list[str]]


@cache
def _tables(held_out: bool) -> dict[str, Rules]:
    tables: dict[str, Rules] = defaultdict(lambda: defaultdict(list))
    for file in PHRASE_FILES:
        if held_out or file.name != _HELD_OUT_FILE:
            for table, rules in tomllib.loads(file.read_text("utf-8")).items():
                for name, templates in rules.items():
                    tables[table][name] += templates
    return {name: dict(tables[name]) for name in (_COMMON, *DOMAINS)}


class Grammar:
    """The rules for one domain, with a source of chance."""

    def __init__(self, domain: str, held_out: bool, random: Random) -> None:
        tables = _tables(held_out)
        self._rules = ChainMap(tables[domain], tables[_COMMON])
        self.random = random

    def has(self, *names: str) -> bool:
        return any(name in self._rules for name in names)

    def say(self, *names: str, **fills: str) -> str:
        """A phrase from the first of these rules that exists."""
        phrase = self._expand(next(name for name in names if name in self._rules)).format(**fills)
        return _ARTICLE.sub(lambda match: "an " if _VOWEL_SOUND.match(match[1]) else "a ", phrase)

    def _expand(self, name: str) -> str:
        template, changes = self.random.choice(self._rules[name]), 1
        while changes:
            template, changes = _CHOICE.subn(lambda match: self.random.choice(match[1].split("|")), template)
        return _REFERENCE.sub(lambda match: self._expand(match[1]), template)
