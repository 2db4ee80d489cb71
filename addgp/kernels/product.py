"""The covariance of a component: a one-column correlation, applied to each column and multiplied."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import gpytorch
import numpy as np
import torch
from torch import Tensor

from addgp._util.memory import empty
from addgp.data.rows import NUMERIC, Axis, ColumnSet
from addgp.kernels.spectrum import Spectrum

MISSING_DISTANCE = 0.3


class ProductKernel(gpytorch.kernels.Kernel):
    """k(x, x') = L² Π_j correlation(A_j·|x_j − x'_j|). A family defines `correlation`, and the rest follows from it.

    Two different levels of a category are 1 apart. A missing number sits at its column's mean, and gains the factor
    of a distance of MISSING_DISTANCE from every observed one. The scales are arguments of `forward`, because a chain
    tries thousands of them.
    """

    name: str
    is_smooth_in_A = True
    spanning_points: np.ndarray | None = None  # numbers whose sections span all others, if a few do

    def correlation(self, distance: Tensor) -> Tensor:
        """At A = 1. It may overwrite `distance`, unless that needs a gradient."""
        raise NotImplementedError

    def seen(self, rows: Tensor, A: Sequence[float] | Tensor, axes: Sequence[Axis]) -> Tensor:
        """The coordinates in which the kernel is stationary."""
        return rows

    def elasticity(self, distance: Tensor) -> Tensor:
        """d log correlation / d log distance. It may overwrite `distance`."""
        above, below = self.correlation(distance.double() * 1.001), self.correlation(distance.double() / 1.001)
        return ((above - below) / (above + below) / math.log(1.001)).nan_to_num_(0, 0, 0).to(distance)

    def forward(  # type: ignore[override]
        self,
        x1: Tensor,
        x2: Tensor,
        diag: bool = False,
        *,
        A: Sequence[float] | Tensor,
        L: float = 1.0,
        axes: Sequence[Axis],
        **params: Any,
    ) -> Tensor:
        """Between rows (…, n, d) and (…, m, d). Differentiable in the rows and in A."""
        if diag:
            return self.forward(x1.unsqueeze(-2), x2.unsqueeze(-2), A=A, L=L, axes=axes)[..., 0, 0]
        return self._product(x1, x2, A, L, axes)

    def log_gradient(self, x: Tensor, A: Sequence[float], axes: Sequence[Axis], weights: Tensor) -> np.ndarray:
        """Σ weights ∘ ∂ log k(x, x) / ∂ log A_j for each column j, for symmetric weights."""
        return self.log_derivatives(x, A, axes, weights).sum(1).cpu().numpy()

    def log_derivatives(self, x: Tensor, A: Sequence[float], axes: Sequence[Axis], matrix: Tensor) -> Tensor:
        """The row sums of matrix ∘ ∂ log k(x, x) / ∂ log A_j: columns × n."""
        sums = x.new_zeros(len(axes), len(x))
        for k, distance in _distances(x.to(matrix), x.to(matrix), A, axes):
            sums[k] += self.elasticity(distance).mul_(matrix).sum(1)
        return sums

    def along(self, points: Tensor, columns: Tensor, values: Tensor, A: Tensor, axes: Sequence[Axis]) -> Tensor:
        """The correlation of single values, each along its own one of `columns`, with points: values × points.

        `points` is columns × points.
        """
        A, incomplete = A[columns, None], any(axis.missing_at is not None for axis in axes)
        if incomplete:
            apart = (points.isnan()[columns] != values.isnan()[:, None]) * (MISSING_DISTANCE * A)
            missing_at = points.new_tensor([axis.missing_at or 0.0 for axis in axes])
            points, values = (
                points.where(~points.isnan(), missing_at[:, None]),
                values.where(~values.isnan(), missing_at[columns]),
            )
        distance = points[columns].sub_(values[:, None]).abs_()
        if any(axis.levels for axis in axes):
            distance.clamp_(max=points.new_tensor([[1.0 if axis.levels else math.inf] for axis in axes])[columns])
        result = self.correlation(distance.mul_(A))
        return result.mul_(self.correlation(apart)) if incomplete else result

    def bandwidth(self, tolerance: float) -> float:
        """At A = 1, the frequency above which this share of the variance lies. Infinite if it cannot be resolved."""
        return self._spectrum.bandwidth(tolerance)

    def frequencies(self, normals: np.ndarray, A: np.ndarray) -> np.ndarray:
        """Standard normal variables as draws from the spectrum."""
        return A * self._spectrum.quantiles(normals)

    def level_phase_sd(self, A: float) -> float:
        """The sd of independent phases, one per level, that gives two levels their correlation."""
        return math.sqrt(-math.log(float(self.correlation(torch.tensor([A], dtype=torch.float64)).clamp(1e-300, 1))))

    @cached_property
    def _spectrum(self) -> Spectrum:
        return Spectrum.of(self.correlation)

    def _product(self, x1: Tensor, x2: Tensor, A: Sequence[float] | Tensor, L: float, axes: Sequence[Axis]) -> Tensor:
        product: Any = L**2
        for k, distance in _distances(x1, x2, A, axes):
            factor = self.correlation(distance)
            # Many levels cannot all be negatively correlated.
            factor = factor.clamp(min=0) if axes[k].levels else factor
            product = product * factor if factor.requires_grad else factor.mul_(product)
        return product


@dataclass(frozen=True, slots=True, eq=False)
class Component:
    """L·W(A·x_B). `B` is sorted, and `A` has one entry per column even where the prior makes them equal."""

    B: ColumnSet
    A: tuple[float, ...]
    L: float
    kernel: ProductKernel

    def covariance(self, left: Tensor, right: Tensor, axes: Sequence[Axis]) -> Tensor:
        return self.kernel.forward(left, right, A=self.A, L=self.L, axes=axes)

    def factor(self, k: int, left: Tensor, right: Tensor, axis: Axis) -> Tensor:
        """The correlation along the k-th column of B, between values shaped (n, 1) and (m, 1)."""
        return self.kernel.forward(left, right, A=self.A[k : k + 1], axes=(axis,))

    def bandwidths(self, tolerance: float) -> list[float]:
        """Along each column, the frequency above which this share of the variance lies."""
        bandwidth = self.kernel.bandwidth(tolerance)
        return [A * bandwidth for A in self.A]

    @property
    def fourier_features(self) -> int:
        """How many a prior draw has."""
        return 128

    @property
    def rounding(self) -> float:
        """A share of the variance that outweighs the covariance's rounding, which grows with the scaled columns."""
        return 1e-13 * sum([a * a for a in self.A])


