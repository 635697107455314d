"""A blind annotation study of recordings and systems on the same turns: section 4.5 of the UGRO paper."""

import random
import tempfile
from collections.abc import Sequence
from itertools import combinations
from pathlib import Path

from feedback_db import Store
from feedback_db.formats.full import ComparisonEntry, answered
from feedback_db.importing import import_file
from feedback_db.rows import now
from feedback_db.snapshot import HELD_OUT
from luster.arena.answering import SIDES
from luster.corpus.reading import is_of_this_world, read_corpus
from luster.evaluation.corpus import questions
from luster.recorded.answers import answers, find_contenders, shared_dialogues
from luster.recorded.neutral import neutral
from luster.study import design
from luster.study.settings import checked
from luster.types import LusterError
from luster.world.venues import load_venues

INSTRUCTIONS = (
    "Judge only the last reply of A and of B. In both, details such as names, times and prices have been "
    "replaced with a word in brackets, like [name]. Suppose that each would be filled in correctly."
)


def create_study(
    store: Store, name: str, systems: Sequence[str], data: Path, turns: int, raters_per_item: int, seed: int
) -> design.Study:
    """A draft in which every pair of systems meets on the same sample of test turns."""
    if len(set(systems)) < max(2, len(systems)):
        raise LusterError("Name two or more systems or recordings, each once.")
    contenders, pairs, source = find_contenders(systems), list(combinations(systems, 2)), f"import:{name}"
    settings = checked(
        {"name": name, "mode": "annotation", "conversations": [source], "instructions": INSTRUCTIONS}
        | {"raters": len(pairs) * raters_per_item, "comparisons": turns, "raters_per_item": raters_per_item}
        | {"questions": ["satisfaction", "fluency"], "seed": seed}
    )
    if name.lower() in (study.name.lower() for study in design.all_studies(store)):
        raise LusterError(f"A study called {name} exists. Choose another --name.")
    [dialogues] = read_corpus(data, "test")
    if not is_of_this_world(dialogues):
        raise LusterError(f"{data} is not MultiWOZ, the only corpus whose replies can be delexicalised.")
    asked = questions(dialogues := shared_dialogues(contenders, dialogues))
    if turns > len(asked):
        raise LusterError(f"They have only {len(asked):,} turns in common. Lower --turns.")
    places, venues = random.Random(seed).sample(range(len(asked)), turns), load_venues()
    given = {system: answers(contender, dialogues, places=places) for system, contender in contenders.items()}

    def entry(number: int, pair: tuple[str, str]) -> ComparisonEntry:
        """As two chats of one message, because then each side gets its own ratings."""
        question, messages = asked[places[number]], []
        *opening, last = question.conversation.messages
        for side, system in zip(SIDES, pair, strict=True):
            checkpoint, replies = given[system]
            messages.append(answered(last.content, neutral(venues, replies[number]), side, side))
            messages[-1].replies[side].turn["checkpoint"] = checkpoint
        item = f"{question.dialogue} {question.number}"
        return ComparisonEntry(
            key=" ".join([name, item, *(given[system].checkpoint for system in pair)]),
            mode="two_chats",
            system_a=pair[0],
            system_b=pair[1],
            source=source,
            settings={"item": item, HELD_OUT: True},
            opening=[*opening],
            messages=messages,
            labels=[],
            changed_at=now(),
        )

    with tempfile.TemporaryDirectory() as folder:
        lines = (entry(number, pair).model_dump_json() + "\n" for number in range(turns) for pair in pairs)
        (file := Path(folder, f"{name}.jsonl")).write_text("".join(lines), "utf-8")
        import_file(store, file)
    return design.create(store, settings)
