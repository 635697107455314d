"""The training rows: supervised dialogues a second, and PPO samples a second."""

import os
import random
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, closing, redirect_stdout
from functools import partial
from io import StringIO
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import torch
from peft import LoraConfig, PeftModel, get_peft_model
from torch.nn.functional import cross_entropy
from torch.nn.utils.rnn import pad_sequence
from transformers import PreTrainedModel

from benchmarks.bench import Bench, Figure, timed
from benchmarks.turns import conversations
from luster.baseline.generate import Generate
from luster.corpus.lessons import prepare
from luster.model import turn_format
from luster.model.backbone import load_merged, placed
from luster.model.reference import context_length
from luster.model.script import Job, Transcript
from luster.model.steps import Steps
from luster.model.vocabulary import Vocabulary
from luster.systems.luster import read_context
from luster.systems.policy_causal import CausalPolicy
from luster.types import EXPLORING, Conversation, Turn
from luster.world.venues import load_venues
from trainers import rl_settings, sl_settings
from trainers.examples import Example, render
from trainers.turns import accumulate_gradients

# On a CPU, and on a GPU.
DIALOGUES = (4, 256)
SUPERVISED_BATCH = (sl_settings.Settings.batch_size, 32)
SFT_BATCHES = ((1, 4), (32, 64))  # the faster is reported
CONTEXTS = (8, 64)
FORWARD_BATCH = (6, 64)

GAP_CONTEXTS = 4
PPO = rl_settings.Settings()
IGNORED = -100


def supervised(bench: Bench) -> Iterator[Figure]:
    """Forward, backward and update, for the same targets with the same adapter. No weights are kept."""
    gpu = bench.device.type != "cpu"
    model, vocabulary = load_merged(bench.checkpoint)
    settings = sl_settings.Settings()
    lora = LoraConfig(
        r=settings.rank, lora_alpha=settings.alpha, target_modules=settings.modules, task_type="CAUSAL_LM"
    )
    longest, model = context_length(model), get_peft_model(placed(model), lora)
    count, size = bench.scaled(DIALOGUES[gpu]), SUPERVISED_BATCH[gpu]
    examples = [
        render(prepare(load_venues(), dialogue), vocabulary, bench.checkpoint.steps, False, longest)
        for dialogue in bench.dialogues[: count + 1]
    ]
    warm_up, examples = examples[:1], examples[1:]
    _train(model, warm_up, size)
    ours, _ = timed(partial(_train, model, examples, size))
    rows = [row for example in examples for row in _rows(example)]
    _sft_seconds(model, vocabulary, list(_rows(warm_up[0]))[:1], 1)
    theirs, batch = min((_sft_seconds(model, vocabulary, rows, each), each) for each in SFT_BATCHES[gpu])
    tokens = sum(example.tree.size for example in examples), sum(len(row["input_ids"]) for row in rows)
    yield Figure(
        "Supervised training",
        len(examples) / ours,
        "dialogues/s",
        f"trl's SFTTrainer, a row per turn, batches of {batch} by length",
        len(examples) / theirs,
        must=2.5,
        aim=4,
        note=f"{len(examples)} dialogues, as {tokens[0]:,} and {tokens[1]:,} tokens",
    )


def _train(model: PeftModel, examples: Sequence[Example], size: int) -> None:
    parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimizer = torch.optim.AdamW(parameters, 1e-5, fused=True)
    model.train()
    for start in range(0, len(examples), size):
        accumulate_gradients(model, examples[start : start + size])
        torch.nn.utils.clip_grad_norm_(parameters, 1.0)
        optimizer.step()
        optimizer.zero_grad()


def _rows(example: Example) -> Iterator[dict[str, list[int]]]:
    """Each turn with a history of its own, and labels on the same tokens as in the tree."""
    offset = 0
    for turn, (fork, tokens) in enumerate(example.tree.branches):
        wanted = {
            fork + each.source - offset + 1: each.token for each in example.targets if each.turn == turn
        }
        row = [*example.tree.trunk[:fork], *tokens, wanted[fork + len(tokens)]]
        yield {"input_ids": row, "labels": [wanted.get(place, IGNORED) for place in range(len(row))]}
        offset += len(tokens)


def _sft_seconds(model: PeftModel, vocabulary: Vocabulary, rows: list[Any], size: int) -> float:
    """The training loop alone, without its preparation of the data."""
    from datasets import Dataset, disable_progress_bars
    from trl import SFTConfig, SFTTrainer

    disable_progress_bars()
    with TemporaryDirectory() as folder, redirect_stdout(StringIO()):
        config = SFTConfig(
            folder,
            num_train_epochs=1,
            learning_rate=1e-5,
            per_device_train_batch_size=size,
            train_sampling_strategy="group_by_length",
            gradient_checkpointing=False,
            bf16=model.dtype == torch.bfloat16,
            use_cpu=model.device.type == "cpu",
            max_length=None,
            save_strategy="no",
            report_to="none",
            disable_tqdm=True,
        )
        trainer = SFTTrainer(
            model, config, train_dataset=Dataset.from_list(rows), processing_class=vocabulary.tokenizer
        )
        return timed(trainer.train)[0]


