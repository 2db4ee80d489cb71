"""ANOVA terms over the training rows, where correlated predictors have only the combinations that occur.

What main effects can imitate of a pair on those rows counts as main effects (Hooker, 2007). Two terms' covariance is
then divided between them in proportion to their variances, so that the parts add up to the variance of f.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy import sparse

from addgp.data.rows import ColumnSet, Rows, subset
from addgp.data.shape_features import shape_features
from addgp.interpret.linear import LinearEffects
from addgp.interpret.marginals import Rule
from addgp.posterior.fit import Fit

STENCIL = 4  # nodes in an interpolation
IMITATING_DEGREE = 4
# 1 / (a + b) = ∫ exp(−t·a)·exp(−t·b) dt, for variances as fractions of the largest.
LOG_STEP = 0.7
RATES = np.exp(np.arange(-13, 18, LOG_STEP))


@dataclass
class Tabulated:
    """One draw's main effects and leading pairs at their rules' nodes, without the linear terms' main effects."""

    pieces: list[tuple[ColumnSet, tuple[Rule, ...], np.ndarray]] = field(default_factory=list)
    many_way: np.ndarray | None = None  # the main effects of all its columns, end to end


class Observed:
    def __init__(self, fit: Fit, linear: LinearEffects, draws: np.ndarray, many_way: dict[int, Rule]) -> None:
        self.fit, self.linear, self.draws, self.many_way = fit, linear, draws, many_way
        self.design = subset(fit.problem.design, fit.problem.share_rows)
        self.n = len(self.design.unit)
        self._stencils: dict[tuple[int, int], tuple[np.ndarray, np.ndarray]] = {}
        self._features: dict[int, np.ndarray] = {}
        self._imitators: dict[ColumnSet, tuple[np.ndarray, np.ndarray, int]] = {}

    def split(self, s: int, drawn: Tabulated, has_rest: bool) -> tuple[list[ColumnSet], np.ndarray, np.ndarray]:
        """The s-th draw's terms, the variance of each, and its part of f's. The last, (), is all that is left."""
        extra = sorted({j for term, _, _ in drawn.pieces for j in term} - self._places.keys())
        places = self._places | {j: len(self._places) + k for k, j in enumerate(extra)}
        mains = np.zeros((len(places), self.n))
        pairs: dict[ColumnSet, np.ndarray] = defaultdict(lambda: np.zeros(self.n))
        if drawn.many_way is not None:
            mains[: len(self.many_way)] = (self._many_way_stencils @ drawn.many_way).reshape(-1, self.n)
        if self.linear.coefficients:
            rows, starts, coefficients, features = self._linear_mains
            mains[rows] += sparse.csr_array((coefficients[s], np.arange(starts[-1]), starts)) @ features
        for term, rules, values in drawn.pieces:
            (at, weights), *second = map(self._stencil, term, rules, strict=True)
            if second:
                grid = values.take(at[:, None] * values.shape[1] + second[0][0])
                pairs[term] += ((grid * second[0][1]).sum(1) * weights).sum(0)
            else:
                mains[places[term[0]]] += (values[at] * weights).sum(0)
        for (i, j), values in pairs.items():
            features, inverse, cut = self._imitator((i, j))
            weights = inverse @ (features @ values)
            for column, span in ((i, slice(cut)), (j, slice(cut, None))):
                mains[places[column]] += (moved := weights[span] @ features[span])
                values -= moved
        adjustments = []
        for position, coefficients, features in self._adjustments:
            if position in places:
                mains[places[position]] += coefficients[s] @ features
            else:
                adjustments.append(coefficients[s] @ features)
        f = self.fit.at_share_rows[self.draws[s]]
        table = np.vstack([mains, *pairs.values(), *adjustments, np.zeros(self.n)])
        table[-1] = (f - table.sum(0)) * has_rest
        table -= table.mean(1, keepdims=True)
        variances, parts = _apportioned(table)
        variances /= self.n
        if (confounded := self._confounded).size:  # the data cannot tell what confounders can imitate from their effect
            variances = (variances - np.square(table @ confounded).sum(1) / self.n).clip(0) / (
                1 - len(confounded.T) / self.n
            )
        terms = [*((j,) for j in places), *pairs, ()]
        named = np.r_[: len(terms) - 1, -1]
        return terms, variances[named], parts[named] * (f.var() / (parts.sum() or 1.0))

    @cached_property
    def _places(self) -> dict[int, int]:
        """Of the predictors that have a main effect in every draw."""
        return {j: k for k, j in enumerate(dict.fromkeys([*self.many_way, *self.linear.coefficients]))}

    @cached_property
    def _linear_mains(self) -> tuple[list[int], np.ndarray, np.ndarray, np.ndarray]:
        columns = self.linear.coefficients
        features = [self.linear.features(j, self.design.unit[:, j]) for j in columns]
        starts = np.cumsum([0, *map(len, features)])
        return [self._places[j] for j in columns], starts, np.hstack(list(columns.values())), np.vstack(features)

    @cached_property
    def _adjustments(self) -> list[tuple[int | None, np.ndarray, np.ndarray]]:
        """For each confounder or group: its position if it is a predictor too, its coefficients and its features."""
        rows, found = Rows.of(self.fit.domain, self.design), defaultdict(list)
        for kind, (_, drawn) in self.fit.functions.linear.items():
            for label, span in kind.spans(self.fit.domain)[1].items():
                found[label].append((drawn.numpy()[self.draws, span], kind.on(rows)[span].numpy()))
        positions = {label: j for j, label in enumerate(self.fit.encoder.predictors)}
        return [
            (positions.get(label), np.hstack([c for c, _ in each]), np.vstack([f for _, f in each]))
            for label, each in found.items()
        ]

    @cached_property
    def _confounded(self) -> np.ndarray:
        """An orthonormal basis of the confounders' leading shapes: rows × shapes."""
        rows, labels = Rows.of(self.fit.domain, self.design), {each.label for each in self.fit.encoder.confounders}
        features = [
            kind.on(rows)[span].numpy()
            for kind in self.fit.prior.linear
            for label, span in kind.spans(self.fit.domain)[1].items()
            if label in labels
        ]
        stacked = np.vstack([np.zeros(self.n), *features]).T
        shapes, sizes, _ = np.linalg.svd(stacked - stacked.mean(0), full_matrices=False)
        return shapes[:, sizes > 1e-3 * sizes[0]][:, : self.n // 2]

    @cached_property
    def _many_way_stencils(self) -> sparse.csr_array:
        def matrix(j: int, rule: Rule) -> sparse.csr_array:
            at, weights = _stencil(rule.nodes, self.design.unit[:, j])
            starts = np.arange(self.n + 1) * at.shape[1]
            return sparse.csr_array((weights.ravel(), at.ravel(), starts), (self.n, len(rule.nodes)))

        return sparse.block_diag(list(map(matrix, self.many_way, self.many_way.values(), strict=True)), "csr")

    def _stencil(self, j: int, rule: Rule) -> tuple[np.ndarray, np.ndarray]:
        """With the rows last, so that sums over the few nodes run on long lines."""
        if (j, len(rule.nodes)) not in self._stencils:
            at, weights = _stencil(rule.nodes, self.design.unit[:, j])
            self._stencils[j, len(rule.nodes)] = at.T.copy(), weights.T.copy()
        return self._stencils[j, len(rule.nodes)]

    def _imitator(self, pair: ColumnSet) -> tuple[np.ndarray, np.ndarray, int]:
        """Centred features of the two columns' main effects, their inverse Gram matrix, and how many the first has."""
        if pair not in self._imitators:
            first, second = map(self._main_features, pair)
            features = np.vstack([first, second])
            gram = features @ features.T
            ridge = 1e-3 * np.diag(gram.diagonal() + 1e-9)  # near copies then take equal halves
            self._imitators[pair] = features, np.linalg.inv(gram + ridge), len(first)
        return self._imitators[pair]

    def _main_features(self, j: int) -> np.ndarray:
        if j not in self._features:
            features = shape_features(self.design.unit[:, j], self.fit.encoder.level_counts[j], IMITATING_DEGREE)
            features = np.nan_to_num(features)  # the constant then marks the values that are present
            self._features[j] = features - features.mean(1, keepdims=True)
        return self._features[j]


def _stencil(nodes: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The nodes near each value, and their weights in Lagrange's interpolation. A missing value has the last node."""
    present, missing = nodes[~np.isnan(nodes)], np.isnan(values)
    size, values = min(STENCIL, len(present)), np.nan_to_num(values).clip(present[0], present[-1])
    at = (np.searchsorted(present, values) - size // 2).clip(0, len(present) - size)[:, None] + np.arange(size)
    others, near = ~np.eye(size, dtype=bool), present[at]
    gaps = np.where(others, near[:, :, None] - near[:, None], 1.0)
    weights = np.where(others, (values[:, None] - near)[:, None] / gaps, 1.0).prod(2)
    at[missing], weights[missing] = len(nodes) - 1, 1 / size
    return at, weights


def _apportioned(terms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each term's variance V, and the sum over all terms k of Cov(term, k)·2V / (V + V_k), or 0 if that is less."""
    variances = np.einsum("tr,tr->t", terms, terms)
    scaled = np.outer(variances / (variances.max() or 1.0), RATES)
    decays = np.exp(-scaled.clip(max=50))
    covariances = np.linalg.multi_dot([terms, terms.T, decays])
    return variances, (2 * LOG_STEP * scaled * decays * covariances).sum(1).clip(0)
