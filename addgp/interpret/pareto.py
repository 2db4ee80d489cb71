"""Pareto-smoothed importance sampling, as ArviZ does it, but for many rows at once: its own takes one at a time."""

import math

import numpy as np
from scipy import special

BLOCK_ROWS = 128
FEWEST_TAIL, TIE = 5, 1e-9
PRIOR_K, PRIOR_DRAWS = 0.5, 10


def largest_pareto_k(draws: int) -> float:
    """ArviZ's limit. Fewer draws need a lighter tail."""
    return min(1 - 1 / math.log10(draws), 0.7)


def smoothed_weights(log_densities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The normalised log weights that leave each row out, draws × rows, and each row's Pareto k.

    A state that repeats ties its weights. Where ties leave no tail to fit, the weights stay as they are and k is NaN.
    """
    count = len(log_densities)
    size = math.floor(3 * math.sqrt(count)) if count > 225 else count // 5
    weights, pareto_k = np.subtract(log_densities.min(0), log_densities).T.copy(), np.empty(log_densities.shape[1])
    for start in range(0, len(weights), BLOCK_ROWS):
        block = weights[start : start + BLOCK_ROWS]
        largest = block.argsort(1)[:, -size - 1 :]
        tails = np.take_along_axis(block, largest, 1)
        with np.errstate(all="ignore"):
            k, quantiles = _fitted_tails(np.exp(tails[:, 1:]) - (cutoffs := np.exp(tails[:, :1])))
            smooth = np.log(cutoffs + quantiles).clip(max=0)
        is_fitted = np.isfinite(smooth).all(1) & (tails[:, -1] - tails[:, -FEWEST_TAIL] > TIE)
        np.put_along_axis(block, largest[:, 1:], np.where(is_fitted[:, None], smooth, tails[:, 1:]), 1)
        pareto_k[start : start + BLOCK_ROWS] = np.where(is_fitted, k, np.nan)
    return special.log_softmax(weights, 1).T, pareto_k


def _fitted_tails(excesses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each sorted line, the generalised Pareto law's k and its evenly spaced quantiles, or NaN.

    The estimate is a posterior mean over a grid of b = −k/σ.
    """
    size = excesses.shape[1]
    count, quartiles = 30 + math.isqrt(size), excesses[:, int(size / 4 - 0.5), None]
    quartiles = np.where(quartiles > excesses[:, :1], quartiles, np.nan)
    grid = (1 - np.sqrt(count / (np.arange(count) + 0.5))) / (3 * quartiles) + 1 / excesses[:, -1:]
    shapes = np.log1p(-grid[:, :, None] * excesses[:, None]).mean(2)
    b = (grid * special.softmax(size * (np.log(-grid / shapes) - shapes - 1), 1)).sum(1, keepdims=True)
    shape = np.log1p(-b * excesses).mean(1, keepdims=True)
    k = (size * shape + PRIOR_DRAWS * PRIOR_K) / (size + PRIOR_DRAWS)
    depths = -np.log1p(-(np.arange(size) + 0.5) / size)
    return k[:, 0], -shape / b * depths * special.exprel(k * depths)
