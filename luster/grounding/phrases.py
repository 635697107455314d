"""The patterns of `phrases.toml`, compiled."""

import re
import tomllib
from importlib.resources import files

_TABLES = tomllib.loads(files(__package__).joinpath("phrases.toml").read_text("utf-8"))


def _source(pattern: str) -> str:
    bare = "".join(pattern.split()).replace("_", " ")
    return "(?:" + re.sub(r"<([a-z]+)>", lambda name: _source(_TABLES["words"][name[1]]), bare) + ")"


def _cue(source: str) -> re.Pattern[str]:
    return re.compile(rf"(?:(?<!\w)|(?=n't|'))(?:{source})(?!\w)")


WORDS = {name: _source(pattern) for name, pattern in _TABLES["words"].items()}
SAID = {
    (slot, value): _source(pattern)
    for slot, values in _TABLES["said"].items()
    for value, pattern in values.items()
}
NUMERIC = [
    (kind, _source(pattern))
    for table in ("numeric", "introduced")
    for kind, pattern in _TABLES[table].items()
]
SHORT_STATIONS = {name: _source(pattern) for name, pattern in _TABLES["station"].items()}
CUES = {name: _cue(_source(pattern)) for name, pattern in _TABLES["cue"].items()}
DOMAIN_CUES = {name: _cue(_source(pattern)) for name, pattern in _TABLES["domain"].items()}
