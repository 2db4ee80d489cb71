"""Normal noise, as in the paper."""

import math
from collections.abc import Callable

import numpy as np
import torch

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
