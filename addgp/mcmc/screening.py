"""Cheap scores of columns and of pairs against a residual. They steer proposals and decide nothing."""

import torch
from torch import Tensor

BLOCK = 1024


class Screen:
    """Orthonormal polynomials of every column, in float32.

    `columns` is p × n. Each score is a sum of squared z-statistics, so under noise it is chi-squared.
    """

    def __init__(self, columns: Tensor, degree: int = 3) -> None:
        self.p, self.n = columns.shape
        self.degree = degree
        self.polynomials = torch.empty((degree, self.p, self.n), dtype=torch.float32, device=columns.device)
        step = max(1, 2**18 // self.n)
        for start in range(0, self.p, step):
            block = columns[start : start + step].float()
            block = (block - block.nanmean(1, keepdim=True)).nan_to_num_(0.0)
            basis = self.polynomials[:, start : start + step]
            for k in range(degree):
                power = block.clone() if k == 0 else basis[k - 1] * basis[0]
                power -= power.mean(1, keepdim=True)
                for earlier in basis[max(0, k - 2) : k]:  # it is already orthogonal to the rest
                    power -= earlier * (power * earlier).mean(1, keepdim=True)
                norm = power.square().mean(1, keepdim=True).sqrt_()
                # A column with few distinct values has no higher polynomials, only rounding error.
                basis[k] = power * torch.where(norm > 1e-4, 1 / norm, 0.0)

    def column_scores(self, residuals: Tensor, degree: int = 3) -> Tensor:
        """Score every column against each row of `residuals` (k × n). Returns k × p, with `degree` terms each."""
        products = _unit_length(residuals) @ self.polynomials[:degree].view(-1, self.n).T
        return products.square_().view(len(residuals), -1, self.p).sum(1)

    def top_pairs(
        self, residual: Tensor, keep: int, columns: Tensor | None = None, degree: int = 1
    ) -> list[tuple[tuple[int, int], float]]:
        """The best pairs among `columns` (default all), with scores of degree² terms. Never holds p × p."""
        basis = self.polynomials[:degree] if columns is None else self.polynomials[:degree, columns]
        residual = _unit_length(residual)
        count, side = basis.shape[1], min(BLOCK // degree, max(128, basis.shape[1] // 4))

        def scores(rows: slice | Tensor, others: slice) -> Tensor:
            weighted, right = basis[:, rows] * residual, basis[:, others]
            squares = (weighted.reshape(-1, self.n) @ right.reshape(-1, self.n).T).square_()
            return squares if degree == 1 else squares.view(degree, -1, degree, right.shape[1]).sum((0, 2))

        # First find the columns with the best partner to their right, then look up those partners.
        best = torch.zeros(count, device=basis.device)
        for top in range(0, count, side):
            rows = slice(top, top + side)
            for left in range(top, count, side):
                block = scores(rows, slice(left, left + side))
                best[rows] = torch.maximum(best[rows], (block.triu_(1) if left == top else block).amax(1))
        first = best.topk(min(keep, count)).indices
        values, second = (scores(first, slice(None)) * (torch.arange(count).to(first) > first[:, None])).max(1)
        pairs = torch.stack([first, second], 1)
        ordered = (pairs if columns is None else columns[pairs]).sort(1).values.tolist()
        return [((i, j), score) for (i, j), score in zip(ordered, values.tolist(), strict=True) if score > 0]

    def correlations(self, column: int) -> Tensor:
        """The correlation of one column with every column."""
        return self.polynomials[0] @ self.polynomials[0, column] / self.n


def _unit_length(residuals: Tensor) -> Tensor:
    return torch.nn.functional.normalize(residuals - residuals.mean(-1, keepdim=True), dim=-1).float()
