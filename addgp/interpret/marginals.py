"""The distribution of each predictor on the unit cube, and quadrature rules for averaging over it."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import eigh_tridiagonal

from addgp.data import Encoder
from addgp.data.rows import Domain
from addgp.data.tables import listing
from addgp.interpret.stated import stated_laws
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
        self.rows = unit if given is None else None  # the table that all of the distributions are of, if there is one
        self._rules: dict[tuple[int, int], Rule] = {}
        self._reaches: dict[int, float] = {}

    def replaced(self, inputs: Any) -> Marginals:
        """With the distributions that a user gave as `inputs`, if any. `Posterior.sobol` lists the forms."""
        if inputs is None:
            return self
        encoder, laws, rows = self.encoder, stated_laws(inputs, self.encoder), None
        if laws is None:
            rows = encoder.transform(inputs).unit
            values = dict(enumerate(rows.T))
        else:
            values = {(j := encoder.position(label)): self._values_of(j, law) for label, law in laws.items()}
        other = Marginals(encoder, self.unit, {j: self._usable(j, each) for j, each in values.items()})
        other.rows = rows
        if all(len(other.distribution(j).nodes) == 1 for j in range(len(encoder.predictors))):
            raise ValueError("inputs holds every column at one value, so f has no variance to share. Let some vary.")
        return other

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
        encoder, label = self.encoder, self.encoder.predictors[j]
        if hasattr(law, "ppf"):
            if not np.isfinite(quantiles := law.ppf(LEVELS)).all():
                raise ValueError(f"The distribution of column {label!r} has impossible parameters, {law.args}.")
            return encoder.to_unit(j, quantiles)
        if not isinstance(law, tuple) or encoder.level_counts[j]:
            values = encoder.to_unit(j, law)
            seen = self.unit[:, j]
            is_range = isinstance(law, list) and len(law) == 2 and not encoder.level_counts[j]
            if is_range and ((values[0] < seen) & (seen < values[1])).any():
                raise ValueError(
                    f"inputs gives {law!r} for column {label!r}, which could be a range or two values. "
                    f"Write a range as {tuple(law)!r}, and two values as an array."
                )
            return values
        ends = encoder.unwarped_column(j, encoder.to_unit(j, list(law)))
        if len(ends) != 2 or not ends[0] <= ends[1]:
            raise ValueError(
                f"inputs gives {law!r} for column {label!r}. A range must be (low, high); "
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
