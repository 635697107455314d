"""A resumable PPO run, from labels to a registered checkpoint."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import asdict
from functools import partial
from typing import Any

import click
import torch
from accelerate.utils import broadcast_object_list

from feedback_db import Snapshot
from luster.model.checkpoints import Checkpoint, register
from luster.systems.policy_causal import CausalPolicy
from luster.types import LusterError
from trainers.ppo import FIGURES, PPO
from trainers.rewards.human import HumanReward
from trainers.rewards.selection import TRIAL_LABELS, id_ranges, is_trial, label_record, restricted
from trainers.rl_settings import Settings
from trainers.runs import Run, start_accelerator

Json = dict[str, Any]


def train(
    snapshot: Snapshot, selection: Sequence[str], name: str, settings: Settings, parent: Checkpoint
) -> Checkpoint | None:
    """Train, or resume, the checkpoint `name`. Only the main process returns it."""
    accelerator = start_accelerator()
    say = partial(click.echo, err=True) if accelerator.is_main_process else lambda line: None
    # The limits may change on resuming, so that a run can be cut short or extended.
    identity = {key: value for key, value in asdict(settings).items() if key not in ("minutes", "passes")}
    run = Run(name, identity | {"parent": parent.id, "source": sorted(selection)}, accelerator)
    checkpoint = None
    with ExitStack() as cleanup:
        cleanup.callback(lambda: run.close(finished=checkpoint is not None))
        # Every process follows the main one, which alone saves.
        progress = {"labels": id_ranges(snapshot), "contexts": 0, "seconds": 0.0, "curve": []}
        [progress] = broadcast_object_list([accelerator.is_main_process and (run.resume() or progress)])
        snapshot = restricted(snapshot, progress["labels"])
        if progress["curve"]:
            say(f"Resuming {name} after step {len(progress['curve'])}, on the labels that it began with.")
        record: Json = {"trial": is_trial(snapshot), "labels": label_record(snapshot)}
        say("\n".join(_about_labels(record)))
        source = HumanReward(snapshot, settings.passes, settings.seed)
        record["reward_model"] = {"held_out": source.model.held_out(), **source.model.tastes()}
        say("\n".join(_about_reward_model(record["reward_model"])))

        say(f"Training {name} from {parent.id} on {source.context_count:,} contexts ({accelerator.device}).")
        torch.manual_seed(settings.seed)  # every process starts from the same adapter
        sizes = settings.rank, settings.layer_share, settings.context_tokens
        policy = cleanup.enter_context(closing(CausalPolicy(parent, accelerator.device, *sizes)))
        record |= optimise(PPO(policy, source, settings, accelerator), run, progress, say)
        if accelerator.is_main_process:
            checkpoint = register(
                name,
                policy.save,
                backbone=parent.backbone,
                revision=parent.revision,
                emotional=parent.emotional,
                training={"method": "ppo", "reward": "human", "settings": asdict(settings), **record},
                parent=parent,
                stacked=True,
            )
    return checkpoint


def optimise(ppo: PPO, run: Run, progress: Json, say: Callable[[str], None]) -> Json:
    """Take steps until the time or the contexts run out, and save after each."""
    accelerator, settings, curve = ppo.accelerator, ppo.settings, progress["curve"]
    rank, processes = accelerator.process_index, accelerator.num_processes
    if curve:
        ppo.load_state_dict(progress["ppo"])
    say(_row({name: name for name in ("step", "minutes", *FIGURES)}))
    # A step is begun only if one of average length would still fit.
    while not curve or progress["seconds"] * (1 + 1 / len(curve)) <= 60 * settings.minutes:
        if not (contexts := ppo.source.contexts(progress["contexts"], settings.contexts * processes)):
            break
        began = time.monotonic()
        figures = ppo.step(contexts[rank::processes], hash((settings.seed, progress["contexts"], rank)))
        # The processes share one clock, so that they stop at the same step.
        took = torch.tensor(time.monotonic() - began, device=accelerator.device)
        progress["seconds"] += accelerator.reduce(took, "mean").item()
        progress["contexts"] += len(contexts)
        curve.append({"step": len(curve) + 1, "minutes": round(progress["seconds"] / 60, 2), **figures})
        run.save(progress | {"ppo": ppo.state_dict()})
        say(_row(curve[-1]))
    if not any("clip_fraction" in figures for figures in curve):
        raise LusterError(
            "No checkpoint was made, because there was nothing to learn: "
            + (
                "the reward was the same for every answer to a context."
                if any("reward" in figures for figures in curve)
                else f"every context is longer than {settings.context_tokens:,} tokens (--context-tokens)."
            )
        )
    return {"contexts_seen": progress["contexts"], "minutes": curve[-1]["minutes"], "curve": curve}


def _row(figures: Json) -> str:
    def cell(name: str) -> str:
        value = figures.get(name, "-")
        return f"{value:.3f}" if isinstance(value, float) else str(value)

    return " ".join(cell(name).rjust(max(len(name), 6)) for name in ("step", "minutes", *FIGURES))


def _about_labels(record: Json) -> Iterator[str]:
    for source, kinds in record["labels"]["sources"].items():
        counts = ", ".join(f"{kind.replace('_', ' ')} {count:,}" for kind, count in kinds.items())
        yield f"Labels from {source}: {counts}."
    if record["trial"]:
        yield f"This is a trial: under {TRIAL_LABELS} labels show the loop working, but teach little."


def _about_reward_model(report: Json) -> Iterator[str]:
    if not report["held_out"]:
        yield "The reward model's accuracy is unknown: there is no second conversation to hold out."
    for kind, result in report["held_out"].items():
        ranks = f" Rank correlation: {result['rank_correlation']:.2f}." if kind == "ratings" else ""
        yield (
            f"Reward model on {result['count']:,} {kind} of held-out conversations: {result['accuracy']:.1%} "
            f"right, against {result['baseline']:.1%} for {result['baseline_rule']}.{ranks}"
        )
    for taste in ("likes", "dislikes"):
        yield f"It {taste}: {'; '.join(report[taste]) or 'nothing'}."
