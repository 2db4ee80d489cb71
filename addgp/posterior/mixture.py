"""The predictive law of new responses, as a mixture over draws, on the model's scale."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from addgp.data.rows import evenly_spaced
from addgp.likelihoods import Given, Likelihood
from addgp.posterior.fit import Evaluated


@dataclass(frozen=True)
class Mixture:
    """Equal weights on the likelihood at `centres` and `given`, which are all members × rows."""

    likelihood: Likelihood
    centres: np.ndarray
    given: Given

    @classmethod
    def of(cls, likelihood: Likelihood, at: Evaluated, most: int | None = None) -> "Mixture":
        """From at most `most` draws of η, moved to have the mean and variance that all the draws give."""
        kept = evenly_spaced(len(at.means), most or likelihood.interval_draws)
        conditional_variance = np.square(at.draws - at.means).mean(0)
        variance = at.means.var(0) + conditional_variance
        kept = np.append(kept, kept + len(at.means))
        deviations = at.eta[kept]
        deviations -= deviations.mean(0)
        given = at.given.map(lambda values: values[kept])
        # Where it can, part of f's variance moves into each member, so that the law stays smooth when σ is tiny.
        moved = min(1.0, 2 * len(deviations) ** -0.4) * conditional_variance
        if smoothed := likelihood.absorb(given, moved):
            variance, given = variance - moved, smoothed
        deviations *= np.sqrt(variance / np.square(deviations).mean(0).clip(1e-300))
        return cls(likelihood, at.means.mean(0) + deviations, given.map(lambda v: np.broadcast_to(v, deviations.shape)))

    def log_density(self, y: np.ndarray) -> np.ndarray:
        members = self.likelihood.mixed_log_density(y, self.centres, self.given)
        return special.logsumexp(members, 0) - math.log(len(members))

    def cdf(self, y: np.ndarray, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        return self.likelihood.cdf(y, self.centres[:, rows], self.given.map(lambda values: values[:, rows])).mean(0)

    def quantile(self, level: float) -> np.ndarray:
        return self._count_quantile(level) if self.likelihood.discrete else self._continuous_quantile(level)

    def _continuous_quantile(self, level: float) -> np.ndarray:
        from scipy.optimize import elementwise

        means = self.likelihood.mean(self.centres, self.given)
        centre, spread = means.mean(0), np.sqrt(means.var(0) + np.square(self.given.sigma).mean(0))
        target, is_amount = special.ndtri(level), self.likelihood.starts_at_zero

        def value(z: np.ndarray, rows: np.ndarray) -> np.ndarray:
            return centre[rows] * np.exp(z.clip(-500, 500)) if is_amount else centre[rows] + spread[rows] * z

        def excess(z: np.ndarray, rows: np.ndarray) -> np.ndarray:
            """On the probit scale the root is that of an almost straight line."""
            at = rows.ravel().astype(int)
            probability = self.cdf(value(z.ravel(), at), at).clip(1e-300, 1 - 1e-16)
            return special.ndtri(probability).reshape(z.shape) - target

        quantiles = np.zeros(len(centre))
        rows = np.flatnonzero(self.cdf(quantiles) < level) if is_amount else np.arange(len(centre))
        if len(rows):
            bracket = elementwise.bracket_root(excess, target - 0.1, target + 0.1, args=(rows,)).bracket
            roots = elementwise.find_root(excess, bracket, args=(rows,), tolerances={"fatol": 1e-8}).x
            quantiles[rows] = value(roots, rows)
        return quantiles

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
