"""Encoded rows as tensors."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from addgp.data.encoder import Design, Encoder

type ColumnSet = tuple[int, ...]
KEPT_WIDTH = 12  # wider sets of columns are few, and costly to gather


class Axis(NamedTuple):
    """What one predictor is: a category with `levels`, or a number whose missing values sit at `missing_at`."""

    levels: int = 0
    missing_at: float | None = None


NUMERIC = Axis()


@dataclass(frozen=True)
class Domain:
    """What the training rows fix about the predictors."""

    encoder: Encoder
    missing_at: dict[int, float]  # the mean of each numeric predictor that had missing values

    @classmethod
    def fit(cls, encoder: Encoder, design: Design) -> Domain:
        incomplete = np.flatnonzero(np.isnan(design.unit.sum(0))).tolist()
        return cls(encoder, {j: float(np.nanmean(design.unit[:, j])) for j in incomplete})

    @property
    def p(self) -> int:
        return len(self.encoder.predictors)

    def axes(self, B: ColumnSet) -> tuple[Axis, ...]:
        return tuple([self._special_axes.get(j, NUMERIC) for j in B])

    def warped(self, columns: Sequence[int], positions: Tensor) -> Tensor:
        """Positions in the columns' ranges, columns × rows, on the cube."""
        return self._mapped(self.encoder.warped_column, columns, positions)

    def unwarped(self, columns: Sequence[int], values: Tensor) -> Tensor:
        return self._mapped(self.encoder.unwarped_column, columns, values)

    def _mapped(self, function: Callable[[int, np.ndarray], np.ndarray], columns: Sequence[int], x: Tensor) -> Tensor:
        if self.encoder.warp is None or not len(columns):
            return x

        def at(points: Tensor) -> Tensor:
            return x.new_tensor(np.array(list(map(function, columns, points.detach().cpu().numpy(), strict=True))))

        value = at(x)
        # The warp is piecewise linear, so a difference quotient is its gradient.
        return value + (x - x.detach()) * ((at(x + 1e-7) - value) / 1e-7).nan_to_num() if x.requires_grad else value

    @cached_property
    def _special_axes(self) -> dict[int, Axis]:
        levels, missing_at = self.encoder.level_counts, self.missing_at
        return {j: Axis(int(levels[j]), missing_at.get(j)) for j in {*np.flatnonzero(levels).tolist(), *missing_at}}


@dataclass(frozen=True, eq=False)
class Rows:
    """A design on a device. Each tensor has a column per row of the table."""

    domain: Domain
    columns: Tensor  # the predictors, on the cube
    always: Tensor
    groups: Tensor
    _cache: dict[Hashable, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, domain: Domain, design: Design, device: str = "cpu") -> Rows:
        # Workers receive read-only arrays, which torch will not wrap.
        parts = (np.require(part.T, requirements=["C", "W"]) for part in (design.unit, design.always, design.groups))
        columns, always, groups = (torch.as_tensor(part, device=device) for part in parts)
        return cls(domain, columns, always, groups)

    @property
    def n(self) -> int:
        return self.columns.shape[1]

    @property
    def device(self) -> torch.device:
        return self.columns.device

    def take(self, B: ColumnSet) -> Tensor:
        """The columns of B: n × |B|."""
        if len(B) > KEPT_WIDTH:
            return self.cached(("columns", B), lambda _: self.columns[list(B)].T.contiguous())
        return self.columns[B[0], :, None] if len(B) == 1 else torch.stack([self.columns[j] for j in B], 1)

    def some(self, which: np.ndarray | slice) -> Rows:
        index = torch.tensor(which) if isinstance(which, np.ndarray) else which
        return Rows(self.domain, self.columns[:, index], self.always[:, index], self.groups[:, index])

    def axes(self, B: ColumnSet) -> tuple[Axis, ...]:
        return self.cached(B, lambda _: self.domain.axes(B))

    def cached[Value](self, key: Hashable, compute: Callable[[Rows], Value]) -> Value:
        if key not in self._cache:
            self._cache[key] = compute(self)
        return self._cache[key]


def evenly_spaced(count: int, most: int) -> np.ndarray:
    """At most `most` of the numbers below `count`."""
    return np.linspace(0, count - 1, min(count, most)).astype(int)


def scattered(count: int, most: int) -> np.ndarray:
    """At most `most` of `count` rows, always the same. Even spacing would see one kind of row in a repeating order."""
    return np.arange(count) if count <= most else np.sort(np.random.default_rng(0).choice(count, most, replace=False))


def subset(design: Design, rows: np.ndarray | slice) -> Design:
    return Design(np.asfortranarray(design.unit[rows]), design.always[rows], design.groups[rows])
