"""Dependent inputs: each keeps its own distribution, and their normal scores are jointly normal."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from addgp.data import Encoder
from addgp.interpret.marginals import Marginals, Rule

LEAST_EIGENVALUE = 1e-6
CHANCE = 0.05  # that independent columns get any correlation


@dataclass(frozen=True)
class Copula:
    rules: list[Rule]  # each predictor's values, in the order of their scores
    correlation: np.ndarray

    @classmethod
    def of(cls, marginals: Marginals, correlation: Any) -> Copula:
        """Unless `correlation` is given, it is that of the rows that the marginals are of, if there are any."""
        encoder, rows = marginals.encoder, marginals.rows
        rules = [_present(marginals.distribution(j)) for j in range(len(encoder.predictors))]
        if correlation is not None or rows is None:
            return cls(rules, _definite(_stated({} if correlation is None else correlation, encoder)))
        scores = np.column_stack(list(map(_scores, rows.T)))
        for j in np.flatnonzero(encoder.level_counts > 2).tolist():
            places = _places(rows[:, j], np.delete(scores, j, 1))
            order = np.argsort(places[rules[j].nodes.astype(int)])
            rules[j] = Rule(rules[j].nodes[order], rules[j].weights[order])
            scores[:, j] = _scores(
                np.where(np.isnan(rows[:, j]), np.nan, places[np.nan_to_num(rows[:, j]).astype(int)])
            )
        return cls(rules, _definite(_estimated(scores)))

    def values(self, scores: np.ndarray) -> np.ndarray:
        """Rows of normal scores on the cube."""
        return quantiles(self.rules, special.ndtr(scores))


def quantiles(rules: list[Rule], levels: np.ndarray) -> np.ndarray:
    """For rows × predictors."""
    each = zip(rules, levels.T, strict=True)
    return np.array([rule.nodes[rule.weights.cumsum()[:-1].searchsorted(column)] for rule, column in each]).T


def _present(rule: Rule) -> Rule:
    kept = ~np.isnan(rule.nodes)
    return Rule(rule.nodes[kept], rule.weights[kept] / rule.weights[kept].sum())


def _scores(values: np.ndarray) -> np.ndarray:
    """The mean of a normal variable over the ranks that each value takes up, and 0 for a missing one."""
    present, scores = ~np.isnan(values), np.zeros(len(values))
    _, which, counts = np.unique(values[present], return_inverse=True, return_counts=True)
    edges = special.ndtri(np.append(0, counts.cumsum()) / present.sum())
    scores[present] = (-np.diff(np.exp(-(edges**2) / 2)) / math.sqrt(2 * math.pi) * present.sum() / counts)[which]
    return scores


def _places(codes: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Levels have no order, so each stands at its mean in the other column that they tell most about."""
    members = codes[:, None] == np.arange(int(np.nanmax(codes)) + 1)
    counts = members.sum(0).clip(1)
    means = members.T @ others / counts[:, None]
    best = means[:, (counts @ means**2).argmax()] if others.shape[1] else np.zeros(len(counts))
    return best.argsort(kind="stable").argsort().astype(float)


def _estimated(scores: np.ndarray) -> np.ndarray:
    """Ties and gaps shrink a score's variance and its covariances alike. What chance could give is taken as 0."""
    (n, p), covariance = scores.shape, scores.T @ scores / len(scores)
    variances = covariance.diagonal().clip(1e-300)
    plain = covariance / np.sqrt(variances)[:, None] / np.sqrt(variances)
    is_real = np.abs(plain) * math.sqrt(n) > -special.ndtri(CHANCE / max(p * (p - 1), 1))
    found = (covariance / variances[:, None] / variances).clip(-1, 1) * is_real
    np.fill_diagonal(found, 1.0)
    return found


def _stated(given: Any, encoder: Encoder) -> np.ndarray:
    if isinstance(given, Mapping):
        if not all(isinstance(pair, tuple) and len(pair) == 2 for pair in given):
            raise ValueError(
                f'correlation must map pairs of columns to numbers, as in {{("a", "b"): 0.7}}; got {given}.'
            )
        entries = [(a, b, value) for pair, value in given.items() for a, b in (pair, pair[::-1])]
    else:
        labels = encoder.columns
        if not isinstance(given, pd.DataFrame) and np.shape(given) != (len(labels), len(labels)):
            raise ValueError(
                f"correlation has shape {np.shape(given)}, and the model has {len(labels)} columns. "
                "Pass a square matrix, a frame with the columns' names, or a dict from pairs of columns to numbers."
            )
        frame = given if isinstance(given, pd.DataFrame) else pd.DataFrame(np.asarray(given), labels, labels)
        used = (label for label in frame.index if label not in encoder.columns or label in encoder.predictors)
        entries = [(a, b, frame.at[a, b]) for a, b in product(list(used), repeat=2)]
    matrix = np.eye(len(encoder.predictors))
    for a, b, value in entries:
        i, j = encoder.position(a), encoder.position(b)
        if i != j and value and encoder.level_counts[i]:
            raise ValueError(f"Column {a!r} is a category, and has no correlation. Pass rows that show its dependence.")
        matrix[i, j] = value
    if (
        not (np.allclose(matrix, matrix.T) and np.allclose(matrix.diagonal(), 1))
        or np.linalg.eigvalsh(matrix)[0] < -1e-6
    ):
        raise ValueError(
            "correlation is not that of any inputs. It must be symmetric and positive semi-definite, "
            "with ones on its diagonal."
        )
    return matrix


def _definite(matrix: np.ndarray) -> np.ndarray:
    values, vectors = np.linalg.eigh(matrix)
    if values[0] >= LEAST_EIGENVALUE:
        return matrix
    matrix = vectors * values.clip(LEAST_EIGENVALUE) @ vectors.T
    return matrix / np.sqrt(np.outer(matrix.diagonal(), matrix.diagonal()))
