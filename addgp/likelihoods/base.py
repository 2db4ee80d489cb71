"""The interface of a likelihood. Each gives its functions a pseudo-response and a precision per row."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from addgp.data import Response, check_weights
from addgp.data.outcome import Outcome, measurements
from addgp.data.response import check_length
from addgp.data.tables import as_series

type Values = np.ndarray | float
TAMED_SDS = 4.0  # one row this far out cannot pay for a component, and a few together can
HERMITE_NODES, HERMITE_WEIGHTS = np.polynomial.hermite_e.hermegauss(20)


class Given(NamedTuple):
    """What the law of y depends on besides η, the first function plus the offset. All of it broadcasts with η."""

    sigma: Values = 1.0  # of each row
    parameters: tuple[Values, ...] = ()  # in the order of `Likelihood.parameters`
    others: tuple[Values, ...] = ()  # the likelihood's further functions

    def map(self, function: Callable[[Any], Values]) -> Given:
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
    bounds: np.ndarray | None = None  # rows × (lower, upper), equal where y is exact, if some row is censored
    entry: np.ndarray | None = None  # the time from which each row was observed

    def subset(self, rows: np.ndarray | slice) -> Observations:
        optional = (None if values is None else values[rows] for values in (self.weights, self.bounds, self.entry))
        return Observations(self.y[rows], self.offset[rows], *optional)

    @property
    def censored(self) -> np.ndarray:
        return np.zeros(len(self.y), dtype=bool) if self.bounds is None else self.bounds[:, 0] < self.bounds[:, 1]

    def row_sigma(self, sigma: Values) -> Values:
        return sigma if self.weights is None else sigma / np.sqrt(self.weights)


class Likelihood:
    """A law of y. A subclass defines `name`, `log_density`, `cdf`, `sample` and `pseudo_data`.

    The other defaults suit a measurement: y is η plus noise of scale σ, is standardised, and may have weights.
    """

    name: str
    functions: tuple[str, ...] = ("mean",)  # the additive functions that it owns; σ and the offset go with the first
    function_weights: tuple[float, ...] = ()  # if given, findings are about this weighted sum of their variances
    flexible_functions = 1  # how many of them, from the first, may have many-way terms
    symmetric = False  # whether each is a class's, and only their differences count
    parameters: dict[str, tuple[float, float]] = {}  # each is log-uniform on its range
    has_sigma = True
    has_latents = True  # whether `pseudo_data` depends on the functions
    has_gross_errors = False  # if so, it defines `gross_log_density`, `ignoring`, `tamed` and `bulk`
    discrete = False  # whether y takes the values 0, 1, 2, …
    separable = False  # whether log odds of any size can suit the data; `parameters` are then in their units
    starts_at_zero = False  # whether y is an amount that is never negative
    mean_follows_link = True  # whether the mean rises with η, and depends on no parameter
    link = ""  # the words for η, such as "log odds", unless η is the mean
    ratio = ""  # the name of exp(a difference in η), such as "odds_ratio"
    interval_draws = 64  # how many draws an interval mixes, which `cdf` must be quick enough for

    @property
    def mean_is_risk(self) -> bool:
        """Whether it is the probability of an event."""
        return self.ratio == "odds_ratio"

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

    def inverse_cdf(self, level: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        """A law that defines it takes censored responses."""
        raise NotImplementedError

    def log_between(self, lower: np.ndarray, upper: np.ndarray, eta: Values, given: Given) -> np.ndarray:
        """The log probability of a censored response."""
        return np.log((self.cdf(upper, eta, given) - self.cdf(lower, eta, given)).clip(1e-300))

    def draw_between(self, lower: np.ndarray, upper: np.ndarray, eta: Any, given: Given, rng: Any) -> np.ndarray:
        low, high = self.cdf(lower, eta, given), self.cdf(upper, eta, given)
        levels = (low + rng.random(len(low)) * (high - low)).clip(1e-300, 1 - 1e-16)
        return self.inverse_cdf(levels, eta, given).clip(lower, upper)

    def pit(self, y: np.ndarray, eta: np.ndarray, given: Given, uniform: np.ndarray) -> np.ndarray:
        """The distribution function at y, spread evenly over any jump there."""
        return self.cdf(y, eta, given) - (uniform * np.exp(self.log_density(y, eta, given)) if self.discrete else 0.0)

    def probabilities(self, eta: np.ndarray, given: Given) -> np.ndarray:
        """Of each class, averaged over the draws: classes × rows."""
        event = self.mean(eta, given).mean(0)
        return np.array([1 - event, event])

    def of_class(self, code: int) -> Likelihood:
        """The law whose `mean` is the probability of one of several classes."""
        raise NotImplementedError

    def suited_to(self, response: Response) -> Likelihood:
        """The law for one training response, which may fix its functions and parameters."""
        return self

    def observing(self, data: Observations) -> Likelihood | None:
        """A copy whose densities are those of these rows, if the law has its own way with bounds and entry times."""
        return None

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
        if self.link or data.bounds is not None:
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

    def slope_and_curvature(self, y: np.ndarray, eta: np.ndarray, given: Given) -> tuple[np.ndarray, np.ndarray]:
        """The first derivative of each row's log density in η, and minus the second."""
        step = 1e-3
        below, here, above = self.log_density(y, eta + step * np.array([[-1], [0], [1]]), given)
        return (above - below) / (2 * step), (2 * here - below - above) / step**2

    def marginal_log_density(self, y: np.ndarray, centre: np.ndarray, spread: np.ndarray, given: Given) -> np.ndarray:
        """The log density of y when η ~ N(centre, spread²).

        The default is quadrature about the integrand's peak, which for a large count is far narrower than η's law.
        """
        spread = spread.clip(1e-6)
        peak, curvature = centre.copy(), spread**-2
        for reach in 2 * 0.8 ** np.arange(15):  # Newton's steps can cycle, unless the longest allowed one shrinks
            slope, curvature = self.slope_and_curvature(y, peak, given)
            curvature = spread**-2 + curvature.clip(0)
            move = (slope - (peak - centre) / spread**2) / curvature
            peak += move.clip(-reach, reach)
            if (np.square(move) * curvature).max() < 0.01:
                break
        width = curvature**-0.5
        eta = peak + width * HERMITE_NODES[:, None]
        integrand = self.log_density(y, eta, given) + log_normal(eta, centre, spread)
        log_weights = np.log(HERMITE_WEIGHTS) + HERMITE_NODES**2 / 2
        return special.logsumexp(integrand + log_weights[:, None], 0) + np.log(width)

    def read(self, y: Any, X: Any, standardize: bool) -> tuple[Response, np.ndarray]:
        """Check a training response that is exact in every row, and encode it."""
        check_length(series := as_series(y, "y", X))
        response = self.describe(series, standardize)
        return response, self.encode(response, series)

    def outcome(self, y: Any, X: Any, censored: Any = None, entry: Any = None) -> Outcome:
        """The responses with all that is known of them."""
        if entry is not None or getattr(getattr(y, "dtype", None), "names", None):
            raise ValueError("Events, times and entry= describe survival times. Use likelihood='survival'.")
        if type(self).inverse_cdf is not Likelihood.inverse_cdf:
            return measurements(y, X, censored)
        if censored is not None:
            raise ValueError(f"likelihood={self.name!r} takes no censored responses. Leave censored= out.")
        return Outcome(as_series(y, "y", X))

    def studied(self, response: Response, data: Observations) -> Response:
        """With whatever needs the training rows' bounds. Rows that cannot locate the law are refused."""
        if data.bounds is not None and not np.isfinite(data.bounds).any(0).all():
            raise ValueError(f"{response.subject} is censored on one side in every row. Some must be measured.")
        return response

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
