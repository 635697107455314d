"""The User Satisfaction Simulation ratings (Sun et al. 2021), as replies to judge."""

import tempfile
import zlib
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from feedback_db import Store
from luster.feedback import conversation_of
from luster.feedback_import import import_feedback
from luster.progress import progress
from luster.types import Conversation, LusterError


class Rated(NamedTuple):
    conversation: Conversation  # it ends before the reply, so it never holds the user's reaction
    reply: str
    ratings: tuple[int, ...]  # one from each rater
    opening: str  # the first user message, which stands for the dialogue

    @property
    def label(self) -> int:
        """The commonest rating, or the lowest of those that tie."""
        return max(sorted(self.ratings), key=self.ratings.count)

    @property
    def held_out(self) -> bool:
        """A fifth of the dialogues, chosen by their text so that any copy of the file gives the same."""
        return zlib.crc32(self.opening.lower().encode()) % 10 >= 8


def read_rated(path: Path, corpus: Path | None = None) -> list[Rated]:
    """With a `corpus`, leave out the dialogues that it keeps for validation and test."""
    with progress(f"Reading {path.name}"), tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        store = Store(Path(folder) / "ratings.db")
        import_feedback(store, path, corpus=corpus)
        snapshot = store.snapshot(["import"])
    by_reply = defaultdict(list)
    for rating in snapshot.ratings:
        if not rating.whole_dialogue:
            by_reply[rating.answers[0].reply.id].append(rating)
    if not by_reply:
        raise LusterError(f"{path} holds no ratings of replies.")
    rated = []
    for ratings in by_reply.values():
        [(context, reply)] = ratings[0].answers
        opening = next(said.content for said in context.utterances if said.role == "user")
        scores = tuple(rating.score for rating in ratings)
        rated.append(Rated(conversation_of(context), reply.response, scores, opening))
    return rated
