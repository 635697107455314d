"""LUSTER as a Policy: a fresh LoRA adapter on top of a checkpoint, sampled through the engine."""

import copy
import math
import random
import re
from collections.abc import Callable, Sequence
from concurrent.futures import Future, as_completed
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from peft import LoraConfig, get_peft_model
from peft.helpers import disable_input_dtype_casting
from torch import Tensor, nn
from transformers import PreTrainedModel
from transformers.pytorch_utils import Conv1D

from luster.model import turn_format
from luster.model.backbone import for_engine, load_merged, placed, save_adapter
from luster.model.checkpoints import Checkpoint, register_child
from luster.model.engine import Engine
from luster.model.lean import Memo
from luster.model.packed import Branch, Tree, branch_states
from luster.model.scoring import score_decisions
from luster.model.script import Ask, Job, Script, Transcript
from luster.systems.luster import finish, read_context
from luster.systems.policy import Group, Sample, Scores
from luster.types import GREEDY, Conversation, LusterError, Sampling, Turn
from luster.world.venues import load_venues

Trace = Transcript[Turn]  # a sample's begins with the tokens of the group's tracking
_TRACKED = ("domain", "state")


class CausalPolicy:
    """Its Turns hold the active domain's state only, which is all that a reply depends on."""

    def __init__(
        self, parent: Checkpoint, device: torch.device, rank: int, layer_share: float, context_tokens: int
    ) -> None:
        self.venues, self.steps, self.context_tokens = load_venues(), parent.steps, context_tokens
        self._parent = parent
        model, self.vocabulary = load_merged(parent)
        self.width: int = model.get_output_embeddings().in_features
        lora = top_lora(model, rank, layer_share)
        # Kept in fp32: the adapter moves a weight by less than a bf16 step, so it is added before rounding.
        layers = {name: model.get_submodule(name) for name in lora.target_modules}
        self._exact = {name: layer.weight.data.to(device) for name, layer in layers.items()}
        # The engine starts from the very numbers that serving does, and keeps its own copy of them.
        self.engine = Engine(copy.deepcopy(for_engine(model, device)), self.vocabulary)
        self._backbone = placed(model, device)
        self._in_engine: Tensor | None = None  # the adapter that the engine has
        self._memos: dict[tuple[tuple[int, ...], ...], Memo] = {}
        # Never in training mode: dropout would make the scores differ from what was sampled.
        self.model = get_peft_model(self._backbone, lora).eval()

    def sample(
        self, conversations: Sequence[Conversation], count: int, sampling: Sampling, seed: int
    ) -> list[Group[Trace]]:
        self._refresh_engine()
        tracking = {}
        for position, conversation in enumerate(conversations):
            if prefix := self._prefix(conversation):
                script = read_context(self.venues, conversation, self.steps, {}, sampling.paper_mode)
                tracking[self.engine.submit(Job(prefix, script))] = position
        replies = {}
        for job in as_completed(tracking):
            with suppress(LusterError):  # the model's context ran out
                read = job.result()
                script_of = partial(turn_format.reply, read.result, self.steps, sampling)
                replies[job] = self._submit(read.tokens, script_of, count, f"{seed} {tracking[job]}")
        groups = []
        for job in sorted(replies, key=tracking.__getitem__):
            with suppress(LusterError):
                conversation, traces = conversations[tracking[job]], [each.result() for each in replies[job]]
                samples = (self._sample(conversation, each, each.result, sampling) for each in traces)
                groups.append(Group(conversation, tuple(samples), job.result()))
        return groups

    def reread(
        self,
        conversations: Sequence[Conversation],
        count: int,
        temperature: float,
        paper_mode: bool,
        seed: int,
    ) -> list[Group[Trace]]:
        def script(conversation: Conversation) -> Script[Turn]:
            return _warmed(read_context(self.venues, conversation, self.steps, {}, paper_mode), temperature)

        self._refresh_engine()
        sampling = replace(GREEDY, repair=False, paper_mode=paper_mode)
        tries = [
            self._submit(self._prefix(each), partial(script, each), count, f"{seed} {position}")
            for position, each in enumerate(conversations)
        ]
        answering = []
        for conversation, jobs in zip(conversations, tries, strict=True):
            with suppress(LusterError):
                reads = [job.result() for job in jobs]
                if len({read.tokens for read in reads}) > 1:
                    replies = (
                        Job(r.tokens, turn_format.reply(r.result, self.steps, sampling)) for r in reads
                    )
                    answering.append((conversation, reads, [*map(self.engine.submit, replies)]))
        groups = []
        for conversation, reads, jobs in answering:
            with suppress(LusterError):
                samples = (
                    self._sample(conversation, _only(read, _TRACKED), job.result().result, sampling)
                    for read, job in zip(reads, jobs, strict=True)
                )
                groups.append(Group(conversation, tuple(samples), _only(reads[0], ["emotion"])))
        return groups

    def score(self, group: Group[Trace], start: bool = False) -> Scores:
        tracking, replies = group.shared, [sample.trace for sample in group.samples]
        branches, sources, length = [], [], 0
        for transcript in filter(lambda each: each.decisions, (tracking, *replies)):
            # A token is chosen from the state at the token before it.
            places = [decision.position - 1 for decision in transcript.decisions]
            branches.append(Branch(places[0], transcript.tokens[places[0] : places[-1] + 1]))
            sources += [length + place - places[0] for place in places]
            length += len(branches[-1].tokens)
        device, fast = self._backbone.device, self._backbone.dtype == torch.bfloat16
        with (
            self.model.disable_adapter() if start else nullcontext(),
            torch.autocast(device.type, torch.bfloat16) if fast else nullcontext(),
            disable_input_dtype_casting(self.model),
        ):
            memo = self._memos.setdefault(tuple(reply.tokens for reply in replies), {})
            states = branch_states(self.model, [Tree(replies[0].tokens, branches)], memo)
        states = states.index_select(0, torch.tensor(sources, device=device))
        tracked, features = states[: len(tracking.decisions)], states[len(tracking.decisions) :]
        chosen = score_decisions(self._backbone, self.vocabulary, features, replies)
        flat = features.new_zeros(0)
        if tracking.decisions:
            kept = score_decisions(self._backbone, self.vocabulary, tracked, [tracking])
            flat = torch.cat([distribution.flatten() for distribution in kept.distributions])
        entropies = features.new_zeros(0) if start else chosen.entropies()
        return Scores(chosen.log_probabilities, entropies, features, flat)

    def register(self, name: str, training: dict[str, Any]) -> Checkpoint:
        return register_child(name, partial(save_adapter, self.model), self._parent, training)

    def close(self) -> None:
        self.engine.close()

    @torch.no_grad()
    def _refresh_engine(self) -> None:
        def merged(name: str) -> Tensor:
            return self._exact[name] + self._backbone.get_submodule(name).get_delta_weight("default")

        self._memos.clear()
        # A refresh empties the engine's cache, which the turns of a dialogue share.
        adapter = nn.utils.parameters_to_vector(
            each for each in self.model.parameters() if each.requires_grad
        )
        if self._in_engine is None or not torch.equal(adapter, self._in_engine):
            self.engine.refresh({f"{name}.weight": merged(name) for name in self._exact})
            self._in_engine = adapter

    def _prefix(self, conversation: Conversation) -> tuple[int, ...]:
        """Empty if it is too long."""
        prefix = self.vocabulary.prefix(turn_format.history(conversation.messages))
        return prefix if len(prefix) <= min(self.context_tokens, self.engine.context_length) else ()

    def _submit(
        self, prefix: tuple[int, ...], script: Callable[[], Script[Turn]], count: int, seed: str
    ) -> list[Future[Trace]]:
        seeds = random.Random(seed)
        return [self.engine.submit(Job(prefix, script(), seeds.getrandbits(62))) for _ in range(count)]

    def _sample(
        self, conversation: Conversation, trace: Trace, turn: Turn, sampling: Sampling
    ) -> Sample[Trace]:
        return Sample(
            finish(self.venues, conversation, turn, sampling),
            torch.tensor([decision.log_probability for decision in trace.decisions]),
            torch.tensor([decision.step in ("act", *_TRACKED) for decision in trace.decisions]),
            trace,
        )


