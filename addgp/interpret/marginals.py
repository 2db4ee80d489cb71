"""The distribution of each predictor on the unit cube, and quadrature rules for averaging over it."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import eigh_tridiagonal

from addgp.data import Encoder
from addgp.data.rows import Domain
from addgp.data.tables import listing
from addgp.kernels import Component
from addgp.kernels.truncation import FEW_VALUES

MOST_VALUES = 4096
MOST_NODES = 400
LEVELS = (np.arange(MOST_VALUES) + 0.5) / MOST_VALUES


class Rule(NamedTuple):
    """A discrete distribution. NaN is the node of missing values."""

    nodes: np.ndarray
    weights: np.ndarray


class Marginals:
    """Independent predictors, each distributed as its column of `unit` unless `given` has other values for it."""

    def __init__(self, encoder: Encoder, unit: np.ndarray, given: dict[int, np.ndarray] | None = None) -> None:
        self.encoder, self.unit, self.given = encoder, unit, given or {}
        self._rules: dict[tuple[int, int], Rule] = {}
        self._reaches: dict[int, float] = {}

    def replaced(self, inputs: Any) -> "Marginals":
        """With the distributions that a user gave as `inputs`. `Posterior.sobol` lists the forms."""
        encoder, every = self.encoder, range(len(self.encoder.predictors))
        if isinstance(inputs, list) and all(isinstance(pair, list) and len(pair) == 2 for pair in inputs):
            inputs = list(map(tuple, inputs)) if len(inputs) == len(encoder.columns) else inputs  # bounds, not rows
        if isinstance(inputs, Mapping):
            laws = {encoder.position(label): law for label, law in inputs.items()}
        elif hasattr(inputs, "ppf") or (isinstance(inputs, tuple) and all(map(np.isscalar, inputs))):
            laws = dict.fromkeys(every, inputs)
        elif isinstance(inputs, list | tuple) and all(hasattr(law, "ppf") or type(law) is tuple for law in inputs):
            if len(inputs) != len(encoder.columns):
                raise ValueError(
                    f"inputs lists {len(inputs)} distributions for {len(encoder.columns)} columns. "
                    "Give one per column, or a dict from column to distribution."
                )
            by_label = dict(zip(encoder.columns, inputs, strict=True))
            laws = {j: by_label[encoder.predictors[j]] for j in every}
        else:
            unit = encoder.transform(inputs).unit
            return Marginals(encoder, self.unit, {j: self._usable(j, unit[:, j]) for j in every})
        return Marginals(encoder, self.unit, {j: self._usable(j, self._values_of(j, law)) for j, law in laws.items()})

    def distribution(self, j: int) -> Rule:
        """The distinct values and their frequencies. Very many values are thinned to evenly spaced quantiles."""
        values = self.given.get(j, self.unit[:, j])
        nodes, counts = np.unique(values, return_counts=True)
        if len(nodes) > MOST_VALUES and not self.encoder.level_counts[j]:
            nodes, counts = np.unique(np.sort(values)[(LEVELS * len(values)).astype(int)], return_counts=True)
        return Rule(nodes, counts / counts.sum())

    def rule(self, j: int, nodes: float) -> Rule:
        """A rule that averages as the whole distribution does, for functions that need `nodes` per unit of the cube."""
        if j not in self._reaches:
            values = self.given.get(j, self.unit[:, j])
            self._reaches[j] = 0.0 if self.encoder.level_counts[j] else float(np.nanmax(values) - np.nanmin(values))
        return self.thinned(j, 8 * math.ceil(min(min(nodes, 1e9) * self._reaches[j] + 10, MOST_NODES) / 8))

    def thinned(self, j: int, count: int) -> Rule:
        """The distribution itself if it has few values, and otherwise its Gauss rule on `count` nodes."""
        if (j, count) not in self._rules:
            whole = self.distribution(j)
            exact = self.encoder.level_counts[j] or len(whole.nodes) <= max(count, min(2 * count, FEW_VALUES))
            self._rules[j, count] = whole if exact else _gauss_rule(whole, count)
        return self._rules[j, count]

    def _values_of(self, j: int, law: Any) -> np.ndarray:
        encoder = self.encoder
        if hasattr(law, "ppf"):
            return encoder.to_unit(j, law.ppf(LEVELS))
        if not isinstance(law, tuple) or encoder.level_counts[j]:
            return encoder.to_unit(j, law)
        ends = encoder.unwarped_column(j, encoder.to_unit(j, list(law)))
        if len(ends) != 2 or not ends[0] <= ends[1]:
            raise ValueError(
                f"inputs gives {law!r} for column {encoder.predictors[j]!r}. A tuple must be (low, high); "
                "pass sampled values as a list."
            )
        return encoder.warped_column(j, ends[0] + (ends[1] - ends[0]) * LEVELS)

    def _usable(self, j: int, values: np.ndarray) -> np.ndarray:
        check_levels(self.encoder, j, values)
        if np.isnan(values).all():
            raise ValueError(f"inputs has no values for column {self.encoder.predictors[j]!r}. Give at least one.")
        return values if np.isnan(self.unit[:, j]).any() else values[~np.isnan(values)]


def node_count(component: Component) -> np.ndarray:
    """Along each column, the nodes per unit that resolve the component's square. For the squared exponential, 3·A."""
    return 0.7 * np.array(component.bandwidths(0.01))


def centred_positions(domain: Domain, j: int, rule: Rule) -> np.ndarray:
    """A numeric column's nodes in units of its range, less their mean. A missing value is at the mean."""
    positions = domain.encoder.unwarped_column(j, rule.nodes)
    weights = np.where(np.isnan(positions), 0.0, rule.weights)
    return np.nan_to_num(positions - np.nansum(weights * positions) / weights.sum())


def check_levels(encoder: Encoder, j: int, unit_values: np.ndarray) -> None:
    """Refuse a level that training did not see. In a question about effects it is almost surely a typing error."""
    if encoder.level_counts[j] and (unit_values < 0).any():
        label = encoder.predictors[j]
        raise ValueError(
            f"Column {label!r} was given a level that it did not have in training. "
            f"Its levels are {listing(list(encoder.types[label].levels))}."
        )


def _gauss_rule(whole: Rule, count: int) -> Rule:
    """The Gauss rule of a discrete distribution, by Lanczos and Golub-Welsch. Missing values keep their node."""
    missing = np.isnan(whole.nodes)
    values, mass = whole.nodes[~missing], whole.weights[~missing].sum()
    vectors = np.empty((count, len(values)))
    vectors[0] = np.sqrt(whole.weights[~missing] / mass)
    diagonal, beside = [vectors[0] ** 2 @ values], []
    for i in range(1, count):
        vector = values * vectors[i - 1]
        for _ in range(2):  # one pass loses orthogonality on columns with outliers
            vector -= (vectors[:i] @ vector) @ vectors[:i]
        if (norm := math.sqrt(vector @ vector)) < 1e-13:
            break
        vectors[i] = vector / norm
        diagonal.append(vectors[i] ** 2 @ values)
        beside.append(norm)
    nodes, rotation = eigh_tridiagonal(diagonal, beside)
    return Rule(np.append(nodes, whole.nodes[missing]), np.append(mass * rotation[0] ** 2, whole.weights[missing]))
