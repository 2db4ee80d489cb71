"""Ordered categories, with proportional odds."""

import math
from collections.abc import Sequence
from copy import copy
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import special

from addgp.data import Response
from addgp.data.columns import numbers
from addgp.data.response import refuse
from addgp.data.tables import plain
from addgp.likelihoods.base import Given, Likelihood, Observations, PseudoData, Values
from addgp.likelihoods.polya_gamma import polya_gamma

MOST_STRETCHES = 4  # each costs a slice update, and the table's frequencies already give the finer pattern


class Ordinal(Likelihood):
    """The class is the number of cuts below η plus logistic noise.

    The gaps between cuts are those of the table's cumulative log odds, times a stretch. Up to six classes each gap has
    its own, and beyond that they are interpolated.
    """

    name, link, ratio = "ordinal", "cumulative log odds", "odds_ratio"
    has_sigma, discrete, separable, mean_follows_link = False, True, True, False

    def __init__(self, counts: Sequence[int] = (1, 1, 1, 1), values: Sequence[float] | None = None) -> None:
        self.shares = shares = (np.array(counts) + 0.5) / (sum(counts) + len(counts) / 2)
        self.values = np.arange(len(counts)) if values is None else np.array(values)
        cuts, count = special.logit(shares.cumsum()[:-1]), min(len(counts) - 2, MOST_STRETCHES)
        self.parameters = {f"stretch {k + 1}": (0.2, 100.0) for k in range(count)}
        anchors, gaps = np.linspace(0, len(cuts) - 2, count), np.diff(cuts)
        pieces = [np.append(0, gaps * np.interp(range(len(gaps)), anchors, own)).cumsum() for own in np.eye(count)]
        # Stretching about the cuts that most rows lie beside leaves the level of η alone.
        beside = (shares[1:] + shares[:-1]) / (shares[1:] + shares[:-1]).sum()
        self._middle = np.concatenate([[-np.inf], np.full(len(cuts), beside @ cuts), [np.inf]])
        self._pieces = [np.pad(piece - beside @ piece, 1) for piece in pieces]

    @property
    def mean_is_risk(self) -> bool:
        return self.values.dtype == bool

    def suited_to(self, response: Response) -> Ordinal:
        return Ordinal(response.counts, response.values) if response.counts else self

    def of_class(self, code: int) -> Ordinal:
        asked = copy(self)
        asked.values = np.arange(len(self.values)) == code
        return asked

    def log_density(self, y: Values, eta: Values, given: Given) -> np.ndarray:
        low, high = self._cut(y, given), self._cut(y + 1, given)
        return special.log_expit(high - eta) + special.log_expit(eta - low) + np.log(-np.expm1(low - high))

    def cdf(self, y: Values, eta: Values, given: Given) -> np.ndarray:
        return special.expit(self._cut(y + 1, given) - eta)

    def sample(self, eta: np.ndarray, given: Given, rng: np.random.Generator) -> np.ndarray:
        latent = rng.logistic(eta)
        return np.sum([latent > self._cut(k, given) for k in range(1, len(self.values))], 0, dtype=float)

    def pseudo_data(
        self, data: Observations, eta: np.ndarray, given: Given, function: int, rng: np.random.Generator
    ) -> PseudoData:
        """Logistic noise is normal with a PG(2) precision."""
        low, high = self._cut(data.y, given) - eta, self._cut(data.y + 1, given) - eta
        sign = np.where(low > 0, -1, 1)  # the lower tail is the exact one
        first, last = special.expit(sign * low), special.expit(sign * high)
        noise = sign * special.logit((first + rng.random(len(eta)) * (last - first)).clip(1e-300, 1 - 1e-16))
        return PseudoData(eta + noise - data.offset, polya_gamma(np.full(len(eta), 2.0), noise, rng))

    def mean(self, eta: np.ndarray, given: Given) -> np.ndarray:
        steps = ((k, step) for k, step in enumerate(np.diff(self.values.astype(float))) if step)
        return np.asarray(self.values[0] + sum(step * (1 - self.cdf(k, eta, given)) for k, step in steps))

    def probabilities(self, eta: np.ndarray, given: Given) -> np.ndarray:
        return np.array([np.exp(self.log_density(k, eta, given)).mean(0) for k in range(len(self.values))])

    def describe(self, y: pd.Series, standardize: bool) -> Response:
        response = Response.of_classes(y)
        if isinstance(y.dtype, pd.CategoricalDtype) and y.cat.ordered:
            response = response.with_classes(tuple(map(plain, y.cat.categories)), y)
        else:
            remedy = "Give labels their order with pd.Categorical(y, levels, ordered=True)."
            values = numbers(y, response.subject, remedy)
            refuse(values % 1 != 0, y, f"{response.subject} must hold whole numbers for likelihood='ordinal'", remedy)
            response = response.with_classes(tuple(sorted(response.classes or (), key=float)), y)
        classes = response.classes or ()
        are_numbers = all(type(label) in (int, float) for label in classes) and list(classes) == sorted(classes)
        return replace(response, values=tuple(map(float, classes if are_numbers else range(len(classes)))))

    def baseline(self, data: Observations) -> float:
        return -float(data.offset.mean())

    def noise_variance(self, data: Observations, given: Given) -> Values:
        return math.pi**2 / 3

    def effective_rows(self, data: Observations) -> float:
        """Whitehead's (1993) efficiency of a proportional odds test, against two even classes."""
        return len(data.y) * (1 - float(np.sum(self.shares**3))) / 0.75

    def _cut(self, code: Values, given: Given) -> np.ndarray:
        """The one below a class."""
        at = np.clip(code, 0, len(self.values)).astype(int)
        stretched = zip(self._pieces, given.parameters, strict=True)
        return self._middle[at] + sum(piece[at] * stretch for piece, stretch in stretched)
