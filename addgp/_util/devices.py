"""The torch device that a user names, and where a GPU needs other handling than a CPU."""

from typing import Any

import torch
from torch import Tensor

LONGER_PIECES = 32


def device_name(device: Any) -> str:
    """Of a device that works here. As in torch, a number is that of an accelerator."""
    try:
        chosen = int(device) if str(device).isdecimal() else device
        probe = torch.zeros(1, dtype=torch.float64, device=chosen)
        probe.item()
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        raise ValueError(f'device={device!r} cannot do float64 work here ({error}). Use device="cpu".') from error
    return str(probe.device)


def piece_length(like: Tensor, on_cpu: int) -> int:
    """Work is cut into pieces that suit a CPU's cache. A GPU pays for each call, and gets longer ones."""
    return on_cpu if like.is_cpu else LONGER_PIECES * on_cpu


def rounds_products(like: Tensor) -> bool:
    """Whether the program has let a GPU multiply float32 matrices with ten bits, as deep learning often does."""
    return like.is_cuda and torch.backends.cuda.matmul.fp32_precision == "tf32"
