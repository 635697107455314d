"""LUSTER as a Policy: a fresh LoRA adapter on top of a checkpoint, sampled through the engine."""

import copy
import math
import random
import re
from collections.abc import Sequence
from concurrent.futures import Future, as_completed
from contextlib import nullcontext, suppress
from functools import partial
from typing import Any

import torch
from peft import LoraConfig, get_peft_model
from peft.helpers import disable_input_dtype_casting
from torch import Tensor, nn
from transformers import PreTrainedModel
from transformers.pytorch_utils import Conv1D

from luster.model import turn_format
from luster.model.backbone import load_merged, placed, save_adapter
from luster.model.checkpoints import Checkpoint, register
from luster.model.engine import Engine
from luster.model.packed import Branch, Tree, branch_states
from luster.model.scoring import score_decisions
from luster.model.script import Job, Transcript
from luster.systems.luster import finish, read_context
from luster.systems.policy import Group, Sample, Scores
from luster.types import Conversation, LusterError, Sampling, Turn
from luster.world.venues import load_venues

Trace = Transcript[Turn]  # a sample's begins with the tokens of the group's tracking


class CausalPolicy:
    """Its Turns hold the active domain's state only, which is all that a reply depends on."""

    def __init__(
        self, parent: Checkpoint, device: torch.device, rank: int, layer_share: float, context_tokens: int
    ) -> None:
        self.venues, self.steps, self.context_tokens = load_venues(), parent.steps, context_tokens
        self._parent = parent
        model, self.vocabulary = load_merged(parent)
        self.width: int = model.get_output_embeddings().in_features
        # Kept in fp32: the adapter moves a weight by less than a bf16 step, so it is added before rounding.
        self._exact = {name: layer.weight.data.to(device) for name, layer in _top_layers(model, layer_share)}
        self._backbone = placed(model, device)
        self.engine = Engine(copy.deepcopy(self._backbone), self.vocabulary)
        transposed = any(isinstance(layer, Conv1D) for layer in model.modules())
        lora = LoraConfig(
            r=rank,
            lora_alpha=2 * rank,
            target_modules=list(self._exact),
            fan_in_fan_out=transposed,
            task_type="CAUSAL_LM",
        )
        # Never in training mode: dropout would make the scores differ from what was sampled.
        self.model = get_peft_model(self._backbone, lora).eval()

    def sample(
        self, conversations: Sequence[Conversation], count: int, sampling: Sampling, seed: int
    ) -> list[Group[Trace]]:
        self._refresh_engine()
        tracking = {}
        for position, conversation in enumerate(conversations):
            prefix = self.vocabulary.prefix(turn_format.history(conversation.messages))
            if len(prefix) <= min(self.context_tokens, self.engine.context_length):
                script = read_context(self.venues, conversation, self.steps, {}, sampling.paper_mode)
                tracking[self.engine.submit(Job(prefix, script))] = position
        replies = {}
        for job in as_completed(tracking):
            with suppress(LusterError):  # the model's context ran out
                replies[job] = self._reply(job.result(), count, sampling, f"{seed} {tracking[job]}")
        groups = []
        for job in sorted(replies, key=tracking.__getitem__):
            with suppress(LusterError):
                conversation = conversations[tracking[job]]
                samples = (self._sample(conversation, reply.result(), sampling) for reply in replies[job])
                groups.append(Group(conversation, tuple(samples), job.result()))
        return groups

    def score(self, group: Group[Trace], start: bool = False) -> Scores:
        tracking, replies = group.shared, [sample.trace for sample in group.samples]
        branches, sources, length = [], [], 0
        for transcript in (tracking, *replies):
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
            states = branch_states(self.model, [Tree(replies[0].tokens, branches)])
        states = states.index_select(0, torch.tensor(sources, device=device))
        tracked, features = states[: len(tracking.decisions)], states[len(tracking.decisions) :]
        kept = score_decisions(self._backbone, self.vocabulary, tracked, [tracking])
        chosen = score_decisions(self._backbone, self.vocabulary, features, replies)
        flat = torch.cat([distribution.flatten() for distribution in kept.distributions])
        return Scores(chosen.log_probabilities, chosen.entropies(), features, flat)

    def register(self, name: str, training: dict[str, Any]) -> Checkpoint:
        parent = self._parent
        return register(
            name,
            partial(save_adapter, self.model),
            backbone=parent.backbone,
            revision=parent.revision,
            emotional=parent.emotional,
            training=training,
            parent=parent,
            stacked=True,
        )

    def close(self) -> None:
        self.engine.close()

    @torch.no_grad()
    def _refresh_engine(self) -> None:
        def merged(name: str) -> Tensor:
            return self._exact[name] + self._backbone.get_submodule(name).get_delta_weight("default")

        self.engine.refresh({f"{name}.weight": merged(name) for name in self._exact})

    def _reply(
        self, tracking: Transcript[Turn], count: int, sampling: Sampling, seed: str
    ) -> list[Future[Transcript[Turn]]]:
        scripts = (turn_format.reply(tracking.result, self.steps, sampling) for _ in range(count))
        seeds = random.Random(seed)
        return [self.engine.submit(Job(tracking.tokens, script, seeds.getrandbits(62))) for script in scripts]

    def _sample(self, conversation: Conversation, reply: Trace, sampling: Sampling) -> Sample[Trace]:
        return Sample(
            finish(self.venues, conversation, reply.result, sampling),
            torch.tensor([decision.log_probability for decision in reply.decisions]),
            torch.tensor([decision.step == "act" for decision in reply.decisions]),
            reply,
        )


def _top_layers(model: PreTrainedModel, share: float) -> list[tuple[str, nn.Module]]:
    """The linear layers of the top blocks. No gradient goes below them, which saves most of its cost."""
    blocks = model.config.num_hidden_layers
    return [
        (name, layer)
        for name, layer in model.named_modules()
        if isinstance(layer, nn.Linear | Conv1D)
        and (block := re.search(r"\.(\d+)\.", name))
        and int(block[1]) >= blocks - math.ceil(share * blocks)
    ]
