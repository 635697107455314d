"""Section 3.3 and appendix A.3 of the LUSTER paper. Each expected number was worked out on paper."""

import math
from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch

from luster.systems.policy import Group, Sample
from luster.types import Act, Conversation, DatabaseResult, Turn
from trainers.critics import learning
from trainers.critics.learning import Critics, Outcome, Transition
from trainers.critics.networks import ProgressValue
from trainers.critics.texts import action_text, state_text
from trainers.practice import Rewarded
from trainers.replay import Reservoir, importance_weight, replayed
from trainers.rewards import simulator
from trainers.rl_settings import PAPER, Settings
from trainers.simulated import pared

CPU = torch.device("cpu")


def test_equation_19_standardises_a_group_and_gives_nothing_to_one_without_variance():
    # The mean is 1/6, and the variance 3/6 - 1/36 = 17/36.
    expected = [each / math.sqrt(17) for each in (5, 5, -1, -1, -1, -7)]
    assert simulator.emotion_advantages([1, 1, 0, 0, 0, -1]) == pytest.approx(expected)
    assert simulator.emotion_advantages([0.3] * 6) == [0] * 6
    assert simulator.emotion_advantages([0.1, 0.2, 0.6], spread=0.1) == pytest.approx([-2, -1, 3])


def test_expected_sentiment_counts_satisfied_against_dissatisfied_and_abusive():
    chances = {"satisfied": 0.5, "dissatisfied": 0.1, "abusive": 0.05, "excited": 0.15, "neutral": 0.2}
    assert simulator.expected_sentiment(SimpleNamespace(probabilities=chances)) == pytest.approx(0.35)


def test_a_turn_costs_one_and_the_last_earns_eighty_or_loses_forty():
    cases = [(False, True), (False, False), (True, True), (True, False)]
    assert [simulator.task_reward(*case) for case in cases] == [-1, -1, 80, -40]


def test_equation_25():
    assert simulator.combined([12, -30], [-1, 0.5], PAPER.rho) == pytest.approx([0.2, -2.5])


class Table(torch.nn.Module):
    TEXTS = ("", "s", "t", "s [SEP] a", "s [SEP] b", "t [SEP] a")

    def __init__(self, name):
        super().__init__()
        self.values = torch.nn.Parameter(torch.tensor([999.0, 10, 20, 14, 8, 70]))

    def forward(self, texts):
        return self.values[[self.TEXTS.index(text) for text in texts]]


@pytest.fixture
def tables(monkeypatch):
    """Critics whose targets say half of what they do."""

    def make(settings):
        monkeypatch.setattr(learning, "value_network", Table)
        critics = Critics(settings, CPU)
        for parameter in critics.target.parameters():
            parameter /= 2
        return critics

    return make


FIRST = Transition("s", ("a", "b"), (Outcome(-1, "t"),))
LAST = Transition("t", ("a",), (Outcome(80, None),))


def test_equations_22_to_24(tables):
    critics = tables(PAPER)
    losses = critics.losses([FIRST, LAST])
    # (14 + 1 - 0.99 * 10)^2 = 26.01, and (70 - 80)^2 = 100, as nothing follows the last turn.
    assert losses["q"].item() == pytest.approx(63.005)
    # ((10 - 7)^2 + (10 - 4)^2) / 2 = 22.5, and (20 - 35)^2 = 225.
    assert losses["v"].item() == pytest.approx(123.75)
    assert critics.advantages(FIRST) == [4, -2]


def test_equations_a7_to_a10(tables):
    critics = tables(replace(PAPER, critic_learning_rate=1.0))
    critics.update([FIRST, LAST])
    # Adam's first step is the learning rate, against the gradient. Then 0.99 * target + 0.01 * online.
    assert critics.online["q"].values.tolist() == pytest.approx([999, 10, 20, 13, 8, 71])
    assert critics.online["v"].values.tolist() == pytest.approx([999, 9, 21, 14, 8, 70])
    assert critics.target["q"].values[3:].tolist() == pytest.approx([7.06, 4.04, 35.36])
    assert critics.target["v"].values[1:3].tolist() == pytest.approx([5.04, 10.11])


def test_with_lookahead_a_fork_stands_in_for_q(tables):
    critics, forked = tables(Settings()), Transition("s", ("a", "b"), (Outcome(-1, "t"), Outcome(-40, None)))
    assert critics.advantages(forked) == pytest.approx([8.8, -50])  # -1 + 0.99 * 20 - 10, and -40 - 10
    # ((10 - 8.9)^2 + (10 + 40)^2) / 2
    assert {name: loss.item() for name, loss in critics.losses([forked]).items()} == {
        "v": pytest.approx(1250.605)
    }


