"""Encoded rows as tensors, with the features of the linear terms."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from addgp.inputs import Design, Encoder
from addgp.kernels import NUMERIC, Axis
from addgp.state import CONFOUNDERS, FIRST_GROUP, MEAN, SLOPES, ColumnSet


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
        spread = np.nanstd(plain, 0)
        return cls(encoder, gaps, np.nanmean(plain, 0), np.where(spread > 0, spread, 1.0))

    def axes(self, B: ColumnSet) -> tuple[Axis, ...]:
        return tuple([self._special_axes.get(j, NUMERIC) for j in B])

    @cached_property
    def _special_axes(self) -> dict[int, Axis]:
        levels = self.encoder.level_counts
        return {j: Axis(int(levels[j]), self.gaps.get(j)) for j in {*np.flatnonzero(levels).tolist(), *self.gaps}}

    @cached_property
    def slope_starts(self) -> np.ndarray:
        """Predictor j owns slope features starts[j]:starts[j + 1]: one, or one per level and one for unseen levels."""
        return np.concatenate([[0], np.cumsum(self.encoder.level_counts + 1)])

    def slope_features(self, j: int, values: np.ndarray) -> np.ndarray:
        """The slope features of one predictor: features × values."""
        assert self.slope_centres is not None and self.slope_scales is not None
        levels = int(self.encoder.level_counts[j])
        if levels:
            features = np.append(np.arange(levels), -1)[:, None] == values
        else:
            plain = self.encoder.unwarped_column(j, values)
            features = np.nan_to_num((plain - self.slope_centres[j]) / self.slope_scales[j])[None]
        return features / np.sqrt(len(self.slope_scales))

    def linear_size(self, kind: int) -> int:
        if kind >= FIRST_GROUP:
            return int(self.encoder.group_sizes[kind - FIRST_GROUP])
        return {MEAN: 1, CONFOUNDERS: len(self.encoder.always_names), SLOPES: int(self.slope_starts[-1])}[kind]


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

    def take(self, B: ColumnSet) -> Tensor:
        """The columns of B: n × |B|."""
        return self.columns[B[0], :, None] if len(B) == 1 else torch.stack([self.columns[j] for j in B], 1)

    def linear(self, kind: int) -> Tensor:
        """The features of a linear term: features × n."""
        if kind not in self._linear:
            self._linear[kind] = torch.tensor(self._linear_features(kind), dtype=torch.float64, device=self.device)
        return self._linear[kind]

    def _linear_features(self, kind: int) -> np.ndarray:
        if kind == MEAN:
            return np.ones((1, self.n))
        if kind == CONFOUNDERS:
            return self.design.always.T
        if kind == SLOPES:
            return np.concatenate([self.space.slope_features(j, x) for j, x in enumerate(self.design.unit.T)])
        return np.arange(self.space.linear_size(kind))[:, None] == self.design.groups[:, kind - FIRST_GROUP]
