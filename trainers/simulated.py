"""Practice with the simulated user: Algorithm 1 of the LUSTER paper."""

import math
import pickle
import random
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from statistics import median
from typing import Any

from accelerate import Accelerator
from accelerate.utils import gather_object

from luster.corpus.reading import read_corpus
from luster.simulator import user
from luster.simulator.episodes import Episode, begin
from luster.systems.policy import Group, Policy
from luster.world.goals import GoalSet, draw_goal
from luster.world.venues import load_venues
from trainers.critics.corpus import corpus_transitions
from trainers.critics.learning import Critics, Transition
from trainers.practice import Figures, Rewarded, centred
from trainers.replay import Reservoir, replayed
from trainers.rewards.simulator import TURN, combined, task_reward
from trainers.rl_settings import Settings
from trainers.rollouts import Moment, Rollout, Stage

GOAL_SET: GoalSet = "training"
_WIDEST_GAP = 3.0  # one ruinous answer would otherwise drown what tells the others apart


@dataclass
class Memory:
    """One process's own. Each item of its buffer is a dialogue."""

    buffer: Reservoir[list[Moment]]
    retries: list[Episode] = field(default_factory=list)


class Simulated:
    def __init__(self, reward: str, settings: Settings, accelerator: Accelerator) -> None:
        self.reward, self.settings, self.accelerator = reward, settings, accelerator
        self.critics = None if reward == "sentiment" else Critics(settings, accelerator.device)
        self.memory = Memory(Reservoir(settings.buffer, settings.seed))
        # The critics of every process learn from the dialogues of them all, and so stay alike.
        self.experience: Reservoir[list[Transition]] = Reservoir(settings.critic_buffer, settings.seed)
        self.seen = self.corpus_turns = 0

    def pretrain(self, data: Path) -> None:
        assert self.critics
        [dialogues] = read_corpus(data, "train", needs=("states", "acts"))
        transitions = list(corpus_transitions(dialogues))
        self.critics.fit(transitions, self.settings.seed)
        self.corpus_turns = len(transitions)

    @property
    def progress(self) -> float:
        return self.seen / self.settings.dialogues if self.settings.dialogues else 0.0

    def lessons(self, policy: Policy[Any], seed: int) -> tuple[list[Rewarded], Figures] | None:
        settings = self.settings
        # The first step fills the buffer.
        count = (settings.interval if self.seen else settings.buffer) * self.accelerator.num_processes
        if (count := min(count, (settings.dialogues or self.seen + count) - self.seen)) <= 0:
            return None
        stage = Stage(policy, self.reward, settings, seed)
        rollouts = stage.play(self._openings(count))
        self.seen += count
        for rollout in rollouts:
            self._conclude(rollout, stage.figures)
        if self.critics:
            for transitions in gather_object([rollout.transitions for rollout in rollouts]):
                self.experience.offer(transitions)
            if transitions := list(chain.from_iterable(self.experience.items)):
                loss = self.critics.fit(transitions, self.seen, settings.critic_updates)
                stage.figures["critic_loss"].append(loss)

        old = list(chain.from_iterable(self.memory.buffer.items))
        old = random.Random(seed).sample(old, round(settings.replay_share * len(old)))
        again = [replayed(policy, each, settings.importance_clip) for each in map(self._lesson, old) if each]
        fresh = self._most_promising([moment for rollout in rollouts for moment in rollout.moments])
        for rollout in rollouts:
            self.memory.buffer.offer([moment for moment in rollout.moments if moment.group in fresh])
        stage.figures["lessons"].append(len(fresh) + len(again))
        return [*fresh.values(), *again], stage.figures

    def _openings(self, count: int) -> list[Episode]:
        """This process's share. Up to half of it goes to goals that are being tried again."""
        rank, processes = self.accelerator.process_index, self.accelerator.num_processes
        numbers, waiting = range(self.seen, self.seen + count)[rank::processes], self.memory.retries
        again, self.memory.retries = waiting[: len(numbers) // 2], waiting[len(numbers) // 2 :]
        goals = (draw_goal(load_venues(), GOAL_SET, n, self.settings.seed) for n in numbers[len(again) :])
        return [*again, *map(begin, goals)]

    def _conclude(self, rollout: Rollout, figures: Figures) -> None:
        episode, succeeded = rollout.episode, rollout.succeeded
        attempt = episode.user.seed  # which also gives each attempt its own wording
        if self.critics and rollout.misread and not succeeded and attempt < self.settings.retries:
            self.memory.retries.append(begin(episode.goal, attempt + 1))
        if episode.turns and not attempt:
            task = TURN * (len(episode.turns) - 1) + task_reward(True, succeeded)
            felt = episode.sentiment * len(episode.turns)
            rewards = {"success": task, "sentiment": felt, "combined": self.settings.rho * task + felt}
            figures["reward"].append(rewards[self.reward])
            figures["success"].append(succeeded)
            figures["sentiment"].append(episode.sentiment)

    def _lesson(self, moment: Moment) -> Rewarded | None:
        """None if every answer is as good as the others."""
        settings, rewards = self.settings, moment.immediate
        if self.critics and moment.transition:
            task = self.critics.advantages(moment.transition)
            # Forks of one user are a better baseline for one another than V is.
            rewards = combined(centred(task) if settings.lookahead else task, rewards, settings.rho)
        if math.isclose(min(rewards), max(rewards), abs_tol=1e-4):
            return None
        lesson = Rewarded(moment.group, rewards)
        return pared(lesson) if settings.pare else lesson

    def _most_promising(self, moments: Sequence[Moment]) -> dict[Group[Any], Rewarded]:
        """By the moment's group. Replies are served greedily, so what counts is one better than the usual."""
        lessons = [(each.group, lesson) for each in moments if (lesson := self._lesson(each))]
        lessons.sort(key=lambda pair: median(pair[1].rewards) - max(pair[1].rewards))
        return dict(lessons[: math.ceil(self.settings.lesson_share * len(moments))])

    def record(self) -> dict[str, Any]:
        return {
            "goal_set": GOAL_SET,
            "dialogues_seen": self.seen,
            "corpus_turns": self.corpus_turns,
            "simulator": user.version(),
        }

    def state_dict(self) -> dict[str, Any]:
        return {
            "counts": [self.seen, self.corpus_turns],
            "critics": self.critics and self.critics.state_dict(),
            "experience": pickle.dumps(self.experience),
            "memories": gather_object([pickle.dumps(self.memory)]),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.seen, self.corpus_turns = state["counts"]
        if self.critics:
            self.critics.load_state_dict(state["critics"])
        self.experience = pickle.loads(state["experience"])
        if self.accelerator.process_index < len(state["memories"]):
            self.memory = pickle.loads(state["memories"][self.accelerator.process_index])


def pared(lesson: Rewarded) -> Rewarded:
    """Its worst, its middling and its best answer, which say most of what it has to say at half the cost."""
    group, rewards = lesson
    order = sorted(range(len(rewards)), key=rewards.__getitem__)
    middle = order[(len(order) - 1) // 2]
    kept = list(dict.fromkeys([order[0], middle, order[-1]]))
    gaps = [min(max(rewards[at] - rewards[middle], -_WIDEST_GAP), _WIDEST_GAP) for at in kept]
    return Rewarded(group.only(kept), centred(gaps))
