"""Pólya–Gamma variables, which make logistic likelihoods Gaussian."""

import math

import numpy as np

from addgp.likelihoods.base import PseudoData, Values


def polya_gamma(count: np.ndarray, odds: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw PG(count, odds) from its series of gamma variables: ten terms exactly, then one with the tail's moments.

    The `polyagamma` package (2.0.2) is not used: its variance is 5% off at count 3.3, and it fails at large odds.
    """
    z = np.abs(odds).clip(1e-2)
    weights = 2 / (np.square(2 * math.pi * (np.arange(10)[:, None] + 0.5)) + z**2)
    tanh = np.tanh(z / 2)
    tail_mean = tanh / (2 * z) - weights.sum(0)
    tail_variance = (2 * tanh - z * (1 - tanh**2)) / (4 * z**3) - np.square(weights).sum(0)
    head = (weights * rng.standard_gamma(count, weights.shape)).sum(0)
    return head + rng.gamma(count * tail_mean**2 / tail_variance, tail_variance / tail_mean)


def logistic_problem(events: np.ndarray, log_odds: Values, f: Values, rng: np.random.Generator) -> PseudoData:
    """The Gaussian problem of a function that now stands at `f`, and adds to the log odds of these events."""
    precision = polya_gamma(np.ones(len(events)), np.asarray(log_odds), rng)
    return PseudoData((events - 0.5) / precision - (log_odds - f), precision)
