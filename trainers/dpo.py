"""`python -m trainers.rl --method dpo`: trl's DPO on the stored preferences, with no reward model.

Its loss covers a turn's actions, conduct and response. A little of the supervised loss on the preferred
reply keeps both replies from becoming less likely together.
"""

from dataclasses import asdict, replace
from functools import partial
from typing import Any

import torch
from datasets import Dataset
from peft import get_peft_model
from transformers import PrinterCallback, TrainerCallback
from trl import DPOConfig, DPOTrainer
from trl.trainer.dpo_trainer import DataCollatorForPreference

from luster.model.backbone import load_merged, placed, save_adapter
from luster.model.checkpoints import Checkpoint, register_child
from luster.systems.policy_causal import top_lora
from luster.types import LusterError
from trainers.pairs import Pair, decided, token_pairs
from trainers.rewards import Request
from trainers.rewards.human import labels_for
from trainers.runs import Run, start_accelerator

Json = dict[str, Any]

KINDS = ("luster", "delex", "chitchat")
SUPERVISED_WEIGHT = 0.2
_SETTINGS = (
    "contexts",
    "context_tokens",
    "kl_weight",
    "learning_rate",
    "gradient_norm",
    "rank",
    "layer_share",
    "seed",
)
_FIGURES = {"loss": "loss", "accuracy": "rewards/accuracies", "margin": "rewards/margins"}
_PADDING = 32  # few distinct shapes keep the allocator's memory small


def train(request: Request) -> Checkpoint:
    """Train, or resume, the checkpoint."""
    accelerator, settings, parent = start_accelerator(), request.settings, request.parent
    if parent.kind not in KINDS:
        raise LusterError(
            f"DPO trains one causal model, and {parent.name} is a {parent.kind} system. Use PPO."
        )
    if accelerator.num_processes > 1:
        raise LusterError("DPO runs in one process. Start it without accelerate.")
    if not settings.kl_weight:
        raise LusterError("DPO's beta is --kl-weight, which must be above 0.")
    used = {name: value for name, value in asdict(settings).items() if name in _SETTINGS}
    labels = {name: request.options[name] for name in ("selection", "studies")}
    with Run(request.name, {"method": "dpo", "parent": parent.id, **labels, **used}, accelerator) as run:
        progress = run.resume() or {"kept": {}, "seconds": 0.0, "curve": []}
        snapshot, record = labels_for(replace(request, kept=progress["kept"]), decided)
        with run.activity("Preparing the pairs"):
            model, vocabulary = load_merged(parent)
            pairs = token_pairs(snapshot.preferences, parent, vocabulary, settings.context_tokens)
        if not pairs:
            raise LusterError(
                f"No preference fits in {settings.context_tokens:,} tokens and {parent.name}'s format."
            )
        request.say(f"Training {request.name} from {parent.id} on {len(pairs):,} pairs.")
        if left_out := len(snapshot.preferences) - len(pairs):
            request.say(f"Left out as too long, or as not in this system's format: {left_out:,}.")
        torch.manual_seed(settings.seed)
        lora = top_lora(model, settings.rank, settings.layer_share)
        trainer = _Trainer(
            get_peft_model(placed(model, accelerator.device), lora),
            args=_config(request, run, accelerator.device),
            data_collator=partial(_collate, vocabulary.end),
            train_dataset=Dataset.from_list(pairs),
            processing_class=vocabulary.tokenizer,
            callbacks=[_Progress(request, run, progress)],
        )
        trainer.remove_callback(PrinterCallback)
        if step := len(progress["curve"]):
            request.say(f"Resuming {request.name} after step {step}.")
        trainer.train(resume_from_checkpoint=str(run.folder / f"checkpoint-{step}") if step else None)
        record |= {
            "pairs": len(pairs),
            "minutes": progress["curve"][-1]["minutes"],
            "curve": progress["curve"],
        }
        training = {
            "method": "dpo",
            "reward": "human",
            "settings": used | {"passes": settings.passes},
            **record,
        }
        return register_child(request.name, partial(save_adapter, trainer.model), parent, training)


def _config(request: Request, run: Run, device: torch.device) -> DPOConfig:
    settings = request.settings
    return DPOConfig(
        str(run.folder),
        beta=settings.kl_weight,
        loss_type=["sigmoid", "sft"],
        loss_weights=[1.0, SUPERVISED_WEIGHT],
        num_train_epochs=settings.passes,
        per_device_train_batch_size=1,
        gradient_accumulation_steps=settings.contexts,
        learning_rate=settings.learning_rate,
        lr_scheduler_type="constant",  # the clock may end the run at any step
        max_grad_norm=settings.gradient_norm,
        seed=settings.seed,
        use_cpu=device.type == "cpu",
        bf16=False,  # the weights already have the hardware's best type
        activation_checkpointing=False,
        max_length=None,
        remove_unused_columns=False,
        logging_steps=1,
        save_steps=1,
        save_total_limit=2,  # the run names a save only once it is whole, so the one before must stay
        disable_tqdm=True,
        report_to="none",
    )


class _Trainer(DPOTrainer):
    def _prepare_dataset(self, dataset: Dataset, *_: Any) -> Dataset:
        """The pairs come as tokens, because the turn format is tokenised piece by piece."""
        return dataset


def _collate(padding: int, pairs: list[Pair]) -> dict[str, torch.Tensor]:
    batch = DataCollatorForPreference(padding, pad_to_multiple_of=_PADDING)(pairs)
    masks = [pair[f"{side}_mask"] for side in ("chosen", "rejected") for pair in pairs]
    for row, mask in zip(batch["completion_mask"], masks, strict=True):
        row[row == 1] = torch.tensor(mask)
    return batch


class _Progress(TrainerCallback):
    """Reports each step, records each save, and keeps to the time limit."""

    def __init__(self, request: Request, run: Run, progress: Json) -> None:
        self._request, self._run, self._progress, self._began = request, run, progress, 0.0
        self._allowed = 60 * request.settings.minutes or float("inf")

    def on_step_begin(self, *_: Any, **__: Any) -> None:
        self._began = self._run.clock()

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._progress["seconds"] += self._run.clock() - self._began
        control.should_training_stop |= (
            self._progress["seconds"] * (1 + 1 / state.global_step) > self._allowed
        )

    def on_log(self, args: Any, state: Any, control: Any, logs: Json, **_: Any) -> None:
        if "loss" in logs:
            step, seconds = state.global_step, self._progress["seconds"]
            figures = {name: round(logs[key], 4) for name, key in _FIGURES.items()}
            self._progress["curve"].append({"step": step, "minutes": round(seconds / 60, 2), **figures})
            self._run.report(step, min(1, max(step / state.max_steps, seconds / self._allowed)), figures)
            shown = ", ".join(f"{name} {value:.3f}" for name, value in figures.items())
            self._request.say(f"Step {step} of {state.max_steps}: {shown}")

    def on_save(self, *_: Any, **__: Any) -> None:
        self._run.save(self._progress)
