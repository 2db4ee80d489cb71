"""A prior draw of a component, as random Fourier features."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from addgp.data.rows import Axis
from addgp.kernels.product import Component, coordinates


@dataclass(frozen=True)
class FourierDraw:
    """Σ_t amplitude_t · cos(shift_t + Σ_k phase_k,t(x_k)).

    Its covariance over seeds is exactly the kernel's. Half of the frequencies come from wider laws and are
    weighted down, because the posterior's uncertainty lies in high frequencies that plain draws rarely hit.
    """

    axes: tuple[Axis, ...]
    frequencies: list[np.ndarray]
    amplitudes: np.ndarray
    shifts: np.ndarray

    @classmethod
    def of(cls, component: Component, axes: tuple[Axis, ...], seed: int, count: int = 128) -> "FourierDraw":
        # Saved models hold only the seed, and RandomState is the generator whose stream NumPy keeps fixed.
        rng, kernel = np.random.RandomState(np.random.PCG64(seed)), component.kernel
        sizes = [axis.levels + 1 if axis.levels else 1 + (axis.missing_at is not None) for axis in axes]
        dimension = sum(sizes)
        widths = 1 + np.array([0, 0, 1, 2]) / math.sqrt(dimension)
        normal = rng.standard_normal((dimension, count)) * np.tile(widths, count // 4)
        log_ratios = np.outer((1 - widths**-2) / 2, np.square(normal).sum(0)) - dimension * np.log(widths)[:, None]
        weights = 1 / np.exp(log_ratios).mean(0)
        amplitudes = component.L * rng.rayleigh(size=count) * np.sqrt(weights / count)
        blocks = np.split(normal, np.cumsum(sizes[:-1])) if len(sizes) > 1 else [normal]
        frequencies = [
            block * kernel.level_phase_sd(A) if axis.levels else kernel.frequencies(block, A)
            for block, A, axis in zip(blocks, component.A, axes, strict=True)
        ]
        return cls(axes, frequencies, amplitudes, rng.uniform(0, 2 * math.pi, count))

    def phase(self, k: int, values: Tensor) -> Tensor:
        """The phase that the k-th column of B contributes: values × features."""
        axis, frequency = self.axes[k], torch.as_tensor(self.frequencies[k], device=values.device)
        if axis.levels:
            return frequency[values.nan_to_num().long()]  # an unseen level, −1, takes the spare last row
        if axis.missing_at is None:
            return torch.outer(values, frequency[0])
        return torch.stack(coordinates(values, axis)[::-1], 1) @ frequency

    def __call__(self, rows: Tensor) -> Tensor:
        angle = self.phase(0, rows[:, 0]).add_(torch.as_tensor(self.shifts, device=rows.device))
        for k in range(1, len(self.axes)):
            angle.add_(self.phase(k, rows[:, k]))
        return angle.cos_() @ torch.as_tensor(self.amplitudes, device=rows.device)
