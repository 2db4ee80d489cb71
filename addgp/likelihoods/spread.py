"""Noise that varies with the predictors: the logarithm of its sd is a sum of curves in a few of them."""

import math
from dataclasses import dataclass, field

import numpy as np

from addgp.data.rows import Domain
from addgp.data.shape_features import shape_features

type Curves = dict[int, np.ndarray]  # the coefficients of each predictor that has a curve

DEGREE_SDS = np.array([0.6, 0.3, 0.15])  # of the Legendre polynomials' coefficients
LEVEL_SD = 0.3
COUNT_RATIO = 0.5  # P(k curves) ∝ COUNT_RATIO^k
# Where y is constant, as in a run of zeros, the noise would otherwise fall to nothing and the rows weigh without limit.
WIDEST_LOG = 1.75


@dataclass(frozen=True, eq=False)
class Spread:
    """The law for one table. Each coefficient is standard normal, and σ is the root mean square over the rows."""

    domain: Domain
    unit: np.ndarray  # the training rows
    _known: dict[int, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)
    _levels: dict[int, tuple[Curves, float]] = field(default_factory=dict)

    def features(self, j: int, unit: np.ndarray | None = None) -> np.ndarray:
        """Features × rows, centred on the training rows. They are level beyond the range."""
        if j not in self._known:
            if len(self._known) * len(self.unit) > 2e6:
                self._known.clear()
            raw = self._expanded(j, self.unit[:, j])
            centres = np.nanmean(raw, 1, keepdims=True)
            self._known[j] = centres, np.nan_to_num(raw - centres)
        centres, training = self._known[j]
        return training if unit is None else np.nan_to_num(self._expanded(j, unit[:, j]) - centres)

    def logs(self, curves: Curves) -> np.ndarray:
        """The sum of the curves at the training rows."""
        return sum((coefficients @ self.features(j) for j, coefficients in curves.items()), np.zeros(len(self.unit)))

    def factors(self, curves: Curves) -> np.ndarray:
        """Each training row's multiple of σ."""
        factors = bounded(self.logs(curves))
        return factors / root_mean_square(factors)

    def at(self, draws: list[Curves], unit: np.ndarray) -> np.ndarray:
        """The same for other rows: draws × rows."""
        logs = np.zeros((len(draws), len(unit)))
        for j in set().union(*draws):
            holding = [s for s, curves in enumerate(draws) if j in curves]
            logs[holding] += np.array([draws[s][j] for s in holding]) @ self.features(j, unit)
        return bounded(logs) / [[self._level(curves)] for curves in draws]

    def log_birth_odds(self, others: int) -> float:
        """The prior odds that a given predictor has a curve, beside so many others."""
        return math.log(COUNT_RATIO * (others + 1) / (self.domain.p - others))

    def _level(self, curves: Curves) -> float:
        """Kept, since it costs a pass over the training rows and every chunk of new rows needs it."""
        if curves and id(curves) not in self._levels:
            self._levels[id(curves)] = curves, root_mean_square(bounded(self.logs(curves)))
        return self._levels[id(curves)][1] if curves else 1.0

    def _expanded(self, j: int, values: np.ndarray) -> np.ndarray:
        levels = self.domain.encoder.level_counts[j]
        features = shape_features(values, levels, len(DEGREE_SDS))
        return LEVEL_SD * features if levels else DEGREE_SDS[:, None] * features[1:]


def bounded(logs: np.ndarray) -> np.ndarray:
    return np.exp(WIDEST_LOG * np.tanh(logs / WIDEST_LOG))


def root_mean_square(values: np.ndarray) -> float:
    return math.sqrt(values @ values / len(values))
