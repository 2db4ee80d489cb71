"""A monotone map that draws in the long tail of a skewed response."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy

# A stronger bend fits the bulk of y at the cost of the tail, where the squared error is.
BENDS = (0.25, 0.5, 1.0, 2.0, 3.0)
NODES, WEIGHTS = np.polynomial.hermite_e.hermegauss(7)


@dataclass(frozen=True)
class Transform:
    """log(1 + bend·(z − start)) / bend on the training range of the standardised y, and straight beyond it.

    `start` is the end of the range with the short tail, and `bend` is negative if that is the upper end. The result
    is centred and scaled, so that it is standardised too.
    """

    bend: float
    start: float
    low: float
    high: float
    centre: float = 0.0
    scale: float = 1.0

    @classmethod
    def fit(cls, z: np.ndarray) -> Transform:
        """The bend that leaves the least skewness."""
        low, high = float(z.min()), float(z.max())
        sign, start = (1, low) if scipy.stats.skew(z) > 0 else (-1, high)
        best = min(
            (cls(sign * bend, start, low, high) for bend in BENDS), key=lambda t: abs(scipy.stats.skew(t.apply(z)))
        )
        bent = best.apply(z)
        return replace(best, centre=float(bent.mean()), scale=float(bent.std()))

    def apply(self, z: np.ndarray) -> np.ndarray:
        inside = z.clip(self.low, self.high)
        stretch = 1 + self.bend * (inside - self.start)
        return (np.log(stretch) / self.bend + (z - inside) / stretch - self.centre) / self.scale

    def undo(self, values: Any) -> Any:
        """The inverse of `apply`, for an array or a tensor."""
        bent, stretch, inside = self._stretched(values)
        return self.start + (stretch - 1) / self.bend + (bent - inside) * stretch

    def undo_slope(self, values: Any) -> Any:
        """The derivative of `undo`."""
        return self.scale * self._stretched(values)[1]

    def _stretched(self, values: Any) -> tuple[Any, Any, Any]:
        bent = self.centre + self.scale * values
        inside = bent.clip(*(math.log1p(self.bend * (end - self.start)) / self.bend for end in (self.low, self.high)))
        return bent, 2 ** (self.bend / math.log(2) * inside), inside


def normal_mean(function: Any, centre: Any, sd: Any) -> Any:
    """The mean of a smooth function of N(centre, sd²), for arrays or tensors."""
    shares = (WEIGHTS / WEIGHTS.sum()).tolist()
    return sum(share * function(centre + sd * node) for node, share in zip(NODES.tolist(), shares, strict=True))
