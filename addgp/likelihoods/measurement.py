"""The default law of a number: normal noise, and now and then a gross error."""

from dataclasses import replace

import numpy as np
import pandas as pd

from addgp.data import Response
from addgp.data.response import bulk
from addgp.likelihoods.base import TAMED_SDS, Given, Observations, Values, log_normal
from addgp.likelihoods.gaussian import Gaussian

# A nearer limit would cut off the tail of a skewed noise, which belongs to the mean.
GROSS_SDS = 6.0
IGNORED_WEIGHT = 1e-12


class Measurement(Gaussian):
    """A gross error has a flat density, which equals the normal one at GROSS_SDS."""

    has_gross_errors = True

    def gross_log_density(self, y: Values, given: Given) -> Values:
        return log_normal(GROSS_SDS, 0.0, 1.0) - np.log(given.sigma)

    def ignoring(self, data: Observations, rows: np.ndarray) -> Observations:
        weights = np.where(rows, IGNORED_WEIGHT, 1.0) * (1.0 if data.weights is None else data.weights)
        return Observations(np.where(rows, data.offset, data.y), data.offset, weights)

    def tamed(self, data: Observations, eta: np.ndarray, given: Given) -> Observations:
        return replace(data, y=data.y.clip(eta - TAMED_SDS * given.sigma, eta + TAMED_SDS * given.sigma))

    def describe(self, y: pd.Series, standardize: bool) -> Response:
        return Response.of_numbers(y, standardize, robust=True)

    def bulk(self, data: Observations) -> np.ndarray:
        return bulk(data.y - data.offset)
