"""The Policy for each kind of checkpoint."""

from pkgutil import resolve_name
from typing import Any

import torch

from luster.model.checkpoints import Checkpoint
from luster.systems.policy import Policy
from luster.types import LusterError
from trainers.rl_settings import Settings

POLICIES = {
    "luster": "luster.systems.policy_causal:CausalPolicy",
    "delex": "luster.systems.policy_causal:CausalPolicy",
    "modular": "luster.systems.modular.policy:ActPolicy",
    "seq2seq": "luster.systems.policy_seq2seq:Seq2SeqPolicy",
}


def open_policy(parent: Checkpoint, settings: Settings, device: torch.device) -> Policy[Any]:
    if parent.kind not in POLICIES:
        raise LusterError(f"{parent.name} is a {parent.kind} system, which PPO cannot train.")
    torch.manual_seed(settings.seed)  # every process starts from the same adapter
    sizes = settings.rank, settings.layer_share, settings.context_tokens
    return resolve_name(POLICIES[parent.kind])(parent, device, *sizes)
