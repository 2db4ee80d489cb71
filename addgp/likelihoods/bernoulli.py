"""A binary outcome, with the logit link."""

import math

import numpy as np
import pandas as pd
from scipy import special

from addgp.data import Response
from addgp.data.tables import listing
from addgp.likelihoods.base import Given, Likelihood, Observations, PseudoData, Values
from addgp.likelihoods.polya_gamma import polya_gamma


class Bernoulli(Likelihood):
    """The event is the second of the two classes."""

    name, link, ratio = "bernoulli", "log odds", "odds_ratio"
    has_sigma, discrete, separable = False, True, True

    def log_density(self, y: Values, eta: Values, given: Given) -> np.ndarray:
        return special.log_expit((2 * y - 1) * eta)

    def cdf(self, y: Values, eta: Values, given: Given) -> np.ndarray:
        return np.where(y >= 1, 1.0, np.where(y >= 0, special.expit(-eta), 0.0))

    def sample(self, eta: np.ndarray, given: Given, rng: np.random.Generator) -> np.ndarray:
        return (rng.logistic(size=eta.shape) < eta).astype(float)

    def pseudo_data(
        self, data: Observations, eta: np.ndarray, given: Given, function: int, rng: np.random.Generator
    ) -> PseudoData:
        precision = polya_gamma(np.ones_like(eta), eta, rng)
        return PseudoData((data.y - 0.5) / precision - data.offset, precision)

    def mean(self, eta: np.ndarray, given: Given) -> np.ndarray:
        return special.expit(eta)

    def describe(self, y: pd.Series, standardize: bool) -> Response:
        response = Response.of_classes(y)
        if len(classes := list(response.classes or ())) > 2:
            raise ValueError(
                f"{response.subject} has {len(classes):,} labels ({listing(classes, 5)}), and likelihood='bernoulli' "
                "takes two. Use likelihood='categorical', or likelihood='ordinal' if they have an order."
            )
        return response

    def baseline(self, data: Observations) -> float:
        return float(special.logit(data.y.mean()) - data.offset.mean())

    def noise_variance(self, data: Observations, given: Given) -> Values:
        """That of the logistic law."""
        return math.pi**2 / 3

    def effective_rows(self, data: Observations) -> float:
        """A rare event carries less information than its rows suggest."""
        return 4 * float(np.var(data.y)) * len(data.y)
