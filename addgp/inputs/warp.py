"""Spread out skewed columns: a value goes to the mean of its range position and its rank position."""

from dataclasses import dataclass

import numpy as np

MOST_KNOTS = 64


@dataclass(frozen=True, eq=False)
class Warp:
    """Rank position is linear between knots and constant beyond them, so the warp goes on with slope one half."""

    knots: np.ndarray  # (p, k) range positions of quantiles; tied knots have the same rank
    ranks: np.ndarray  # (p, k) mid-ranks, scaled to run from 0 to 1

    @classmethod
    def fit(cls, unit: np.ndarray) -> "Warp":
        count = min(MOST_KNOTS, len(unit))
        knots, ranks = np.empty((2, unit.shape[1], count))
        steps = np.linspace(0, 1, count)
        for j, present in enumerate(len(unit) - np.isnan(column).sum() for column in unit.T):
            ordered = np.sort(unit[:, j])  # gaps sort last
            knots[j] = ordered[np.rint(steps * (present - 1)).astype(np.intp)]
            ranks[j] = ordered.searchsorted(knots[j], "left") + ordered.searchsorted(knots[j], "right")
        ranks -= ranks[:, :1].copy()
        top = ranks[:, -1:].copy()
        return cls(knots, np.divide(ranks, top, out=np.full_like(ranks, 0.5), where=top > 0))

    def forward(self, j: int, positions: np.ndarray) -> np.ndarray:
        return (positions + np.interp(positions, self.knots[j], self.ranks[j])) / 2

    def inverse(self, j: int, warped: np.ndarray) -> np.ndarray:
        return 2 * warped - np.interp(warped, (self.knots[j] + self.ranks[j]) / 2, self.ranks[j])
