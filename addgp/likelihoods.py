"""Laws of y given the linear predictor η. Each is Gaussian given a pseudo-response and a precision per row."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from addgp.prior import LOG_ROOT_TWO_PI

Values = np.ndarray | float


class Noise(NamedTuple):
    """σ, and the likelihood's other parameter: degrees of freedom, or the negative binomial's size."""

    sigma: float
    shape: float


@dataclass(frozen=True)
class Working:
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
    """The Gaussian likelihood, and the interface that the others override."""

    has_sigma = True
    has_latents = False
    shape_name: str | None = None
    shape_range = (1.0, 1.0)

    def log_density(self, y: Values, eta: Values, sigma: Values, shape: Values) -> np.ndarray:
        return -0.5 * np.square((y - eta) / sigma) - np.log(sigma) - LOG_ROOT_TWO_PI

    def cdf(self, y: Values, eta: Values, sigma: Values, shape: Values) -> np.ndarray:
        return special.ndtr((y - eta) / sigma)

    def sample(self, eta: np.ndarray, sigma: Values, shape: Values, rng: np.random.Generator) -> np.ndarray:
        return rng.normal(eta, sigma)

    def mean(self, eta: np.ndarray) -> np.ndarray:
        """E[y | η]: the inverse link."""
        return eta

    def baseline(self, data: Observations) -> float:
        """The constant that centres η."""
        return float(np.mean(data.y - data.offset))

    def sigma_likelihood(self, data: Observations, f: np.ndarray, shape: float) -> Callable[[float], float]:
        """The log likelihood of σ given f, with the latent precisions integrated out, up to a constant."""
        squares = float(np.square((data.y - data.offset - f) / data.row_sigma(1.0)).sum())
        return lambda sigma: -len(f) * math.log(sigma) - squares / (2 * sigma**2)

    def total(self, data: Observations, f: np.ndarray, sigma: float, shape: float) -> float:
        return float(self.log_density(data.y, f + data.offset, data.row_sigma(sigma), shape).sum())

    def augment(self, data: Observations, f: np.ndarray, noise: Noise, rng: np.random.Generator) -> Working:
        """Draw the latent precisions given f."""
        return Working(data.y - data.offset, data.weights)


class Augmented(Likelihood):
    """A likelihood that is Gaussian only given latent precisions."""

    has_latents = True

    def sigma_likelihood(self, data: Observations, f: np.ndarray, shape: float) -> Callable[[float], float]:
        return lambda sigma: self.total(data, f, sigma, shape)


class Student(Augmented):
    shape_name = "df"
    shape_range = (2.0, 100.0)

    def log_density(self, y: Values, eta: Values, sigma: Values, shape: Values) -> np.ndarray:
        constant = -special.betaln(0.5, shape / 2) - 0.5 * np.log(shape) - np.log(sigma)
        return constant - (shape + 1) / 2 * np.log1p(np.square((y - eta) / sigma) / shape)

    def cdf(self, y: Values, eta: Values, sigma: Values, shape: Values) -> np.ndarray:
        return special.stdtr(shape, (y - eta) / sigma)

    def sample(self, eta: np.ndarray, sigma: Values, shape: Values, rng: np.random.Generator) -> np.ndarray:
        return eta + sigma * rng.standard_t(shape, eta.shape)

    def augment(self, data: Observations, f: np.ndarray, noise: Noise, rng: np.random.Generator) -> Working:
        target = data.y - data.offset
        squares = np.square((target - f) / data.row_sigma(noise.sigma))
        precision = rng.gamma((noise.shape + 1) / 2, 2 / (noise.shape + squares))
        return Working(target, precision if data.weights is None else precision * data.weights)


class Bernoulli(Augmented):
    has_sigma = False

    def log_density(self, y: Values, eta: Values, sigma: Values, shape: Values) -> np.ndarray:
        return special.log_expit((2 * y - 1) * eta)

    def cdf(self, y: Values, eta: Values, sigma: Values, shape: Values) -> np.ndarray:
        return np.where(y >= 1, 1.0, np.where(y >= 0, special.expit(-eta), 0.0))

    def sample(self, eta: np.ndarray, sigma: Values, shape: Values, rng: np.random.Generator) -> np.ndarray:
        return (rng.logistic(size=eta.shape) < eta).astype(float)

    def mean(self, eta: np.ndarray) -> np.ndarray:
        return special.expit(eta)

    def baseline(self, data: Observations) -> float:
        return float(special.logit(data.y.mean()) - data.offset.mean())

    def augment(self, data: Observations, f: np.ndarray, noise: Noise, rng: np.random.Generator) -> Working:
        precision = polya_gamma(np.ones_like(f), f + data.offset, rng)
        return Working((data.y - 0.5) / precision - data.offset, precision)


class NegativeBinomial(Augmented):
    """Mean exp(η), variance mean + mean² / size.

    Its latent precisions far exceed a row's information unless the mean is near the size, and then f hardly moves.
    The sampler therefore also uses a Gaussian approximation, with a correction.
    """

    has_sigma = False
    shape_name = "size"
    shape_range = (0.05, 1e4)

    def log_density(self, y: Values, eta: Values, sigma: Values, shape: Values) -> np.ndarray:
        odds = eta - np.log(shape)
        constant = special.gammaln(y + shape) - special.gammaln(shape) - special.gammaln(y + 1)
        return constant + y * odds - (y + shape) * np.logaddexp(0, odds)

    def cdf(self, y: Values, eta: Values, sigma: Values, shape: Values) -> np.ndarray:
        return np.where(y >= 0, special.betainc(shape, np.floor(np.abs(y)) + 1, special.expit(np.log(shape) - eta)), 0)

    def sample(self, eta: np.ndarray, sigma: Values, shape: Values, rng: np.random.Generator) -> np.ndarray:
        return rng.poisson(rng.gamma(shape, self.mean(eta) / shape).clip(max=1e18)).astype(float)

    def mean(self, eta: np.ndarray) -> np.ndarray:
        return np.exp(eta)

    def baseline(self, data: Observations) -> float:
        return float(math.log(data.y.sum()) - special.logsumexp(data.offset))

    def augment(self, data: Observations, f: np.ndarray, noise: Noise, rng: np.random.Generator) -> Working:
        shift = data.offset - math.log(noise.shape)
        precision = polya_gamma(data.y + noise.shape, f + shift, rng).clip(1e-12)
        return Working((data.y - noise.shape) / (2 * precision) - shift, precision)

    def approximate(self, data: Observations, f: np.ndarray, shape: float) -> Working:
        """The Gaussian problem with the likelihood's slope and curvature at f."""
        share = special.expit(f + data.offset - math.log(shape))
        slope = data.y - (data.y + shape) * share
        # The bound keeps each row's Newton step short, and leaves its slope exact.
        precision = np.maximum((data.y + shape) * share * (1 - share), np.abs(slope) / 4).clip(1e-12)
        return Working(f + slope / precision, precision)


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


GAUSSIAN = Likelihood()
LIKELIHOODS: dict[str, Likelihood] = {
    "gaussian": GAUSSIAN,
    "student": Student(),
    "bernoulli": Bernoulli(),
    "negative_binomial": NegativeBinomial(),
}
