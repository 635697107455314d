"""The settings of `trainers.rl`, and its presets."""

from dataclasses import dataclass, replace

import click

from luster.model.steps import SEQ2SEQ
from luster.types import Sampling
from trainers.options import POSITIVE, setting

SIMULATED = ("sentiment", "success", "combined")  # the rewards that come from the simulated user
PROGRESS, PHRASES = "progress", "phrases"  # the critics that need no download

COUNT = click.IntRange(1)
WHOLE = click.IntRange(0)
WEIGHT = click.FloatRange(0)
FRACTION = click.FloatRange(0, 1)
UP_TO_ONE = click.FloatRange(0, 1, min_open=True)


@dataclass(frozen=True)
class Settings:
    minutes: float = setting(10.0, "Stop within about this long; 0 is no limit.", WEIGHT)
    passes: int = setting(3, "Or stop after this many passes over the stored contexts.", COUNT)
    contexts: int = setting(8, "Contexts a step, in each process.", COUNT)
    samples: int = setting(6, "Answers sampled for each context.", click.IntRange(2))
    action_temperature: float = setting(0.5, "For actions and conduct; with the simulator, 1.", POSITIVE)
    response_temperature: float = setting(0.9, "For sampling the response.", POSITIVE)
    context_tokens: int = setting(1024, "A longer context is passed over.", COUNT)
    repair_penalty: float = setting(1.0, "For a draft that needed repair; with the simulator, 3.", WEIGHT)
    kl_weight: float = setting(0.1, "Of the KL to the starting model; with labels, 0.3.", WEIGHT)
    previous_kl_weight: float = setting(0.0, "Of the KL to the previous policy, in the loss.", WEIGHT)
    tracking_weight: float = setting(4.0, "Holds emotion, domain and state; with the simulator, 0.2.", WEIGHT)
    clip: float = setting(0.2, "How far from 1 a probability ratio is still rewarded.", POSITIVE)
    discount: float = setting(1.0, "From one token to the next (gamma).", UP_TO_ONE)
    gae_lambda: float = setting(0.99, "GAE's decay (lambda).", FRACTION)
    epochs: int = setting(1, "Passes over a step's samples.", COUNT)
    batch_size: int = setting(12, "Answers an update, in each process; with the simulator, 6.", COUNT)
    learning_rate: float = setting(
        4e-4, "Of the adapter; for T5, or a modular system with the simulator, 0.002.", POSITIVE
    )
    anneal: bool = setting(False, "PPO: lower that rate to 0 over --minutes or --dialogues.")
    gradient_norm: float = setting(1.0, "Gradients are clipped to this norm.", POSITIVE)
    value_learning_rate: float = setting(0.02, "Of the value head.", POSITIVE)
    value_steps: int = setting(4, "Updates of the value head a step.", COUNT)
    rank: int = setting(8, "LoRA rank. Alpha is twice this.", COUNT)
    layer_share: float = setting(0.33, "Share of the layers, from the top, that get LoRA.", UP_TO_ONE)
    paper_mode: bool = setting(False, "No entity choice, no limits on actions, no repair penalty.")
    seed: int = setting(0, "Fixes the adapter's start, the contexts or goals, and the sampling.")

    dialogues: int = setting(0, "Simulator: stop after this many dialogues; 0 is no limit.", WHOLE)
    interval: int = setting(16, "Simulator: dialogues a step, in each process.", COUNT)
    user_hears: str = setting("text", "Simulator: what passes between them.", click.Choice(["text", "acts"]))
    retries: int = setting(2, "Simulator: more tries at a goal that was misread and failed.", WHOLE)
    expected_sentiment: bool = setting(True, "Simulator: reward the emotion's expectation, not its draw.")
    sentiment_spread: float = setting(0.1, "Simulator: divides sentiment; 0 is each group's own.", WEIGHT)
    rho: float = setting(0.1, "Simulator: weight of the task advantage.", POSITIVE)
    concept_penalty: float = setting(3.0, "Simulator: for each value that a draft drops or adds.", WEIGHT)
    explored_share: float = setting(0.3, "Simulator: share of the turns that get several answers.", UP_TO_ONE)
    lesson_share: float = setting(0.4, "Simulator: share of the groups that are learned from.", UP_TO_ONE)
    pare: bool = setting(True, "Simulator: learn from a group's worst, middling and best answer only.")
    tracking_samples: int = setting(10, "Simulator: readings tried on a misread turn; 0 is none.", WHOLE)
    tracking_temperature: float = setting(1.5, "Simulator: for sampling those readings.", POSITIVE)
    buffer: int = setting(32, "Replay: dialogues kept, in each process.", COUNT)
    replay_share: float = setting(0.05, "Replay: share of the buffer that each step uses again.", FRACTION)
    importance_clip: float = setting(0.9, "Replay: how far from 1 a weight may be (eta).", FRACTION)
    critic: str = setting(PROGRESS, f"Critics: `{PROGRESS}`, `{PHRASES}`, or an encoder's name or folder.")
    critic_buffer: int = setting(1000, "Critics: dialogues that they learn from.", COUNT)
    critic_epochs: int = setting(5, "Critics: passes over --data, and over those at each step.", COUNT)
    critic_updates: int = setting(100, "Critics: unless 0, updates a step in place of passes.", WHOLE)
    critic_batch_size: int = setting(64, "Critics: turns an update.", COUNT)
    critic_learning_rate: float = setting(0.01, "Critics: their learning rate.", POSITIVE)
    critic_gradient_norm: float = setting(40.0, "Critics: gradients are clipped to this norm.", POSITIVE)
    dialogue_discount: float = setting(0.99, "Critics: from one turn to the next.", UP_TO_ONE)
    polyak: float = setting(0.1, "Critics: how far the targets follow at each update (tau).", UP_TO_ONE)

    @property
    def lookahead(self) -> bool:
        """Whether the critic values the simulator's forks, and not the paper's textual state and action."""
        return self.critic == PROGRESS

    @property
    def sampling(self) -> Sampling:
        """With repair off the response is the draft, so the reward judges what the policy wrote."""
        return Sampling(self.action_temperature, self.response_temperature, False, self.paper_mode)


