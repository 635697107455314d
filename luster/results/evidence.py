"""One source's labels, each credited to the system that it is about."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

from feedback_db import HUMAN, SIMULATOR, Store
from feedback_db.results import read_frames, sources_in
from feedback_db.selection import is_selected
from luster.types import LusterError

VotesOn = Literal["all", "replies", "dialogues"]
SHARED = "(pick a reply)"  # stands for a dialogue that both systems wrote
UNNAMED = "(unnamed)"
_SCORES = {"a": 1.0, "b": 0.0, "tie": 0.5, "both_bad": 0.5}


@dataclass(frozen=True)
class Scope:
    source: str = ""  # only one, so that people, a judge and the simulator are never pooled
    studies: Sequence[str] = ()
    votes_on: VotesOn = "all"
    systems: Sequence[str] = ()  # rank only these


def choose_source(available: dict[str, bool], wanted: str = "") -> str:
    """By default people's labels, then imported ones, then the rest: the first with votes to rank."""
    if wanted:
        named = [source for source in available if is_selected(source, [wanted])]
        if not named:
            known = ", ".join(available) or "none"
            raise LusterError(f"No label here has the source {wanted!r}. Sources with labels: {known}.")
        if len(named) > 1 and wanted != "import":
            raise LusterError(f"Judges are not pooled. Choose one of: {', '.join(named)}.")
        return wanted
    candidates = [source for source, voted in available.items() if voted] or list(available)
    imports = [source for source in candidates if is_selected(source, ["import"])]
    if HUMAN in candidates or not candidates:
        return HUMAN
    return "import" if len(imports) > 1 else (imports or candidates)[0]


class Evidence:
    def __init__(self, store: Store, scope: Scope) -> None:
        self.store, self.available = store, sources_in(store, scope.studies)
        self.scope = replace(scope, source=choose_source(self.available, scope.source))
        frames = read_frames(store, [self.scope.source], scope.studies)
        self.left_out = frames.left_out
        self.messages = frames.messages.set_index("id")
        self.replies = frames.replies.join(self.messages, on="message")
        self.conversations = _with_systems(frames.conversations.set_index("id"), self.replies)
        about = self.conversations[["mode", "a", "b", "item", "study"]].rename(columns={"study": "held_in"})
        self.labels = frames.labels.join(about, on="conversation")

    @cached_property
    def preferences(self) -> pd.DataFrame:
        labels = self.labels[self.labels["kind"] == "preference"]
        if self.scope.votes_on != "all":
            labels = labels[(labels["message"] != 0) == (self.scope.votes_on == "replies")]
        return labels.assign(score=labels["value"].map(_SCORES).astype(float))

    @cached_property
    def votes(self) -> pd.DataFrame:
        """Between named systems. `longer` compares the two replies, or the two sides' mean replies."""
        votes = self.preferences
        votes = votes[(votes["a"] != UNNAMED) & (votes["b"] != UNNAMED)]
        if wanted := list(self.scope.systems):
            if unknown := set(wanted) - {*votes["a"].unique(), *votes["b"].unique()}:
                raise LusterError(f"No vote here is on a system called {min(unknown)}.")
            votes = votes[votes["a"].isin(wanted) & votes["b"].isin(wanted)]
        by_reply, overall = (votes[key].map(self._longer(key)) for key in ("message", "conversation"))
        return votes.assign(longer=by_reply.where(votes["message"] != 0, overall))

    def scores(self, kind: str) -> pd.DataFrame:
        """Labels of that kind, with the `system` that earned each."""
        labels = self.labels[self.labels["kind"] == kind]
        # Identical replies are shown, rated and stored once, and both systems wrote them.
        identical = labels[labels["message"].isin(self.messages.index[self.messages["identical"] == 1])]
        subject = ["message", "rater", "study"]
        once = identical[identical.groupby(subject, dropna=False)["side"].transform("nunique") == 1]
        once = once[once["a"] != once["b"]]
        labels = pd.concat([labels, once.assign(side=once["side"].map({"a": "b", "b": "a"}))])
        return labels.assign(system=_credited(labels, labels["side"]))

    def reviews(self, kind: str) -> pd.DataFrame:
        """Corrections of that kind, with a row too for each reply that a rater saw and left as it was.

        That stores no label, but it is agreement with another who left it, and not with one who changed it.
        """
        changed = self.labels[self.labels["kind"] == kind]
        asked = self.labels[self.labels["study"].isin(changed["study"].dropna())]
        replies = self.replies[(self.replies["identical"] != 1) | (self.replies["side"] == "a")]
        if kind in ("emotion", "conduct"):
            replies = replies[replies["emotion"].notna()]
        seen = asked[["conversation", "rater"]].drop_duplicates().merge(replies, on="conversation")
        kept = seen.assign(value=seen["emotion"] if kind == "emotion" else "kept")
        return pd.concat([kept, changed], ignore_index=True)

    @cached_property
    def chats(self) -> pd.DataFrame:
        """The user messages of the chats that this source held itself, with each chat's `system`.

        A person may rate a simulated user's chat, but its success and emotions are not a person's.
        """
        about = self.conversations[["mode", "a", "b", "simulated", "rater", "goal"]]
        messages = self.messages.join(about, on="conversation")
        messages = messages[messages["simulated"] == (self.scope.source == SIMULATOR)]
        side = messages["thread"].where(messages["thread"] != "shared")
        turn = messages.groupby(["conversation", "thread"]).cumcount() + 1
        return messages.assign(system=_credited(messages, side), turn=turn)

    def _longer(self, key: str) -> pd.Series:
        lengths = self.replies.astype({"length": float}).groupby([key, "side"])["length"].mean()
        sides = lengths.unstack().reindex(columns=["a", "b"])
        return sides["a"] - sides["b"]


def _with_systems(conversations: pd.DataFrame, replies: pd.DataFrame) -> pd.DataFrame:
    """Columns `a` and `b` name the systems: by checkpoint, where one name has stood for several."""
    first = replies[replies["checkpoint"] != ""].drop_duplicates(["conversation", "side"])
    for side in ("a", "b"):
        checkpoints = first[first["side"] == side].set_index("conversation")["checkpoint"]
        conversations[f"checkpoint_{side}"] = checkpoints.reindex(conversations.index)
    pairs = [
        conversations[[f"system_{side}", f"checkpoint_{side}"]].dropna().drop_duplicates() for side in "ab"
    ]
    names = pd.Series(
        [name for name, _ in {tuple(row) for pair in pairs for row in pair.to_numpy()}], dtype=object
    )
    changed = names[names.duplicated()]
    for side in ("a", "b"):
        name, checkpoint = conversations[f"system_{side}"], conversations[f"checkpoint_{side}"]
        conversations[side] = name.mask(name.isin(changed) & checkpoint.notna(), checkpoint).mask(
            name == "", UNNAMED
        )
    return conversations


def _credited(rows: pd.DataFrame, side: pd.Series) -> np.ndarray:
    """With no side, it is the one system's dialogue, or else one that both wrote and neither earned."""
    alone = (side == "a") | (rows["mode"] == "single")
    return np.select([alone, side == "b"], [rows["a"], rows["b"]], SHARED)
