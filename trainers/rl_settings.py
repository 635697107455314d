"""PPO's settings."""

from dataclasses import dataclass

import click

from luster.types import Sampling
from trainers.options import POSITIVE, setting

COUNT = click.IntRange(1)
WEIGHT = click.FloatRange(0)
UP_TO_ONE = click.FloatRange(0, 1, min_open=True)


@dataclass(frozen=True)
class Settings:
    minutes: float = setting(10.0, "Stop within about this long; 0 is no limit.", WEIGHT)
    passes: int = setting(3, "Or stop after this many passes over the stored contexts.", COUNT)
    contexts: int = setting(8, "Contexts a step, in each process.", COUNT)
    samples: int = setting(6, "Answers sampled for each context.", click.IntRange(2))
    action_temperature: float = setting(0.5, "For sampling actions and conduct.", POSITIVE)
    response_temperature: float = setting(0.9, "For sampling the response.", POSITIVE)
    context_tokens: int = setting(1024, "A longer context is passed over.", COUNT)
    repair_penalty: float = setting(1.0, "Taken from the reward of a draft that needed repair.", WEIGHT)
    kl_weight: float = setting(0.1, "Of the KL to the starting model, in the reward.", WEIGHT)
    previous_kl_weight: float = setting(0.0, "Of the KL to the previous policy, in the loss.", WEIGHT)
    tracking_weight: float = setting(1.0, "Of the KL that holds emotion, domain and state still.", WEIGHT)
    clip: float = setting(0.2, "How far from 1 a probability ratio is still rewarded.", POSITIVE)
    discount: float = setting(1.0, "From one token to the next (gamma).", UP_TO_ONE)
    gae_lambda: float = setting(0.99, "GAE's decay (lambda).", click.FloatRange(0, 1))
    epochs: int = setting(1, "Passes over a step's samples.", COUNT)
    minibatches: int = setting(4, "Updates in each such pass.", COUNT)
    learning_rate: float = setting(4e-4, "Of the adapter.", POSITIVE)
    gradient_norm: float = setting(1.0, "Gradients are clipped to this norm.", POSITIVE)
    value_learning_rate: float = setting(0.02, "Of the value head.", POSITIVE)
    value_steps: int = setting(4, "Updates of the value head a step.", COUNT)
    rank: int = setting(8, "LoRA rank. Alpha is twice this.", COUNT)
    layer_share: float = setting(0.33, "Share of the layers, from the top, that get LoRA.", UP_TO_ONE)
    paper_mode: bool = setting(False, "No entity choice, no limits on actions, no repair penalty.")
    seed: int = setting(0, "Fixes the adapter's start, the order of contexts and the sampling.")

    @property
    def sampling(self) -> Sampling:
        """With repair off the response is the draft, so the reward judges what the policy wrote."""
        return Sampling(self.action_temperature, self.response_temperature, False, self.paper_mode)
