"""The many-way terms of a large table, at a cost linear in the rows (Snelson and Ghahramani, 2007).

Two rows of one cell have the exact covariance K. Others have Q = FᵀF, its projection on the inducing rows. So F joins
the engine's features, and K − Q within the cells is a dense term in blocks.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from addgp._util.devices import piece_length
from addgp._util.memory import empty
from addgp.data.cells import Cells
from addgp.data.rows import Rows
from addgp.terms.many_way import Joint, ManyWay

JITTER = {torch.float32: 1e-4, torch.float64: 1e-7}
SUMMED_PAIRS = 2**18
APART = 1e12  # the distance of a spare place from everything


@dataclass(frozen=True, eq=False)
class Patchwork:
    """Matrices over the pairs of rows that it needs are flat: each cell with its points, then the inducing rows."""

    terms: tuple[Joint, ...]
    rows: Rows
    cells: Cells
    dtype: torch.dtype

    @property
    def L(self) -> float:
        return math.hypot(*(term.L for term in self.terms))

    @property
    def rounding(self) -> float:
        return 3 * JITTER[self.dtype]

    @cached_property
    def covariances(self) -> dict[Joint, Tensor]:
        return {term: term.kind.at_distances(term, self._distances(term.kind), self.dtype) for term in self.terms}

    @cached_property
    def inverse_root(self) -> Tensor:
        """Of the inducing rows' covariance."""
        matrix = self._summed(2).double()
        matrix.diagonal().mul_(1 + JITTER[self.dtype])
        identity = torch.ones_like(matrix[0]).diag()
        return torch.linalg.solve_triangular(torch.linalg.cholesky(matrix), identity, upper=False)

    @cached_property
    def features(self) -> Tensor:
        """Fᵀ by cell: cells × size × inducing rows."""
        return self._summed(1) @ self.inverse_root.T.to(self.dtype)

    def residual(self) -> Tensor:
        """The blocks of K − Q."""
        return self._summed(0).baddbmm_(self.features, self.features.mT, alpha=-1)

    @cached_property
    def projection(self) -> Tensor:
        """W, by which Q = W·K(inducing, inducing)·Wᵀ."""
        return self.features @ self.inverse_root.to(self.dtype)

    def slack(self, blocks: Tensor, spread: Tensor) -> Tensor:
        """Flat weights G with Σ S ∘ ∂Cov = Σ G ∘ ∂K, where S has these `blocks` and is −spread·spreadᵀ elsewhere."""
        own = spread.mT @ self.projection
        across = spread @ own.sub_(own.sum(0))
        inducing = self.projection.flatten(0, 1).T @ across.flatten(0, 1)
        weights = empty(blocks, len(next(iter(self.covariances.values()))))
        for place, values in zip(self._split(weights), (blocks, across.mul_(2), -inducing), strict=True):
            place.copy_(values)
        return weights

    def gradient(self, term: Joint, slack: Tensor) -> tuple[np.ndarray, float]:
        """Σ slack ∘ ∂K in each log rate, and in log L²."""
        weights, distances = self.covariances[term] * slack, self._distances(term.kind)
        # Long sums in single precision would lose the small differences that matter.
        step = piece_length(weights, SUMMED_PAIRS)
        pieces = zip(distances.split(step, 1), weights.to(distances).split(step), strict=True)
        by_rate = torch.stack([left @ right for left, right in pieces]).double().sum(0)
        return -term.rates * by_rate.cpu().numpy(), float(weights.sum())

    def directions(self, term: Joint, alpha: Tensor) -> Tensor:
        """∂Cov·α in each log rate and in log L, for α by cell: cells × size × parameters."""
        covariance, alpha = self.covariances[term], alpha.to(self.dtype)[..., None]
        own = self.projection.mT @ alpha
        others = own.sum(0) - own

        def applied(derivative: Tensor) -> Tensor:
            within, across, inducing = self._split(derivative)
            back = across.mT @ alpha
            return within @ alpha + across @ others + self.projection @ (back.sum(0) - back - inducing @ others)

        rates = zip(term.rates.tolist(), self._distances(term.kind), strict=True)
        by_rate = [-rate * applied(covariance * distance) for rate, distance in rates]
        return torch.cat([*by_rate, 2 * applied(covariance)], -1).double()

    def sections(self, weights: Tensor) -> np.ndarray:
        """(K − Q)·weights within each cell, as weights on the kernel's sections at that cell's points."""
        weights = weights.to(self.dtype)
        return torch.cat([weights, -(weights[:, None] @ self.projection)[:, 0]], 1).cpu().numpy()

    def _summed(self, piece: int) -> Tensor:
        first, *others = (self._split(flat)[piece] for flat in self.covariances.values())
        return torch.add(first, sum(others), out=empty(first, *first.shape))

    def _split(self, flat: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Views: within the cells, from the cells to the inducing rows, and among those."""
        (count, size), m = self.cells.members.shape, len(self.cells.inducing)
        within, across, inducing = flat.split([count * size * size, count * size * m, m * m], -1)
        return (
            within.unflatten(-1, (count, size, size)),
            across.unflatten(-1, (count, size, m)),
            inducing.unflatten(-1, (m, m)),
        )

    def _distances(self, kind: ManyWay) -> Tensor:
        dtype = self.dtype if kind.kernel.power == 2 else torch.float32
        return self.rows.cached((kind.name, "cells", dtype), lambda _: self._measured(kind, dtype))

    def _measured(self, kind: ManyWay, dtype: torch.dtype) -> Tensor:
        rows, (count, size), m = self.rows, self.cells.members.shape, len(self.cells.inducing)
        flat = rows.columns.new_empty(
            len(kind.B) if kind.separate else 1, count * size * (size + m) + m * m, dtype=dtype
        )
        within, across, inducing = self._split(flat)
        for cell, members in enumerate(self.cells.members):
            points = self.cells.points(cell, rows.n)
            found = kind.distances(rows.some(points[:size]), rows.some(points))
            if members[-1] == rows.n:
                found[:, -1], found[:, :, size - 1] = APART, APART
            within[:, cell], across[:, cell] = found.split([size, m], -1)
        inducing.copy_(kind.distances(*[rows.some(self.cells.inducing)] * 2))
        return flat