def ppo_samples(bench: Bench) -> Iterator[Figure]:
    """From a context to six answers and the log-probabilities of their choices, with no backward pass."""
    gpu = bench.device.type != "cpu"
    chosen, warm_up = _contexts(bench, CONTEXTS[gpu]), [Conversation().with_user("Hello")]

    @torch.no_grad()
    def through_policy(contexts: Sequence[Conversation]) -> list[Transcript[Turn]]:
        groups = policy.sample(contexts, PPO.samples, EXPLORING, bench.seed)
        for group in groups:
            policy.score(group)
        return [sample.trace for group in groups for sample in group.samples]

    with _policy(bench) as policy:
        through_policy(warm_up)
        ours, our_samples = timed(partial(through_policy, chosen))
    model, vocabulary = load_merged(bench.checkpoint)
    plainly = partial(_sample_plainly, placed(model), vocabulary, bench.checkpoint.steps)
    torch.manual_seed(bench.seed)
    plainly(warm_up, 2, FORWARD_BATCH[gpu])
    theirs, their_samples = timed(partial(plainly, chosen, PPO.samples, FORWARD_BATCH[gpu]))
    choices = [sum(len(each.decisions) for each in side) / len(side) for side in (our_samples, their_samples)]
    yield Figure(
        f"PPO samples, {PPO.samples} for each of {len(chosen)} contexts",
        len(our_samples) / ours,
        "samples/s",
        "batched generate per step, then a full forward pass per sample",
        len(their_samples) / theirs,
        must=2.5,
        aim=5,
        note=f"{choices[0]:.1f} and {choices[1]:.1f} choices a sample",
    )


@torch.no_grad()
def _sample_plainly(
    model: PreTrainedModel,
    vocabulary: Vocabulary,
    steps: Steps,
    contexts: Sequence[Conversation],
    count: int,
    forward_batch: int,
) -> list[Transcript[Turn]]:
    """It too tracks each context once, and it takes logits only where a token was chosen."""
    generate = Generate(model, vocabulary, batch_size=count * len(contexts))
    tracked = generate(
        [
            Job(
                vocabulary.prefix(turn_format.history(context.messages)),
                read_context(load_venues(), context, steps, {}),
            )
            for context in contexts
        ]
    )
    samples = generate(
        [Job(each.tokens, turn_format.reply(each.result, steps, EXPLORING)) for each in tracked * count]
    )
    samples.sort(key=lambda sample: len(sample.tokens))
    for start in range(0, len(samples), forward_batch):
        batch = samples[start : start + forward_batch]
        rows = pad_sequence([torch.tensor(each.tokens) for each in batch], batch_first=True).to(model.device)
        states = model.base_model(input_ids=rows, use_cache=False).last_hidden_state
        chosen = [(row, decision.position) for row, each in enumerate(batch) for decision in each.decisions]
        row, position = torch.tensor(chosen, device=model.device).T
        logits = model.get_output_embeddings()(states[row, position - 1])
        cross_entropy(logits.float(), rows[row, position], reduction="none")
    return samples


def log_probability_gap(bench: Bench) -> Iterator[Figure]:
    """How far the trainer's log-probabilities are from those recorded while sampling, in fp32."""
    with patch.dict(os.environ, LUSTER_PRECISION="fp32"), _policy(bench) as policy, torch.no_grad():
        groups = policy.sample(_contexts(bench, GAP_CONTEXTS), PPO.samples, EXPLORING, bench.seed)
        scored = torch.cat([policy.score(group).log_probabilities.cpu() for group in groups])
        gaps = (scored - torch.cat([s.log_probabilities for group in groups for s in group.samples])).abs()
        note = f"sampled in {policy.engine.number_type}; mean {gaps.mean():.1e} over {len(gaps):,} choices"
    yield Figure("Largest gap in log-probability", gaps.max().item(), "nats", "the limit", 1e-3, 1, note=note)


def _policy(bench: Bench) -> AbstractContextManager[CausalPolicy]:
    return closing(
        CausalPolicy(bench.checkpoint, bench.device, PPO.rank, PPO.layer_share, PPO.context_tokens)
    )


def _contexts(bench: Bench, count: int) -> list[Conversation]:
    generator, dialogues = random.Random(bench.seed), bench.dialogues[: bench.scaled(count)]
    return [generator.choice(list(conversations(dialogue.exchanges))) for dialogue in dialogues]
