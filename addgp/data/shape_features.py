"""The few features that give one predictor a simple shape."""

import numpy as np
from numpy.polynomial import legendre


def shape_features(values: np.ndarray, levels: int, degree: int) -> np.ndarray:
    """Features × values: a category's indicators, or a number's Legendre polynomials from the constant to `degree`.

    They are level beyond the unit interval, and NaN at a missing number or an unseen level.
    """
    if levels:
        return np.where(values >= 0, np.arange(levels)[:, None] == values, np.nan)
    return legendre.legvander(2 * values.clip(0, 1) - 1, degree).T
