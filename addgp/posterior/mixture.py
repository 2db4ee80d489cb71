"""The predictive law of new responses, as a mixture over draws, on the model's scale."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from scipy import special
from scipy.optimize import elementwise

from addgp.likelihoods import GAUSSIAN, Likelihood
from addgp.rows import evenly_spaced


def mirrored(means: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """Each draw and its reflection about its conditional mean, which is as likely."""
    return np.concatenate([draws, 2 * means - draws])


@dataclass(frozen=True)
class Mixture:
    """Equal weights on y ~ likelihood(centre, sigma, shape). All three are members × rows."""

    likelihood: Likelihood
    centres: np.ndarray
    sigmas: np.ndarray
    shapes: np.ndarray

    @classmethod
    def of(
        cls,
        likelihood: Likelihood,
        means: np.ndarray,
        draws: np.ndarray,
        sigmas: np.ndarray,
        shapes: np.ndarray,
        most: int,
    ) -> "Mixture":
        """From at most `most` draws of η, moved to have the mean and variance that all the draws give."""
        kept = evenly_spaced(len(means), most)
        conditional_variance = np.square(draws - means).mean(0)
        variance = means.var(0) + conditional_variance
        deviations = mirrored(means[kept], draws[kept])
        deviations -= deviations.mean(0)
        sigmas, shapes = np.concatenate([sigmas[kept]] * 2), np.concatenate([shapes[kept]] * 2)
        if likelihood is GAUSSIAN:
            # Part of f's variance moves into each member, so that the law stays smooth when σ is tiny.
            moved = min(1.0, 2 * len(deviations) ** -0.4) * conditional_variance
            variance, sigmas = variance - moved, np.sqrt(np.square(sigmas) + moved + 1e-30)
        deviations *= np.sqrt(variance / np.square(deviations).mean(0).clip(1e-300))
        return cls(likelihood, *np.broadcast_arrays(means.mean(0) + deviations, sigmas, shapes))

    def log_density(self, y: np.ndarray) -> np.ndarray:
        members = self.likelihood.log_density(y, self.centres, self.sigmas, self.shapes)
        return special.logsumexp(members, 0) - math.log(len(members))

    def cdf(self, y: np.ndarray, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        if self.likelihood is GAUSSIAN:  # several times faster than SciPy's
            return (
                torch.special.ndtr(torch.from_numpy((y - self.centres[:, rows]) / self.sigmas[:, rows])).mean(0).numpy()
            )
        return self.likelihood.cdf(y, self.centres[:, rows], self.sigmas[:, rows], self.shapes[:, rows]).mean(0)

    def quantile(self, level: float) -> np.ndarray:
        return self._continuous_quantile(level) if self.likelihood.has_sigma else self._count_quantile(level)

    def _continuous_quantile(self, level: float) -> np.ndarray:
        centre, spread = self.centres.mean(0), np.sqrt(self.centres.var(0) + np.square(self.sigmas).mean(0))
        target = special.ndtri(level)

        def excess(z: np.ndarray, rows: np.ndarray) -> np.ndarray:
            """On the probit scale the root is that of an almost straight line."""
            at = rows.ravel().astype(int)
            probability = self.cdf(centre[at] + spread[at] * z.ravel(), at).clip(1e-300, 1 - 1e-16)
            return special.ndtri(probability).reshape(z.shape) - target

        rows = (np.arange(len(centre)),)
        bracket = elementwise.bracket_root(excess, target - 0.1, target + 0.1, args=rows).bracket
        return centre + spread * elementwise.find_root(excess, bracket, args=rows, tolerances={"fatol": 1e-8}).x

    def _count_quantile(self, level: float) -> np.ndarray:
        """The smallest count whose cumulative probability reaches the level."""
        low, high = np.full(self.centres.shape[1], -1.0), np.zeros(self.centres.shape[1])
        rows = np.arange(len(low))
        while len(rows := rows[(self.cdf(high[rows], rows) < level) & (high[rows] < 2**52)]):
            low[rows], high[rows] = high[rows], 2 * high[rows] + 1
        while len(rows := np.flatnonzero(high - low > 1)):
            middle = (low[rows] + high[rows]) // 2
            reached = self.cdf(middle, rows) >= level
            high[rows[reached]], low[rows[~reached]] = middle[reached], middle[~reached]
        return high
