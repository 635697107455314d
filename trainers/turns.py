"""The supervised course of a causal model: the steps of the turn format (the paper's Eq. 12).

Unlike the paper's, the loss covers only the tokens that the model must predict, and a dialogue's turns
share one copy of its history, which is the same objective in about half the tokens.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import torch
from accelerate import Accelerator
from peft import PeftModel
from peft.helpers import disable_input_dtype_casting
from torch import Tensor
from torch.nn.functional import cross_entropy

from luster.corpus.lessons import prepare
from luster.model.packed import branch_states
from luster.types import Dialogue
from trainers.examples import STEPS, Curriculum, Example, pieces

_CPU_ROOM = 3 * 2**29  # bytes for a pass's activations
_TRACKING = ("emotion", "domain", "state")


class Turns:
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


def _passes(examples: Sequence[Example], model: PeftModel) -> Iterator[list[Example]]:
    """Examples in groups whose activations fit in memory."""
    # About 70 bytes are kept for each token, layer and unit of width; a GPU gives them half its memory.
    per_token = 70 * model.config.num_hidden_layers * model.config.hidden_size
    device = model.device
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
    for group in _passes(examples, model):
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
    for number, group in enumerate(_passes(examples, model)):
        logits, table = _logits(model, group)
        losses.append(cross_entropy(logits.float(), table[:, 1], reduction="none"))
        for (_, token, step, turn), best in zip(table.tolist(), logits.argmax(-1).tolist(), strict=True):
            right[STEPS[step]][number, turn] = right[STEPS[step]].get((number, turn), True) and token == best
    model.train()
    shares = {step: sum(right[step].values()) / len(right[step]) for step in _TRACKING if right[step]}
    return {
        key: round(value, 4) for key, value in {"loss": torch.cat(losses).mean().item(), **shares}.items()
    }
