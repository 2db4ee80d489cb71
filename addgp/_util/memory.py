"""Large matrices, and whether there is room for them."""

import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

import numpy as np
import psutil
import torch
from torch import Tensor

LARGE_CELLS, CHECKED_BYTES = 2**15, 2**25
OWN_GROUPS, GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# By the name of the hierarchy, which version 2 lacks: the files with the limit and the use, and the counters' prefix.
GROUP_FILES = {
    "": ("memory.max", "memory.current", ""),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
}


def empty(like: Tensor, *shape: int, dtype: torch.dtype | None = None) -> Tensor:
    """An uninitialised tensor on the device of `like`, and by default of its type.

    glibc cannot reuse a freed block for torch's aligned allocations, so a loop over n × n matrices would
    grow by gigabytes. NumPy's blocks are reused. They are aligned here, since BLAS's rounding depends on it.
    """
    cells, dtype = math.prod(shape), dtype or like.dtype
    if cells < LARGE_CELLS or not like.is_cpu:
        return like.new_empty(shape, dtype=dtype)
    if cells * dtype.itemsize > CHECKED_BYTES:  # how many a fit will need is not known in advance
        require_memory(2 * cells * dtype.itemsize, "The next matrix", "Use fewer rows or jobs, or a smaller K0.")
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
    available = min([psutil.virtual_memory().available, *_room_in_groups()])
    if hasattr(psutil, "RLIMIT_AS"):
        process = psutil.Process()
        ceiling, _ = process.rlimit(psutil.RLIMIT_AS)
        if ceiling != psutil.RLIM_INFINITY:
            return min(available, max(0, ceiling - process.memory_info().vms))
    return available


def _room_in_groups() -> Iterator[int]:
    """What each control group above this process has left, as in a container or a cluster's job. psutil ignores them.

    A container may see its own group as the root, under a path that does not exist there.
    """
    for line in OWN_GROUPS.read_text().splitlines() if OWN_GROUPS.exists() else ():
        _, controllers, own = line.split(":", 2)
        for name in GROUP_FILES.keys() & controllers.split(","):
            (limit, used, prefix), path = GROUP_FILES[name], PurePosixPath(own.lstrip("/"))
            for folder in (GROUPS / name / each for each in (path, *path.parents)):
                with suppress(OSError, ValueError):  # there is no such group here, or its limit is "max"
                    room = int((folder / limit).read_text()) - int((folder / used).read_text())
                    counters = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                    cached = sum(int(counters.get(f"{prefix}{state}_file", 0)) for state in ("active", "inactive"))
                    yield max(0, room + cached)