def new_matrix(left: Tensor, right: Tensor, A: Sequence[float] | Tensor) -> Tensor | None:
    """Room for a covariance, or None where torch must allocate it to track gradients or batches."""
    tracked = left.requires_grad or right.requires_grad or isinstance(A, Tensor)
    plain = not tracked and left.dim() == right.dim() == 2 and left.dtype == right.dtype
    return empty(left, left.shape[0], right.shape[0]) if plain else None


def coordinates(values: Tensor, axis: Axis) -> list[Tensor]:
    """A numeric column as points on one line, or on two if it has missing values."""
    if axis == NUMERIC:
        return [values]
    assert axis.missing_at is not None
    return [values.isnan().to(values.dtype) * MISSING_DISTANCE, values.nan_to_num(axis.missing_at)]


def _distances(
    left: Tensor, right: Tensor, A: Sequence[float] | Tensor, axes: Sequence[Axis]
) -> Iterator[tuple[int, Tensor]]:
    """Each scaled distance that has a factor in the product, with its column."""
    for k, axis in enumerate(axes):
        u, v = left[..., k, None], right[..., None, :, k]
        for a, b in [(u, v)] if axis.levels else zip(coordinates(u, axis), coordinates(v, axis), strict=True):
            if (out := new_matrix(left, right, A)) is None:
                yield k, (a != b if axis.levels else (a - b).abs()).to(left.dtype) * A[k]
            else:
                yield k, (torch.ne(a, b, out=out) if axis.levels else torch.sub(a, b, out=out).abs_()).mul_(A[k])
