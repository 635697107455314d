"""The reward source `judge`: UGRO's equation 1. PPO takes off the KL term of its equation 5."""

import random
from collections import Counter
from collections.abc import Sequence
from itertools import islice
from typing import Any

from accelerate.utils import gather_object

from luster.corpus.lessons import prepare
from luster.corpus.reading import read_corpus
from luster.corpus.scripted import scripted_dialogue
from luster.judges import describe_budget, is_local, load_judge
from luster.judges.types import Usage
from luster.types import Conversation, LusterError, Turn
from luster.world.venues import load_venues
from trainers.contexts import contexts
from trainers.rewards import Request

SCRIPTED_CONTEXTS = 2000  # count as one pass, when there is no corpus


class JudgeReward:
    """On turns of the corpus's training split, or else of scripted dialogues. Never on a rater's words."""

    def __init__(self, request: Request) -> None:
        settings, options = request.settings, request.options
        name, shots, budget = options["judge"], options["shots"], options["budget"]
        self._request, self._venues = request, load_venues()
        request.say(describe_budget(name, shots, budget))
        self._judge = load_judge(name, shots, budget)
        self._dialogues = read_corpus(options["data"], "train")[0] if options["data"] else []
        turns = sum(len(dialogue.exchanges) for dialogue in self._dialogues)
        self._count = settings.passes * (turns or SCRIPTED_CONTEXTS)
        if not is_local(name):
            # As if every sample cost a call. So the budget holds across processes, and across a resume.
            self._count = min(self._count, budget // settings.samples)
            if not self._count:
                raise LusterError(f"One context may take {settings.samples} calls. Raise --budget.")
            request.say(f"That pays for {self._count:,} contexts of {settings.samples} samples each.")
        self._before = request.kept.setdefault("judge", Usage().to_json())

    def contexts(self, start: int, count: int) -> list[Conversation]:
        return [self._context(place) for place in range(start, min(start + count, self._count))]

    def score(
        self, conversations: Sequence[Conversation], candidates: Sequence[Sequence[Turn]]
    ) -> list[list[float | None]]:
        pairs = zip(conversations, candidates, strict=True)
        scores = iter(self._judge.rate([(each, turn.response) for each, turns in pairs for turn in turns]))
        parts = [self._before, *gather_object([self._judge.usage.to_json()])]
        calls, cached = (sum(part[count] for part in parts) for count in ("calls", "cached"))
        dropped = sum((Counter(part["dropped"]) for part in parts), Counter[str]())
        self._request.kept["judge"] = Usage(calls, cached, dropped).to_json()
        return [
            [score.value if score else None for score in islice(scores, len(turns))] for turns in candidates
        ]

    def record(self) -> dict[str, Any]:
        usage = self._request.kept["judge"]
        if not is_local(self._request.options["judge"]):
            self._request.say(str(Usage(**usage | {"dropped": Counter(usage["dropped"])})))
        return {
            "judge": {"id": self._judge.id, "contexts": "corpus" if self._dialogues else "scripted", **usage}
        }

    def _context(self, place: int) -> Conversation:
        settings = self._request.settings
        rng = random.Random(f"{settings.seed} judged {place}")
        if self._dialogues:
            dialogue = prepare(self._venues, rng.choice(self._dialogues), settings.paper_mode)
        else:
            dialogue = scripted_dialogue(self._venues, rng)
        exchanges = dialogue.exchanges[: rng.randint(1, len(dialogue.exchanges))]
        *_, (conversation, _) = contexts(exchanges, seed=rng.getrandbits(31))
        return conversation
