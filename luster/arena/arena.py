"""Everything that the pages act on, and the view of a comparison that they draw."""

from dataclasses import dataclass

from feedback_db import SIMULATOR, Author, Comparison, Side, Store, Thread
from feedback_db.store import DEFAULT_SELECTION, is_selected
from luster.arena.answering import SIDES, Attempts, writing
from luster.arena.chats import Chats, setup_of
from luster.arena.checklist import verdicts
from luster.arena.loading import Loader
from luster.arena.rounds import Round, rounds_of
from luster.arena.simulations import Run, Simulations, speaker
from luster.world.referee import Verdict


@dataclass(frozen=True)
class View:
    """Whatever it calls saved was read back from the store."""

    comparison: Comparison
    rounds: list[Round]
    verdicts: dict[Thread, Verdict]
    labels: dict[str, int]  # everyone's ratings and votes, by source
    attempts: Attempts
    run: Run

    @property
    def busy(self) -> bool:
        return writing(self.attempts) or self.run.going

    @property
    def trainable(self) -> int:
        """How many labels the trainer takes by default."""
        return sum(count for source, count in self.labels.items() if is_selected(source, DEFAULT_SELECTION))

    @property
    def simulated(self) -> int:
        return self.labels.get(SIMULATOR, 0)

    @property
    def answered(self) -> list[Side]:
        return [side for side in SIDES if any(side in sent.replies for sent in self.comparison.messages)]

    @property
    def speakers(self) -> dict[Side, str]:
        """Empty unless a simulated user takes part."""
        simulated = SIDES if setup_of(self.comparison).simulator else ()
        return {side: speaker(self.comparison, side) for side in simulated}

    def emotions(self, side: Side) -> list[str]:
        return [sent.note["emotion"] for sent in self.comparison.thread(side) if "emotion" in sent.note]


class Arena:
    def __init__(self, store: Store, loader: Loader, address: str = "") -> None:
        self.store, self.loader = store, loader
        self.address = address  # the base of the links that raters are sent
        self.chats = Chats(store, loader)
        self.simulations = Simulations(self.chats)

    def view(self, author: Author, comparison_id: int) -> View:
        run, attempts = self._activity(comparison_id)
        comparison = self.store.comparison(author, comparison_id)
        counts = self.store.label_counts()
        labels = {count.source: sum(count[1:]) - count.comments for count in counts}
        return View(comparison, rounds_of(comparison, attempts), verdicts(comparison), labels, attempts, run)

    def unchanged(self, view: View) -> bool:
        """Whether a busy view is still current. It reads only memory, so it can be asked often."""
        return self._activity(view.comparison.id) == (view.run, view.attempts)

    def _activity(self, comparison_id: int) -> tuple[Run, Attempts]:
        return self.simulations.run_of(comparison_id), self.chats.answering.attempts(comparison_id)
