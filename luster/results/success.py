"""Refereed success of the chats that were finished. Verdicts are kept, since each takes milliseconds."""

import math
import time

import pandas as pd

from feedback_db import SIMULATOR, Thread
from feedback_db.results import save_verdicts
from feedback_db.search import any_comparison
from luster.progress import counting, progress
from luster.results.evidence import SHARED, Evidence

_UNJUDGED = -1  # never stored, because the cause may pass, as when the venues could not be downloaded


def finished_chats(evidence: Evidence) -> pd.DataFrame:
    """Each one's last reply. A pick-a-reply dialogue is no one system's, so it is not among them.

    A person finishes a chat by labelling it as a whole, and the simulated user by leaving.
    """
    chats = evidence.chats[evidence.chats["goal"].notna() & (evidence.chats["system"] != SHARED)]
    if evidence.scope.source == SIMULATOR:
        last = chats.drop_duplicates(["conversation", "thread"], keep="last")
        ended = last.loc[last["outcome"].notna(), ["conversation", "thread"]]
        chats = chats.reset_index().merge(ended).set_index("id")
    else:
        labels = evidence.labels
        whole = labels.loc[(labels["message"] == 0) & (labels["kind"] != "comment"), "conversation"]
        chats = chats[chats["conversation"].isin(whole)]
    replies = evidence.replies[["id", "message", "passed"]].join(chats, on="message", how="inner")
    return replies.drop_duplicates(["conversation", "thread"], keep="last")


def referee_chats(evidence: Evidence, seconds: float = math.inf) -> None:
    """Ask the referee about those with no verdict. In random order, so that stopping leaves a fair sample."""
    chats = finished_chats(evidence)
    waiting = chats[chats["passed"].isna()]
    if waiting.empty:
        return
    replies: dict[int, dict[Thread, int]] = {}
    for conversation, thread, reply in waiting[["conversation", "thread", "id"]].sample(frac=1).to_numpy():
        replies.setdefault(conversation, {})[thread] = reply
    deadline = time.monotonic() + seconds
    passed: dict[int, int] = {}
    try:
        with progress("Refereeing", " chats", len(replies)) as bar:
            from luster.arena.checklist import verdicts

            for conversation in counting(replies, bar):
                found = verdicts(any_comparison(evidence.store, conversation))
                judged = {thread: int(verdict.passed) for thread, verdict in found.items()}
                passed |= {
                    reply: judged.get(thread, _UNJUDGED) for thread, reply in replies[conversation].items()
                }
                if time.monotonic() > deadline:
                    break
    finally:  # Ctrl-C keeps what has been done
        save_verdicts(evidence.store, {reply: said for reply, said in passed.items() if said != _UNJUDGED})
    known = evidence.replies["passed"]
    evidence.replies["passed"] = known.where(known.notna(), evidence.replies["id"].map(passed))
