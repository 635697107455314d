"""A corpus in any format that is known. Releases of MultiWOZ in one folder fill in each other's labels."""

from collections.abc import Callable, Collection, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from luster.corpus.files import File, Files, no_collection
from luster.corpus.labels import labels_of, lacking, relabelled
from luster.corpus.multiwoz import DIALMAGE, find_multiwoz, read_emowoz, read_multiwoz
from luster.corpus.sgd import find_sgd, read_sgd
from luster.corpus.unified import find_convlab, read_convlab
from luster.types import Dialogue, LusterError
from luster.world.ontology import DOMAINS

SPLITS = ("train", "validation", "test")


class _Release(NamedTuple):
    file: File
    read: Callable[[Files, File, Collection[str]], list[Dialogue]]
    may_add: tuple[str, ...] = ()  # the labels for which it is read when it is not the first


class Corpus(NamedTuple):
    files: list[Path]  # the main file of each release that was read
    splits: dict[str, list[Dialogue]]


def read_corpus(path: Path, *splits: str, needs: Iterable[str] = ()) -> list[list[Dialogue]]:
    """The dialogues of each split. It refuses a corpus that lacks one, or any of the labels in `needs`."""
    found = open_corpus(path, splits).splits
    for split, dialogues in found.items():
        if not dialogues:
            raise LusterError(f"{path} has no dialogues in the {split} split.")
        if missing := [label for label in needs if label not in labels_of(dialogues)]:
            raise LusterError(lacking(path, missing[0]))
    return [found[split] for split in splits]


@no_collection()
def open_corpus(path: Path, splits: Collection[str] = SPLITS) -> Corpus:
    files = Files(path)
    first, *others = _releases(files)
    used, dialogues = [first.file.path], first.read(files, first.file, splits)
    for file, read, may_add in others:
        if wanted := set(may_add) - labels_of(dialogues):
            more = read(files, file, splits)
            # Acts and domains are worked out with the states, so they all come from one release.
            has_states = "states" in wanted & labels_of(more)
            dialogues = _with_feelings(more, dialogues) if has_states else _with_feelings(dialogues, more)
            used.append(file.path)
    return Corpus(used, {split: [each for each in dialogues if each.split == split] for split in splits})


def _releases(files: Files) -> list[_Release]:
    # A machine wrote DialMAGE's replies, so it is never taken along with the others.
    dialmage = files.one(files.named(DIALMAGE))
    candidates = (
        (find_convlab(files), read_convlab, ("states", "emotions")),
        (find_multiwoz(files), read_multiwoz, ("states",)),
        (files.one(files.named("emowoz-multiwoz.json")), read_emowoz, ("emotions",)),
    )
    releases = [_Release(file, read, labels) for file, read, labels in candidates if file]
    if dialmage and (dialmage.path == files.path or not releases):
        return [_Release(dialmage, read_emowoz)]
    if sgd := find_sgd(files):
        if releases and not File(files.path, 0).is_named("dialogues_*.json"):
            raise files.ambiguous(releases[0].file, sgd)
        return [_Release(sgd, read_sgd)]
    if not releases:
        raise files.unknown()
    return sorted(releases, key=lambda release: release.file.path != files.path)  # one that is named leads


def _with_feelings(dialogues: list[Dialogue], labelled: list[Dialogue]) -> list[Dialogue]:
    """With the emotions and conducts that another release gives to the same turns."""
    feelings = {
        (dialogue.id, len(dialogue.exchanges)): [
            {part: felt for part in ("emotion", "conduct") if (felt := getattr(exchange.turn, part))}
            for exchange in dialogue.exchanges
        ]
        for dialogue in labelled
    }
    return [
        relabelled(dialogue, parts)
        if (parts := feelings.get((dialogue.id, len(dialogue.exchanges))))
        else dialogue
        for dialogue in dialogues
    ]


def is_of_this_world(dialogues: Sequence[Dialogue]) -> bool:
    """Whether they are labelled with the venue database's domains, as MultiWOZ's are."""
    turns = (exchange.turn for dialogue in dialogues for exchange in dialogue.exchanges)
    return any(turn.domain in DOMAINS or turn.state for turn in turns)
