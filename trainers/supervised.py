"""Supervised training of a LoRA adapter (the paper's Eq. 12).

Unlike the paper's, the loss covers only the tokens that the model must predict, and a dialogue's turns
share one copy of its history, which is the same objective in about half the tokens.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import asdict
from hashlib import sha256
from pathlib import Path
from typing import Any, Protocol

import click
import torch
from accelerate import Accelerator
from peft import LoraConfig, PeftModel, get_peft_model, get_peft_model_state_dict, set_peft_model_state_dict
from peft.helpers import disable_input_dtype_casting
from torch import Tensor
from torch.nn.functional import cross_entropy
from tqdm import tqdm

from feedback_db import Snapshot
from luster.corpus.lessons import prepare
from luster.corpus.reading import is_of_this_world, read_corpus
from luster.model.backbone import load_backbone, load_merged, placed, save_adapter
from luster.model.checkpoints import Checkpoint, register
from luster.model.downloads import revision_of
from luster.model.packed import branch_states
from luster.model.reference import context_length
from luster.model.seq2seq import Seq2Seq
from luster.model.steps import SEQ2SEQ, Steps
from luster.model.vocabulary import Vocabulary
from luster.types import Dialogue, LusterError
from luster.world.venues import load_venues
from trainers.corrections import corrected_dialogues
from trainers.examples import STEPS, Curriculum, Example, pieces
from trainers.imitation import imitate
from trainers.replies import Replies
from trainers.rewards.selection import label_record, restricted
from trainers.runs import Run, average_gradients, start_accelerator
from trainers.sl_settings import Settings

_SAVE_SECONDS = 120
_CPU_ROOM = 3 * 2**29  # bytes for a pass's activations
_VALIDATIONS = 5  # in a run
_WARM_UP = 0.02  # of a run
_TRACKING = ("emotion", "domain", "state")


class Course(Protocol):
    """What a kind of model learns from, and its loss."""

    epoch_length: int  # in dialogues

    def batches(self, first: int, size: int, accelerator: Accelerator) -> Iterator[Any]:
        """This process's part of each step, after the `first` dialogues."""

    def learn(self, batch: Any) -> Tensor:
        """Backpropagate the mean loss of a batch, and return it."""

    def validate(self) -> dict[str, float]:
        """Empty if nothing is held out."""


class _Turns:
    """A causal model's course: the steps of the turn format."""

    def __init__(
        self, model: PeftModel, curriculum: Curriculum, held_out: Sequence[Dialogue], tracking_weight: float
    ) -> None:
        self._model, self._curriculum, self._tracking_weight = model, curriculum, tracking_weight
        self.epoch_length = curriculum.epoch_length
        self.checks = [prepare(curriculum.venues, each, curriculum.paper_mode) for each in held_out]
        self._validation = [example for example in map(curriculum.example, self.checks) if example.targets]

    def batches(self, first: int, size: int, accelerator: Accelerator) -> Iterator[list[Example]]:
        return self._curriculum.batches(first, size, accelerator)

    def learn(self, batch: Sequence[Example]) -> Tensor:
        return accumulate_gradients(self._model, batch, self._tracking_weight)

    def validate(self) -> dict[str, float]:
        return validate(self._model, self._validation) if self._validation else {}


