"""Which device and number type to use. `LUSTER_DEVICE` and `LUSTER_PRECISION=fp32` override the choice."""

import os

import torch
from torch.nn.attention import SDPBackend

# Not cuDNN's, which builds a new kernel for every shape.
ATTENTION_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


def best_device() -> torch.device:
    if named := os.environ.get("LUSTER_DEVICE"):
        return torch.device(named)
    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


def best_dtype(device: torch.device) -> torch.dtype:
    """bf16 where the hardware multiplies it natively; elsewhere it is many times slower than fp32."""
    if os.environ.get("LUSTER_PRECISION") == "fp32":
        return torch.float32
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32
