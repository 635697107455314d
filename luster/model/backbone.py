"""Loading a language model and its adapters, and saving an adapter."""

import copy
import json
from pathlib import Path
from typing import TYPE_CHECKING

import torch
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM, AutoModelForSeq2SeqLM, AutoTokenizer, PreTrainedModel
from transformers.utils import logging

from luster.model.checkpoints import WEIGHTS, Checkpoint
from luster.model.downloads import fetch_backbone
from luster.model.engine.network import suits_int8
from luster.model.hardware import best_device, best_dtype
from luster.model.steps import SEQ2SEQ
from luster.model.vocabulary import Vocabulary
from luster.types import LusterError

if TYPE_CHECKING:
    from peft import PeftModel

# transformers takes every T5's output layer to be tied, and warns each time that it finds Flan-T5's is not.
logging.get_logger("transformers.modeling_utils").addFilter(
    lambda note: "NOT tie them" not in note.getMessage()
)


def load_backbone(
    name: str, revision: str | None = None, seq2seq: bool = False
) -> tuple[PreTrainedModel, Vocabulary]:
    """The model in fp32 on the CPU, with no adapter."""
    folder = fetch_backbone(name, revision)
    logging.disable_progress_bar()
    loader, sort = (
        (AutoModelForSeq2SeqLM, "an encoder-decoder") if seq2seq else (AutoModelForCausalLM, "a causal")
    )
    try:
        # With T5's position bias, the fused attention kernel is the slower one on a CPU.
        attention = "eager" if seq2seq else None
        model = loader.from_pretrained(folder, dtype=torch.float32, attn_implementation=attention)
        return model.eval(), Vocabulary(AutoTokenizer.from_pretrained(folder))
    except (OSError, ValueError) as error:
        raise LusterError(f"{name} cannot be loaded as {sort} language model: {error}") from error


def load_merged(checkpoint: Checkpoint) -> tuple[PreTrainedModel, Vocabulary]:
    """The model in fp32 on the CPU, with the checkpoint's adapters added into its weights.

    They are merged before any rounding, because an RL adapter changes a weight by less than a bf16 step.
    """
    model, vocabulary = load_backbone(checkpoint.backbone, checkpoint.revision, checkpoint.kind == SEQ2SEQ)
    for layer in checkpoint.stack():
        layer.verify()
        _merge(model, layer.folder)
    return model, vocabulary


def placed(model: PreTrainedModel, device: torch.device | None = None) -> PreTrainedModel:
    """The model on the best device, in the best type. Buffers such as rotary frequencies stay exact."""
    device = device or best_device()
    dtype = best_dtype(device)
    for parameter in model.parameters():
        parameter.data = parameter.data.to(dtype)
    return model.to(device)


def for_engine(model: PreTrainedModel, device: torch.device | None = None) -> PreTrainedModel:
    """As `placed`, but left exact if the engine will round it to 8 bits, so that it is rounded only once."""
    device = device or best_device()
    return model if device.type == "cpu" and suits_int8(model) else placed(model, device)


@torch.no_grad()
def _merge(model: PreTrainedModel, folder: Path) -> None:
    # One product a matrix: peft would do the same, but takes seconds to import before the first reply.
    config = json.loads((folder / "adapter_config.json").read_bytes())
    scale = config["lora_alpha"] / config["r"]
    factors = load_file(folder / WEIGHTS)
    for key, down in factors.items():
        if key.endswith(".lora_A.weight"):
            module = model.get_submodule(key.removeprefix("base_model.model.").removesuffix(".lora_A.weight"))
            change = scale * factors[key.replace("lora_A", "lora_B")].float() @ down.float()
            # GPT-2's layers keep their weights transposed.
            module.weight += change if isinstance(module, torch.nn.Linear) else change.T


def save_adapter(model: "PeftModel", folder: Path, dtype: torch.dtype = torch.bfloat16) -> None:
    """Write a peft model's adapter in peft's own format."""
    from peft import get_peft_model_state_dict

    factors = get_peft_model_state_dict(model, save_embedding_layers=False)
    save_file(
        {key: factor.to("cpu", dtype).contiguous() for key, factor in factors.items()}, folder / WEIGHTS
    )
    config = copy.copy(model.peft_config["default"])
    config.base_model_name_or_path = None  # a path on this machine; checkpoint.json names the backbone
    config.save_pretrained(folder)
