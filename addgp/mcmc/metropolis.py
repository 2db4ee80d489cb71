"""The accept rule that every sampler in the package shares, and a slice sampler."""

import math
from collections.abc import Callable

import numpy as np


def accept(log_ratio: float, rng: np.random.Generator) -> bool:
    """Accept with probability min(1, exp(log_ratio)). A NaN ratio is refused."""
    return bool(log_ratio > -rng.standard_exponential())


def slice_draw(
    log_density: Callable[[float], float], value: float, limits: tuple[float, float], rng: np.random.Generator
) -> float:
    """One slice-sampling update of a positive parameter within `limits`. The density is that of its logarithm."""
    if limits[0] == limits[1]:
        return limits[0]
    level = log_density(value) - rng.standard_exponential()
    low, here, high = math.log(limits[0]), math.log(value), math.log(limits[1])
    while high - low > 1e-12:
        trial = rng.uniform(low, high)
        if log_density(math.exp(trial)) > level:
            return math.exp(trial)
        low, high = (trial, high) if trial < here else (low, trial)
    return value
