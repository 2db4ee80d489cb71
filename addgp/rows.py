"""Encoded rows as tensors, with the features of the linear terms."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from addgp.inputs import Design, Encoder
from addgp.kernels import NUMERIC, Axis
from addgp.state import BROAD, CONFOUNDERS, FIRST_GROUP, MEAN, SLOPES, ColumnSet

FEWEST_WAVES, MOST_WAVES, CURVE_FEATURES = 2, 12, 3000


@dataclass(frozen=True)
class Space:
    """What the training rows fix about the predictors: where gaps sit, and how slopes are standardised."""

    encoder: Encoder
    gaps: dict[int, float]
    slope_centres: np.ndarray | None = None
    slope_scales: np.ndarray | None = None

    @classmethod
    def fit(cls, encoder: Encoder, design: Design, slopes: bool = False) -> "Space":
        gapped = np.flatnonzero(np.isnan(design.unit.sum(0))).tolist()
        gaps = {j: float(np.nanmean(design.unit[:, j])) for j in gapped}
        if not slopes:
            return cls(encoder, gaps)
        plain = encoder.unwarped(design.unit)
        # One scale for all numbers: by its own sd, a rare indicator would get a huge slope.
        variances = np.nanvar(plain, 0)[encoder.level_counts == 0]
        spread = math.sqrt(variances.mean()) if variances.any() else 1.0
        return cls(encoder, gaps, np.nanmean(plain, 0), np.full(plain.shape[1], spread))

    def axes(self, B: ColumnSet) -> tuple[Axis, ...]:
        return tuple([self._special_axes.get(j, NUMERIC) for j in B])

    @cached_property
    def _special_axes(self) -> dict[int, Axis]:
        levels = self.encoder.level_counts
        return {j: Axis(int(levels[j]), self.gaps.get(j)) for j in {*np.flatnonzero(levels).tolist(), *self.gaps}}

    @cached_property
    def _frequencies(self) -> Tensor:
        count = np.clip(CURVE_FEATURES // len(self.encoder.labels), FEWEST_WAVES, MOST_WAVES)
        return math.pi * torch.arange(1.0, count + 1, dtype=torch.float64)

    def curves(self, values: Tensor) -> Tensor:
        """The first cosines of Brownian motion's series, on a new last axis. They are level beyond the range."""
        waves = torch.cos(values.nan_to_num().clamp(0, 1)[..., None] * self._frequencies)
        return waves * (math.sqrt(12) / self._frequencies) * ~values.isnan()[..., None]

    def broad_sizes(self, kind: int) -> np.ndarray:
        """How many features each predictor has in a broad term. A category has one more than it has levels."""
        levels = self.encoder.level_counts
        return np.where(levels, levels + 1, 1 if kind == SLOPES else len(self._frequencies))

    def broad_features(self, kind: int, j: int, values: np.ndarray) -> np.ndarray:
        """One predictor's features in a broad term: features × values."""
        levels = int(self.encoder.level_counts[j])
        if levels:
            features = np.append(np.arange(levels), -1)[:, None] == values
        elif kind == SLOPES:
            assert self.slope_centres is not None and self.slope_scales is not None
            plain = self.encoder.unwarped_column(j, values)
            features = np.nan_to_num((plain - self.slope_centres[j]) / self.slope_scales[j])[None]
        else:
            features = self.curves(torch.tensor(values)).numpy().T
        return features / math.sqrt(len(self.encoder.labels))

    def linear_size(self, kind: int) -> int:
        if kind >= FIRST_GROUP:
            return int(self.encoder.group_sizes[kind - FIRST_GROUP])
        if kind in BROAD:
            return int(self.broad_sizes(kind).sum())
        return 1 if kind == MEAN else len(self.encoder.always_names)


def evenly_spaced(count: int, most: int) -> np.ndarray:
    """At most `most` of the numbers below `count`."""
    return np.linspace(0, count - 1, min(count, most)).astype(int)


def subset(design: Design, rows: np.ndarray | slice) -> Design:
    return Design(np.asfortranarray(design.unit[rows]), design.always[rows], design.groups[rows])


class Rows:
    """A design on a device. `columns` is p × n."""

    def __init__(self, space: Space, design: Design, device: str = "cpu") -> None:
        self.space, self.design, self.device = space, design, device
        self.n = len(design.unit)
        # Workers receive read-only arrays, which torch will not wrap.
        self.columns = torch.as_tensor(np.require(design.unit.T, requirements=["C", "W"]), device=device)
        self._linear: dict[int, Tensor] = {}
        self._grams: dict[int, Tensor] = {}

    def take(self, B: ColumnSet) -> Tensor:
        """The columns of B: n × |B|."""
        return self.columns[B[0], :, None] if len(B) == 1 else torch.stack([self.columns[j] for j in B], 1)

    def linear(self, kind: int) -> Tensor:
        """The features of a linear term: features × n."""
        if kind not in self._linear:
            self._linear[kind] = torch.tensor(self._linear_features(kind), dtype=torch.float64, device=self.device)
        return self._linear[kind]

    def linear_gram(self, kind: int) -> Tensor:
        """The covariance of a linear term at L = 1: n × n."""
        if kind not in self._grams:
            self._grams[kind] = self.linear(kind).T @ self.linear(kind)
        return self._grams[kind]

    def _linear_features(self, kind: int) -> np.ndarray:
        if kind == MEAN:
            return np.ones((1, self.n))
        if kind == CONFOUNDERS:
            return self.design.always.T
        if kind in BROAD:
            return np.concatenate([self.space.broad_features(kind, j, x) for j, x in enumerate(self.design.unit.T)])
        return np.arange(self.space.linear_size(kind))[:, None] == self.design.groups[:, kind - FIRST_GROUP]
