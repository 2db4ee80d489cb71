"""Low-rank features of a component: a truncated tensor eigenbasis."""

import math
from functools import lru_cache

import numpy as np
import torch

from addgp.data.rows import Axis, Rows
from addgp.kernels.bases import Factor, TensorBasis
from addgp.kernels.product import Component, ProductKernel

# A feature is kept if its variance, summed over rows, is this share of the noise variance.
TOLERANCE = 0.01
# Together the dropped features act as extra noise. This bounds their effect on the log likelihood.
DROPPED_TOLERANCE = 0.05
FEW_VALUES = 32
SMALLEST_EIGENVALUE = 1e-15


class Truncation:
    """Builds tensor bases. For given rows, noise variance and cap, a basis depends on its component alone."""

    def __init__(self, rows: Rows, noise_variance: float, cap: int) -> None:
        self.rows, self.cap = rows, cap
        self.threshold = TOLERANCE * noise_variance / rows.n
        self.droppable = DROPPED_TOLERANCE * noise_variance / math.sqrt(rows.n)
        self._values: dict[int, np.ndarray | None] = {}

    def basis(self, component: Component) -> TensorBasis | None:
        """The component's basis, or None if it would have more than `cap` features."""
        variance = component.L**2
        threshold = max(self.threshold / variance, SMALLEST_EIGENVALUE)
        axes = self.rows.domain.axes(component.B)
        # Chebyshev nodes resolve frequencies up to twice their number.
        depth = max(-math.log(threshold), 4.0)
        counts = [bandwidth / 2 + 0.3 * depth + 2 for bandwidth in component.bandwidths(math.exp(-depth))]
        nodes = [self._nodes(component.kernel, *column) for column in zip(component.B, axes, counts, strict=True)]
        spectra: list[tuple[np.ndarray, np.ndarray]] = []
        for k, (A, axis, (points, _)) in enumerate(zip(component.A, axes, nodes, strict=True)):
            if points is None:
                return None
            same_as_last = k > 0 and points is nodes[k - 1][0] and component.A[k - 1] == A
            spectra.append(spectra[-1] if same_as_last else _eigenpairs(component, k, points, axis))
        while True:
            kept = _products([values for values, _ in spectra], threshold, self.cap)
            if kept is None:
                return None
            index, mass = kept
            if variance * (1 - mass) <= self.droppable or threshold <= SMALLEST_EIGENVALUE:
                break
            threshold /= 4
        factors = []
        for (values, vectors), (points, spans_interval), count in zip(spectra, nodes, index.max(1) + 1, strict=True):
            assert points is not None
            rotation = vectors[:count] / np.sqrt(values[:count, None] * len(points))
            factors.append(Factor(points, rotation, spans_interval))
        return TensorBasis(component, axes, tuple(factors), index)

    def _nodes(self, kernel: ProductKernel, j: int, axis: Axis, wanted: float) -> tuple[np.ndarray | None, bool]:
        """Points on which the kernel's eigenfunctions are resolved, and whether they span the unit interval."""
        if axis.levels:
            return (np.arange(float(axis.levels))[:, None] if axis.levels <= self.cap else None), False
        if kernel.spanning_points is not None:
            return np.append(kernel.spanning_points, [np.nan] * (axis.missing_at is not None))[:, None], True
        count = math.ceil(min(wanted, 2 * self.cap + FEW_VALUES))
        values = self._few_values(j)
        if values is not None and len(values) <= count:
            return values, False
        return (_chebyshev_nodes(count, axis.missing_at is not None) if count <= 1.5 * self.cap else None), True

    def _few_values(self, j: int) -> np.ndarray | None:
        if j not in self._values:
            column = self.rows.columns[j].cpu().numpy()
            values = np.unique(column[: 4 * FEW_VALUES])
            if len(values) <= FEW_VALUES:
                values = np.unique(column)
            self._values[j] = values[:, None] if len(values) <= FEW_VALUES else None
        return self._values[j]


@lru_cache(maxsize=512)
def _chebyshev_nodes(count: int, with_missing: bool) -> np.ndarray:
    """Equal weights on these nodes keep the truncation's error even over [0, 1], wherever the data lie."""
    nodes = 0.5 + 0.5 * np.cos(math.pi * (np.arange(count) + 0.5) / count)
    return (np.append(nodes, np.nan) if with_missing else nodes)[:, None]


def _eigenpairs(component: Component, k: int, nodes: np.ndarray, axis: Axis) -> tuple[np.ndarray, np.ndarray]:
    """Eigenvalues, which sum to one, and eigenvectors as rows, largest first."""
    points = torch.from_numpy(nodes)
    values, vectors = torch.linalg.eigh(component.factor(k, points, points, axis))
    return values.numpy()[::-1] / len(nodes), vectors.numpy().T[::-1]


def _products(spectra: list[np.ndarray], threshold: float, cap: int) -> tuple[np.ndarray, float] | None:
    """The products of one eigenvalue per column that pass the threshold: their indexes and their sum."""
    threshold = min(threshold, 0.99 * math.prod([values[0] for values in spectra]))
    products = spectra[0][spectra[0] > threshold]
    index = [np.arange(len(products))]
    for values in spectra[1:]:
        if len(products) > cap:
            break
        table = products[:, None] * values
        earlier, last = (table > threshold).nonzero()
        products, index = table[earlier, last], [row[earlier] for row in index] + [last]
    return (np.array(index), float(products.sum())) if len(products) <= cap else None
