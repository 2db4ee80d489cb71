"""Student's t noise: normal noise whose precision has a gamma law."""

import math
from collections.abc import Callable

import numpy as np
from scipy import special

from addgp.likelihoods.base import Given, Likelihood, Observations, PseudoData, Values, interquartile_range, log_normal

SCALE_STEPS = np.linspace(0, 1, 48)[:, None]
WILD_SDS = 6.0


class Student(Likelihood):
    name = "student"
    parameters = {"df": (2.0, 100.0)}

    def log_density(self, y: Values, eta: Values, given: Given) -> np.ndarray:
        sigma, (df,) = given.sigma, given.parameters
        constant = -special.betaln(0.5, df / 2) - 0.5 * np.log(df) - np.log(sigma)
        return constant - (df + 1) / 2 * np.log1p(np.square((y - eta) / sigma) / df)

    def cdf(self, y: Values, eta: Values, given: Given) -> np.ndarray:
        return special.stdtr(given.parameters[0], (y - eta) / given.sigma)

    def sample(self, eta: np.ndarray, given: Given, rng: np.random.Generator) -> np.ndarray:
        return eta + given.sigma * rng.standard_t(given.parameters[0], eta.shape)

    def inverse_cdf(self, level: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        return eta + given.sigma * special.stdtrit(given.parameters[0], level)

    def pseudo_data(
        self, data: Observations, eta: np.ndarray, given: Given, function: int, rng: np.random.Generator
    ) -> PseudoData:
        (df,) = given.parameters
        precision = rng.gamma((df + 1) / 2, 2 / (df + np.square((data.y - eta) / given.sigma)))
        return PseudoData(data.y - data.offset, precision if data.weights is None else precision * data.weights)

    def bulk_spread(self, data: Observations) -> float:
        return interquartile_range(data)

    def total_variance(self, data: Observations, given: Given, explained: Callable[[], np.ndarray]) -> Values:
        """That of y, but for rows that lie far beyond both its quartiles and all that f explains."""
        if data.bounds is not None:
            return super().total_variance(data, given, explained)
        values = data.y - data.offset
        first, middle, third = np.quantile(values, [0.25, 0.5, 0.75])
        reach = WILD_SDS * math.sqrt(max(third - first, float(np.mean(given.sigma))) ** 2 + float(explained().mean()))
        return float(np.var(values[np.abs(values - middle) <= reach]) or np.var(values))

    def marginal_log_density(self, y: np.ndarray, centre: np.ndarray, spread: np.ndarray, given: Given) -> np.ndarray:
        """Over η the integrand can have two narrow peaks. Over the log of the latent precision it is smooth."""
        sigma, df = given.sigma, float(given.parameters[0])
        low = np.log(df / (df + np.square((y - centre) / sigma))) - 5 / math.sqrt(df) - 20 / df
        width = math.log1p(8 / math.sqrt(df) + 20 / df) - low
        log_precision = low + width * SCALE_STEPS
        precision, half = np.exp(log_precision), df / 2
        log_prior = half * (math.log(half) + log_precision - precision) - math.lgamma(half)
        normal = log_normal(y, centre, np.sqrt(np.square(spread) + np.square(sigma) / precision))
        return special.logsumexp(log_prior + normal, 0) + np.log(width * SCALE_STEPS[1])
