"""Censored cells, given the rest of their row.

A column's own law gives all its censored cells one value. A correlated column then knows something of what they
hide, and takes over part of the effect. The mean given the row leaves it nothing to take.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import scipy
from scipy import special

from addgp.data.limits import Censoring

MOST_COLUMNS, ROWS_PER_COLUMN, MOST_ROWS = 60, 3, 5000
SWEEPS, DISCARDED = 100, 20
PRIOR_ROWS = 2  # of uncorrelated values, which keep the covariance invertible
# For a column: its law, its cells' limits and their sides.
CensoredCells = dict[int, tuple[Censoring, np.ndarray, np.ndarray]]


@dataclass(frozen=True, eq=False)
class JointLaw:
    """A normal law of some numeric predictors, or of their logarithms."""

    columns: np.ndarray
    logarithmic: np.ndarray
    mean: np.ndarray
    precision: np.ndarray

    @classmethod
    def fit(cls, values: np.ndarray, numeric: np.ndarray, cells: CensoredCells) -> JointLaw | None:
        """By stochastic EM, on the censored columns and those most like them. None for too few or too many."""
        most = min(MOST_COLUMNS, len(values) // ROWS_PER_COLUMN)
        if not 0 < len(cells) <= most or len(numeric) < 2 or most < 2:
            return None
        sample = values[:MOST_ROWS, numeric]
        scores = np.nan_to_num((sample - np.nanmean(sample, 0)) / np.nanstd(sample, 0).clip(1e-300))
        is_censored = np.isin(numeric, list(cells))
        likeness = np.where(is_censored, np.inf, np.abs(scores[:, is_censored].T @ scores).max(0))
        columns = np.sort(numeric[np.argsort(-likeness, kind="stable")[:most]])
        logs = np.array([cells[j][0].logarithmic if j in cells else _is_lognormal(values[:, j]) for j in columns])
        law = cls(columns, logs, np.zeros(len(columns)), np.eye(len(columns)))
        state, limits, sides = law._start(values, cells)
        rows = np.lexsort(state.T)[:: -(-len(state) // MOST_ROWS)]  # sorted, so that their order changes nothing
        state, limits, sides, rng = state[rows], limits[rows], sides[rows], np.random.default_rng(0)
        state, means, covariances = np.where(np.isnan(state), np.nanmean(state, 0), state), [], []
        for _ in range(SWEEPS):
            means.append(state.mean(0))
            covariance = np.cov(state.T)
            covariances.append(covariance + np.diag(covariance.diagonal().clip(1e-300)) * PRIOR_ROWS / len(state))
            law = replace(law, mean=means[-1], precision=np.linalg.inv(covariances[-1]))
            list(law._sweep(state, limits, sides, rng.random(state.shape)))
        mean, covariance = (np.mean(each[DISCARDED:], 0) for each in (means, covariances))
        return replace(law, mean=mean, precision=np.linalg.inv(covariance))

    def fill(self, values: np.ndarray, cells: CensoredCells) -> None:
        """Replace each censored cell of `values` by its mean given its row.

        Every row's chain has the same evenly spread random numbers, so no row depends on another.
        """
        cells = {j: found for j, found in cells.items() if j in self.columns}
        state, limits, sides = self._start(values, cells)
        rows = np.flatnonzero((sides * np.isfinite(limits)).any(1))
        state, limits, sides = np.where(np.isnan(state), self.mean, state)[rows], limits[rows], sides[rows]
        levels = np.tile((np.arange(SWEEPS) + 0.5) / SWEEPS, (len(self.columns), 1))
        levels, totals = np.random.default_rng(0).permuted(levels, axis=1).T, np.zeros(state.shape)
        for sweep in range(-DISCARDED, SWEEPS):
            for k, at, mean, sd in self._sweep(state, limits, sides, np.broadcast_to(levels[sweep], state.shape)):
                if sweep >= 0 and (j := int(self.columns[k])) in cells:
                    own, stated, own_sides = cells[j]
                    wanted = np.isfinite(limits[at, k])
                    given = replace(own, mean=mean[wanted], sd=sd)  # type: ignore[arg-type]
                    totals[at[wanted], k] += given.filled(stated[rows[at[wanted]]], own_sides[rows[at[wanted]]])
        down, across = np.nonzero(sides * np.isfinite(limits))
        values[rows[down], self.columns[across]] = totals[down, across] / SWEEPS

    def _start(self, values: np.ndarray, cells: CensoredCells) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The cells, their limits and their sides on the law's scale. A missing value lies below infinity."""
        state = values[:, self.columns]
        limits, sides = np.full(state.shape, np.nan), np.zeros(state.shape, dtype=int)
        for k, j in enumerate(self.columns.tolist()):
            if j in cells:
                limits[:, k], sides[:, k] = cells[j][0].limits(*cells[j][1:]), cells[j][2]
        for table in state, limits:
            table[:, self.logarithmic] = np.log(np.where(table > 0, table, np.nan)[:, self.logarithmic])
        unknown = ~np.isfinite(state) | ((sides != 0) & np.isnan(limits))
        return np.where(unknown, np.nan, state), np.where(unknown, np.inf, limits), np.where(unknown, -1, sides)

    def _sweep(
        self, state: np.ndarray, limits: np.ndarray, sides: np.ndarray, uniforms: np.ndarray
    ) -> Iterator[tuple[int, np.ndarray, np.ndarray, float]]:
        """Redraw each column's unknown cells in place. Yields it, those rows, and their untruncated law."""
        for k in np.flatnonzero(sides.any(0)).tolist():
            at, sd = np.flatnonzero(sides[:, k]), float(self.precision[k, k] ** -0.5)
            mean, side = state[at, k] - (state[at] - self.mean) @ self.precision[k] * sd**2, sides[at, k]
            log_tail = special.log_ndtr(side * (mean - limits[at, k]) / sd)
            state[at, k] = mean - side * sd * special.ndtri_exp(log_tail + np.log(uniforms[at, k]))
            yield k, at, mean, sd


def _is_lognormal(values: np.ndarray) -> bool:
    values = values[~np.isnan(values)]
    return bool(values.min() > 0 and abs(scipy.stats.skew(np.log(values))) < abs(scipy.stats.skew(values)))
