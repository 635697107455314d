"""Each expected number was worked out on paper."""

import math

import pytest
import torch

from trainers import ppo


def test_every_choice_pays_for_its_kl_and_the_last_earns_the_reward():
    rewards = ppo.token_rewards(2.0, torch.tensor([0.5, -1.0, 3.0]), kl_weight=0.1)
    assert rewards.tolist() == pytest.approx([-0.05, 0.1, 1.7])


@pytest.mark.parametrize(
    ("discount", "decay", "expected"),
    [
        # Errors: 0 + 0.9 * 0.2 - 0.5 = -0.32; -0.1 + 0.9 * 0.6 - 0.2 = 0.24; 1 - 0.6 = 0.4.
        (0.9, 0.0, [-0.32, 0.24, 0.4]),
        # 0.24 + 0.45 * 0.4 = 0.42; -0.32 + 0.45 * 0.42 = -0.131.
        (0.9, 0.5, [-0.131, 0.42, 0.4]),
        # What is still to be earned, less the value.
        (1.0, 1.0, [0.4, 0.7, 0.4]),
    ],
)
def test_generalised_advantages(discount, decay, expected):
    rewards, values = torch.tensor([0.0, -0.1, 1.0]), torch.tensor([0.5, 0.2, 0.6])
    assert ppo.generalised_advantages(rewards, values, discount, decay).tolist() == pytest.approx(expected)


def test_clipping_stops_the_gradient_only_where_the_ratio_has_already_moved_the_right_way():
    log_ratios = torch.tensor([1.5, 1.5, 0.5, 0.5, 1.1]).log().requires_grad_()
    losses = ppo.clipped_loss(log_ratios, torch.tensor([2.0, -2.0, 2.0, -2.0, 2.0]), clip=0.2)
    assert losses.tolist() == pytest.approx([-2.4, 3.0, -1.0, 1.6, -2.2])
    losses.sum().backward()
    assert log_ratios.grad.tolist() == pytest.approx([0, 3.0, -1.0, 0, -2.2])


def test_the_sampled_and_exact_kl_are_the_sum_in_equation_a5():
    old, new = torch.tensor([0.5, 0.25, 0.25]), torch.tensor([0.25, 0.25, 0.5])
    expected = 0.25 * math.log(2)  # 0.5 ln 2 + 0 - 0.25 ln 2
    assert float(old @ ppo.sampled_kl((new / old).log())) == pytest.approx(expected)
    assert float(ppo.exact_kl(old.log(), new.log())) == pytest.approx(expected)


def test_a_masked_token_adds_nothing_to_the_exact_kl_or_its_gradient():
    logits = torch.zeros(3, requires_grad=True)
    now = logits.masked_fill(torch.tensor([False, False, True]), -torch.inf).log_softmax(-1)
    kl = ppo.exact_kl(torch.tensor([0.8, 0.2, 0.0]).log(), now)
    kl.backward()
    assert kl.item() == pytest.approx(0.192745, abs=1e-6)  # 0.8 ln 1.6 + 0.2 ln 0.4
    assert logits.grad.tolist() == pytest.approx([-0.3, 0.3, 0])


def test_explained_variance():
    returns = torch.tensor([1.0, 3.0, 5.0])
    assert ppo.explained_variance(returns / 2, returns) == pytest.approx(0.75)
    assert ppo.explained_variance(torch.ones(3), returns) == 0
