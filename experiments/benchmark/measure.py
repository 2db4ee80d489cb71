"""One method on one problem, in a process of its own."""

import os
import resource
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from joblib.externals.loky import get_reusable_executor
from scipy import special

from experiments.benchmark.methods import METHODS
from experiments.benchmark.problems import Split


def measure(load: Callable[[int], Split], method: str, seed: int) -> dict[str, float]:
    """Seconds cover fitting and predicting, with any compilation, but not imports. Memory is the process's peak."""
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        return pool.submit(_measure, load, method, seed).result()


def _measure(load: Callable[[int], Split], method: str, seed: int) -> dict[str, float]:
    if "jobs" not in method:
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    warnings.simplefilter("ignore")
    try:
        run = METHODS[method]()
    except ModuleNotFoundError as error:
        raise SystemExit(
            f'{method} needs {error.name}. Install the peers: pip install ".[benchmark,botorch]"'
        ) from error
    split = load(seed)
    start, cpu_start = time.perf_counter(), time.process_time()
    mean, details = run(split, seed)
    result = {"rmse": float(np.sqrt(np.mean((mean - split.target) ** 2))), "seconds": time.perf_counter() - start}
    result["cpu_seconds"] = time.process_time() - cpu_start  # of this process alone
    result["gb"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    if np.isin(split.target, (0, 1)).all():
        result["log_density"] = float(
            np.mean(special.xlogy(split.target, mean) + special.xlogy(1 - split.target, 1 - mean))
        )
    if "jobs" in method:  # idle workers would keep this process alive for minutes
        get_reusable_executor().shutdown()
    return result | details()
