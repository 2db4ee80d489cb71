"""Features from inducing rows, for a component whose tensor basis would be too large."""

import numpy as np
import torch
from torch import Tensor

from addgp._util.devices import piece_length
from addgp._util.memory import empty
from addgp.data.rows import Axis, scattered
from addgp.kernels.bases import SectionBasis
from addgp.kernels.product import Component

JITTER = 1e-8
# More rows are not worth taking once each one's feature, summed over rows, has this share of the noise variance.
TOLERANCE = 0.1
BLOCK_ROWS = 2048


class InducingRows:
    """Scattered rows. For given rows, noise variance and cap, how many are taken depends on the component alone."""

    def __init__(self, n: int, noise_variance: float, cap: int) -> None:
        # Shuffled once and for all, so that the first few are spread over a sorted table too.
        self.order = np.random.RandomState(0).permutation(scattered(n, cap))
        self.threshold = TOLERANCE * noise_variance / n

    def basis(self, component: Component, axes: tuple[Axis, ...], rows: Tensor) -> tuple[SectionBasis, Tensor]:
        """The basis, and the Cholesky factor of its rows' covariance."""
        points, cap = rows[torch.tensor(self.order)], len(self.order)
        gram = component.covariance(points, points, axes)
        gram.diagonal().mul_(1 + JITTER + component.rounding)
        factor = torch.linalg.cholesky(gram)
        # Column k of the factor is feature k, and the later half of the rows shows how much variance it has.
        variances = factor[cap // 2 :, : cap // 2].square().mean(0)
        size = next((m for m in (cap // 8, cap // 4, cap // 2) if variances[m // 2 : m].mean() < self.threshold), cap)
        return SectionBasis(component, axes, self.order[:size]), factor[:size, :size].clone()


def inducing_features(basis: SectionBasis, factor: Tensor, rows: Tensor) -> Tensor:
    """Features whose product is the kernel's projection on the inducing rows."""
    points, features = basis.points(rows), empty(rows, len(factor), len(rows))
    for start in range(0, len(rows), step := piece_length(rows, BLOCK_ROWS)):
        block = slice(start, start + step)
        sections = basis.features(rows[block], points)
        features[:, block] = torch.linalg.solve_triangular(factor.T, sections.T, upper=True, left=False).T
    return features
