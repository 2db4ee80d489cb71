"""A root of D, the covariance of the noise and the dense terms, by which features are divided."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor


class Members(NamedTuple):
    """The `rows` of each cell, and each row's place among all cells' rows."""

    rows: Tensor
    places: Tensor

    @classmethod
    def of(cls, rows: Tensor) -> Members:
        return cls(rows, rows.ravel().argsort())


@dataclass(slots=True, eq=False)
class Whitening:
    """The Cholesky `factor` of D, or else the diagonal `scale / roots`, where None stands for ones.

    Keeping σ out of a diagonal D makes its updates free of n. With `members`, D has a block for each cell.
    """

    factor: Tensor | None = None
    roots: Tensor | None = None
    log_det: float = 0.0  # of the root, without its scale
    members: Members | None = None
    inverse: Tensor | None = None  # of D, once a gradient has needed it

    def divide(self, values: Tensor, transposed: bool = False) -> Tensor:
        """factor⁻¹ values, or factor⁻ᵀ values, for n × k values."""
        assert self.factor is not None
        factor, n = self.factor.mT if transposed else self.factor, len(values)
        solved = torch.linalg.solve_triangular(factor, by_cell(values.to(factor), self.members), upper=transposed)
        return by_row(solved, self.members, n)


def by_cell(values: Tensor, members: Members | None, spare: float = 0.0) -> Tensor:
    """n × … values as cells × size × …, or as they are if there are no cells."""
    return values if members is None else torch.cat([values, torch.full_like(values[:1], spare)])[members.rows]


def by_row(values: Tensor, members: Members | None, n: int) -> Tensor:
    """The inverse of `by_cell`."""
    return values if members is None else values.flatten(0, 1)[members.places[:n]]
