"""Sums over the components on one set of columns, tabulated once so that many rows cost little."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Protocol

import numpy as np
import torch
from numpy.polynomial import chebyshev
from torch import Tensor

from addgp.data.rows import ColumnSet, Rows
from addgp.kernels import Component
from addgp.kernels.truncation import FEW_VALUES

ROUNDING, NEGLIGIBLE = 2e-16, 1e-11  # of a variance, and of a coefficient
MOST_NODES, FEWEST_ROWS = 8192, 1000
BLOCK_CELLS = 2**17


class Member(Protocol):
    @property
    def component(self) -> Component | None: ...
    @property
    def size(self) -> int: ...


class TabulatedSum[Some: Member]:
    """`add(member, x, out)` adds one member's values at the rows x to `out`, which is outputs × rows.

    The table gives the same sum up to rounding. It takes the members that are smooth and `eligible`, and is used
    where there are enough rows to pay for it.
    """

    def __init__(
        self,
        B: ColumnSet,
        members: Sequence[Some],
        add: Callable[[Some, Tensor, Tensor], None],
        training: Rows,
        eligible: Callable[[Some], bool] = lambda member: True,
    ) -> None:
        self.B, self.members, self.add, self.training, self.eligible = B, members, add, training, eligible
        self._table: _Table | None = None

    def add_to(self, out: Tensor, x: Tensor) -> None:
        if len(x) < FEWEST_ROWS or not self._pays_for(len(x)):
            return self._add_each(self.members, x, out)
        if self._table is None:
            nodes = _grid([axis.nodes for axis in self._axes])
            self._table = _Table(self._summed(nodes, len(out)), self._axes)
        if len(outside := self._table.add_to(out, x.numpy())):
            out[:, outside] += self._summed(x[outside], len(out))
        self._add_each([member for member in self.members if id(member) not in self._smooth], x, out)

    def _pays_for(self, rows: int) -> bool:
        if not self._smooth:
            return False
        nodes, smooth = math.prod(len(axis.nodes) for axis in self._axes), self._smooth.values()
        # With each further column, about a third of the coefficients are not negligible.
        return rows >= 2 * nodes and 2 * nodes / 3 ** (len(self._axes) - 1) < sum(30 + each.size for each in smooth)

    def _add_each(self, members: Sequence[Some], x: Tensor, out: Tensor) -> None:
        for member in members:
            self.add(member, x, out)

    def _summed(self, x: Tensor, outputs: int) -> Tensor:
        self._add_each(list(self._smooth.values()), x, total := x.new_zeros(outputs, len(x)))
        return total

    @cached_property
    def _few_values(self) -> list[np.ndarray | None]:
        return [_few_values(self.training, j) for j in self.B]

    def _counts(self, member: Some) -> list[float]:
        """Along each column its few values, or Chebyshev nodes enough for the member's highest frequency."""
        bandwidths = member.component.bandwidths(ROUNDING) if member.component else [math.inf] * len(self.B)
        pairs = zip(self._few_values, bandwidths, strict=True)
        return [bandwidth / 2 + 9 if values is None else len(values) for values, bandwidth in pairs]

    @cached_property
    def _smooth(self) -> dict[int, Some]:
        return {
            id(m): m for m in self.members if self.eligible(m) and math.prod(map(float, self._counts(m))) <= MOST_NODES
        }

    @cached_property
    def _axes(self) -> list[_Axis]:
        counts = np.max([self._counts(member) for member in self._smooth.values()], 0)
        return [_Axis(values, math.ceil(count)) for values, count in zip(self._few_values, counts, strict=True)]


class _Axis:
    """Indicators of a column's few values, or else polynomials on the unit interval."""

    def __init__(self, values: np.ndarray | None, count: int) -> None:
        self.is_discrete = values is not None
        self.nodes = (chebyshev.chebpts1(count) + 1) / 2 if values is None else values

    def basis(self, values: np.ndarray) -> np.ndarray:
        """Functions × values. All are zero at a value that they do not cover."""
        if self.is_discrete:
            return ((self.nodes[:, None] == values) | (np.isnan(self.nodes)[:, None] & np.isnan(values))).astype(float)
        inside = (values >= 0) & (values <= 1)
        return chebyshev.chebvander(np.where(inside, 2 * values - 1, 0.0), len(self.nodes) - 1).T * inside


class _Table:
    def __init__(self, values: Tensor, axes: list[_Axis]) -> None:
        """From outputs × the grid of the axes' nodes."""
        self.axes, self.outputs = axes, values.any(1).nonzero()[:, 0]
        table = values[self.outputs].view(len(self.outputs), *(len(axis.nodes) for axis in axes))
        for axis in axes:  # each product moves its axis to the end
            table = torch.tensordot(table, torch.from_numpy(np.linalg.inv(axis.basis(axis.nodes))), ([1], [0]))
        sizes = np.abs(table.numpy()).max(0, initial=0.0)
        self.index = torch.from_numpy(np.argwhere(sizes >= NEGLIGIBLE * sizes.max()).T)
        self.coefficients = table[(slice(None), *self.index)]

    def add_to(self, out: Tensor, x: np.ndarray) -> np.ndarray:
        """Returns the rows that it does not cover."""
        bases = [axis.basis(values) for axis, values in zip(self.axes, x.T, strict=True)]
        step = max(64, BLOCK_CELLS // max(self.coefficients.shape))
        for rows in (slice(start, start + step) for start in range(0, len(x), step)):
            first, *others = (
                torch.from_numpy(basis[:, rows]).index_select(0, index)
                for basis, index in zip(bases, self.index, strict=True)
            )
            for factor in others:
                first.mul_(factor)
            out[:, rows].index_add_(0, self.outputs, self.coefficients @ first)
        return np.flatnonzero(~np.logical_and.reduce([basis.any(0) for basis in bases]))


def _grid(nodes: list[np.ndarray]) -> Tensor:
    return torch.from_numpy(np.stack(np.meshgrid(*nodes, indexing="ij"), -1).reshape(-1, len(nodes)))


def _few_values(training: Rows, j: int) -> np.ndarray | None:
    """A category's levels, or a number's values if they are few: a basis may then hold at those alone."""

    def find(rows: Rows) -> np.ndarray | None:
        values = np.unique(rows.columns[j].numpy())
        return values if len(values) <= FEW_VALUES or rows.domain.encoder.level_counts[j] else None

    return training.cached(("few values", j), find)
