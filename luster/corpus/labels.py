"""The labels that a corpus may have, and where to get those that it lacks."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from luster.types import EMOTIONS, GENERAL, Act, Dialogue, State
from luster.world.ontology import DOMAINS

LABELS = {"states": "state", "acts": "actions", "emotions": "emotion", "conducts": "conduct"}  # in a Turn
_LACKING = {
    "states": "has no dialogue states. EmoWOZ takes them from MultiWOZ 2.1: put its files and "
    "MultiWOZ_2.1.zip in one folder and give that, or run `luster corpus fetch emowoz`.",
    "acts": "has no dialogue acts. They are in the release that `luster corpus fetch multiwoz` gets.",
    "emotions": "has no emotion labels. EmoWOZ has them: `luster corpus fetch emowoz`.",
    "conducts": "has no conduct labels. They come as system_conduct.json, in ConvLab's EmoWOZ archive.",
}


def labels_of(dialogues: Iterable[Dialogue]) -> set[str]:
    turns = [exchange.turn for dialogue in dialogues for exchange in dialogue.exchanges]
    return {label for label, part in LABELS.items() if any(getattr(turn, part) for turn in turns)}


def lacking(path: Path, label: str) -> str:
    return f"{path} {_LACKING[label]}"


def relabelled(dialogue: Dialogue, parts: Iterable[dict[str, Any]]) -> Dialogue:
    """With some parts of each turn replaced."""
    pairs = zip(dialogue.exchanges, parts, strict=True)
    return replace(
        dialogue, exchanges=tuple(replace(old, turn=replace(old.turn, **new)) for old, new in pairs)
    )


def final_emotion(user: dict[str, Any]) -> str | None:
    """EmoWOZ lists each annotator's label, and then the one that was agreed."""
    return numbered(EMOTIONS, user["emotion"][-1]["emotion"]) if user.get("emotion") else None


def numbered(names: tuple[str, ...], number: Any) -> str | None:
    """EmoWOZ's labels are numbers, and -1 is no label."""
    if number not in range(-1, len(names)):
        raise ValueError(f"a label should be a number from -1 to {len(names) - 1}, not {number!r:.20}")
    return names[int(number)] if number >= 0 else None


def text_of(turn: dict[str, Any], key: str) -> str:
    if not isinstance(turn[key], str):
        raise ValueError(f"{key} should be text, not {turn[key]!r:.20}")
    return turn[key]


def active_domain(user_acts: Iterable[Act], acts: Iterable[Act], before: State, after: State) -> str:
    """The domain of the turn's acts. Where they have several, the one that most of the evidence shares."""
    of_system, of_user = [act.domain for act in acts], [act.domain for act in user_acts]
    candidates = [domain for domain in of_system + of_user if domain in DOMAINS]

    def evidence(domain: str) -> int:
        return (domain in of_system) + (domain in of_user) + (before.get(domain) != after.get(domain))

    return max(candidates, key=evidence, default=GENERAL)
