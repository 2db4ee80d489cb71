"""The one accept rule, shared by every sampler in the package."""

import numpy as np


def accept(log_ratio: float, rng: np.random.Generator) -> bool:
    """Accept with probability min(1, exp(log_ratio)). A NaN ratio is refused."""
    return bool(log_ratio > -rng.standard_exponential())
