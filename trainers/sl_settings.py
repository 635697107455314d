"""The supervised trainer's settings and presets."""

from dataclasses import dataclass

import click

from trainers.options import POSITIVE, SHARE, setting


@dataclass(frozen=True)
class Settings:
    backbone: str = setting("HuggingFaceTB/SmolLM2-135M-Instruct", "A causal model's name or folder.")
    emotion: bool = setting(True, "Learn the emotion and conduct steps.")
    epochs: float = setting(1.0, "Passes over the data.", POSITIVE)
    minutes: float = setting(0.0, "Fit the schedule into this long; 0 is no limit.", click.FloatRange(0))
    learning_rate: float = setting(1e-3, "At its peak.", POSITIVE)
    batch_size: int = setting(2, "Dialogues a step, in each process.", click.IntRange(1))
    rank: int = setting(16, "LoRA rank.", click.IntRange(1))
    alpha: int = setting(32, "LoRA alpha.", click.IntRange(1))
    dropout: float = setting(0.0, "LoRA dropout.", SHARE)
    modules: str = setting("all-linear", "The layers that get LoRA, with commas between.")
    tracking_weight: float = setting(2.0, "Weight of emotion, domain and state in the loss.", POSITIVE)
    scripted_share: float = setting(0.25, "Share of scripted dialogues in an epoch.", SHARE)
    reply_share: float = setting(
        0.4, "Share of corpus turns whose reply is taught too.", click.FloatRange(0, 1)
    )
    paper_mode: bool = setting(False, "The corpus as it is: first matches, no filter, no added data.")
    validation_dialogues: int = setting(60, "How many to validate on.", click.IntRange(0))
    seed: int = setting(0, "Fixes the adapter's start and the data's order.")


PRESETS = {
    "default": Settings(),
    # Table A.1. Its batch is 32 turns, which is five dialogues.
    "paper": Settings(
        backbone="microsoft/Phi-3.5-mini-instruct",
        epochs=10,
        learning_rate=3e-5,
        batch_size=5,
        rank=32,
        alpha=32,
        dropout=0.1,
        modules="o_proj,qkv_proj",
        tracking_weight=1.0,
        paper_mode=True,
    ),
}
