"""Shapley values of sums of products, for independent columns."""

import numpy as np
import torch
from scipy import special

from addgp.interpret.products import Averaged

MOST_NODES = 8  # exact up to twice as many columns
CHUNK_CELLS = 250_000
TINY = 1e-150


def shapley_values(piece: Averaged, unit: np.ndarray, unknown: np.ndarray) -> np.ndarray:
    """Rows × the piece's columns. A cell that is `unknown` is averaged over.

    Each ANOVA term is shared equally among its columns. For Π (m + d) that gives column j the value
    d_j ∫ Π_{i ≠ j} (m_i + t·d_i) dt over t from 0 to 1.
    """
    B, weights = piece.B, torch.tensor(piece.products.weights)
    means = torch.tensor(np.array([piece.means[j] for j in B]))[:, :, None]
    nodes, shares = special.roots_sh_legendre(min(-(-len(B) // 2), MOST_NODES))
    step, values = max(16, CHUNK_CELLS // means.numel()), np.zeros((len(unit), len(B)))
    for rows in (slice(start, start + step) for start in range(0, len(unit), step)):
        deviations = torch.tensor(np.array([piece.products.along(j, unit[rows, j]) for j in B])) - means
        deviations.masked_fill_(torch.tensor(unknown[rows][:, B].T[:, None]), 0.0)
        for node, share in zip(nodes.tolist(), shares.tolist(), strict=True):
            factors = torch.add(means, deviations, alpha=node).add_(TINY)  # a factor of 0 could not be divided out
            whole = factors.prod(0) * weights[:, None]
            values[rows] += share * torch.div(deviations, factors, out=factors).mul_(whole).sum(1).numpy().T
    return values
