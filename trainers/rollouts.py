"""Dialogues with the simulated user, in which every sampled answer is put to a fork of that user."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from random import Random
from typing import Any, NamedTuple

from luster.evaluation.misreadings import misreadings
from luster.evaluation.refereeing import referee
from luster.grounding.concept import concept_errors
from luster.jobs.pausing import give_way
from luster.simulator.episodes import Episode, advance
from luster.simulator.user import react
from luster.systems.modular.situation import overheard
from luster.systems.policy import ALL_BUT_GREEDY, Group, Policy, Tracker
from luster.types import Conversation, Sampling, Turn
from luster.world.venues import load_venues
from trainers.critics.learning import Outcome, Transition
from trainers.critics.progress import progress_text
from trainers.critics.texts import action_text, state_text
from trainers.practice import Figures, centred, observe, penalty
from trainers.rewards.simulator import emotion_advantages, expected_sentiment, task_reward
from trainers.rl_settings import Settings


class Moment(NamedTuple):
    """A group to learn from. Its task advantages are left to the critics as they are when it is used."""

    group: Group[Any]
    immediate: list[float]  # each answer's emotion advantage, less its penalties
    transition: Transition | None


@dataclass
class Rollout:
    episode: Episode
    moments: list[Moment] = field(default_factory=list)
    transitions: list[Transition] = field(default_factory=list)
    misread: bool = False

    @property
    def succeeded(self) -> bool:
        return self.episode.done and referee(self.episode.goal, self.episode.conversation).passed


class Visit(NamedTuple):
    rollout: Rollout
    episode: Episode  # as it stood when the policy was to answer
    conversation: Conversation


class Tried(NamedTuple):
    visit: Visit
    group: Group[Any]
    forks: list[Episode]  # one for each answer


class Stage:
    """Plays one step's dialogues side by side."""

    def __init__(self, policy: Policy[Any], reward: str, settings: Settings, seed: int) -> None:
        self.policy, self.settings, self.random = policy, settings, Random(seed)
        self.feels, self.criticised = reward != "success", reward != "sentiment"
        self.figures: Figures = defaultdict(list)

    def play(self, episodes: Sequence[Episode]) -> list[Rollout]:
        """A dialogue that outgrows the policy's context ends there."""
        settings, running = self.settings, list(map(Rollout, episodes))
        rollouts, understood, misread = running, [], []
        everywhere = settings.explored_share == 1
        rereads = self.criticised and settings.lookahead and settings.tracking_samples
        tracker = self.policy if rereads and isinstance(self.policy, Tracker) else None
        # Dialogues go as they would when served, unless Q needs to see where other actions lead.
        as_served = not everywhere and (settings.lookahead or not self.criticised)
        playing = replace(ALL_BUT_GREEDY, paper_mode=settings.paper_mode) if as_served else settings.sampling
        while running:
            visits = [Visit(each, each.episode, self._conversation(each.episode)) for each in running]
            answered = self._sample(visits, settings.samples if everywhere else 1, playing)
            for tried in answered:
                if self._go_on(tried) and tracker:
                    misread.append(tried.visit)
                elif everywhere:
                    self._keep_answers(tried)
                else:
                    understood.append(tried.visit)
            running = [each.visit.rollout for each in answered if not each.forks[0].done]
        explored = self.random.sample(understood, math.ceil(settings.explored_share * len(understood)))
        for tried in self._sample(explored, settings.samples, settings.sampling):
            self._keep_answers(tried)
        if tracker:
            self._reread(tracker, misread)
        if self.criticised and not settings.lookahead:
            for rollout in rollouts:
                rollout.transitions = _chained(rollout)
        return rollouts

    def _go_on(self, tried: Tried) -> bool:
        """With the first sample, which is as good as one picked at random. Returns whether it misread."""
        (rollout, episode, _), group, forks = tried
        wrong = bool(misreadings(episode.user.errands[-1], group.turns[0]))
        self.figures["misread"].append(wrong)
        rollout.episode, rollout.misread = forks[0], rollout.misread or wrong
        if self.criticised:
            rollout.transitions.append(self._transition(tried))
        return wrong

    def _keep_answers(self, tried: Tried) -> None:
        observe(self.figures, turns := tried.group.turns)
        self.figures["distinct_acts"].append(len({*map(action_text, turns)}) / len(turns))
        transition = self._transition(tried) if self.criticised else None
        tried.visit.rollout.moments.append(Moment(tried.group, self._immediate(tried.forks), transition))

    def _reread(self, tracker: Tracker[Any], visits: Sequence[Visit]) -> None:
        """No action can mend a wrong domain or state, so on such a turn it is those that are explored."""
        settings = self.settings
        exploring = settings.tracking_samples, settings.tracking_temperature, settings.paper_mode
        groups = tracker.reread([each.conversation for each in visits], *exploring, self._seed())
        for tried in self._fork(visits, groups):
            # Sentiment is left out: it would pay a state for dropping the wish that nothing meets.
            moment = Moment(tried.group, [0.0] * len(tried.forks), self._transition(tried))
            tried.visit.rollout.moments.append(moment)

    def _sample(self, visits: Sequence[Visit], count: int, sampling: Sampling) -> list[Tried]:
        conversations = [each.conversation for each in visits]
        return self._fork(visits, self.policy.sample(conversations, count, sampling, self._seed()))

    def _seed(self) -> int:
        return self.random.getrandbits(62)

    def _conversation(self, episode: Episode) -> Conversation:
        return overheard(episode) if self.settings.user_hears == "acts" else episode.conversation

    def _fork(self, visits: Sequence[Visit], groups: Sequence[Group[Any]]) -> list[Tried]:
        give_way()
        by_conversation = {id(visit.conversation): visit for visit in visits}
        pairs = [(by_conversation[id(group.conversation)], group) for group in groups]
        episodes = [visit.episode for visit, group in pairs for _ in group.samples]
        turns = [turn for group in groups for turn in group.turns]
        hears_acts = self.settings.user_hears == "acts"
        forks = iter(map(_told, episodes, turns) if hears_acts or not turns else advance(episodes, turns))
        return [Tried(visit, group, list(islice(forks, len(group.samples)))) for visit, group in pairs]

    def _immediate(self, forks: Sequence[Episode]) -> list[float]:
        settings = self.settings
        turns = [fork.turns[-1] for fork in forks]
        errors = list(map(_concept_errors, turns))
        self.figures["misstated"] += map(bool, errors)
        pairs = zip(turns, errors, strict=True)
        costs = centred([penalty(turn, settings) + settings.concept_penalty * count for turn, count in pairs])
        users = (fork.user for fork in forks)
        felt = [expected_sentiment(user) if settings.expected_sentiment else user.sentiment for user in users]
        advantages = emotion_advantages(felt, settings.sentiment_spread)
        return [self.feels * advantage - cost for advantage, cost in zip(advantages, costs, strict=True)]

    def _transition(self, tried: Tried) -> Transition:
        give_way()
        (_, episode, _), group, forks = tried
        actions = tuple(map(action_text, group.turns))
        if not self.settings.lookahead:
            return Transition(state_text(group.conversation, group.turns[0]), actions, ())
        return Transition(_outcome(episode).state or "", actions, tuple(map(_outcome, forks)))


def _concept_errors(turn: Turn) -> int:
    missing, added, _ = concept_errors(load_venues(), turn.actions or (), turn.response)
    return missing + added if turn.actions else 0


def _told(episode: Episode, turn: Turn) -> Episode:
    user = react(episode.user, turn.response, turn.actions or ())
    return Episode((*episode.users, user), (*episode.turns, turn))


def _outcome(episode: Episode) -> Outcome:
    verdict = referee(episode.goal, episode.conversation)
    state = None if episode.done else progress_text(episode, verdict)
    return Outcome(task_reward(episode.done, verdict.passed), state)


def _chained(rollout: Rollout) -> list[Transition]:
    """Each transition with its outcome, which is known once the next turn's state has been tracked."""
    outcomes = [Outcome(task_reward(False, False), each.state) for each in rollout.transitions[1:]]
    if rollout.episode.done:
        outcomes.append(Outcome(task_reward(True, rollout.succeeded), None))
    return [
        each._replace(outcomes=(then,)) for each, then in zip(rollout.transitions, outcomes, strict=False)
    ]
