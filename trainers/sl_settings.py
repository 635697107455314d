"""The supervised trainer's settings and presets."""

from dataclasses import dataclass, replace

import click

from luster.model.checkpoints import Checkpoint
from luster.model.steps import KINDS, SEQ2SEQ
from luster.types import LusterError
from trainers.options import POSITIVE, SHARE, setting


@dataclass(frozen=True)
class Settings:
    backbone: str = setting("HuggingFaceTB/SmolLM2-135M-Instruct", "A model's name or folder.")
    kind: str = setting("luster", "Which steps it takes. With --from, the parent's.", click.Choice(KINDS))
    stack: bool = setting(False, "With --from, train a new adapter on top of the parent's.")
    emotion: bool = setting(True, "Learn the emotion and conduct steps. With --from, as the parent does.")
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
    policy_dialogues: int = setting(4000, "How many a modular system's policy imitates.", click.IntRange(1))
    history_tokens: int = setting(512, "How many of the last a seq2seq system reads.", click.IntRange(16))
    validation_dialogues: int = setting(60, "How many to validate on.", click.IntRange(0))
    seed: int = setting(0, "Fixes the adapter's start and the data's order.")


ADAPTER_SHAPE = ("rank", "alpha", "dropout", "modules")

PRESETS = {
    "default": Settings(),
    # Half an hour of one core, and 5 MB. The parent already tracks, so the time goes to the replies.
    "small": Settings(
        stack=True,
        minutes=25,
        batch_size=1,
        rank=8,
        alpha=16,
        tracking_weight=1.0,
        reply_share=1.0,
        validation_dialogues=20,
    ),
    # A few corrections and no corpus: gently, and among scripted dialogues, so that little else moves.
    "feedback": Settings(stack=True, learning_rate=2e-4, rank=8, alpha=16, scripted_share=0.5),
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
        policy_dialogues=100_000,
    ),
    # Half an hour of one core, and 5 MB. Most of a step goes on the history, so it is kept short.
    "ugro": Settings(
        backbone="google/flan-t5-small",
        kind=SEQ2SEQ,
        minutes=27,
        learning_rate=2e-3,
        history_tokens=128,
        validation_dialogues=20,
    ),
    # The paper gives only the backbone, and trains all of its weights.
    "ugro-paper": Settings(
        backbone="google/flan-t5-large",
        kind=SEQ2SEQ,
        epochs=5,
        learning_rate=3e-4,
        batch_size=4,
        rank=64,
        alpha=64,
        dropout=0.1,
    ),
}


def resolved(settings: Settings, parent: Checkpoint | None) -> Settings:
    """The settings with all that follows from the kind and the parent."""
    if parent and parent.kind not in ("luster", "delex", "chitchat", SEQ2SEQ):
        raise LusterError(f"Supervised training cannot start from {parent.name}, a {parent.kind} system.")
    if parent and (parent.kind == SEQ2SEQ) != (settings.kind == SEQ2SEQ):
        raise LusterError(f"{parent.name} has the wrong sort of backbone for a {settings.kind} system.")
    if settings.stack and not parent:
        raise LusterError("A stacked adapter needs a system to go on top of: give --from.")
    if settings.kind == "modular":
        if not parent or not parent.steps.tracks:
            raise LusterError("A modular system needs a tracker: give --from, such as luster-base.")
        if settings.emotion and not parent.emotional:
            raise LusterError(f"{parent.name} reads no emotion for the policy to take. Give --no-emotion.")
        settings = replace(settings, stack=True, reply_share=1.0)
    if settings.kind in ("chitchat", SEQ2SEQ):
        # All that it can know of the venues is in the corpus, so no fact there may be swapped.
        settings = replace(settings, emotion=False, paper_mode=True)
    return replace(settings, stack=True) if parent and parent.stacked else settings