def test_the_critics_converge_on_the_bellman_values():
    critics = Critics(Settings(critic="phrases", dialogue_discount=0.5, polyak=0.5), CPU)
    critics.fit([FIRST, Transition("s", ("b", "a"), (Outcome(-40, None),)), LAST], seed=0, updates=500)
    # Q(s, a) = -1 + 0.5 * 80 = 39 and Q(s, b) = -40, so V(s) = -0.5.
    assert critics.advantages(FIRST) == pytest.approx([39.5, -39.5], abs=1)


def test_each_obstacle_multiplies_the_chance_of_success_and_adds_turns():
    values = ProgressValue()(["", "misled", "frustration ; frustration ; misled"])
    # -40 + 120 exp(-0.5) - 1, and -40 + 120 exp(-0.7) - 3.
    assert values.tolist() == pytest.approx([80, 31.7837, 16.5902], abs=1e-3)


@pytest.mark.parametrize(("first", "expected"), [(0.3, 0.75), (0.9, 1.9), (0.01, 0.1)])
def test_equation_27_is_over_intents_and_slots_alone_and_is_clipped(first, expected):
    now, then = torch.tensor([first, 0.001, 0.25]).log(), torch.tensor([0.2, 0.9, 0.5]).log()
    weight = importance_weight(now, then, torch.tensor([True, False, True]), PAPER.importance_clip)
    assert weight == pytest.approx(expected)


def test_a_replayed_lesson_has_weighted_rewards_and_starts_from_the_present_policy():
    def sample(*chances):
        return Sample(Turn(), torch.tensor(chances).log(), torch.tensor([True, False]), None)

    now = torch.tensor([0.6, 0.1, 0.25, 0.9]).log()
    policy = SimpleNamespace(score=lambda group: SimpleNamespace(log_probabilities=now))
    old = Group(Conversation(), (sample(0.4, 0.5), sample(0.5, 0.5)), None)
    group, rewards = replayed(policy, Rewarded(old, [2, -2]), clip=0.9)
    assert rewards == pytest.approx([3, -1])
    assert torch.equal(torch.cat([each.log_probabilities for each in group.samples]), now)


def test_a_pared_lesson_keeps_three_answers_and_no_gap_over_three():
    group, rewards = pared(Rewarded(Group(Conversation(), tuple("abcde"), None), [1.0, -20, 2.5, 0.5, 1.5]))
    # From the middling 1: -21, which becomes -3, then 0 and 1.5. Their mean is -0.5.
    assert (group.samples, rewards) == (("b", "a", "c"), [-2.5, 0.5, 2])


def test_a_reservoir_keeps_its_size_and_favours_no_item():
    held = Counter()
    for seed in range(1000):
        reservoir = Reservoir(2, seed)
        for item in range(5):
            reservoir.offer(item)
        held.update(reservoir.items)
    assert held.total() == 2000
    assert [held[item] for item in range(5)] == pytest.approx([400] * 5, abs=50)  # about 3 deviations


def test_the_textual_state_and_action():
    conversation = Conversation().with_user("Hi").with_turn(Turn(response="Hello!")).with_user("A hotel")
    acts = (Act("inform", "hotel", "area", "north"), Act("inform", "hotel", "area", "east"))
    turn = Turn(None, "hotel", {"hotel": {"area": "north"}, "taxi": {"departure": "ely"}}, DatabaseResult(3))
    beliefs, *rest = state_text(conversation, turn).split(" [SEP] ")
    assert {"hotel area informed", "hotel stars unknown", "taxi departure inactive"} < {*beliefs.split(" ; ")}
    assert beliefs.count("informed") == 1
    assert rest == ["3 hotel found", "system : Hello!", "user : A hotel"]
    assert "[SEP] no entity found [SEP]" in state_text(
        conversation, replace(turn, database=DatabaseResult(0))
    )
    opening = state_text(Conversation().with_user("Hi"), Turn(domain="general"))
    assert opening.endswith("inactive [SEP] database not available [SEP] system :  [SEP] user : Hi")
    assert (
        action_text(Turn(actions=(*acts, Act("reqmore", "general")))) == "hotel inform area ; general reqmore"
    )
