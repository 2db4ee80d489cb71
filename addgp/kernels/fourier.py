"""A prior draw of a component, as random Fourier features."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from addgp.data.rows import NUMERIC, Axis
from addgp.kernels.product import Component, coordinates


@dataclass(frozen=True)
class FourierDraw:
    """Σ_t amplitude_t · cos(shift_t + Σ_k phase_k,t(x_k)).

    Its covariance over seeds is exactly the kernel's. Half of the frequencies come from wider laws and are
    weighted down, because the posterior's uncertainty lies in high frequencies that plain draws rarely hit.
    """

    component: Component
    axes: tuple[Axis, ...]
    frequencies: np.ndarray  # a row for each number, for each marker of missing values, and for each level
    starts: np.ndarray  # the first row of each column
    amplitudes: np.ndarray
    shifts: np.ndarray

    @classmethod
    def of(cls, component: Component, axes: tuple[Axis, ...], seed: int, count: int = 0) -> FourierDraw:
        # Saved models hold only the seed, and RandomState is the generator whose stream NumPy keeps fixed.
        rng, kernel = np.random.RandomState(np.random.PCG64(seed)), component.kernel
        count = count or component.fourier_features
        sizes = [axis.levels + 1 if axis.levels else 1 + (axis.missing_at is not None) for axis in axes]
        dimension = sum(sizes)
        widths = 1 + np.array([0, 0, 1, 2]) / math.sqrt(dimension)
        normal = rng.standard_normal((dimension, count)) * np.tile(widths, count // 4)
        log_ratios = np.outer((1 - widths**-2) / 2, np.square(normal).sum(0)) - dimension * np.log(widths)[:, None]
        weights = 1 / np.exp(log_ratios).mean(0)
        amplitudes = component.L * rng.rayleigh(size=count) * np.sqrt(weights / count)
        starts, frequencies = np.cumsum([0, *sizes]), kernel.frequencies(normal, np.repeat(component.A, sizes)[:, None])
        for k in (k for k, axis in enumerate(axes) if axis.levels):
            rows = slice(starts[k], starts[k + 1])
            frequencies[rows] = normal[rows] * kernel.level_phase_sd(component.A[k])
        return cls(component, axes, frequencies, starts, amplitudes, rng.uniform(0, 2 * math.pi, count))

    def phase(self, k: int, values: Tensor) -> Tensor:
        """The phase that the k-th column of B contributes: values × features."""
        axis, frequency = self.axes[k], values.new_tensor(self.frequencies[self.starts[k] : self.starts[k + 1]])
        values = self.component.kernel.seen(values[:, None], self.component.A[k : k + 1], (axis,))[:, 0]
        if axis.levels:
            return frequency[values.nan_to_num().long()]  # an unseen level, −1, takes the spare last row
        if axis.missing_at is None:
            return torch.outer(values, frequency[0])
        return torch.stack(coordinates(values, axis)[::-1], 1) @ frequency

    def __call__(self, rows: Tensor) -> Tensor:
        plain = [k for k, axis in enumerate(self.axes) if axis == NUMERIC]
        numbers = self.component.kernel.seen(rows, self.component.A, self.axes)
        numbers = numbers if len(plain) == len(self.axes) else numbers[:, plain]
        angle = torch.addmm(
            rows.new_tensor(self.shifts), numbers, rows.new_tensor(self.frequencies[self.starts[plain]])
        )
        for k in (k for k, axis in enumerate(self.axes) if axis != NUMERIC):
            angle.add_(self.phase(k, rows[:, k]))
        return angle.cos_() @ rows.new_tensor(self.amplitudes)
