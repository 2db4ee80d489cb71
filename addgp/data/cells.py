"""A large table's rows, cut into cells of near neighbours, and a few inducing rows that link the cells."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from addgp.data.rows import scattered

MISSING_AT = 0.5


@dataclass(frozen=True, eq=False)
class Cells:
    """A k-d tree. Cells `first` to `stop` are halved at `middle`, by the cut of that number."""

    members: np.ndarray  # cells × size: row numbers, and n in a spare place
    inducing: np.ndarray
    columns: np.ndarray
    cuts: np.ndarray

    @classmethod
    def fit(cls, unit: np.ndarray, size: int, widths: Callable[[np.ndarray], np.ndarray]) -> Cells:
        """`widths` turns the columns' sds within a cell into their claims to be cut next."""
        n, count = len(unit), -(-len(unit) // size)
        members, columns, cuts = np.full((count, -(-n // count)), n), np.zeros(count, dtype=np.int64), np.zeros(count)

        def divide(rows: np.ndarray, first: int, stop: int) -> None:
            if stop - first == 1:
                members[first, : len(rows)] = rows
                return
            middle, values = (first + stop) // 2, np.nan_to_num(unit[rows], nan=MISSING_AT)
            columns[middle] = j = widths(values.std(0)).argmax()
            order, left = np.argsort(values[:, j], kind="stable"), n * middle // count - n * first // count
            cuts[middle] = values[order[left - 1 : left + 1], j].mean()
            divide(rows[order[:left]], first, middle)
            divide(rows[order[left:]], middle, stop)

        divide(np.random.default_rng(0).permutation(n), 0, count)  # so that ties do not fall by the rows' order
        return cls(members, scattered(n, size), columns, cuts)

    def of(self, unit: np.ndarray) -> np.ndarray:
        """The cell of each new row."""
        first, stop = np.zeros(len(unit), dtype=np.int64), np.full(len(unit), len(self.members))
        while (undecided := stop - first > 1).any():
            middle = (first + stop) // 2
            right = np.nan_to_num(unit[np.arange(len(unit)), self.columns[middle]], nan=MISSING_AT) > self.cuts[middle]
            first, stop = np.where(undecided & right, middle, first), np.where(undecided & ~right, middle, stop)
        return first

    def points(self, cell: int, n: int) -> np.ndarray:
        """Its rows, with the last one in any spare place, and then the inducing rows."""
        return np.append(self.members[cell].clip(max=n - 1), self.inducing)
