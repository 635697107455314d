"""Supervised training of a LoRA adapter (the paper's Eq. 12).

Unlike the paper's, the loss covers only the tokens that the model must predict, and a dialogue's turns
share one copy of its history, which is the same objective in about half the tokens.
"""

import math
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import asdict
from hashlib import sha256
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator
from peft import LoraConfig, PeftModel, get_peft_model, get_peft_model_state_dict, set_peft_model_state_dict
from peft.helpers import disable_input_dtype_casting
from torch import Tensor
from torch.nn.functional import cross_entropy
from tqdm import tqdm

from luster.corpus.lessons import prepare
from luster.corpus.unified import read_splits
from luster.model.backbone import load_backbone, placed, save_adapter
from luster.model.checkpoints import Checkpoint, register
from luster.model.downloads import revision_of
from luster.model.packed import branch_states
from luster.model.steps import Steps
from luster.model.vocabulary import Vocabulary
from luster.types import LusterError
from luster.world.venues import load_venues
from trainers.examples import STEPS, Curriculum, Example
from trainers.runs import Run, average_gradients, start_accelerator
from trainers.sl_settings import Settings

_SAVE_SECONDS = 120
_VALIDATIONS = 5  # in a run
_WARM_UP = 0.02  # of a run
_TRACKING = ("emotion", "domain", "state")


def train(data: Path, name: str, settings: Settings, parent: Checkpoint | None = None) -> Checkpoint | None:
    """Train, or resume, the checkpoint `name`. Only the main process returns it."""
    accelerator = start_accelerator()
    dialogues, held_out = read_splits(data, "train", "validation")
    if settings.emotion and not any(exchange.turn.emotion for d in dialogues for exchange in d.exchanges):
        raise LusterError(f"{data} has no emotion labels to learn from. Train without them: --no-emotion.")
    corpus = {"dialogues": len(dialogues), "sha256": sha256(repr(dialogues).encode()).hexdigest()[:12]}
    # The limits may change on resuming, so that a run can be cut short or extended.
    identity = {key: value for key, value in asdict(settings).items() if key not in ("minutes", "epochs")}
    run = Run(name, identity | {"corpus": corpus, "parent": parent and parent.id}, accelerator)
    checkpoint = None
    with ExitStack() as cleanup:
        cleanup.callback(lambda: run.close(finished=checkpoint is not None))
        backbone, revision = (parent.backbone, parent.revision) if parent else (settings.backbone, None)
        backbone = str(Path(backbone).resolve()) if Path(backbone).is_dir() else backbone
        model, vocabulary = _adapted(backbone, revision, settings, parent, accelerator.device)
        venues = load_venues()
        longest = getattr(model.config, "max_position_embeddings", 2048)
        curriculum = Curriculum(
            dialogues,
            venues,
            vocabulary,
            Steps(emotional=settings.emotion),
            settings.paper_mode,
            settings.scripted_share,
            settings.reply_share,
            longest,
            settings.seed,
        )
        checks = [prepare(venues, d, settings.paper_mode) for d in held_out[: settings.validation_dialogues]]
        validation = [curriculum.example(dialogue) for dialogue in checks]
        results = _fit(model, curriculum, validation, settings, run, accelerator)
        if accelerator.is_main_process:
            used = asdict(settings) | {"backbone": backbone}
            checkpoint = register(
                name,
                lambda folder: save_adapter(model, folder),
                backbone=backbone,
                revision=revision_of(backbone, revision),
                emotional=settings.emotion,
                training={"method": "supervised", "corpus": corpus, "settings": used, **results},
                parent=parent,
            )
    return checkpoint


def _adapted(
    backbone: str, revision: str | None, settings: Settings, parent: Checkpoint | None, device: torch.device
) -> tuple[PeftModel, Vocabulary]:
    if parent and parent.stacked:
        raise LusterError(f"{parent.name} is an RL adapter. Continue from {parent.stack()[0].name} instead.")
    model, vocabulary = load_backbone(backbone, revision)
    model = placed(model, device)
    torch.manual_seed(settings.seed)  # every process starts from the same adapter
    if parent:
        parent.verify()
        return PeftModel.from_pretrained(model, parent.folder, is_trainable=True), vocabulary
    lora = LoraConfig(
        r=settings.rank,
        lora_alpha=settings.alpha,
        lora_dropout=settings.dropout,
        target_modules=settings.modules if settings.modules == "all-linear" else settings.modules.split(","),
        task_type="CAUSAL_LM",
    )
    try:
        return get_peft_model(model, lora), vocabulary
    except ValueError as error:
        raise LusterError(f"LoRA cannot be added to {backbone}: {error}") from error


def _logits(model: PeftModel, examples: Sequence[Example]) -> tuple[Tensor, Tensor]:
    """The logits for each target, and the targets as rows of (source, token, step, turn)."""
    rows, tokens, turns = [], 0, 0
    for tree, targets in examples:
        rows.append(torch.tensor(targets) + torch.tensor([tokens, 0, 0, turns]))
        tokens += sum(len(branch.tokens) for branch in tree.branches)
        turns += len(tree.branches)
    table = torch.cat(rows).to(model.device)
    # Padded to one of a few lengths, for the same reason as the packed row.
    sources = torch.nn.functional.pad(table[:, 0], (0, -len(table) % 64))
    fast = model.dtype == torch.bfloat16
    with torch.autocast(model.device.type, torch.bfloat16, enabled=fast), disable_input_dtype_casting(model):
        states = branch_states(model, [example.tree for example in examples])
        return model.get_output_embeddings()(states.index_select(0, sources))[: len(table)], table


