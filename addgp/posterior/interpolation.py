"""A smooth function of one or two columns, tabulated once so that many rows cost little."""

import math
from collections.abc import Callable

import numpy as np
import torch
from numpy.polynomial import chebyshev
from torch import Tensor


def node_count(A: float) -> int:
    """Chebyshev nodes that give a sum of the kernel's sections on [0, 1] to rounding error."""
    return math.ceil(6 * A + 16)


class Interpolant:
    """Equal to `function` everywhere: it is interpolated inside the unit square, and called outside."""

    def __init__(self, function: Callable[[Tensor], Tensor], counts: list[int]) -> None:
        self.function, self.counts = function, counts
        nodes = [chebyshev.chebpts1(count) for count in counts]
        grid = np.stack(np.meshgrid(*nodes, indexing="ij"), -1).reshape(-1, len(counts))
        self.coefficients = function(torch.from_numpy((grid + 1) / 2)).numpy().reshape(counts)
        for points in nodes:
            self.coefficients = np.linalg.solve(chebyshev.chebvander(points, len(points) - 1), self.coefficients).T

    def __call__(self, x: Tensor) -> Tensor:
        centred = 2 * x.numpy() - 1
        bases = [chebyshev.chebvander(centred[:, k].clip(-1, 1), count - 1) for k, count in enumerate(self.counts)]
        values = bases[0] @ self.coefficients
        result = torch.from_numpy(values if len(bases) == 1 else np.einsum("ij,ij->i", values, bases[1]))
        outside = np.flatnonzero((np.abs(centred) > 1).any(1))
        if len(outside):
            result[outside] = self.function(x[outside])
        return result
