"""A person's comparisons: starting one, talking in it and choosing between replies."""

import secrets
import threading
from collections.abc import Sequence
from dataclasses import asdict
from random import Random
from typing import NamedTuple

from feedback_db import Author, Choice, Comparison, Mode, Side, Store, Thread, UserMessage
from feedback_db.records import Json
from feedback_db.rules import THREADS
from luster.arena.answering import SIDES, Answering, sides_of, system_to_load, writing
from luster.arena.limits import RateLimit, TooFast
from luster.arena.loading import Loader
from luster.types import EXPLORING, GREEDY, LusterError, require_sendable
from luster.world.goals import draw_goal
from luster.world.venues import load_venues

DEFAULT_PAIR = ("luster", "luster-base-emotion")
MESSAGES_A_MINUTE = 30  # from one person
MOST_WAITING = 400  # replies, everyone's together
_REMEMBERED = 60  # how many of a rater's newest comparisons the pages list


class Setup(NamedTuple):
    system_a: str = DEFAULT_PAIR[0]
    system_b: str = DEFAULT_PAIR[1]
    mode: Mode = "pick"
    with_goal: bool = True
    simulator: str = ""  # the version of the simulated user, if one does the talking


def setup_of(comparison: Comparison) -> Setup:
    simulator = comparison.settings.get("simulator", "")
    return Setup(comparison.system_a, comparison.system_b, comparison.mode, bool(comparison.goal), simulator)


def newest_messages(comparison: Comparison) -> list[UserMessage]:
    """The last message of each thread that has one."""
    return list({message.thread: message for message in comparison.messages}.values())


def owed_replies(comparison: Comparison) -> list[tuple[UserMessage, Side]]:
    """A simulated user's parting words are the only message that is not meant to be answered."""
    return [
        (message, side)
        for message in newest_messages(comparison)
        for side in sides_of(message)
        if side not in message.replies and not message.continued and not message.note.get("outcome")
    ]


class Chats:
    """Every method acts as `author`, and the store refuses a comparison that is someone else's."""

    def __init__(self, store: Store, loader: Loader) -> None:
        self.store, self.loader = store, loader
        self.answering = Answering(store, loader)
        self._messages = RateLimit(MESSAGES_A_MINUTE, "messages")
        self._lock = threading.RLock()  # a double click or a second tab must not start a reply twice

    def start(self, author: Author, setup: Setup) -> int:
        systems = (setup.system_a, setup.system_b)
        if unknown := set(systems) - set(self.loader.names()):
            raise LusterError(f"There is no system called {unknown.pop()}.")
        goal, seed = None, secrets.randbelow(2**31)
        if setup.with_goal:
            # People's labels are trained on, so their goals come from the training set.
            goal = draw_goal(load_venues(), "training", seed)
        settings: Json = {"sampling": asdict(EXPLORING if setup.system_a == setup.system_b else GREEDY)}
        return self.store.start_comparison(
            author,
            setup.mode,
            *systems,
            goal=goal.to_json() if goal else None,
            seed=goal.seed if goal else seed,
            settings=settings | ({"simulator": setup.simulator} if setup.simulator else {}),
        )

    def blank(self, author: Author, setup: Setup) -> int:
        """A comparison in which nothing is said yet, so that trying the controls leaves no trail of them."""
        unused = [found for found in self.recent(author, bool(setup.simulator)) if not found.messages]
        return next((found.id for found in unused if setup_of(found) == setup), 0) or self.start(
            author, setup
        )

    def recent(self, author: Author, simulated: bool) -> list[Comparison]:
        """Newest first."""
        comparisons = self.store.recent_comparisons(author, _REMEMBERED)
        return [found for found in comparisons if bool(setup_of(found).simulator) == simulated]

    def send(self, author: Author, comparison_id: int, text: str, to: Sequence[Side] = SIDES) -> None:
        """Save the message, then start its replies. `to` matters only with two chats."""
        require_sendable(text)
        if self.answering.replying.count >= MOST_WAITING:
            raise TooFast("Too many replies are waiting.", 30)
        self._messages.take(author)
        with self._lock:
            mode = self.store.comparison(author, comparison_id).mode
            self.post(author, comparison_id, text.strip(), to if mode == "two_chats" else THREADS[mode])

    def post(
        self,
        author: Author,
        comparison_id: int,
        text: str,
        threads: Sequence[Thread],
        note: Json | None = None,
    ) -> None:
        with self._lock:
            attempts = self.answering.attempts(comparison_id)
            comparison = self.store.comparison(author, comparison_id)
            for last in newest_messages(comparison):
                if last.thread not in threads:
                    continue
                if writing({key: attempt for key, attempt in attempts.items() if key[0] == last.id}):
                    raise LusterError("Wait for the replies to your last message.")
                if len(last.replies) == 1 and not last.continued:  # the other system failed
                    self.store.continue_with(author, last.id, *last.replies)
            sent = self.store.add_message(author, comparison_id, text, threads, note)
            self._answer(author, comparison_id, only=sent)

    def resume(self, author: Author, comparison_id: int) -> None:
        """Get its systems ready, and start every reply that failed or that a restart cut short."""
        comparison = self.store.comparison(author, comparison_id)
        self.loader.preload(*(system_to_load(comparison, side) for side in SIDES))
        with self._lock:
            self._answer(author, comparison_id)

    def vote(self, author: Author, message_id: int, choice: Choice) -> None:
        # After a tie a coin decides, so that neither system writes more of the history.
        self.store.prefer_reply(author, message_id, choice, otherwise=Random(message_id).choice(SIDES))

    def _answer(self, author: Author, comparison_id: int, only: Sequence[int] | None = None) -> None:
        attempts = self.answering.attempts(comparison_id)
        comparison = self.store.comparison(author, comparison_id)
        for message, side in owed_replies(comparison):
            attempt = attempts.get((message.id, side))
            if (only is None or message.id in only) and (not attempt or attempt.problem):
                self.answering.begin(author, comparison, message, side)
