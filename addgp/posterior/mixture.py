"""The predictive law of new responses, as a mixture over draws, on the model's scale."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy import special

from addgp.data.rows import evenly_spaced
from addgp.likelihoods import Given, Likelihood
from addgp.posterior.fit import Evaluated, short_of_overflow

COARSE_SCORES = special.ndtri((np.arange(8)[:, None] + 0.5) / 8)
COARSE_SCORES /= COARSE_SCORES.std()
# The last step usually errs by a few hundredths of its length. Beside leaving out some draws, that is nothing.
ROUGHLY, CLOSELY = 0.02, 2e-5
REACH, MOST_STEPS, LARGEST_COUNT = 100.0, 200, 2.0**52


@dataclass(frozen=True)
class Mixture:
    """Equal weights on the likelihood at `centres` and `given`, which are all members × rows."""

    likelihood: Likelihood
    centres: np.ndarray
    given: Given
    near: float = ROUGHLY  # how near to a quantile, in sds, the search must come before its last step

    @classmethod
    def of(cls, likelihood: Likelihood, at: Evaluated, most: int | None = None) -> Mixture:
        """From at most `most` draws of η, moved to have the mean and variance that all the draws give."""
        kept = evenly_spaced(len(at.means), most or likelihood.interval_draws)
        conditional_variance = np.square(at.draws - at.means).mean(0)
        variance = at.means.var(0) + conditional_variance
        near = CLOSELY if len(kept) == len(at.means) else ROUGHLY
        kept = np.append(kept, kept + len(at.means))
        deviations = at.eta[kept]
        deviations -= deviations.mean(0)
        given = at.given.map(lambda values: values[kept])
        # Where it can, part of f's variance moves into each member, so that the law stays smooth when σ is tiny.
        moved = min(1.0, 2 * len(deviations) ** -0.4) * conditional_variance
        if smoothed := likelihood.absorb(given, moved):
            variance, given = variance - moved, smoothed
        deviations *= np.sqrt(variance / np.square(deviations).mean(0).clip(1e-300))
        given = given.map(lambda values: np.broadcast_to(values, deviations.shape))
        return cls(likelihood, at.means.mean(0) + deviations, given, near)

    def log_density(self, y: np.ndarray) -> np.ndarray:
        members = self.likelihood.mixed_log_density(y, self.centres, self.given)
        return special.logsumexp(members, 0) - math.log(len(members))

    def cdf(self, y: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
        """At all rows, or at those listed."""
        if rows is None or np.array_equal(rows, np.arange(self.centres.shape[1])):
            return self.likelihood.cdf(y, self.centres, self.given).mean(0)
        return self.likelihood.cdf(y, self.centres[:, rows], self.given.map(lambda values: values[:, rows])).mean(0)

    def quantile(self, level: float) -> np.ndarray:
        """A coarse mixture says where to look, so that a row needs the distribution function once or twice."""
        if self.likelihood.discrete:
            return self._count_quantile(level, self._coarse._count_quantile(level, np.zeros(self.centres.shape[1])))
        coarse, target, rows = self._coarse, special.ndtri(level), np.arange(self.centres.shape[1])
        quantiles, starts = np.zeros(len(rows)), np.full(len(rows), target)
        if self.likelihood.starts_at_zero:
            rows = rows[self.cdf(quantiles) < level]
        guesses, slopes = _roots(
            partial(self._excess, coarse, target), rows, starts[rows], np.ones(len(rows)), coarse.near
        )
        # Beside a mass at zero the coarse mixture may have no root.
        guesses = np.where(np.abs(guesses - target) < REACH, guesses, target)
        quantiles[rows] = self._value(
            _roots(partial(self._excess, self, target), rows, guesses, slopes, self.near)[0], rows
        )
        return quantiles

    @cached_property
    def _coarse(self) -> Mixture:
        """A few members with the same mean and variance of η, and typical parameters."""
        centres = self.centres.mean(0) + COARSE_SCORES * self.centres.std(0)
        some = evenly_spaced(len(self.centres), 4 * len(centres))
        return Mixture(self.likelihood, centres, self.given.map(lambda values: values[some].mean(0, keepdims=True)))

    @cached_property
    def _standard(self) -> tuple[np.ndarray, np.ndarray]:
        """About the mean and the sd of y."""
        coarse = self._coarse
        means = self.likelihood.mean(short_of_overflow(self.likelihood, coarse.centres), coarse.given)
        return means.mean(0), np.hypot(means.std(0), np.mean(coarse.given.sigma, 0))

    def _value(self, z: np.ndarray, rows: np.ndarray) -> np.ndarray:
        centre, spread = (values[rows] for values in self._standard)
        if self.likelihood.starts_at_zero:
            return np.exp((np.log(centre.clip(1e-300)) + z).clip(-690, 690))
        return centre + spread * z

    def _excess(self, law: Mixture, target: float, z: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """On the probit scale the root is that of an almost straight line."""
        return special.ndtri(law.cdf(self._value(z, rows), rows).clip(1e-300, 1 - 1e-16)) - target

    def _count_quantile(self, level: float, guesses: np.ndarray) -> np.ndarray:
        """The smallest count whose cumulative probability reaches the level. Steps double until one passes it."""
        low, high = np.full(len(guesses), -1.0), np.full(len(guesses), np.inf)
        rows, tried, step = np.arange(len(guesses)), guesses, 1.0
        while len(rows):
            reached = (self.cdf(tried, rows) >= level) | (tried >= LARGEST_COUNT)
            high[rows[reached]], low[rows[~reached]] = tried[reached], tried[~reached]
            is_open = high[rows] - low[rows] > 1
            rows, onward = (
                rows[is_open],
                np.where(reached, tried - step, np.minimum(tried + step, LARGEST_COUNT))[is_open],
            )
            is_inside = (low[rows] < onward) & (onward < high[rows])
            tried, step = np.where(is_inside, onward, np.floor((low[rows] + high[rows]) / 2)), 2 * step
        return high


def _roots(
    function: Callable[[np.ndarray, np.ndarray], np.ndarray],
    rows: np.ndarray,
    starts: np.ndarray,
    slopes: np.ndarray,
    near: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Of a rising function for each row, and its slopes there: secant steps, kept within a bracket.

    SciPy's solvers need a bracket to begin with, and cannot take the last step on trust. Each costs an evaluation.
    """
    roots, slopes, at = starts.copy(), slopes.copy(), np.arange(len(rows))
    (low, high), before = np.full((2, len(rows)), [[-np.inf], [np.inf]]), None
    for count in range(MOST_STEPS):
        if not len(at):
            break
        z, excess = roots[at], function(roots[at], rows[at])
        low[at], high[at] = np.where(excess < 0, z, low[at]), np.where(excess < 0, high[at], z)
        with np.errstate(all="ignore"):
            if before is not None:
                slopes[at] = np.nan_to_num((excess - before[1]) / (z - before[0]), nan=1.0).clip(1e-9, 1e300)
            onward, middle = z - (excess / slopes[at]).clip(-(2.0**count), 2.0**count), (low[at] + high[at]) / 2
        is_open = (np.maximum(np.abs(excess), np.abs(onward - z) / 2) > near) & (high[at] - low[at] > 1e-12)
        # A secant can creep along one side, so every fourth step halves the bracket.
        halved = (onward < low[at]) | (onward > high[at]) | (is_open & np.isfinite(middle) & (count % 4 == 3))
        roots[at], at, before = np.where(halved, middle, onward), at[is_open], (z[is_open], excess[is_open])
    return roots, slopes
