"""The inverse of a covariance from its Cholesky factor."""

import torch
from torch import Tensor

from addgp._util.memory import empty

BAND, CORNER = 80, 320


def inverse(factor: Tensor) -> Tensor:
    """Band by band from the last corner (Takahashi et al., 1973), in products that a CPU does sooner than LAPACK's."""
    n = factor.shape[-1]
    if not factor.is_cpu:  # a GPU has a batched triangular solve, but no batched inverse
        root = torch.linalg.solve_triangular(factor, factor.new_ones(n).diag(), upper=False)
        return root.mT @ root
    if n <= CORNER or factor.dim() > 2:
        return torch.cholesky_inverse(factor).mT  # the same matrix, row-major
    result, starts = empty(factor, n, n), range(0, n - CORNER, BAND)
    corner, identity = slice(starts[-1] + BAND, n), torch.eye(BAND, dtype=factor.dtype)
    result[corner, corner] = torch.cholesky_inverse(factor[corner, corner])
    for start in reversed(starts):
        own, rest = slice(start, start + BAND), slice(start + BAND, n)
        root = torch.linalg.solve_triangular(factor[own, own], identity, upper=False)
        weights = root.T @ factor[rest, own].T
        result[own, rest].addmm_(weights, result[rest, rest], beta=0, alpha=-1)
        result[rest, own] = result[own, rest].T
        result[own, own] = torch.addmm(root.T @ root, result[own, rest], weights.T, alpha=-1)
    return result
