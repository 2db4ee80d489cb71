"""Positive amounts, with or without exact zeros."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import special

from addgp.data import Response
from addgp.data.response import refuse
from addgp.likelihoods.base import Given, Likelihood, Observations, PseudoData, Values
from addgp.likelihoods.polya_gamma import logistic_problem, polya_gamma

IGNORED_PRECISION = 1e-12


class Positive(Likelihood):
    """An amount has the mean exp(η) and a scaled F law: near a log-normal one at `skew` 1, and a gamma one far above.

    Its logarithm has a variance of about 1 / `shape`. Where there are zeros, a second function gives the log odds of
    an amount above zero.
    """

    name, link, ratio = "positive", "log mean", "mean_ratio"
    has_sigma, starts_at_zero = False, True
    parameters = {"shape": (0.05, 1e6), "skew": (0.2, 20.0)}

    def __init__(self, zeros: float = 0.0) -> None:
        self.zeros = zeros  # their share of the training rows
        if zeros:
            self.functions, self.link, self.ratio = ("amount", "nonzero"), "log nonzero mean", ""
            # The log of the overall mean moves with the log odds by the share of zeros.
            self.function_weights, self.flexible_functions = (1.0, zeros**2), 2

    def suited_to(self, response: Response) -> Positive:
        return Positive(response.counts[0] / sum(response.counts)) if response.counts else self

    def log_density(self, y: Values, eta: Values, given: Given) -> np.ndarray:
        (a, b), logs = _shapes(given), np.log(np.where(y > 0, y, 1.0))
        odds = logs - eta + np.log(a / (b - 1))
        amount = a * odds - (a + b) * np.logaddexp(0, odds) - special.betaln(a, b) - logs
        if not self.zeros:
            return np.where(y > 0, amount, -np.inf)
        nonzero = self._log_odds(given)
        return special.log_expit(nonzero) + np.where(y > 0, amount, -nonzero)

    def cdf(self, y: Values, eta: Values, given: Given) -> np.ndarray:
        (a, b), nonzero = _shapes(given), self._nonzero(given)
        with np.errstate(divide="ignore"):
            odds = np.log(np.maximum(y, 0)) - eta + np.log(a / (b - 1))
        return np.where(y >= 0, 1 - nonzero + nonzero * special.betainc(a, b, special.expit(odds)), 0.0)

    def inverse_cdf(self, level: np.ndarray, eta: np.ndarray, given: Given) -> np.ndarray:
        a, b = _shapes(given)
        within = 1 - (1 - level) / self._nonzero(given)
        share = special.betaincinv(a, b, within.clip(0)).clip(1e-300, 1 - 1e-16)
        return np.where(within < 0, 0.0, np.exp(eta) * (b - 1) / a * share / (1 - share))

    def pit(self, y: np.ndarray, eta: np.ndarray, given: Given, uniform: np.ndarray) -> np.ndarray:
        return self.cdf(y, eta, given) * np.where(y > 0, 1.0, uniform)

    def sample(self, eta: np.ndarray, given: Given, rng: np.random.Generator) -> np.ndarray:
        a, b = _shapes(given)
        factors = rng.gamma(a, 1 / a, eta.shape).clip(1e-300) / rng.gamma(b, 1 / (b - 1), eta.shape)
        return np.exp(eta) * factors * (rng.random(eta.shape) < self._nonzero(given))

    def pseudo_data(
        self, data: Observations, eta: np.ndarray, given: Given, function: int, rng: np.random.Generator
    ) -> PseudoData:
        seen = data.y > 0
        if function:
            return logistic_problem(seen, self._log_odds(given), given.others[0], rng)
        a, b = _shapes(given)
        centres = np.log(np.where(seen, data.y, 1.0) * a / (b - 1))
        precision = polya_gamma(np.full(len(eta), a + b), centres - eta, rng)
        target = centres - (a - b) / (2 * precision) - data.offset
        return PseudoData(np.where(seen, target, 0.0), np.where(seen, precision, IGNORED_PRECISION))

    def mean(self, eta: np.ndarray, given: Given) -> np.ndarray:
        return np.exp(eta) * self._nonzero(given)

    def describe(self, y: pd.Series, standardize: bool) -> Response:
        response = Response.of_numbers(y, False)
        zeros = int((response.encode(y) == 0).sum())
        return replace(response, counts=(zeros, len(y) - zeros))

    def encode(self, response: Response, y: pd.Series) -> np.ndarray:
        values, rule = response.encode(y), f"{response.subject} must be zero or more for likelihood='positive'"
        refuse(values < 0, y, rule, "Correct it, or leave likelihood unset.")
        return values

    def baseline(self, data: Observations) -> float:
        return float(np.log(data.y.sum()) - special.logsumexp(data.offset[data.y > 0]))

    def noise_variance(self, data: Observations, given: Given) -> Values:
        return sum(special.polygamma(1, shape) for shape in _shapes(given)) + self.zeros

    def effective_rows(self, data: Observations) -> float:
        return int(np.count_nonzero(data.y))

    def _log_odds(self, given: Given) -> Values:
        return given.others[0] - special.logit(self.zeros)

    def _nonzero(self, given: Given) -> Values:
        return special.expit(self._log_odds(given)) if self.zeros else 1.0


def _shapes(given: Given) -> tuple[Values, Values]:
    """Of the two gamma variables. The divisor's exceeds 2, so that the variance is finite."""
    shape, skew = given.parameters
    return shape * (1 + 1 / skew), 2 + shape * (1 + skew)
