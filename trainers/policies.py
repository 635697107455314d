"""The Policy for each kind of checkpoint."""

from pkgutil import resolve_name
from typing import Any

import torch

from luster.model.checkpoints import Checkpoint
from luster.systems.policy import Policy
from trainers.rl_settings import Settings

POLICIES = {
    "causal": "luster.systems.policy_causal:CausalPolicy",
}


def open_policy(parent: Checkpoint, settings: Settings, device: torch.device) -> Policy[Any]:
    torch.manual_seed(settings.seed)  # every process starts from the same adapter
    sizes = settings.rank, settings.layer_share, settings.context_tokens
    return resolve_name(POLICIES["causal"])(parent, device, *sizes)
