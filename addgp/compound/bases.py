"""Orthonormal bases of L2[0, 1], and sums over their tensor products."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.polynomial import chebyshev, legendre
from numpy.typing import NDArray

_BLOCK_ENTRIES = 2_000_000


@dataclass(frozen=True)
class Basis:
    """The non-constant functions of a basis, in order. A cut-off t keeps the first `per_level` × t of them."""

    per_level: int
    functions: Callable[[NDArray, int], NDArray]
    """Maps points and a count to an array of points × count."""

    def expand(self, coefficients: NDArray, x: NDArray) -> NDArray:
        """Σ coefficients[i, j, …] φ_i(x[:, 0]) φ_j(x[:, 1]) … at each row of x."""
        return expand(coefficients, x, [self.functions] * coefficients.ndim)


def expand(coefficients: NDArray, x: NDArray, functions: Sequence[Callable[[NDArray, int], NDArray]]) -> NDArray:
    """A tensor-product series at each row of x, with a family of functions per axis, in blocks of bounded memory."""
    first, *others = coefficients.shape
    rows = max(1, _BLOCK_ENTRIES // max(first, coefficients.size // first))
    values = np.empty(len(x))
    for start in range(0, len(x), rows):
        block = x[start : start + rows]
        partial = functions[0](block[:, 0], first) @ coefficients.reshape(first, -1)
        for axis, count in enumerate(others, 1):
            factor = functions[axis](block[:, axis], count)
            partial = np.einsum("ni,nij->nj", factor, partial.reshape(len(block), count, -1))
        values[start : start + rows] = partial[:, 0]
    return values


def _trigonometric(x: NDArray, count: int) -> NDArray:
    index = np.arange(count)
    return np.sqrt(2) * np.cos(2 * np.pi * np.outer(x, index // 2 + 1) - np.pi / 2 * (index % 2))


def _cosine(x: NDArray, count: int) -> NDArray:
    # cos(jπx) is the j-th Chebyshev polynomial of cos(πx), whose recurrence is far cheaper than a cosine per entry.
    return np.sqrt(2) * chebyshev.chebvander(np.cos(np.pi * x), count)[:, 1:]


def _legendre(x: NDArray, count: int) -> NDArray:
    return legendre.legvander(2 * x - 1, count)[:, 1:] * np.sqrt(2 * np.arange(1, count + 1) + 1)


BASES = {
    "legendre": Basis(1, _legendre),
    "cosine": Basis(1, _cosine),
    "trigonometric": Basis(2, _trigonometric),
    # The paper's Volterra indexing: φ_1 is linear and φ_−1 quadratic, so cut-off 1 is a second-order system.
    "volterra": Basis(2, _legendre),
}


def basis_named(name: str) -> Basis:
    """Look up a basis, or say which there are."""
    if not isinstance(name, str) or name not in BASES:
        raise ValueError(f"basis must be one of {', '.join(map(repr, BASES))}, not {name!r}.")
    return BASES[name]
