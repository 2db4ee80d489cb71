"""Any law of a number, for rows of which some are known only between bounds."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np
from scipy import special

from addgp.likelihoods.base import Given, Likelihood, Observations, PseudoData, Values

GROSS_LOG_CHANCE = float(special.log_ndtr(-6.0))  # as rare as an exact row's gross error


class Censored(Likelihood):
    """It goes before a law among a class's bases. A censored value is one more latent variable.

    Densities are those of the rows that `bounds` describes, whatever y holds for the censored ones.
    """

    has_latents = True
    bounds: np.ndarray

    def log_density(self, y: Values, eta: Values, given: Given) -> np.ndarray:
        rows, densities = _censored(self.bounds), np.array(super().log_density(y, eta, given))
        lower, upper = self.bounds[rows].T
        densities[..., rows] = self.log_between(lower, upper, _at(rows, eta), given.map(lambda v: _at(rows, v)))
        return densities

    def pit(self, y: np.ndarray, eta: np.ndarray, given: Given, uniform: np.ndarray) -> np.ndarray:
        low, high = (self.cdf(side, eta, given) for side in self.bounds.T)
        return np.where(_censored(self.bounds), low + uniform * (high - low), super().pit(y, eta, given, uniform))

    def pseudo_data(
        self, data: Observations, eta: np.ndarray, given: Given, function: int, rng: np.random.Generator
    ) -> PseudoData:
        assert data.bounds is not None
        rows, y = _censored(data.bounds), data.y.copy()
        lower, upper = data.bounds[rows].T
        y[rows] = self.draw_between(lower, upper, eta[rows], given.map(lambda values: _at(rows, values)), rng)
        return super().pseudo_data(replace(data, y=y), eta, given, function, rng)

    def sigma_likelihood(self, data: Observations, eta: np.ndarray, given: Given) -> Callable[[float], float]:
        return Likelihood.sigma_likelihood(observing(self, data), data, eta, given)

    def marginal_log_density(self, y: np.ndarray, centre: np.ndarray, spread: np.ndarray, given: Given) -> np.ndarray:
        if wider := self.absorb(given, np.square(spread)):
            return self.log_density(y, centre, wider)
        by_quadrature = Likelihood.marginal_log_density(self, y, centre, spread, given)
        return np.where(_censored(self.bounds), by_quadrature, super().marginal_log_density(y, centre, spread, given))

    def gross_log_density(self, y: Values, given: Given) -> Values:
        if not self.has_gross_errors:
            return super().gross_log_density(y, given)
        return np.where(_censored(self.bounds), GROSS_LOG_CHANCE, super().gross_log_density(y, given))

    def ignoring(self, data: Observations, rows: np.ndarray) -> Observations:
        assert data.bounds is not None
        ignored = super().ignoring(data, rows)
        return replace(ignored, bounds=np.where(rows[:, None], ignored.y[:, None], data.bounds))

    def tamed(self, data: Observations, eta: np.ndarray, given: Given) -> Observations:
        """A bound that excludes all the usual values is pulled in as a response is."""
        assert data.bounds is not None
        lower, upper = (super(Censored, self).tamed(replace(data, y=side), eta, given).y for side in data.bounds.T)
        bounds = np.column_stack([np.minimum(lower, data.bounds[:, 0]), np.maximum(upper, data.bounds[:, 1])])
        y = super().tamed(data, eta, given).y
        return replace(data, y=y, bounds=np.where(_censored(data.bounds)[:, None], bounds, y[:, None]))


def observing(law: Likelihood, data: Observations) -> Likelihood:
    """The law with the densities of these very rows: all that is known of them, and not y alone."""
    if (own := law.observing(data)) or data.bounds is None:
        return own or law
    kind: type = type(law)
    censored: Censored = object.__new__(kind if isinstance(law, Censored) else _censored_kind(kind))
    vars(censored).update(vars(law), bounds=data.bounds)
    return censored


@cache
def _censored_kind(kind: type) -> type[Censored]:
    return type(f"Censored{kind.__name__}", (Censored, kind), {})


def _censored(bounds: np.ndarray) -> np.ndarray:
    return bounds[:, 0] < bounds[:, 1]


def _at(rows: np.ndarray, values: Values) -> Values:
    """Some rows of what may be the same for all."""
    return values[..., rows] if isinstance(values, np.ndarray) and values.shape[-1:] == rows.shape else values
