"""The kernels on offer. Each is GPyTorch's kernel of that name on one column, with length scale 1 / (√2·A)."""

import copy
import math
from collections.abc import Sequence
from typing import Any

import gpytorch
import numpy as np
import torch
from torch import Tensor

from addgp.data.rows import NUMERIC, Axis
from addgp.kernels.product import ProductKernel, coordinates, new_matrix

# Powers of two are used because torch's exp2 is three times as fast as its exp on some processors.
LOG2_E = math.log2(math.e)
# Smaller correlations change nothing, and their products would be subnormal numbers, which are slow.
LOWEST_EXPONENT = -90.0


class _Named(ProductKernel):
    def __reduce__(self) -> tuple[Any, tuple[str]]:
        """Copies and workers share one object, and its spectrum."""
        return product_kernel, (self.name,)


class SquaredExponential(_Named):
    """exp(−d²), the kernel of Yang and Tokdar. Its spectrum is normal, and a product of them is one exponential."""

    name = "se"

    def correlation(self, distance: Tensor) -> Tensor:
        return torch.exp(-(distance**2))

    def elasticity(self, distance: Tensor) -> Tensor:
        return distance.square_().mul_(-2)

    def bandwidth(self, tolerance: float) -> float:
        return 2 * math.sqrt(-math.log(tolerance))

    def frequencies(self, normals: np.ndarray, A: float) -> np.ndarray:
        return normals * (math.sqrt(2) * A)

    def level_phase_sd(self, A: float) -> float:
        return A

    def _product(self, x1: Tensor, x2: Tensor, A: Sequence[float] | Tensor, L: float, axes: Sequence[Axis]) -> Tensor:
        out, root = new_matrix(x1, x2, A), math.sqrt(LOG2_E)
        if len(axes) == 1 and axes[0] == NUMERIC:
            exponent = torch.sub(x1, x2.mT, out=out).square_().mul_(-((root * A[0]) ** 2))
        else:
            scales = root * torch.as_tensor(A, dtype=x1.dtype, device=x1.device)
            u = _embedded(x1, scales, axes)
            v = u if x2 is x1 else _embedded(x2, scales, axes)
            u_norm = (u * u).sum(-1, keepdim=True)
            v_norm = u_norm if x2 is x1 else (v * v).sum(-1, keepdim=True)
            # One product serves any number of columns: −|u − v|² = 2u·v − |u|² − |v|².
            exponent = torch.matmul(u + u, v.mT, out=out).sub_(u_norm).sub_(v_norm.mT)
            for k, axis in enumerate(axes):
                if axis.levels:
                    exponent.addcmul_(x1[..., k, None] != x2[..., None, :, k], scales[k].square(), value=-1)
        exponent.clamp_(min=LOWEST_EXPONENT)
        return (exponent if L == 1.0 else exponent.add_(2 * math.log2(L))).exp2_()


def _embedded(rows: Tensor, scales: Tensor, axes: Sequence[Axis]) -> Tensor:
    """Scaled Euclidean coordinates of the numeric columns, centred to keep their squares small."""
    if all(axis == NUMERIC for axis in axes):
        return (rows - 0.5) * scales
    lines = [
        (line - 0.5) * scales[k]
        for k, axis in enumerate(axes)
        if not axis.levels
        for line in coordinates(rows[..., k, None], axis)
    ]
    return torch.cat([rows[..., :0], *lines], -1)


class Matern(_Named):
    """polynomial(r)·exp(−r) with r = 2√ν·d. The polynomial is 1, 1 + r or 1 + r + r²/3 for ν = 1/2, 3/2 or 5/2."""

    def __init__(self, degree: int) -> None:
        super().__init__()
        self.degree, self.rate, self.name = degree, math.sqrt(4 * degree + 2), f"matern{2 * degree + 1}2"

    def correlation(self, distance: Tensor) -> Tensor:
        r = distance.mul_(self.rate).clamp_(max=-LOWEST_EXPONENT / LOG2_E)
        if not self.degree:
            return r.mul_(-LOG2_E).exp2_()
        return (r + 1 if self.degree == 1 else torch.addcmul(r + 1, r, r, value=1 / 3)).mul_((r * -LOG2_E).exp2_())

    def elasticity(self, distance: Tensor) -> Tensor:
        r = distance.mul_(self.rate)
        if not self.degree:
            return r.neg_()
        return -r * r / (1 + r if self.degree == 1 else 3 + r * r / (1 + r))


class UserKernel(ProductKernel):
    """A copy of a stationary GPyTorch kernel. A and L take the place of its length scale and variance."""

    def __init__(self, given: gpytorch.kernels.Kernel) -> None:
        super().__init__()
        self.name = type(given).__name__
        if given.batch_shape or any((part.ard_num_dims or 1) > 1 for part in (given, *given.sub_kernels())):
            raise ValueError(
                f"kernel is applied to one column at a time, and this {self.name} has a batch_shape or ard_num_dims. "
                "Leave those out: each column gets its own scale with scale_per_predictor=True."
            )
        while isinstance(given, gpytorch.kernels.ScaleKernel):
            given = given.base_kernel
        self.base_kernel = copy.deepcopy(given).double().cpu().requires_grad_(False)
        self.unit = math.sqrt(2) * (float(self.base_kernel.lengthscale) if given.has_lengthscale else 1.0)
        points = torch.tensor([0.0, 0.1, 0.35, 0.6, 1.3, -0.8, 2.9], dtype=torch.float64)[:, None] * self.unit
        matrix = self._between(points, points)
        self.variance = float(matrix[0, 0])
        if not (self.variance > 0 and torch.allclose(matrix / self.variance, self.correlation(self._lags(points)))):
            raise ValueError(
                f"kernel must be stationary, a function of the distance alone, and this {self.name} is not. "
                "Use one such as MaternKernel or RQKernel. For straight lines, pass linear=True."
            )

    def correlation(self, distance: Tensor) -> Tensor:
        lags = (distance * self.unit).reshape(-1, 1).double().cpu()
        # The origin goes first because GPyTorch centres both arguments on the first one's mean.
        return (self._between(lags.new_zeros(1, 1), lags) / self.variance).reshape(distance.shape).to(distance)

    def _lags(self, points: Tensor) -> Tensor:
        return (points - points.T).abs() / self.unit

    def _between(self, left: Tensor, right: Tensor) -> Tensor:
        return self.base_kernel.forward(left, right).to_dense()


KERNELS: dict[str, ProductKernel] = {kernel.name: kernel for kernel in (SquaredExponential(), *map(Matern, (2, 1, 0)))}


def product_kernel(kernel: Any) -> ProductKernel:
    """The kernel that the setting `kernel` stands for."""
    if isinstance(kernel, gpytorch.kernels.Kernel):
        return kernel if isinstance(kernel, ProductKernel) else UserKernel(kernel)
    if not isinstance(kernel, str) or kernel not in KERNELS:
        raise ValueError(
            f"kernel must be one of {', '.join(map(repr, KERNELS))}, or a stationary GPyTorch kernel; got {kernel!r}."
        )
    return KERNELS[kernel]
