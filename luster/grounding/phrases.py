"""The patterns of `phrases.toml`, compiled."""

import re
import tomllib
from importlib.resources import files

_TABLES = tomllib.loads(files(__package__).joinpath("phrases.toml").read_text("utf-8"))


def _source(pattern: str) -> str:
    return "(?:" + "".join(pattern.split()).replace("_", " ") + ")"


def whole_words(source: str) -> re.Pattern[str]:
    return re.compile(rf"(?:(?<!\w)|(?=n't|'))(?:{source})(?!\w)")


WORDS = {name: _source(pattern) for name, pattern in _TABLES["words"].items()}
SAID = {
    (slot, value): _source(pattern)
    for slot, values in _TABLES["said"].items()
    for value, pattern in values.items()
}
SHORT_STATIONS = {name: _source(pattern) for name, pattern in _TABLES["station"].items()}
CUES = {name: whole_words(_source(pattern)) for name, pattern in _TABLES["cue"].items()}
DOMAIN_CUES = {name: whole_words(_source(pattern)) for name, pattern in _TABLES["domain"].items()}
