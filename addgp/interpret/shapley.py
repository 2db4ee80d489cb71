"""Shapley values of sums of products, for independent columns."""

from functools import cache

import numpy as np
import torch
from scipy import special

from addgp.interpret.products import Averaged

MOST_NODES = 8  # exact up to twice as many columns
TINY = 1e-150


def shapley_values(piece: Averaged, deviations: np.ndarray) -> np.ndarray:
    """The piece's columns × rows, from its factors less their means: columns × products × rows.

    Each ANOVA term is shared equally among its columns. For Π (m + d) that gives column j the value
    d_j ∫ Π_{i ≠ j} (m_i + t·d_i) dt over t from 0 to 1.
    """
    weights, d = torch.tensor(piece.products.weights), torch.from_numpy(deviations)
    means = torch.tensor(np.array([piece.means[j] for j in piece.B]))[:, :, None]
    integrals, factors = torch.zeros_like(d), torch.empty_like(d)
    for node, share in _quadrature(min(-(-len(d) // 2), MOST_NODES)):
        torch.add(means, d, alpha=node, out=factors).add_(TINY)  # a factor of 0 could not be divided out
        integrals.addcdiv_(factors.prod(0), factors, value=share)
    return (weights @ integrals.mul_(d)).numpy()


@cache
def _quadrature(count: int) -> list[tuple[float, float]]:
    return list(zip(*(values.tolist() for values in special.roots_sh_legendre(count)), strict=True))