def _passes(examples: Sequence[Example], device: torch.device, model: PeftModel) -> Iterator[list[Example]]:
    """Examples in groups whose activations fit in memory."""
    # About 70 bytes are kept for each token, layer and unit of width; a GPU gives them half its memory.
    per_token = 70 * model.config.num_hidden_layers * model.config.hidden_size
    room = torch.cuda.get_device_properties(device).total_memory // 2 if device.type == "cuda" else 2**31
    group: list[Example] = []
    for example in (example for example in examples if example.targets):
        if group and (sum(e.tree.size for e in group) + example.tree.size) * per_token > room:
            yield group
            group = []
        group.append(example)
    yield from [group] if group else []


def accumulate_gradients(
    model: PeftModel, examples: Sequence[Example], tracking_weight: float = 1.0
) -> Tensor:
    """Backpropagate the mean loss of a batch, and return it."""
    weights = torch.tensor(
        [tracking_weight if step in _TRACKING else 1.0 for step in STEPS], device=model.device
    )
    targets, total = sum(len(example.targets) for example in examples), torch.zeros((), device=model.device)
    for group in _passes(examples, model.device, model):
        logits, table = _logits(model, group)
        loss = cross_entropy(logits.float(), table[:, 1], reduction="none") @ weights[table[:, 2]] / targets
        loss.backward()
        total += loss.detach()
    return total


@torch.no_grad()
def validate(model: PeftModel, examples: Sequence[Example]) -> dict[str, float]:
    """The loss a token, and for each tracking step the share of turns with every token right."""
    model.eval()
    losses, right = [], defaultdict[str, dict[tuple[int, int], bool]](dict)
    for number, group in enumerate(_passes(examples, model.device, model)):
        logits, table = _logits(model, group)
        losses.append(cross_entropy(logits.float(), table[:, 1], reduction="none"))
        for (_, token, step, turn), best in zip(table.tolist(), logits.argmax(-1).tolist(), strict=True):
            right[STEPS[step]][number, turn] = right[STEPS[step]].get((number, turn), True) and token == best
    model.train()
    shares = {step: sum(right[step].values()) / len(right[step]) for step in _TRACKING if right[step]}
    return {
        key: round(value, 4) for key, value in {"loss": torch.cat(losses).mean().item(), **shares}.items()
    }


def _fit(
    model: PeftModel,
    curriculum: Curriculum,
    validation: list[Example],
    settings: Settings,
    run: Run,
    accelerator: Accelerator,
) -> dict[str, Any]:
    parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimizer = torch.optim.AdamW(parameters, betas=(0.9, 0.98), weight_decay=0.01, fused=True)
    seen, seconds, curve = 0, 0.0, []
    if saved := run.resume():
        set_peft_model_state_dict(model, saved["adapter"])
        optimizer.load_state_dict(saved["optimizer"])
        seen, seconds, curve = saved["seen"], saved["seconds"], saved["curve"]

    def done() -> float:
        by_time = seconds / (60 * settings.minutes) if settings.minutes else 0.0
        return max(seen / (settings.epochs * curriculum.epoch_length), by_time)

    def save() -> None:
        adapter = get_peft_model_state_dict(model, save_embedding_layers=False)
        run.save(
            {
                "adapter": adapter,
                "optimizer": optimizer.state_dict(),
                "seen": seen,
                "seconds": seconds,
                "curve": curve,
            }
        )

    model.train()
    batches, saved_at = curriculum.batches(seen, settings.batch_size, accelerator), seconds
    layout = "{desc} {percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}"
    quiet = not accelerator.is_main_process
    with tqdm(
        desc=run.name, total=1, initial=min(done(), 1), bar_format=layout, disable=quiet, mininterval=5
    ) as bar:
        try:
            while (share := done()) < 1:
                began = time.monotonic()
                rate = min(1, (share + _WARM_UP / 20) / _WARM_UP) * min(
                    1, math.sqrt(1 - share), 3 * (1 - share)
                )
                optimizer.param_groups[0]["lr"] = settings.learning_rate * rate
                loss = accumulate_gradients(model, next(batches), settings.tracking_weight)
                average_gradients(accelerator, parameters)
                torch.nn.utils.clip_grad_norm_(parameters, 1.0)
                optimizer.step()
                optimizer.zero_grad()
                seen += settings.batch_size * accelerator.num_processes
                # The processes share one clock, so that they stop at the same step.
                took = torch.tensor(time.monotonic() - began, device=accelerator.device)
                seconds += accelerator.reduce(took, "mean").item()
                bar.set_postfix(dialogues=seen, loss=f"{loss:.3f}", refresh=False)
                bar.update(min(done(), 1) - bar.n)
                if (
                    validation
                    and not quiet
                    and int(min(done(), 1) * _VALIDATIONS) > int(share * _VALIDATIONS)
                ):
                    curve.append({"dialogues": seen, **validate(model, validation)})
                    bar.write(f"validation: {curve[-1]}", file=bar.fp)
                if seconds - saved_at > _SAVE_SECONDS:
                    save()
                    saved_at = seconds
        except KeyboardInterrupt:
            save()
            bar.write("Saved. Repeat the command to resume.", file=bar.fp)
            raise
    epochs = round(seen / curriculum.epoch_length, 2)
    device = torch.cuda.get_device_name() if accelerator.device.type == "cuda" else accelerator.device.type
    return {
        "dialogues_seen": seen,
        "epochs": epochs,
        "minutes": round(seconds / 60, 1),
        "device": device,
        "validation": curve,
    }
