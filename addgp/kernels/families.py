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


class Exponential(_Named):
    """exp(−rate·d^power), so that a product over columns is one exponential. By itself it is Matérn's ν = 1/2."""

    name, power, rate = "matern12", 1, math.sqrt(2)

    def correlation(self, distance: Tensor) -> Tensor:
        return distance.mul_(-self.rate * LOG2_E).clamp_(min=LOWEST_EXPONENT).exp2_()

    def elasticity(self, distance: Tensor) -> Tensor:
        return distance.pow_(self.power).mul_(-self.power * self.rate)

    def bandwidth(self, tolerance: float) -> float:
        return self.rate / math.tan(math.pi / 2 * tolerance)

    def frequencies(self, normals: np.ndarray, A: np.ndarray) -> np.ndarray:
        """Cauchy's law."""
        return torch.erf(torch.from_numpy(normals / math.sqrt(2))).mul_(math.pi / 2).tan_().numpy() * (self.rate * A)


class SquaredExponential(Exponential):
    """exp(−d²), the kernel of Yang and Tokdar. Its spectrum is normal."""

    name, power, rate = "se", 2, 1.0

    def correlation(self, distance: Tensor) -> Tensor:
        return (distance * distance).mul_(-LOG2_E).clamp_(min=LOWEST_EXPONENT).exp2_()

    def log_gradient(self, x: Tensor, A: Sequence[float], axes: Sequence[Axis], weights: Tensor) -> np.ndarray:
        """Symmetric weights make the two squares of `log_derivatives` add up alike, which halves the product."""
        u, owners = _embedded(x, x.new_tensor(A), axes)
        sides = torch.cat([u.new_ones(len(x), 1), u], 1).T.to(weights)
        products = sides @ weights.T
        sums = (sides[1:] * (sides[1:] * products[0] - products[1:])).sum(1, dtype=torch.float64)
        return -4 * np.bincount(owners, sums.cpu().numpy(), len(axes))

    def log_derivatives(self, x: Tensor, A: Sequence[float], axes: Sequence[Axis], matrix: Tensor) -> Tensor:
        """Σ_m M_nm (u_n − u_m)² = u_n²·(M1)_n − 2u_n·(Mu)_n + (Mu²)_n, for all columns in one product."""
        u, owners = _embedded(x, x.new_tensor(A), axes)
        u = u.T.to(matrix)
        sides = torch.cat([u.new_ones(1, len(x)), u, u * u])
        ones, firsts, seconds = (sides @ matrix.T).tensor_split([1, len(u) + 1])  # BLAS is slow on few columns
        sums = (u * (u * ones - 2 * firsts) + seconds).double()
        # On a GPU, `index_add_` would add in any order, and a seed would not fix the draws.
        places = (torch.as_tensor(owners, device=x.device),)
        return -2 * x.new_zeros(len(axes), len(x)).index_put_(places, sums, accumulate=True)

    def bandwidth(self, tolerance: float) -> float:
        return 2 * math.sqrt(-math.log(tolerance))

    def frequencies(self, normals: np.ndarray, A: np.ndarray) -> np.ndarray:
        return normals * (math.sqrt(2) * A)

    def level_phase_sd(self, A: float) -> float:
        return A

    def _product(self, x1: Tensor, x2: Tensor, A: Sequence[float] | Tensor, L: float, axes: Sequence[Axis]) -> Tensor:
        out, root = new_matrix(x1, x2, A), math.sqrt(LOG2_E)
        if len(axes) == 1 and axes[0] == NUMERIC:
            exponent = torch.sub(x1, x2.mT, out=out).square_().mul_(-((root * A[0]) ** 2)).add_(2 * math.log2(L))
        else:
            scales = root * torch.as_tensor(A, dtype=x1.dtype, device=x1.device)
            u = _embedded(x1, scales, axes)[0]
            v = u if x2 is x1 else _embedded(x2, scales, axes)[0]
            # One product gives the whole exponent for any number of columns: −|u − v|² = 2u·v − |u|² − |v|².
            u_rest = 2 * math.log2(L) - (u * u).sum(-1, keepdim=True)
            v_rest = -(v * v).sum(-1, keepdim=True)
            left = torch.cat([u + u, u_rest, torch.ones_like(u_rest)], -1)
            exponent = torch.matmul(left, torch.cat([v, torch.ones_like(v_rest), v_rest], -1).mT, out=out)
        return exponent.clamp_(min=LOWEST_EXPONENT + 2 * math.log2(L)).exp2_()


