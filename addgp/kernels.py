"""The covariance of a component: the formula and its spectrum."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from addgp.memory import empty
from addgp.state import Component

GAP_DISTANCE = 0.3
# Powers of two are used because torch's exp2 is three times as fast as its exp on some processors.
ROOT_LOG2_E = math.sqrt(math.log2(math.e))
# Smaller correlations change nothing, and their products would be subnormal numbers, which are slow.
LOWEST_EXPONENT = -90.0


class Axis(NamedTuple):
    """How distance is measured along one predictor.

    Two different levels of a category are 1 apart. A missing number sits at `gap`, the column's mean,
    and GAP_DISTANCE away from the line of observed values.
    """

    levels: int = 0
    gap: float | None = None


NUMERIC = Axis()


def covariance(left: Tensor, right: Tensor, A: Sequence[float] | Tensor, L: float, axes: Sequence[Axis]) -> Tensor:
    """L² exp(−Σ_j A_j² d_j²) between rows (…, n, d) and (…, m, d). Differentiable in the rows and in A."""
    exponent = log2_correlation(left, right, A, axes).clamp_(min=LOWEST_EXPONENT)
    if L != 1.0:
        exponent.add_(2 * math.log2(L))
    return exponent.exp2_()


def log2_correlation(left: Tensor, right: Tensor, A: Sequence[float] | Tensor, axes: Sequence[Axis]) -> Tensor:
    tracked = left.requires_grad or right.requires_grad or isinstance(A, Tensor)
    plain = not tracked and left.dim() == right.dim() == 2 and left.dtype == right.dtype == torch.float64
    out = empty(left, left.shape[0], right.shape[0]) if plain else None
    if len(axes) == 1 and axes[0] == NUMERIC:
        return torch.sub(left, right.mT, out=out).square_().mul_(-((ROOT_LOG2_E * A[0]) ** 2))
    scales = ROOT_LOG2_E * torch.as_tensor(A, dtype=left.dtype, device=left.device)
    u = _coordinates(left, scales, axes)
    v = u if right is left else _coordinates(right, scales, axes)
    u_norm = (u * u).sum(-1, keepdim=True)
    v_norm = u_norm if right is left else (v * v).sum(-1, keepdim=True)
    # One product serves any number of columns: −|u − v|² = 2u·v − |u|² − |v|².
    exponent = torch.matmul(u + u, v.mT, out=out).sub_(u_norm).sub_(v_norm.mT)
    for k, axis in enumerate(axes):
        if axis.levels:
            differ = left[..., k, None] != right[..., None, :, k]
            exponent.addcmul_(differ, scales[k].square(), value=-1)
    return exponent


def rounding_jitter(A: Sequence[float]) -> float:
    """A share of the variance that outweighs the rounding in `covariance`, which grows with the scaled coordinates."""
    return 1e-13 * sum([a * a for a in A])


def _coordinates(rows: Tensor, scales: Tensor, axes: Sequence[Axis]) -> Tensor:
    """Scaled Euclidean coordinates of the numeric columns, centred to keep their squares small."""
    if all(axis == NUMERIC for axis in axes):
        return (rows - 0.5) * scales
    coordinates = [rows[..., :0]]
    for k, axis in enumerate(axes):
        if not axis.levels:
            values = rows[..., k, None]
            if axis.gap is not None:
                coordinates.append(values.isnan() * (GAP_DISTANCE * scales[k, None]))
                values = values.nan_to_num(axis.gap)
            coordinates.append((values - 0.5) * scales[k])
    return torch.cat(coordinates, -1)


@dataclass(frozen=True)
class Waves:
    """A prior draw of a component as a sum of waves: Σ_t amplitude_t · cos(shift_t + Σ_k phase_k,t(x_k)).

    Its covariance over seeds is exactly the kernel's. Half of the frequencies come from wider laws and are
    weighted down, because the posterior's uncertainty lies in high frequencies that plain draws rarely hit.
    """

    axes: tuple[Axis, ...]
    frequencies: list[np.ndarray]
    amplitudes: np.ndarray
    shifts: np.ndarray

    @classmethod
    def draw(cls, component: Component, axes: tuple[Axis, ...], seed: int, count: int = 128) -> "Waves":
        # Saved models hold only the seed, and RandomState is the generator whose stream NumPy keeps fixed.
        rng = np.random.RandomState(np.random.PCG64(seed))
        sizes = [axis.levels + 1 if axis.levels else 1 + (axis.gap is not None) for axis in axes]
        dimension = sum(sizes)
        widths = 1 + np.array([0, 0, 1, 2]) / math.sqrt(dimension)
        normal = rng.standard_normal((dimension, count)) * np.tile(widths, count // 4)
        log_ratios = np.outer((1 - widths**-2) / 2, np.square(normal).sum(0)) - dimension * np.log(widths)[:, None]
        weights = 1 / np.exp(log_ratios).mean(0)
        amplitudes = component.L * rng.rayleigh(size=count) * np.sqrt(weights / count)
        blocks = np.split(normal, np.cumsum(sizes[:-1])) if len(sizes) > 1 else [normal]
        frequencies = [
            block * (a if axis.levels else math.sqrt(2) * a)
            for block, a, axis in zip(blocks, component.A, axes, strict=True)
        ]
        return cls(axes, frequencies, amplitudes, rng.uniform(0, 2 * math.pi, count))

    def phase(self, k: int, values: Tensor) -> Tensor:
        """The phase that the k-th column of B contributes: values × waves."""
        axis, frequency = self.axes[k], torch.as_tensor(self.frequencies[k], device=values.device)
        if axis.levels:
            return frequency[values.nan_to_num().long()]  # an unseen level, −1, takes the spare last row
        if axis.gap is None:
            return torch.outer(values, frequency[0])
        return torch.stack([values.nan_to_num(axis.gap), values.isnan().double() * GAP_DISTANCE], 1) @ frequency

    def __call__(self, rows: Tensor) -> Tensor:
        angle = self.phase(0, rows[:, 0]).add_(torch.as_tensor(self.shifts, device=rows.device))
        for k in range(1, len(self.axes)):
            angle.add_(self.phase(k, rows[:, k]))
        return angle.cos_() @ torch.as_tensor(self.amplitudes, device=rows.device)
