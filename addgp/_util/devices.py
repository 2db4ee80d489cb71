"""The torch device that a user names."""

from typing import Any

import torch


def device_name(device: Any) -> str:
    """Of a device that works here. As in torch, a number is that of an accelerator."""
    try:
        chosen = int(device) if str(device).isdecimal() else device
        probe = torch.zeros(1, dtype=torch.float64, device=chosen)
        probe.item()
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        raise ValueError(f'device={device!r} cannot do float64 work here ({error}). Use device="cpu".') from error
    return str(probe.device)
