"""What a policy practises on: it answers, the answers are rewarded, and PPO is given the lessons."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import Any, NamedTuple, Protocol

from accelerate import Accelerator

from luster.systems.policy import Group, Policy
from luster.types import Turn
from trainers.rewards import RewardSource
from trainers.rl_settings import Settings

Figures = dict[str, list[float]]  # what a step observed, to be averaged


class Rewarded(NamedTuple):
    group: Group[Any]
    rewards: list[float]  # with a baseline already taken off


class Practice(Protocol):
    @property
    def progress(self) -> float:
        """From 0 to 1 towards its own end, if it knows of one."""
        ...

    def lessons(self, policy: Policy[Any], seed: int) -> tuple[list[Rewarded], Figures] | None:
        """One step's work in this process. None, in all processes at once, when nothing is left."""
        ...

    def record(self) -> dict[str, Any]: ...

    def state_dict(self) -> dict[str, Any]:
        """Every process must call it, and is given the state of them all."""
        ...

    def load_state_dict(self, state: dict[str, Any]) -> None: ...


def observe(figures: Figures, turns: Sequence[Turn]) -> None:
    """Note the signs of collapse and of cheating in one group's answers."""
    figures["repaired"] += [bool(turn.repairs) for turn in turns]
    figures["words"] += [len(turn.draft.split()) for turn in turns]
    figures["distinct"].append(len({turn.draft for turn in turns}) / len(turns))


def penalty(turn: Turn, settings: Settings) -> float:
    return settings.repair_penalty if turn.repairs and not settings.paper_mode else 0.0


def centred(rewards: Sequence[float]) -> list[float]:
    mean = fmean(rewards)
    return [reward - mean for reward in rewards]


class Contexts:
    """Single answers to a reward source's conversations."""

    progress = 0.0

    def __init__(self, source: RewardSource, settings: Settings, accelerator: Accelerator) -> None:
        self.source, self.settings, self.accelerator = source, settings, accelerator
        self.seen = 0

    def lessons(self, policy: Policy[Any], seed: int) -> tuple[list[Rewarded], Figures] | None:
        settings = self.settings
        rank, processes = self.accelerator.process_index, self.accelerator.num_processes
        if not (contexts := self.source.contexts(self.seen, settings.contexts * processes)):
            return None
        self.seen += len(contexts)
        groups = policy.sample(contexts[rank::processes], settings.samples, settings.sampling, seed)
        scores = self.source.score([group.conversation for group in groups], [g.turns for g in groups])
        lessons = []
        figures: Figures = defaultdict(list)
        for group, rewards in zip(groups, scores, strict=True):
            observe(figures, turns := group.turns)
            scored = {at: reward for at, reward in enumerate(rewards) if reward is not None}
            figures["reward"] += scored.values()
            net = [reward - penalty(turns[at], settings) for at, reward in scored.items()]
            # Answers that are all as good as one another teach nothing, and are the dearest to score.
            if len(set(net)) > 1:
                lessons.append(Rewarded(group.only(scored), centred(net)))
        return lessons, figures

    def record(self) -> dict[str, Any]:
        return {"contexts_seen": self.seen, **self.source.record()}

    def state_dict(self) -> dict[str, Any]:
        return {"seen": self.seen}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.seen = state["seen"]