def _warmed(script: Script[Turn], temperature: float) -> Script[Turn]:
    """The script with its domain and state sampled. Free text turns to noise above a temperature of 1."""

    def warm(ask: Ask) -> Ask:
        heat = temperature if ask.options else min(temperature, 1.0)
        return replace(ask, temperature=heat) if ask.step in _TRACKED else ask

    try:
        form = next(script)
        while True:
            form = script.send((yield tuple(map(warm, form))))
    except StopIteration as finished:
        return finished.value


def _only(trace: Trace, steps: Sequence[str]) -> Trace:
    return replace(trace, decisions=tuple(each for each in trace.decisions if each.step in steps))


def top_lora(model: PreTrainedModel, rank: int, share: float) -> LoraConfig:
    """For the linear layers of the top blocks. No gradient goes below them, which saves most of its cost."""
    blocks = model.config.num_hidden_layers
    names = [
        name
        for name, layer in model.named_modules()
        if isinstance(layer, nn.Linear | Conv1D)
        and (block := re.search(r"\.(\d+)\.", name))
        and int(block[1]) >= blocks - math.ceil(share * blocks)
    ]
    return LoraConfig(
        r=rank,
        lora_alpha=2 * rank,
        target_modules=names,
        fan_in_fan_out=any(isinstance(layer, Conv1D) for layer in model.modules()),
        task_type="CAUSAL_LM",
    )
