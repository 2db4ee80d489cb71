"""Normal noise, as in the paper."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from scipy import special

from addgp.likelihoods.base import Given, Likelihood, Observations, PseudoData, Values, log_normal


class Gaussian(Likelihood):
    name = "gaussian"
    has_latents = False
    interval_draws = 200

    def log_density(self, y: Values, eta: Values, given: Given) -> np.ndarray:
        return log_normal(y, eta, given.sigma)

    def cdf(self, y: Values, eta: Values, given: Given) -> np.ndarray:
        return torch.special.ndtr(torch.as_tensor((y - eta) / given.sigma)).numpy()  # several times SciPy's speed

    def sample(self, eta: np.ndarray, given: Given, rng: np.random.Generator) -> np.ndarray:
        return rng.normal(eta, given.sigma)

    def inverse_cdf(self, level: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        return eta + given.sigma * special.ndtri(level)

    def log_between(self, lower: np.ndarray, upper: np.ndarray, eta: Values, given: Given) -> np.ndarray:
        _, near, far = _log_tails(lower, upper, eta, given)
        return near + np.log((-np.expm1(far - near)).clip(1e-300))

    def draw_between(self, lower: np.ndarray, upper: np.ndarray, eta: Any, given: Given, rng: Any) -> np.ndarray:
        sign, near, far = _log_tails(lower, upper, eta, given)
        log_levels = near + np.log1p(rng.random(len(near)) * np.expm1(far - near))
        return (eta + sign * given.sigma * special.ndtri_exp(log_levels.clip(max=-1e-16))).clip(lower, upper)

    def pseudo_data(
        self, data: Observations, eta: np.ndarray, given: Given, function: int, rng: np.random.Generator
    ) -> PseudoData:
        return PseudoData(data.y - data.offset, data.weights)

    def sigma_likelihood(self, data: Observations, eta: np.ndarray, given: Given) -> Callable[[float], float]:
        squares = float(np.square((data.y - eta) / data.row_sigma(1.0)).sum())
        return lambda sigma: -len(eta) * math.log(sigma) - squares / (2 * sigma**2)

    def absorb(self, given: Given, variance: np.ndarray) -> Given:
        return given._replace(sigma=np.sqrt(np.square(given.sigma) + variance + 1e-30))

    def marginal_log_density(self, y: np.ndarray, centre: np.ndarray, spread: np.ndarray, given: Given) -> np.ndarray:
        return self.log_density(y, centre, self.absorb(given, np.square(spread)))


def _log_tails(lower: np.ndarray, upper: np.ndarray, eta: Values, given: Given) -> tuple[np.ndarray, ...]:
    """The side of η on which an interval lies, and the log tail areas beyond its two ends. They stay exact far out."""
    low, high = (lower - eta) / given.sigma, (upper - eta) / given.sigma
    above = low > -high
    ends = np.where(above, -low, high), np.where(above, -high, low)
    return np.where(above, -1.0, 1.0), special.log_ndtr(ends[0]), special.log_ndtr(ends[1])