def train(
    data: Path | None,
    name: str,
    settings: Settings,
    parent: Checkpoint | None = None,
    labels: Snapshot | None = None,
) -> Checkpoint | None:
    """Train, or resume, the checkpoint `name`. Only the main process returns it."""
    accelerator = start_accelerator()
    dialogues, held_out = read_corpus(data, "train", "validation") if data else ([], [])
    if data and settings.kind != SEQ2SEQ and not is_of_this_world(dialogues):
        raise LusterError(
            f"{data} is not about MultiWOZ's domains, so only --kind {SEQ2SEQ} can learn from it."
        )
    if (
        data
        and settings.emotion
        and not any(exchange.turn.emotion for d in dialogues for exchange in d.exchanges)
    ):
        raise LusterError(f"{data} has no emotion labels to learn from. Train without them: --no-emotion.")
    corpus = {"dialogues": len(dialogues), "sha256": sha256(repr(dialogues).encode()).hexdigest()[:12]}
    # The limits may change on resuming, so that a run can be cut short or extended.
    identity = {key: value for key, value in asdict(settings).items() if key not in ("minutes", "epochs")}
    run = Run(
        name,
        identity | {"corpus": corpus, "parent": parent and parent.id, "feedback": labels is not None},
        accelerator,
    )
    checkpoint = None
    with ExitStack() as cleanup:
        cleanup.callback(lambda: run.close(finished=checkpoint is not None))
        kept, corrections = {}, list[Dialogue]()
        if labels is not None:
            # A run resumes on the corrections that it began with.
            labels = restricted(labels, saved["kept"]["labels"]["ids"]) if (saved := run.resume()) else labels
            kept, corrections = {"labels": label_record(labels)}, _teachable(labels)
        backbone, revision = (parent.backbone, parent.revision) if parent else (settings.backbone, None)
        backbone = str(Path(backbone).resolve()) if Path(backbone).is_dir() else backbone
        model, vocabulary = _adapted(backbone, revision, settings, parent, accelerator.device)
        held_out = held_out[: settings.validation_dialogues]
        if settings.kind == SEQ2SEQ:
            network = Seq2Seq(model, vocabulary, settings.history_tokens)
            course: Course = Replies(network, dialogues, held_out, settings.seed)
        else:
            curriculum = Curriculum(
                dialogues,
                load_venues(),
                vocabulary,
                Steps(settings.kind, settings.emotion),
                settings.paper_mode,
                settings.scripted_share,
                settings.reply_share,
                context_length(model),
                settings.seed,
                corrections,
            )
            course = turns = _Turns(model, curriculum, held_out, settings.tracking_weight)
        results = _fit(model, course, settings, run, accelerator, kept)
        if accelerator.is_main_process:
            used, policy = asdict(settings) | {"backbone": backbone}, None
            if settings.kind == "modular":
                run.activity("Training the policy")
                policy, results["policy"] = imitate(curriculum, settings.policy_dialogues, turns.checks)

            def write_weights(folder: Path) -> None:
                save_adapter(model, folder)
                if policy:
                    policy.save(folder)

            checkpoint = register(
                name,
                write_weights,
                backbone=backbone,
                revision=revision_of(backbone, revision),
                emotional=settings.emotion,
                training={"method": "supervised", "corpus": corpus, "settings": used, **results},
                parent=parent,
                stacked=settings.stack,
                kind=settings.kind,
            )
    return checkpoint


def _teachable(labels: Snapshot) -> list[Dialogue]:
    if not (dialogues := corrected_dialogues(labels)):
        raise LusterError(
            "No correction can be learned from: each is of a reply that has no domain or state."
        )
    replies = sum(dialogue.exchanges[-1].turn.actions is not None for dialogue in dialogues)
    click.echo(f"Corrected turns: {len(dialogues):,}, of which {replies:,} teach a reply too.", err=True)
    return dialogues


