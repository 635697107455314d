"""Replies to a corpus's turns, alike from a recording and from a system."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from luster.evaluation.corpus import answered, questions
from luster.progress import progress
from luster.recorded.files import Recording, find_recording, recording_names
from luster.systems.recipe import Recipe
from luster.systems.registry import find_system, system_names
from luster.types import Dialogue, LusterError

Contender = Recording | Recipe


class Answers(NamedTuple):
    checkpoint: str
    replies: list[str]  # empty where a system could not answer


def find_contenders(names: Sequence[str]) -> dict[str, Contender]:
    """Nothing is loaded, so a misspelt name is found at once."""
    known = [*system_names(), *recording_names()]
    if unknown := [name for name in names if name not in known]:
        raise LusterError(
            f"There is no system or recording called {unknown[0]!r}. There are: {', '.join(known)}."
        )
    if both := [name for name in names if known.count(name) > 1]:
        raise LusterError(f"{both[0]} names a system and a recording. Import the file under another name.")
    return {name: find_recording(name) or find_system(name) for name in names}


def shared_dialogues(contenders: Mapping[str, Contender], dialogues: Sequence[Dialogue]) -> list[Dialogue]:
    """Those that every recording has."""
    recordings = [each for each in contenders.values() if isinstance(each, Recording)]
    shared = [dialogue for dialogue in dialogues if all(each.has(dialogue) for each in recordings)]
    if not shared:
        names = " and ".join(each.name for each in recordings)
        raise LusterError(f"No dialogue of the corpus's {dialogues[0].split} split is in {names}.")
    return shared


def answers(
    contender: Contender, dialogues: Sequence[Dialogue], places: Sequence[int] | None = None
) -> Answers:
    """To every turn, or to those at some `places` among them all."""
    asked = questions(dialogues)
    places = range(len(asked)) if places is None else places
    if isinstance(contender, Recording):
        replies = [reply for dialogue in dialogues for reply in contender.replies(dialogue)]
        return Answers(contender.id, [replies[place] for place in places])
    # Not through the registry, which would keep each model in memory while the next one is loaded.
    with progress("Loading the system"):
        system = contender.load()
    predictions = answered(system, [asked[place] for place in places])
    return Answers(system.checkpoint, [prediction.turn.response for prediction in predictions])
