"""A transcript's decisions, recomputed from hidden states under the masks and temperatures that made them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import linear, pad
from transformers import PretrainedConfig, PreTrainedModel

from luster.model.script import Transcript
from luster.model.vocabulary import Vocabulary

_ROW_MULTIPLE = 16  # the CPU's matrix library keeps a kernel for every shape that it meets


class Scored(NamedTuple):
    log_probabilities: Tensor  # [decisions]
    distributions: tuple[Tensor, Tensor]  # in logs: [options, their tokens] and [free text, vocabulary]
    order: Tensor  # for each decision, its row in those two together

    @torch.no_grad()
    def entropies(self) -> Tensor:
        rows = [-(each.exp() * each.clamp(min=-1e4)).sum(-1) for each in self.distributions]
        return torch.cat(rows)[self.order]


def score_decisions(
    model: PreTrainedModel, vocabulary: Vocabulary, states: Tensor, transcripts: Sequence[Transcript[Any]]
) -> Scored:
    """`states` has the last hidden state before each decision. A greedy one is scored at temperature 1."""
    device, head = states.device, model.get_output_embeddings()
    decisions = [decision for each in transcripts for decision in each.decisions]
    tokens = [each.tokens[decision.position] for each in transcripts for decision in each.decisions]
    temperatures = torch.tensor([[decision.temperature or 1.0] for decision in decisions], device=device)
    options = {row: decision.allowed for row, decision in enumerate(decisions) if decision.allowed}
    free = [row for row in range(len(decisions)) if row not in options]

    def index(values: Sequence[int]) -> Tensor:
        return torch.tensor(values, dtype=torch.long, device=device)

    def normalised(logits: Tensor, rows: Sequence[int], forbidden: Tensor) -> Tensor:
        scaled = _adjusted(model.config, logits.float()) / temperatures[index(rows)]
        return scaled.masked_fill_(forbidden, -torch.inf).log_softmax(-1)

    # An option needs the logits of a few tokens only, which are cheap enough to take in fp32.
    columns = sorted({token for allowed in options.values() for token in allowed})
    outside = [[token not in allowed for token in columns] for allowed in options.values()]
    bias = None if head.bias is None else head.bias[index(columns)].float()
    logits = linear(states[index([*options])].float(), head.weight[index(columns)].float(), bias)
    forbidden = torch.tensor(outside, dtype=torch.bool, device=device).view_as(logits)
    among_options = normalised(logits, [*options], forbidden)

    rows = pad(states[index(free)].to(head.weight.dtype), (0, 0, 0, -len(free) % _ROW_MULTIPLE))
    banned = torch.zeros(head.out_features, dtype=torch.bool, device=device)
    banned[index(vocabulary.banned)] = True
    among_all = normalised(head(rows)[: len(free)], free, banned)

    picks = index([columns.index(tokens[row]) for row in options]), index([tokens[row] for row in free])
    chosen = torch.cat([among_options.gather(1, picks[0][:, None]), among_all.gather(1, picks[1][:, None])])
    order = index([*options, *free]).argsort()
    return Scored(chosen[order, 0], (among_options, among_all), order)


def _adjusted(config: PretrainedConfig, logits: Tensor) -> Tensor:
    """What Cohere, Granite and Gemma models do to their logits after the output layer."""
    scale = (getattr(config, "logit_scale", None) or 1) / (getattr(config, "logits_scaling", None) or 1)
    if cap := getattr(config, "final_logit_softcapping", None):
        return cap * (logits * scale / cap).tanh()
    return logits if scale == 1 else logits * scale