# Table A.2, with the adapter of Table A.1. The paper leaves epochs, clip and the KL weight to trl's defaults.
PAPER = Settings(
    critic="albert/albert-base-v2",
    critic_learning_rate=5e-5,
    critic_batch_size=32,
    critic_epochs=5,
    critic_gradient_norm=40,
    learning_rate=1e-7,
    batch_size=16,
    samples=6,
    action_temperature=0.5,
    response_temperature=0.9,
    interval=10,
    buffer=50,
    critic_buffer=50,
    dialogue_discount=0.99,
    rho=0.1,
    importance_clip=0.9,
    discount=1.0,
    gae_lambda=0.99,
    polyak=0.01,
    rank=32,
    layer_share=1.0,
    epochs=4,
    clip=0.2,
    previous_kl_weight=0.2,
    # What this product adds is switched off.
    paper_mode=True,
    context_tokens=4096,
    kl_weight=0,
    tracking_weight=0,
    retries=0,
    expected_sentiment=False,
    sentiment_spread=0,
    concept_penalty=0,
    explored_share=1,
    pare=False,
    lesson_share=1,
    tracking_samples=0,
    replay_share=1,
    critic_updates=0,
)
PRESETS = {"default": Settings(), "paper": PAPER}


def preset_settings(preset: str, reward: str, kind: str) -> Settings:
    settings = PRESETS[preset]
    if preset != "default":
        return settings
    if kind == SEQ2SEQ:  # at the usual rate, half an hour hardly moves T5
        settings = replace(settings, learning_rate=2e-3)
    if reward == "human":  # a model of a few labels is easy to exploit
        settings = replace(settings, kl_weight=0.3)
    if reward in SIMULATED:
        # Lessons are small, and a firm hold would keep the state from being taught.
        settings = replace(
            settings, action_temperature=1.0, batch_size=6, tracking_weight=0.2, repair_penalty=3.0
        )
        if kind == "modular":  # its policy is so small that learning costs nothing beside playing
            settings = replace(settings, interval=32, lesson_share=1.0, batch_size=32, learning_rate=2e-3)
    return settings
