"""Counts, with the log link."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import special

from addgp.data import Response
from addgp.data.response import bulk, refuse
from addgp.likelihoods.base import TAMED_SDS, Given, Likelihood, Observations, PseudoData, Values
from addgp.likelihoods.polya_gamma import polya_gamma

GROSS_CHANCE = 1e-6
IGNORED_OFFSET = -25.0  # a count of zero is then sure


class NegativeBinomial(Likelihood):
    """Mean exp(η), variance mean + mean² / size."""

    name, link, ratio = "negative_binomial", "log rate", "rate_ratio"
    has_sigma, discrete, has_gross_errors = False, True, True
    parameters = {"size": (0.05, 1e4)}

    def log_density(self, y: Values, eta: Values, given: Given) -> np.ndarray:
        (size,) = given.parameters
        odds = eta - np.log(size)
        constant = special.gammaln(y + size) - special.gammaln(size) - special.gammaln(y + 1)
        return constant + y * odds - (y + size) * np.logaddexp(0, odds)

    def cdf(self, y: Values, eta: Values, given: Given) -> np.ndarray:
        (size,) = given.parameters
        return np.where(y >= 0, special.betainc(size, np.floor(np.abs(y)) + 1, special.expit(np.log(size) - eta)), 0)

    def sample(self, eta: np.ndarray, given: Given, rng: np.random.Generator) -> np.ndarray:
        (size,) = given.parameters
        return rng.poisson(rng.gamma(size, np.exp(eta) / size).clip(max=1e18)).astype(float)

    def pseudo_data(
        self, data: Observations, eta: np.ndarray, given: Given, function: int, rng: np.random.Generator
    ) -> PseudoData:
        (size,) = given.parameters
        precision = polya_gamma(data.y + size, eta - math.log(size), rng).clip(1e-12)
        return PseudoData((data.y - size) / (2 * precision) + math.log(size) - data.offset, precision)

    def surrogate(self, data: Observations, eta: np.ndarray, given: Given) -> PseudoData:
        """The latent precisions far exceed a row's information unless the mean is near the size, and hold f still."""
        (size,) = given.parameters
        share = special.expit(eta - math.log(size))
        slope = data.y - (data.y + size) * share
        # The bound keeps each row's Newton step short, and leaves its slope exact.
        precision = np.maximum((data.y + size) * share * (1 - share), np.abs(slope) / 4).clip(1e-12)
        return PseudoData(eta - data.offset + slope / precision, precision)

    def gross_log_density(self, y: Values, given: Given) -> Values:
        """P(Y ≥ y) = 1 / log(e + y), so that every order of magnitude is about as likely."""
        here, step = np.log(math.e + y), np.log1p(1 / (math.e + y))
        return np.log(GROSS_CHANCE * step / (here * (here + step)))

    def ignoring(self, data: Observations, rows: np.ndarray) -> Observations:
        return Observations(np.where(rows, 0.0, data.y), np.where(rows, IGNORED_OFFSET, data.offset), None)

    def tamed(self, data: Observations, eta: np.ndarray, given: Given) -> Observations:
        """Counts are skewed, so the limit lies twice as far out."""
        mean = np.exp(eta.clip(max=50))
        limit = mean + 2 * TAMED_SDS * np.sqrt(1 + mean + mean**2 / given.parameters[0])
        return replace(data, y=np.minimum(data.y, limit.round()))

    def bulk(self, data: Observations) -> np.ndarray:
        rows = bulk(np.sqrt(data.y / np.exp(data.offset - data.offset.max()).clip(1e-300)))
        return rows if data.y[rows].any() else np.ones_like(rows)

    def mean(self, eta: np.ndarray, given: Given) -> np.ndarray:
        return np.exp(eta)

    def encode(self, response: Response, y: pd.Series) -> np.ndarray:
        values = response.encode(y)
        refuse(
            (values < 0) | (values != np.round(values)),
            y,
            f"{response.subject} must hold counts (0, 1, 2, ...) for likelihood='negative_binomial'",
            "Correct it, or use likelihood='gaussian'. For a rate, pass the count and offset=log(exposure).",
        )
        return values

    def baseline(self, data: Observations) -> float:
        return float(math.log(data.y.sum()) - special.logsumexp(data.offset))

    def noise_variance(self, data: Observations, given: Given) -> Values:
        """That of a log-normal law with the same mean and variance."""
        return np.log1p(1 / data.y.mean() + 1 / given.parameters[0])
