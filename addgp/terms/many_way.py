"""A term on all predictors at once, always present. Continuous shrinkage takes the place of selection."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from scipy import special
from torch import Tensor

from addgp._util.memory import empty
from addgp.data.rows import ColumnSet, Rows
from addgp.kernels import Component
from addgp.kernels.families import LOG2_E, Exponential
from addgp.kernels.product import coordinates
from addgp.terms.amplitudes import Amplitude, log_normal, log_slope

# The distance d between typical rows is 1 / (1/u + 1/farthest), with log u normal.
DISTANCE_MEAN, DISTANCE_SD = -0.9, 1.5
NARROWEST_BAND = 100
ROUGH_DTYPE = torch.float32  # harmless beside a rough term's own variance from row to row, and half the memory


@dataclass(frozen=True, slots=True, eq=False)
class Joint(Component):
    """A many-way term at one point of its prior. `rates` weigh the distances of `ManyWay.distances`."""

    kind: ManyWay
    point: np.ndarray
    rates: np.ndarray

    @property
    def fourier_features(self) -> int:
        """Over very many columns each feature is costly, and differs from row to row as much as any other."""
        return 128 if self.kind.separate else 32

    @property
    def rounding(self) -> float:
        return 1e-5 if self.kind.kernel.power == 1 else 1e-13 * float(self.rates.sum()) * len(self.B)


@dataclass(eq=False)
class ManyWay:
    """k = L² exp(−d·Σ_j w_j·|x_j − x'_j|^power / typical), with the kernel's power of 1 or 2.

    Its coordinates are z, the standardised t behind d, and log s. The relevances w are softmax(z + tail·z₊²), or
    equal unless `separate`. s is about the sd that the term adds to y: unlike L, the data fix it whatever d is.
    """

    name: str
    kernel: Exponential
    B: ColumnSet
    separate: bool
    amplitude: Amplitude  # the prior of s
    relevance_sd: float  # of each z
    typical: float  # the mean of |x_j − x'_j|^power over pairs of training rows and over columns
    tail: float  # lets a few relevances stand far above the rest
    farthest: float  # the limit of d

    @cached_property
    def _sds(self) -> np.ndarray:
        return np.append(np.full(len(self.B) * self.separate, self.relevance_sd), 1.0)

    @property
    def _by_products(self) -> bool:
        """Whether one matrix product gives the covariance sooner than stored distances would."""
        return self.kernel.power == 2 and self.separate

    def at(self, point: np.ndarray) -> Joint:
        z, distance = point[:-2], self._distance(point)
        relevances = special.softmax(z + self.tail * z.clip(0) ** 2) if self.separate else np.array([1 / len(self.B)])
        rates = distance / self.typical * relevances
        A = np.broadcast_to((rates / self.kernel.rate) ** (1 / self.kernel.power), len(self.B))
        L = math.exp(point[-1]) * math.sqrt(1 + 1 / distance)
        return Joint(self.B, tuple(A.tolist()), L, self.kernel, self, point, rates)

    def draw(self, rng: np.random.Generator) -> Joint:
        return self.at(np.append(rng.normal(0, self._sds), math.log(self.amplitude.draw(rng))))

    def start(self, sd: float) -> Joint:
        return self.at(np.append(0 * self._sds, math.log(sd)))

    def coordinates(self, term: Joint) -> np.ndarray:
        return term.point

    def moved(self, term: Joint, point: np.ndarray) -> Joint:
        return self.at(point)

    def log_density(self, term: Joint) -> float:
        shape = sum(map(log_normal, term.point[:-1].tolist(), 0 * self._sds, self._sds.tolist(), strict=True))
        return shape + self.amplitude.log_density(math.exp(term.point[-1]))

    def log_gradient(self, term: Joint) -> np.ndarray:
        return np.append(-term.point[:-1] / self._sds**2, log_slope(self.amplitude, math.exp(term.point[-1])))

    def precisions(self, term: Joint) -> np.ndarray:
        return np.append(self._sds**-2, 0.0)

    def jacobian(self, term: Joint) -> np.ndarray:
        """Of the logarithms of `rates` and L, in the coordinates."""
        distance, groups = self._distance(term.point), len(term.rates)
        jacobian = np.zeros((groups + 1, len(term.point)))
        if self.separate:
            slopes = 1 + 2 * self.tail * term.point[:-2].clip(0)
            jacobian[:-1, :-2] = (np.eye(groups) - term.rates / term.rates.sum()) * slopes
        jacobian[:-1, -2] = slope = DISTANCE_SD * (1 - distance / self.farthest)
        jacobian[-1, -2:] = -slope / 2 / (1 + distance), 1
        return jacobian

    def distances(self, left: Rows, right: Rows) -> Tensor:
        """|x_j − x'_j|^power for each column, or unless `separate` for their sum: 1 or |B| × left × right."""
        power, domain = self.kernel.power, left.domain
        dtype = ROUGH_DTYPE if power == 1 else torch.float64
        result = left.columns.new_zeros(len(self.B) if self.separate else 1, left.n, right.n, dtype=dtype)
        plain = []
        for k, (j, axis) in enumerate(zip(self.B, domain.axes(self.B), strict=True)):
            u, v = left.columns[j, :, None], right.columns[j]
            if axis.levels:
                result[k * self.separate] += u != v
            elif self.separate or axis.missing_at is not None:
                for a, b in zip(coordinates(u, axis), coordinates(v, axis), strict=True):
                    result[k * self.separate] += (a.to(dtype) - b.to(dtype)).abs_().pow_(power)
            else:
                plain.append(j)
        if plain:
            result[0] += (
                torch.cdist(left.columns[plain].T.contiguous(), right.columns[plain].T.contiguous(), power) ** power
            )
        return result

    def covariance(self, term: Joint, rows: Rows, dtype: torch.dtype = torch.float64) -> Tensor:
        """Between the training rows."""
        if self._by_products:
            x = rows.take(self.B).to(dtype)
            return term.covariance(x, x, rows.axes(self.B))
        return _unfolded(self.at_distances(term, self._stored(rows), dtype), rows.n)

    def at_distances(self, term: Joint, distances: Tensor, dtype: torch.dtype) -> Tensor:
        """The covariance of pairs of rows, from their flattened `distances`."""
        exponents = empty(distances, distances.shape[1])
        torch.mm(distances.new_tensor(-LOG2_E * term.rates[None]), distances, out=exponents[None])
        return exponents.clamp_(min=-60).to(dtype).add_(2 * math.log2(term.L)).exp2_()

    def rate_gradient(self, term: Joint, rows: Rows, weights: Tensor) -> np.ndarray:
        """Σ weights ∘ ∂ log k / ∂ log rate for each rate, for symmetric weights, which it overwrites."""
        if self._by_products:
            return self.kernel.log_gradient(rows.take(self.B), term.A, rows.axes(self.B), weights) / 2
        for band in _bands(rows.n):
            weights[band, band] /= 2
        distances = self._stored(rows)
        return -2 * term.rates * (distances @ _folded(weights).to(distances)).cpu().numpy()

    def rate_derivatives(self, term: Joint, rows: Rows, matrix: Tensor) -> Tensor:
        """The row sums of matrix ∘ ∂ log k / ∂ log rate: rates × n."""
        if self._by_products:
            return self.kernel.log_derivatives(rows.take(self.B), term.A, rows.axes(self.B), matrix) / 2
        sums = [_unfolded(half, rows.n).mul_(matrix).sum(1) for half in self._stored(rows)]
        return torch.stack(sums).double() * rows.columns.new_tensor(-term.rates[:, None])

    def _distance(self, point: np.ndarray) -> float:
        return self.farthest * float(special.expit(DISTANCE_MEAN + DISTANCE_SD * point[-2] - math.log(self.farthest)))

    def _stored(self, rows: Rows) -> Tensor:
        return rows.cached(self.name, lambda _: _folded(self.distances(rows, rows)))


def _bands(n: int) -> list[slice]:
    width = max(NARROWEST_BAND, n // 12)
    return [slice(start, min(start + width, n)) for start in range(0, n, width)]


def _folded(matrices: Tensor) -> Tensor:
    """Of symmetric matrices, each band of rows as far as the diagonal, end to end."""
    pieces = [matrices[..., band, : band.stop] for band in _bands(matrices.shape[-1])]
    sizes = [piece.shape[-2] * piece.shape[-1] for piece in pieces]
    folded = empty(matrices, *matrices.shape[:-2], sum(sizes))
    for piece, place in zip(pieces, folded.split(sizes, -1), strict=True):
        place.view(piece.shape).copy_(piece)
    return folded


def _unfolded(folded: Tensor, n: int) -> Tensor:
    matrix, start = empty(folded, n, n), 0
    for band in _bands(n):
        piece = folded[start : (start := start + (band.stop - band.start) * band.stop)].view(-1, band.stop)
        matrix[band, : band.stop], matrix[: band.start, band] = piece, piece[:, : band.start].T
    return matrix


def typical_distance(rows: Rows, B: ColumnSet, kernel: Exponential) -> float:
    """`ManyWay.typical`, from each column's spread: a uniform column's mean distance is √(4/3) times its sd."""
    squares: list[float] = []
    for j, axis in zip(B, rows.domain.axes(B), strict=True):
        values = rows.columns[j].numpy()
        if axis.levels:
            squares.append(1 - np.square(np.bincount(values.astype(int)) / rows.n).sum())
        else:
            variance = np.nanvar(values)
            squares.append(2 * variance if kernel.power == 2 else math.sqrt(4 / 3 * variance))
    return max(float(np.mean(squares)), 1e-6)
