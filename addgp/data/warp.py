"""Spread out skewed columns: a value goes to the mean of its range position and its rank position."""

from dataclasses import dataclass

import numpy as np
import scipy

MOST_KNOTS = 64
UNCHANGED_REACH = 20.0  # in ranges
SMOOTHING = 0.07  # the sd of a Gaussian filter, as a share of the warped range


@dataclass(frozen=True, eq=False)
class Warp:
    """Rank position is linear between knots and constant beyond them, so the warp goes on with slope one half."""

    knots: np.ndarray  # (p, k) range positions
    ranks: np.ndarray  # (p, k) smoothed mid-ranks, from 0 to 1

    @classmethod
    def fit(cls, unit: np.ndarray) -> Warp:
        count = min(MOST_KNOTS, len(unit))
        knots, ranks = np.empty((2, unit.shape[1], count))
        steps = np.linspace(0, 1, count)
        for j, present in enumerate(len(unit) - np.isnan(column).sum() for column in unit.T):
            ordered = np.sort(unit[:, j])  # missing values sort last
            knots[j] = ordered[np.rint(steps * (present - 1)).astype(np.intp)]
            ranks[j] = ordered.searchsorted(knots[j], "left") + ordered.searchsorted(knots[j], "right")
        ranks -= ranks[:, :1].copy()
        top = ranks[:, -1:].copy()
        ranks = np.divide(ranks, top, out=np.full_like(ranks, 0.5), where=top > 0)
        return cls(*_smoothed(knots, ranks, len(unit)))

    def only_where_needed(self, spared: np.ndarray) -> Warp:
        """Even columns and the `spared` ones stay as they are, beyond their range too.

        An emulator would otherwise have to learn a kink at the last row, and a bend wherever its runs crowd.
        """
        spared = spared | (np.abs(np.diff(self.ranks - self.knots, 2)).max(1) < 1e-9)
        line = np.linspace(-UNCHANGED_REACH, UNCHANGED_REACH, MOST_KNOTS)
        return Warp(*(np.where(spared[:, None], line, table) for table in (self.knots, self.ranks)))

    def forward(self, j: int, positions: np.ndarray) -> np.ndarray:
        return (positions + np.interp(positions, self.knots[j], self.ranks[j])) / 2

    def inverse(self, j: int, warped: np.ndarray) -> np.ndarray:
        return 2 * warped - np.interp(warped, (self.knots[j] + self.ranks[j]) / 2, self.ranks[j])


def _smoothed(knots: np.ndarray, ranks: np.ndarray, n: int) -> tuple[np.ndarray, np.ndarray]:
    """Take the sampling noise out of the ranks. It would make a smooth effect jagged."""
    steps, warped = np.linspace(0, 1, MOST_KNOTS), (knots + ranks) / 2
    curves = np.array([np.interp(w[0] + steps * (w[-1] - w[0]), w, x) for w, x in zip(warped, knots, strict=True)])
    lines = knots[:, :1] + steps * (knots[:, -1:] - knots[:, :1])
    bends = np.pad(curves - lines, ((0, 0), (MOST_KNOTS - 1,) * 2), "reflect", reflect_type="odd")
    bends = scipy.ndimage.gaussian_filter1d(bends, SMOOTHING * MOST_KNOTS)[:, MOST_KNOTS - 1 : 1 - MOST_KNOTS]
    # A uniform column's bends have mean square 1 / (24 n). Those of a few times that size are dropped.
    bends *= np.square(bends).mean(1, keepdims=True) > 6 / (24 * n)
    straight = ranks[:, :1] + steps * (ranks[:, -1:] - ranks[:, :1])
    return np.maximum.accumulate(lines + bends, 1), np.maximum.accumulate(straight - bends, 1)
