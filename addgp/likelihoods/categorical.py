"""Several classes without an order."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import numpy as np
import pandas as pd
from scipy import special

from addgp.data import Response
from addgp.data.tables import Label
from addgp.likelihoods.base import Given, Likelihood, Observations, PseudoData, Values
from addgp.likelihoods.polya_gamma import logistic_problem


class Categorical(Likelihood):
    """The softmax of one function for each class. All have the same prior, so no class is a reference.

    Their order here is by frequency and then by first appearance, so that even the draws do not depend on the labels.
    """

    name, link = "categorical", "centred log probability"
    has_sigma, discrete, separable, symmetric = False, True, True, True

    def __init__(self, counts: Sequence[int] = (1, 1, 1), labels: Sequence[Label] = "abc") -> None:
        self.functions, self.flexible_functions = tuple(map(str, labels)), len(counts)
        self.shares = np.array(counts) / sum(counts)
        self.levels = np.log(self.shares) - np.log(self.shares).mean()
        # The sum is then the mean variance of the log odds between two classes.
        self.function_weights = (2 / (len(counts) - 1),) * len(counts)

    def suited_to(self, response: Response) -> Categorical:
        return Categorical(response.counts, response.classes or ()) if response.counts else self

    def of_class(self, code: int) -> Likelihood:
        return OneClass(self, code)

    def log_density(self, y: Values, eta: Values, given: Given) -> np.ndarray:
        scores = self._scores(eta, given)
        return sum(np.where(y == k, score, 0.0) for k, score in enumerate(scores)) - reduce(np.logaddexp, scores)

    def cdf(self, y: Values, eta: Values, given: Given) -> np.ndarray:
        """Any order serves to check calibration."""
        return np.sum([np.where(y >= k, chance, 0.0) for k, chance in enumerate(self.chances(eta, given))], 0)

    def sample(self, eta: np.ndarray, given: Given, rng: np.random.Generator) -> np.ndarray:
        return (self.chances(eta, given).cumsum(0)[:-1] < rng.random(eta.shape)).sum(0, dtype=float)

    def pseudo_data(
        self, data: Observations, eta: np.ndarray, given: Given, function: int, rng: np.random.Generator
    ) -> PseudoData:
        scores = self._scores(eta, given)
        log_odds = scores.pop(function) - reduce(np.logaddexp, scores)
        return logistic_problem(data.y == function, log_odds, (eta - data.offset, *given.others)[function], rng)

    def chances(self, eta: Values, given: Given) -> np.ndarray:
        """Classes are the first axis."""
        return special.softmax(np.broadcast_arrays(*self._scores(eta, given)), 0)

    def mean(self, eta: np.ndarray, given: Given) -> np.ndarray:
        """The probability of the first class. `of_class` gives the others."""
        return self.chances(eta, given)[0]

    def probabilities(self, eta: np.ndarray, given: Given) -> np.ndarray:
        return self.chances(eta, given).mean(1)

    def describe(self, y: pd.Series, standardize: bool) -> Response:
        response = Response.of_classes(y)
        _, firsts, counts = np.unique(response.encode(y), return_index=True, return_counts=True)
        order = np.lexsort((firsts, -counts)).tolist()
        ordered = response.with_classes(tuple((response.classes or ())[code] for code in order), y)
        return replace(ordered, values=tuple(map(float, order)))

    def baseline(self, data: Observations) -> float:
        return 0.0

    def noise_variance(self, data: Observations, given: Given) -> Values:
        return math.pi**2 / 3

    def effective_rows(self, data: Observations) -> float:
        """Those in a typical pair of classes."""
        return 2 * len(data.y) * (1 - float(self.shares @ self.shares)) / (len(self.shares) - 1)

    def _scores(self, eta: Values, given: Given) -> list[np.ndarray]:
        return [level + values for level, values in zip(self.levels, (eta, *given.others), strict=True)]


class OneClass(Likelihood):
    """Questions about one class. η is its function less the mean of all, and `given.others` has every function."""

    has_sigma, discrete, symmetric, mean_is_risk = False, True, True, True

    def __init__(self, whole: Categorical, code: int) -> None:
        self.whole, self.code, self.name, self.link = whole, code, whole.name, whole.link
        self.functions = whole.functions

    def mean(self, eta: np.ndarray, given: Given) -> np.ndarray:
        return self.whole.chances(given.others[0], given._replace(others=given.others[1:]))[self.code]

    def baseline(self, data: Observations) -> float:
        return float(self.whole.levels[self.code])

    def effective_rows(self, data: Observations) -> float:
        share = self.whole.shares[self.code]
        return float(len(data.y) * share * (1 - share))
