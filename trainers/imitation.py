"""A modular system's first policy: it imitates the actions and conduct of the supervised curriculum."""

from dataclasses import replace
from itertools import chain
from typing import Any

import torch
from torch.nn.functional import cross_entropy
from tqdm import tqdm, trange

from luster.model import turn_format
from luster.systems.modular.network import ActNetwork, Choice, as_choices, as_tensors
from luster.systems.modular.situation import as_read
from luster.types import Dialogue, LusterError
from trainers.contexts import contexts
from trainers.examples import Curriculum

_EPOCHS, _BATCH, _LEARNING_RATE = 12, 128, 4e-3
_READ_TOGETHER = 100  # dialogues


def imitate(
    curriculum: Curriculum, dialogues: int, held_out: list[Dialogue]
) -> tuple[ActNetwork, dict[str, Any]]:
    """The policy, and the record of its training. `held_out` dialogues are prepared."""
    dialogues = min(dialogues, curriculum.epoch_length)
    choices: list[Choice] = []
    for first in trange(
        0, dialogues, _READ_TOGETHER, desc="Reading for the policy", unit_scale=_READ_TOGETHER
    ):
        numbers = range(first, min(first + _READ_TOGETHER, dialogues))
        choices += _choices([curriculum.dialogue(number) for number in numbers], curriculum)
    if not choices:
        raise LusterError("The corpus has no dialogue acts for a policy to imitate.")
    inputs, allowed, taken = as_tensors(choices)
    torch.manual_seed(curriculum.seed)
    network = ActNetwork()
    batches = list(chain.from_iterable(torch.randperm(len(taken)).split(_BATCH) for _ in range(_EPOCHS)))
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, _LEARNING_RATE, total_steps=len(batches))
    for batch in tqdm(batches, "Training the policy", unit="step"):
        cross_entropy(network(inputs[batch], allowed[batch])[0], taken[batch]).backward()
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
    record: dict[str, Any] = {"dialogues_seen": dialogues, "choices": len(taken)}
    if checks := _choices(held_out, curriculum):
        inputs, allowed, taken = as_tensors(checks)
        right = network(inputs, allowed)[0].argmax(-1) == taken
        record["validation_accuracy"] = round(right.float().mean().item(), 4)
    return network, record


def _choices(dialogues: list[Dialogue], curriculum: Curriculum) -> list[Choice]:
    """The labelled state and emotion stand in for the tracker's. The acts are read, as they will be."""
    taught = [(asked, turn) for each in dialogues for asked, turn in contexts(each.exchanges) if turn.actions]
    conversations, turns = [conversation for conversation, _ in taught], [turn for _, turn in taught]
    situations = as_read(conversations, [replace(turn, actions=None) for turn in turns], curriculum.steps)
    answered = (turn_format.taught_decisions(turn, curriculum.steps, curriculum.paper_mode) for turn in turns)
    return list(chain.from_iterable(map(as_choices, situations, answered)))
