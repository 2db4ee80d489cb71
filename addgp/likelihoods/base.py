"""The interface of a likelihood. Each gives its functions a pseudo-response and a precision per row."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from scipy import special

from addgp.data import Response, check_weights
from addgp.data.response import training_response

Values: TypeAlias = np.ndarray | float
TAMED_SDS = 4.0  # one row this far out cannot pay for a component, and a few together can
HERMITE_NODES, HERMITE_WEIGHTS = special.roots_hermitenorm(20)


class Given(NamedTuple):
    """What the law of y depends on besides η, the first function plus the offset. All of it broadcasts with η."""

    sigma: Values = 1.0  # of each row
    parameters: tuple[Values, ...] = ()  # in the order of `Likelihood.parameters`
    others: tuple[Values, ...] = ()  # the likelihood's further functions

    def map(self, function: Callable[[Any], Values]) -> "Given":
        return Given(function(self.sigma), tuple(map(function, self.parameters)), tuple(map(function, self.others)))


@dataclass(frozen=True)
class PseudoData:
    """The Gaussian problem that the engines see: target_i ~ N(f_i, σ² / precision_i)."""

    target: np.ndarray
    precision: np.ndarray | None

    def log_density(self, f: np.ndarray) -> float:
        """At σ = 1, up to a constant."""
        return -float(np.sum(np.square(self.target - f) * (1.0 if self.precision is None else self.precision))) / 2


@dataclass(frozen=True)
class Observations:
    y: np.ndarray
    offset: np.ndarray
    weights: np.ndarray | None

    def subset(self, rows: np.ndarray) -> "Observations":
        return Observations(self.y[rows], self.offset[rows], None if self.weights is None else self.weights[rows])

    def row_sigma(self, sigma: Values) -> Values:
        return sigma if self.weights is None else sigma / np.sqrt(self.weights)


class Likelihood:
    """A law of y. A subclass defines `name`, `log_density`, `cdf`, `sample` and `pseudo_data`.

    The other defaults suit a measurement: y is η plus noise of scale σ, is standardised, and may have weights.
    """

    name: str
    functions: tuple[str, ...] = ("mean",)  # the additive functions that it owns; σ and the offset go with the first
    parameters: dict[str, tuple[float, float]] = {}  # each is log-uniform on its range
    has_sigma = True
    has_latents = True  # whether `pseudo_data` depends on the functions
    has_gross_errors = False  # if so, it defines `gross_log_density`, `ignoring`, `tamed` and `bulk`
    discrete = False  # whether y takes the values 0, 1, 2, …
    link = ""  # the words for η, such as "log odds", unless η is the mean
    ratio = ""  # the name of exp(a difference in η), such as "odds_ratio"
    interval_draws = 64  # how many draws an interval mixes, which `cdf` must be quick enough for

    def log_density(self, y: Values, eta: Values, given: Given) -> np.ndarray:
        raise NotImplementedError

    def cdf(self, y: Values, eta: Values, given: Given) -> np.ndarray:
        raise NotImplementedError

    def sample(self, eta: np.ndarray, given: Given, rng: np.random.Generator) -> np.ndarray:
        raise NotImplementedError

    def pseudo_data(
        self, data: Observations, eta: np.ndarray, given: Given, function: int, rng: np.random.Generator
    ) -> PseudoData:
        """Draw latent variables given all functions, and return the problem that one function then solves."""
        raise NotImplementedError

    def surrogate(self, data: Observations, eta: np.ndarray, given: Given) -> PseudoData | None:
        """A Gaussian approximation about η, if the first function mixes too slowly under `pseudo_data`."""
        return None

    def gross_log_density(self, y: Values, given: Given) -> Values:
        """The log of a gross error's probability times its density. It is too rare to count in `cdf` and `sample`."""
        return -math.inf

    def mixed_log_density(self, y: Values, eta: Values, given: Given) -> np.ndarray:
        """That of a response which may be a gross error."""
        return np.logaddexp(self.log_density(y, eta, given), self.gross_log_density(y, given))

    def ignoring(self, data: Observations, rows: np.ndarray) -> Observations:
        """Data in which the marked rows say nothing about η."""
        raise NotImplementedError

    def tamed(self, data: Observations, eta: np.ndarray, given: Given) -> Observations:
        """Data with no response over TAMED_SDS from its mean. Warm-up begins on these, before it can judge any row."""
        return data

    def bulk(self, data: Observations) -> np.ndarray:
        """Which rows are not wild, going by y alone."""
        return np.ones(len(data.y), dtype=bool)

    def mean(self, eta: np.ndarray, given: Given) -> np.ndarray:
        """E[y | x]."""
        return eta

    def describe(self, y: pd.Series, standardize: bool) -> Response:
        """How a training response goes to the model's scale."""
        return Response.of_numbers(y, standardize and not self.link)

    def encode(self, response: Response, y: pd.Series) -> np.ndarray:
        """Responses on the model's scale. Those that the law cannot give are refused."""
        return response.encode(y)

    def baseline(self, data: Observations) -> float:
        """The constant that centres η."""
        return float(np.mean(data.y - data.offset))

    def bulk_spread(self, data: Observations) -> float:
        """The spread that f and the noise must explain, in sds of y. An offset can make up nearly all of that."""
        return interquartile_range(data) if np.ptp(data.offset) > 0 else 1.0

    def noise_variance(self, data: Observations, given: Given) -> Values:
        """On the scale of η, for parameters that are arrays over draws."""
        return np.square(given.sigma) / (1.0 if data.weights is None else data.weights.mean())

    def total_variance(self, data: Observations, given: Given, explained: Callable[[], np.ndarray]) -> Values:
        """What shares are shares of. `explained` gives each draw's variance of η over the rows."""
        if self.link:
            return explained() + self.noise_variance(data, given)
        return float(np.var(data.y - data.offset) or np.var(data.y))

    def effective_rows(self, data: Observations) -> float:
        """How many rows with noise of `noise_variance` would tell as much."""
        return len(data.y)

    def sigma_likelihood(self, data: Observations, eta: np.ndarray, given: Given) -> Callable[[float], float]:
        """The log likelihood of σ, up to a constant."""
        return lambda sigma: float(self.log_density(data.y, eta, given._replace(sigma=data.row_sigma(sigma))).sum())

    def absorb(self, given: Given, variance: np.ndarray) -> Given | None:
        """The parameters that give the law of y when η has this variance about its value, if some do."""
        return None

    def marginal_log_density(self, y: np.ndarray, centre: np.ndarray, spread: np.ndarray, given: Given) -> np.ndarray:
        """The log density of y when η ~ N(centre, spread²).

        The default is quadrature about the integrand's peak, which for a large count is far narrower than η's law.
        """
        spread = spread.clip(1e-6)
        peak, curvature, step = centre.copy(), spread**-2, 1e-3
        for reach in 2 * 0.8 ** np.arange(15):  # Newton's steps can cycle, unless the longest allowed one shrinks
            below, here, above = self.log_density(y, peak + step * np.array([[-1], [0], [1]]), given)
            curvature = spread**-2 + ((2 * here - below - above) / step**2).clip(0)
            move = ((above - below) / (2 * step) - (peak - centre) / spread**2) / curvature
            peak += move.clip(-reach, reach)
            if (np.square(move) * curvature).max() < 0.01:
                break
        width = curvature**-0.5
        eta = peak + width * HERMITE_NODES[:, None]
        integrand = self.log_density(y, eta, given) + log_normal(eta, centre, spread)
        log_weights = np.log(HERMITE_WEIGHTS) + HERMITE_NODES**2 / 2
        return special.logsumexp(integrand + log_weights[:, None], 0) + np.log(width)

    def read(self, y: Any, X: Any, standardize: bool) -> tuple[Response, np.ndarray]:
        """Check a training response, and encode it."""
        series = training_response(y, X)
        response = self.describe(series, standardize)
        return response, self.encode(response, series)

    def read_weights(self, weights: Any, X: Any) -> np.ndarray | None:
        if weights is not None and not self.has_sigma:
            raise ValueError(
                f"weights scale the noise variance, and likelihood={self.name!r} has none. "
                "Leave weights out: repeat a row to count it twice, or give an exposure as offset=log(exposure)."
            )
        return check_weights(weights, X)


def log_normal(y: Values, mean: Values, sd: Values) -> np.ndarray:
    return -0.5 * np.square(np.clip((y - mean) / sd, -1e100, 1e100)) - np.log(sd) - 0.5 * math.log(2 * math.pi)


def interquartile_range(data: Observations) -> float:
    first, third = np.quantile(data.y - data.offset, [0.25, 0.75])
    return float(np.clip(third - first, 1e-6, 1)) if third > first else 1.0
