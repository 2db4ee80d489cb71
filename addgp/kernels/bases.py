"""Finite bases for a component. A drawn component is `weights @ basis.features(x)`, plus what the basis leaves out."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from addgp._util.devices import piece_length
from addgp._util.memory import empty
from addgp.data.rows import Axis
from addgp.kernels.fourier import FourierDraw
from addgp.kernels.product import Component

CACHE_ROWS = 8192


@dataclass(frozen=True, slots=True, eq=False)
class Factor:
    """Eigenfunctions of the kernel along one column: `rotation @ k(nodes, x)`, largest first."""

    nodes: np.ndarray
    rotation: np.ndarray
    spans_interval: bool

    def covers(self, values: np.ndarray, A: float) -> np.ndarray:
        """Where the truncation's error bound holds: on the unit interval, or else at the nodes alone."""
        if self.spans_interval:
            return ~(np.abs(values - 0.5) > 0.5 + 0.02 / max(A, 1.0))
        return (values == self.nodes).any(0) | np.isnan(values)


@dataclass(frozen=True, slots=True, eq=False)
class TensorBasis:
    """Products of one eigenfunction per column. Feature t takes eigenfunction `index[k, t]` of the k-th column."""

    component: Component
    axes: tuple[Axis, ...]
    factors: tuple[Factor, ...]
    index: np.ndarray

    @property
    def size(self) -> int:
        return self.index.shape[1]

    def along(self, k: int, values: Tensor) -> Tensor:
        """The k-th column's factor of every feature: features × values. Features are L times their product."""
        factor, device = self.factors[k], values.device
        sections = self.component.factor(k, torch.as_tensor(factor.nodes, device=device), values[:, None], self.axes[k])
        functions = torch.as_tensor(factor.rotation, device=device) @ sections
        if len(self.factors) == 1:
            return functions
        return functions.index_select(0, torch.as_tensor(self.index[k], device=device))

    def features(self, rows: Tensor) -> Tensor:
        if rows.shape[0] > (step := piece_length(rows, CACHE_ROWS)):
            features = empty(rows, self.size, len(rows))
            for start in range(0, len(rows), step):
                features[:, start : start + step] = self.features(rows[start : start + step])
            return features
        features = self.along(0, rows[:, 0]).mul_(self.component.L)
        for k in range(1, len(self.factors)):
            features.mul_(self.along(k, rows[:, k]))
        return features

    def uncovered(self, rows: np.ndarray) -> np.ndarray:
        """The rows at which the dropped eigenfunctions carry variance that matters."""
        covered = [factor.covers(rows[:, k], self.component.A[k]) for k, factor in enumerate(self.factors)]
        return np.flatnonzero(~np.logical_and.reduce(covered))

    def project(self, draw: FourierDraw) -> Tensor:
        """The weights of the part of a prior draw that this basis holds."""
        products = torch.polar(torch.as_tensor(draw.amplitudes), torch.as_tensor(draw.shifts))
        for k, factor in enumerate(self.factors):
            phase, rotation = draw.phase(k, torch.as_tensor(factor.nodes[:, 0])), torch.as_tensor(factor.rotation)
            products = products * torch.complex(rotation @ phase.cos(), rotation @ phase.sin())[self.index[k]]
        return products.real.sum(1) / self.component.L


@dataclass(frozen=True, slots=True, eq=False)
class SectionBasis:
    """The kernel centred on training rows: all of them, or the inducing rows listed in `centres`.

    A drawn component is its `FourierDraw` plus a weighted sum of these sections.
    """

    component: Component
    axes: tuple[Axis, ...]
    centres: np.ndarray | None = None

    def points(self, training: Tensor) -> Tensor:
        """The centres, from the training rows' columns of B."""
        return training if self.centres is None else training[torch.tensor(self.centres)]

    def features(self, rows: Tensor, points: Tensor) -> Tensor:
        return self.component.covariance(points, rows, self.axes)
