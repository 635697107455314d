"""A resumable supervised run, from a corpus or corrections to a registered checkpoint."""

from dataclasses import asdict, replace
from hashlib import sha256
from pathlib import Path

import click
import torch
from peft import LoraConfig, PeftModel, get_peft_model

from feedback_db import Snapshot
from luster.corpus.labels import labels_of, lacking
from luster.corpus.reading import is_of_this_world, read_corpus
from luster.model.backbone import load_backbone, load_merged, placed, save_adapter
from luster.model.checkpoints import Checkpoint, register
from luster.model.downloads import revision_of
from luster.model.reference import context_length
from luster.model.seq2seq import Seq2Seq
from luster.model.steps import SEQ2SEQ, Steps
from luster.model.vocabulary import Vocabulary
from luster.types import Dialogue, LusterError
from luster.world.venues import load_venues
from trainers.corrections import corrected_dialogues
from trainers.examples import Curriculum
from trainers.fitting import Course, fit
from trainers.imitation import imitate
from trainers.replies import Replies
from trainers.rewards.selection import label_record, restricted
from trainers.runs import Run, start_accelerator
from trainers.sl_settings import ADAPTER_SHAPE, Settings
from trainers.turns import Turns


def train(
    data: Path | None,
    name: str,
    settings: Settings,
    parent: Checkpoint | None = None,
    labels: Snapshot | None = None,
    emotion_optional: bool = False,
) -> Checkpoint | None:
    """Train, or resume, the checkpoint `name`. Only the main process returns it."""
    accelerator = start_accelerator()
    dialogues, held_out = read_corpus(data, "train", "validation") if data else ([], [])
    if data and settings.kind != SEQ2SEQ:
        settings = _suited(settings, data, dialogues, emotion_optional)
    corpus = {"dialogues": len(dialogues), "sha256": sha256(repr(dialogues).encode()).hexdigest()[:12]}
    # The limits may change on resuming, so that a run can be cut short or extended.
    identity = {key: value for key, value in asdict(settings).items() if key not in ("minutes", "epochs")}
    identity |= {"corpus": corpus, "parent": parent and parent.id, "feedback": labels is not None}
    with Run(name, identity, accelerator) as run:
        kept, corrections = {}, list[Dialogue]()
        if labels is not None:
            # A run resumes on the corrections that it began with.
            labels = restricted(labels, saved["kept"]["labels"]["ids"]) if (saved := run.resume()) else labels
            kept, corrections = {"labels": label_record(labels)}, _teachable(labels)
        backbone, revision = (parent.backbone, parent.revision) if parent else (settings.backbone, None)
        backbone = str(Path(backbone).resolve()) if Path(backbone).is_dir() else backbone
        with run.activity("Loading"):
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
            course = turns = Turns(model, curriculum, held_out, settings.tracking_weight)
        results = fit(model, course, settings, run, accelerator, kept)
        if not accelerator.is_main_process:
            return None
        used, policy = asdict(settings) | {"backbone": backbone}, None
        if parent and not settings.stack:  # a continued adapter has its parent's shape
            used = {key: value for key, value in used.items() if key not in ADAPTER_SHAPE}
        if settings.kind == "modular":
            with run.activity("Training the policy"):
                policy, results["policy"] = imitate(curriculum, settings.policy_dialogues, turns.checks)

        def write_weights(folder: Path) -> None:
            save_adapter(model, folder)
            if policy:
                policy.save(folder)

        return register(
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


def _suited(settings: Settings, data: Path, dialogues: list[Dialogue], emotion_optional: bool) -> Settings:
    """The settings that a corpus's labels allow a causal model, or a refusal."""
    labels = labels_of(dialogues)
    if not is_of_this_world(dialogues):
        raise LusterError(f"{data} is not about MultiWOZ's domains, so only --kind {SEQ2SEQ} can learn it.")
    if settings.kind != "chitchat" and (missing := [e for e in ("states", "acts") if e not in labels]):
        raise LusterError(lacking(data, missing[0]))
    if settings.emotion and "emotions" not in labels:
        plain = "a system like luster-base, with no emotion or conduct step."
        if not emotion_optional:
            raise LusterError(f"{lacking(data, 'emotions')} Or give --no-emotion, to train {plain}")
        click.echo(f"{lacking(data, 'emotions')} This run trains {plain}", err=True)
        return replace(settings, emotion=False)
    if settings.emotion and "conducts" not in labels:
        click.echo(f"{lacking(data, 'conducts')} Its replies are taught as neutral.", err=True)
    return settings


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