def _adapted(
    backbone: str, revision: str | None, settings: Settings, parent: Checkpoint | None, device: torch.device
) -> tuple[PeftModel, Vocabulary]:
    seq2seq = settings.kind == SEQ2SEQ
    model, vocabulary = (
        load_merged(parent) if parent and settings.stack else load_backbone(backbone, revision, seq2seq)
    )
    model = placed(model, device)
    torch.manual_seed(settings.seed)  # every process starts from the same adapter
    if parent and not settings.stack:
        parent.verify()
        return PeftModel.from_pretrained(model, parent.folder, is_trainable=True), vocabulary
    lora = LoraConfig(
        r=settings.rank,
        lora_alpha=settings.alpha,
        lora_dropout=settings.dropout,
        target_modules=settings.modules if settings.modules == "all-linear" else settings.modules.split(","),
        task_type="SEQ_2_SEQ_LM" if seq2seq else "CAUSAL_LM",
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
    room = torch.cuda.get_device_properties(device).total_memory // 2 if device.type == "cuda" else _CPU_ROOM
    most_tokens = room // per_token
    group: list[Example] = []
    for example in (piece for whole in examples for piece in pieces(whole, most_tokens)):
        if group and sum(e.tree.size for e in group) + example.tree.size > most_tokens:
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
    course: Course,
    settings: Settings,
    run: Run,
    accelerator: Accelerator,
    kept: dict[str, Any],
) -> dict[str, Any]:
    """Returns the record of the training. `kept` is part of it, and of every save."""
    parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimizer = torch.optim.AdamW(parameters, betas=(0.9, 0.98), weight_decay=0.01, fused=True)
    seen, seconds, curve = 0, 0.0, []
    if saved := run.resume():
        set_peft_model_state_dict(model, saved["adapter"])
        optimizer.load_state_dict(saved["optimizer"])
        seen, seconds, curve = saved["seen"], saved["seconds"], saved["curve"]

    def done() -> float:
        by_time = seconds / (60 * settings.minutes) if settings.minutes else 0.0
        return max(seen / (settings.epochs * course.epoch_length), by_time)

    def save() -> None:
        adapter = get_peft_model_state_dict(model, save_embedding_layers=False)
        run.save(
            {
                "adapter": adapter,
                "optimizer": optimizer.state_dict(),
                "seen": seen,
                "seconds": seconds,
                "curve": curve,
                "kept": kept,
            }
        )

    model.train()
    per_step = settings.batch_size * accelerator.num_processes
    batches, saved_at = course.batches(seen, settings.batch_size, accelerator), seconds
    layout = "{desc} {percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}"
    quiet = not accelerator.is_main_process
    with tqdm(
        desc=run.name, total=1, initial=min(done(), 1), bar_format=layout, disable=quiet, mininterval=5
    ) as bar:
        try:
            while (share := done()) < 1:
                began = run.clock()
                rate = min(1, (share + _WARM_UP / 20) / _WARM_UP) * min(
                    1, math.sqrt(1 - share), 3 * (1 - share)
                )
                optimizer.param_groups[0]["lr"] = settings.learning_rate * rate
                loss = course.learn(next(batches))
                average_gradients(accelerator, parameters)
                torch.nn.utils.clip_grad_norm_(parameters, 1.0)
                optimizer.step()
                optimizer.zero_grad()
                seen += per_step
                # The processes share one clock, so that they stop at the same step.
                took = torch.tensor(run.clock() - began, device=accelerator.device)
                seconds += accelerator.reduce(took, "mean").item()
                bar.set_postfix(dialogues=seen, loss=f"{loss:.3f}", refresh=False)
                bar.update(min(done(), 1) - bar.n)
                run.report(step := seen // per_step, done(), {"loss": loss.item()})
                if (
                    not quiet
                    and int(min(done(), 1) * _VALIDATIONS) > int(share * _VALIDATIONS)
                    and (figures := course.validate())
                ):
                    run.report(step, done(), {f"validation_{key}": figures[key] for key in figures})
                    curve.append({"dialogues": seen, **figures})
                    bar.write(f"validation: {curve[-1]}", file=bar.fp)
                if seconds - saved_at > _SAVE_SECONDS:
                    save()
                    saved_at = seconds
        except KeyboardInterrupt:
            save()
            bar.write("Saved. Repeat the command to resume.", file=bar.fp)
            raise
    save()  # a policy may be still to train
    epochs = round(seen / course.epoch_length, 2)
    device = torch.cuda.get_device_name() if accelerator.device.type == "cuda" else accelerator.device.type
    return kept | {
        "dialogues_seen": seen,
        "epochs": epochs,
        "minutes": round(seconds / 60, 1),
        "device": device,
        "validation": curve,
    }
