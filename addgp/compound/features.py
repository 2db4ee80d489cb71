"""Tensor-product basis functions of an encoded table, and least squares on any set of them."""

from collections import OrderedDict
from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack

from addgp.compound.bases import BASES, Basis
from addgp.compound.prior import Model, Variables, kept_levels

Term = tuple[tuple[int, int], ...]
"""A product of one function per column, as (column, index) pairs. The empty product is the constant."""

MISSING = -1
"""The index of the function that marks a column's missing values. The others are zero there."""

_STRAIGHT_TOLERANCE, _CURVED_TOLERANCE = 1e-8, 0.05
_BLOCK_CELLS = 2**19


@dataclass(frozen=True, eq=False)
class ColumnBases:
    """Which functions each column has: the basis for a number, and an indicator per level but one for a category."""

    basis: Basis
    categorical: NDArray
    limits: NDArray  # A column with v distinct values has only v − 1 non-constant functions.
    missing: NDArray
    reference: NDArray  # The commonest level of a category, which an unseen level is treated as.

    @classmethod
    def fit(cls, basis: Basis, unit: NDArray, level_counts: NDArray) -> ColumnBases:
        categorical = level_counts > 0
        distinct = np.array([np.count_nonzero(np.diff(np.sort(column)) > 0) + 1 for column in unit.T])
        reference = np.zeros(unit.shape[1], int)
        for column in np.flatnonzero(categorical):
            reference[column] = np.bincount(unit[unit[:, column] >= 0, column].astype(int)).argmax()
        limits = np.where(categorical, level_counts, distinct) - 1
        return cls(basis, categorical, limits, np.isnan(unit).any(axis=0), reference)

    def width(self, column: int, cutoff: int) -> int:
        """The number of functions of a column up to a cut-off, the marker of missing values included."""
        limit = int(self.limits[column])
        return (limit if self.categorical[column] else min(limit, cutoff * self.basis.per_level)) + int(
            self.missing[column]
        )

    def terms(self, support: Variables, cutoff: int) -> list[Term]:
        factors = []
        for column in support:
            first = MISSING if self.missing[column] else 0
            factors.append([(column, index) for index in range(first, first + self.width(column, cutoff))])
        return list(product(*factors))

    def tolerance(self, term: Term) -> float:
        """The least mean square that a term must have, outside the span of the others, to join a projection.

        Every term has mean square about 1 on the cube. A curved one that is nearly redundant on the training rows
        would get a huge coefficient and swing wildly between them. The rule looks at X alone, so (16) still holds.
        """
        curved = any(index > 0 and not self.categorical[column] for column, index in term)
        return _CURVED_TOLERANCE if curved else _STRAIGHT_TOLERANCE

    def evaluate(self, terms: list[Term], unit: NDArray) -> NDArray:
        """An array of terms × rows. Beyond the training range a function keeps its value at the nearer end."""
        counts: dict[int, int] = {}
        for column, index in (factor for term in terms for factor in term):
            counts[column] = max(counts.get(column, 1), index + 1)
        tables = {column: self._functions(column, unit[:, column], count) for column, count in counts.items()}
        values = np.ones((len(terms), len(unit)))
        for row, term in zip(values, terms, strict=True):
            for column, index in term:
                row *= tables[column][index]
        return values

    def _functions(self, column: int, values: NDArray, count: int) -> NDArray:
        """`count` functions and then the marker of missing values, which index `MISSING` therefore finds."""
        missing = np.isnan(values)
        table = np.empty((count + 1, len(values)))
        if self.categorical[column]:
            table[:-1] = values == np.delete(np.arange(count + 1), min(count, self.reference[column]))[:, None]
        else:
            # A periodic basis is equal at the two ends of the range, which are all that a binary column has.
            basis = BASES["legendre"] if self.limits[column] == 1 else self.basis
            table[:-1] = basis.functions(values.clip(0, 1), count).T
            table[:-1, missing] = 0.0
        table[MISSING] = missing
        return table


@dataclass(frozen=True, eq=False)
class Projection:
    """A least-squares fit on linearly independent terms."""

    terms: list[Term]
    coefficients: NDArray
    mean_squared_residual: float


class LeastSquares:
    """Projections of y. Recently used terms keep their inner products, so a fit pays only for new terms."""

    def __init__(self, bases: ColumnBases, unit: NDArray, y: NDArray) -> None:
        self.bases, self.unit, self.y = bases, unit, y
        self._mean_square = float(np.mean(y**2))
        self._allocate(64)

    def project(self, model: Model) -> Projection:
        terms: list[Term] = [()]
        for support, level in sorted(kept_levels(model).items()):
            terms += self.bases.terms(support, level)
        slots = self._slots_of(terms)
        scales = self._scales[slots]
        factor, order, rank, _ = lapack.dpstrf(self._inner_products(slots) * scales * scales[:, None], tol=1.0)
        kept = order[:rank] - 1
        products = self._products[slots[kept]]
        coefficients = lapack.dpotrs(factor[:rank, :rank], products * scales[kept])[0] * scales[kept]
        return Projection([terms[k] for k in kept], coefficients, self._mean_square - float(products @ coefficients))

    def residual(self, model: Model) -> NDArray:
        projection = self.project(model)
        return self.y - projection.coefficients @ self._values[self._slots_of(projection.terms)]

    def _allocate(self, capacity: int) -> None:
        self._slots: OrderedDict[Term, int] = OrderedDict()
        self._values = np.zeros((capacity, len(self.y)))
        self._gram, self._products = np.zeros((capacity, capacity)), np.zeros(capacity)
        # Each makes its term's tolerance 1, so one pivoted Cholesky applies them all.
        self._scales = np.zeros(capacity)

    def _inner_products(self, slots: NDArray) -> NDArray:
        """Only the pairs that some model holds are ever computed. NaN marks the others."""
        gram = self._gram[slots][:, slots]
        unknown = np.isnan(gram)
        if unknown.any():
            # Each unknown pair is filled in by whichever of its terms lacks more.
            lacking = unknown.sum(1)
            rows = np.flatnonzero((unknown & (lacking[:, None] >= lacking)).any(1))
            left, step = self._values[slots[rows]], max(1, _BLOCK_CELLS // len(self.y))
            for start in range(0, len(slots), step):
                gram[rows, start : start + step] = left @ self._values[slots[start : start + step]].T / len(self.y)
            gram[:, rows] = gram[rows].T
            self._gram[np.ix_(slots, slots)] = gram
        return gram

    def _slots_of(self, terms: list[Term]) -> NDArray:
        if 1.25 * len(terms) > len(self._values):
            self._allocate(int(1.6 * len(terms)))
        new = []
        for term in terms:
            if term in self._slots:
                self._slots.move_to_end(term)
            else:
                new.append(term)
        if new:
            for term in new:
                full = len(self._slots) == len(self._values)
                self._slots[term] = self._slots.popitem(last=False)[1] if full else len(self._slots)
            slots = [self._slots[term] for term in new]
            self._values[slots] = values = self.bases.evaluate(new, self.unit)
            self._gram[slots] = self._gram[:, slots] = np.nan
            self._scales[slots] = [self.bases.tolerance(term) ** -0.5 for term in new]
            self._products[slots] = values @ self.y / len(self.y)
        return np.array([self._slots[term] for term in terms])
