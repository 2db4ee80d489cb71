"""A smooth function of a few columns, tabulated once so that many rows cost little."""

import math
from collections.abc import Callable

import numpy as np
import torch
from numpy.polynomial import chebyshev
from torch import Tensor

from addgp.data.rows import Axis

TABLE_CELLS = 2**20


def node_count(bandwidth: float, axis: Axis) -> int:
    """The levels, or Chebyshev nodes enough for a function on [0, 1] with no higher frequencies."""
    return axis.levels or math.ceil(min(bandwidth / 2, TABLE_CELLS) + 16)


class Interpolant:
    """Equal to `function` everywhere: it is interpolated on the unit cube and known levels, and called elsewhere."""

    def __init__(self, function: Callable[[Tensor], Tensor], counts: list[int], axes: tuple[Axis, ...]) -> None:
        self.function, self.counts, self.axes = function, counts, axes
        self.tops = np.array([axis.levels or 1 for axis in axes])
        nodes = [
            np.arange(float(count)) if axis.levels else (chebyshev.chebpts1(count) + 1) / 2
            for count, axis in zip(counts, axes, strict=True)
        ]
        grid = np.stack(np.meshgrid(*nodes, indexing="ij"), -1).reshape(-1, len(counts))
        table = function(torch.from_numpy(grid))
        for k, points in enumerate(nodes):
            table = torch.linalg.solve(self._basis(k, points).T, table.reshape(len(points), -1)).T
        self.coefficients = table.reshape(-1, counts[-1])

    def _basis(self, k: int, values: np.ndarray) -> Tensor:
        """Basis functions × values."""
        if self.axes[k].levels:
            return torch.from_numpy(np.arange(self.counts[k])[:, None] == values).double()
        return torch.from_numpy(chebyshev.chebvander(2 * values.clip(0, 1) - 1, self.counts[k] - 1).T)

    def _interpolate(self, x: np.ndarray) -> Tensor:
        values = self.coefficients @ self._basis(-1, x[:, -1])
        for k in reversed(range(len(self.counts) - 1)):
            values = values.view(-1, self.counts[k], len(x)).mul_(self._basis(k, x[:, k])).sum(1)
        return values[0]

    def __call__(self, x: Tensor) -> Tensor:
        pieces = x.split(max(1, TABLE_CELLS // len(self.coefficients)))
        result = torch.cat([self._interpolate(piece.numpy()) for piece in pieces])
        outside = np.flatnonzero(~((x.numpy() >= 0) & (x.numpy() <= self.tops)).all(1))
        if len(outside):
            result[outside] = self.function(x[outside])
        return result
