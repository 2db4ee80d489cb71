"""Large matrices, and whether there is room for them."""

import math

import numpy as np
import psutil
import torch
from torch import Tensor

LARGE_CELLS = 2**15


def empty(like: Tensor, *shape: int, dtype: torch.dtype | None = None) -> Tensor:
    """An uninitialised tensor on the device of `like`, and by default of its type.

    glibc cannot reuse a freed block for torch's aligned allocations, so a loop over n × n matrices would
    grow by gigabytes. NumPy's blocks are reused. They are aligned here, since BLAS's rounding depends on it.
    """
    cells, dtype = math.prod(shape), dtype or like.dtype
    if cells < LARGE_CELLS or not like.is_cpu:
        return like.new_empty(shape, dtype=dtype)
    block = np.empty(cells * dtype.itemsize + 64, dtype=np.uint8)
    start = -block.ctypes.data % 64
    return torch.from_numpy(block[start : start + cells * dtype.itemsize]).view(dtype).view(shape)


def stack_rows(pieces: list[Tensor]) -> Tensor:
    return torch.cat(pieces, out=empty(pieces[0], sum(map(len, pieces)), pieces[0].shape[1]))


def require_memory(needed: float, job: str, remedy: str) -> None:
    """Refuse a job that needs more bytes than this process may use."""
    if needed > (limit := _memory_limit()):
        raise ValueError(
            f"{job} needs about {needed / 1e9:,.1f} GB of memory, and {limit / 1e9:,.1f} GB is available. {remedy}"
        )


def _memory_limit() -> float:
    available = psutil.virtual_memory().available
    if hasattr(psutil, "RLIMIT_AS"):
        process = psutil.Process()
        ceiling, _ = process.rlimit(psutil.RLIMIT_AS)
        if ceiling != psutil.RLIM_INFINITY:
            return min(available, max(0, ceiling - process.memory_info().vms))
    return available
