"""The spectral distribution of a one-column correlation, computed from its values."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy
import torch
from scipy import special
from torch import Tensor

LAG_STEP, LAGS = 0.004, 2**19
ROUNDING = 1e-15


@dataclass(frozen=True)
class Spectrum:
    """The share of the variance, `tails`, that lies above each of `frequencies`."""

    frequencies: np.ndarray
    tails: np.ndarray

    @classmethod
    def of(cls, correlation: Callable[[Tensor], Tensor]) -> Spectrum:
        lags = LAG_STEP * torch.arange(LAGS + 1, dtype=torch.float64)
        # The taper ends a correlation that never dies out, such as a periodic one, and hardly moves near lags.
        taper = np.exp(-np.square(6 * np.arange(LAGS + 1) / LAGS))
        masses = scipy.fft.dct(correlation(lags).numpy() * taper, type=1)
        masses[[0, -1]] /= 2
        masses[masses < ROUNDING * masses.max()] = 0
        tails = np.append(masses[::-1].cumsum()[::-1], 0) / masses.sum()
        edges = (np.arange(LAGS + 2) - 0.5).clip(0) * math.pi / (LAGS * LAG_STEP)
        kept = np.unique(np.geomspace(1, LAGS + 2, 4000).astype(int)) - 1
        return cls(edges[kept], tails[kept])

    def bandwidth(self, tolerance: float) -> float:
        found = float(self._frequency_at(tolerance))
        return found if found < self.frequencies[-1] / 2 else math.inf  # higher ones are distorted by aliasing

    def quantiles(self, normals: np.ndarray) -> np.ndarray:
        return np.sign(normals) * self._frequency_at(2 * special.ndtr(-np.abs(normals)))

    def _frequency_at(self, tail: np.ndarray | float) -> np.ndarray:
        return np.interp(-np.maximum(tail, 1e-300), -self.tails, self.frequencies)