def _embedded(rows: Tensor, scales: Tensor, axes: Sequence[Axis]) -> tuple[Tensor, list[int]]:
    """Scaled Euclidean coordinates, centred to keep their squares small, and the column that each belongs to."""
    owners = [k for k, axis in enumerate(axes) if axis == NUMERIC]
    if len(owners) == len(axes):
        return (rows - 0.5) * scales, owners
    lines = [rows[..., owners] - 0.5]
    for k, axis in enumerate(axes):
        if axis.levels:  # the corners of a simplex, with one for unseen levels
            lines.append(
                (rows[..., k, None] == torch.arange(-1, axis.levels, device=rows.device)).to(rows) * math.sqrt(0.5)
            )
        elif axis != NUMERIC:
            lines.append(torch.cat(coordinates(rows[..., k, None], axis), -1) - 0.5)
        owners += [k] * (0 if axis == NUMERIC else lines[-1].shape[-1])
    return torch.cat(lines, -1) * scales[owners], owners


class Step(SquaredExponential):
    """1 between rows that lie on the same side of a cut in every column, and 0 between others: one leaf of a tree.

    A column's cut is at Φ(log A) on the cube. Each level of a category is a side, and so is a missing value.
    """

    name, is_smooth_in_A, spanning_points = "step", False, np.array([0.0, 1.0])
    APART = 30.0  # at this A, two sides are as good as independent

    def seen(self, rows: Tensor, A: Sequence[float] | Tensor, axes: Sequence[Axis]) -> Tensor:
        cuts = torch.special.ndtr(torch.as_tensor(A, dtype=rows.dtype, device=rows.device).log()).clamp(max=1 - 1e-9)
        unchanged = rows.isnan() | torch.tensor([bool(axis.levels) for axis in axes], device=rows.device)
        return rows.detach().where(unchanged, (rows > cuts).to(rows))

    log_gradient = ProductKernel.log_gradient

    def log_derivatives(self, x: Tensor, A: Sequence[float], axes: Sequence[Axis], matrix: Tensor) -> Tensor:
        return x.new_zeros(len(axes), len(x))

    def bandwidth(self, tolerance: float) -> float:
        return math.inf

    def frequencies(self, normals: np.ndarray, A: np.ndarray) -> np.ndarray:
        return super().frequencies(normals, np.array(self.APART))

    def level_phase_sd(self, A: float) -> float:
        return self.APART

    def _product(self, x1: Tensor, x2: Tensor, A: Sequence[float] | Tensor, L: float, axes: Sequence[Axis]) -> Tensor:
        return super()._product(self.seen(x1, A, axes), self.seen(x2, A, axes), [self.APART] * len(axes), L, axes)


class Matern(_Named):
    """polynomial(r)·exp(−r) with r = 2√ν·d. The polynomial is 1 + r for ν = 3/2, and 1 + r + r²/3 for 5/2."""

    def __init__(self, degree: int) -> None:
        super().__init__()
        self.degree, self.rate, self.name = degree, math.sqrt(4 * degree + 2), f"matern{2 * degree + 1}2"

    def correlation(self, distance: Tensor) -> Tensor:
        r = distance.mul_(self.rate).clamp_(max=-LOWEST_EXPONENT / LOG2_E)
        return (r + 1 if self.degree == 1 else torch.addcmul(r + 1, r, r, value=1 / 3)).mul_((r * -LOG2_E).exp2_())

    def elasticity(self, distance: Tensor) -> Tensor:
        r = distance.mul_(self.rate)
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


KERNELS: dict[str, ProductKernel] = {
    kernel.name: kernel for kernel in (SquaredExponential(), Matern(2), Matern(1), Exponential(), Step())
}


def product_kernel(kernel: Any) -> ProductKernel:
    """The kernel that the setting `kernel` stands for."""
    if isinstance(kernel, gpytorch.kernels.Kernel):
        return kernel if isinstance(kernel, ProductKernel) else UserKernel(kernel)
    if not isinstance(kernel, str) or kernel not in KERNELS:
        raise ValueError(
            f"kernel must be one of {', '.join(map(repr, KERNELS))}, or a stationary GPyTorch kernel; got {kernel!r}."
        )
    return KERNELS[kernel]


def product_kernels(setting: Any) -> tuple[ProductKernel, ...]:
    """The setting is one kernel, or a list of those that a component may choose from."""
    kernels = tuple(map(product_kernel, setting if isinstance(setting, list | tuple) and setting else [setting]))
    if len({kernel.name for kernel in kernels}) < len(kernels):
        raise ValueError(f"kernel lists two kernels of one name or class: {setting!r}. Keep one of them.")
    return kernels
