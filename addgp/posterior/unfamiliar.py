"""New rows that the training rows say little about."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from addgp.data import Design, Encoder
from addgp.data.tables import as_frame, listing, plain
from addgp.posterior.fit import Fit

FAR = 1.0  # in training ranges beyond the nearer end
FARTHEST_SDS = 1e100  # the variance of f would soon overflow


class ExtrapolationWarning(UserWarning):
    """New rows lie far outside the training rows, or a column has none of the levels that training saw."""


def unfamiliar(fit: Fit, X: Any) -> pd.DataFrame:
    """A row for each cell of X that lies over one training range outside its column, or holds an unseen level.

    The index has X's row labels. `ranges` says how far outside the cell lies, and is NaN for a level.
    """
    rows, columns, ranges = _cells(fit.encoder, fit.encoder.transform(X))
    labels = pd.Series([fit.encoder.predictors[j] for j in columns], dtype=object)
    return pd.DataFrame({"column": labels, "ranges": ranges}).set_axis(as_frame(X)[0].index[rows].rename("row"))


def warn_of_unfamiliar(encoder: Encoder, design: Design, X: Any) -> None:
    rows, columns, ranges = _cells(encoder, design)
    if (far := ~np.isnan(ranges)).any():
        worst, count = np.nanargmax(ranges), len(np.unique(rows[far]))
        warnings.warn(
            f"{count:,} of {len(design.unit):,} new rows lie far outside the training rows, so their predictions are "
            f"guesses. The farthest is row {plain(as_frame(X)[0].index[rows[worst]])}, by {ranges[worst]:.3g} ranges "
            f"of column {encoder.predictors[columns[worst]]!r}. unfamiliar(X) lists them.",
            ExtrapolationWarning,
            stacklevel=4,
        )
    if unknown := np.flatnonzero(np.bincount(columns[~far]) == max(len(design.unit), 1)).tolist():
        warnings.warn(
            f"No new row has a level of column {listing([encoder.predictors[j] for j in unknown])} that training saw. "
            "Check the spelling and the type of its values.",
            ExtrapolationWarning,
            stacklevel=4,
        )


def within_reach(values: np.ndarray, subject: str) -> np.ndarray:
    """Standardised values that enter f through a straight line, which nothing else bounds."""
    if np.abs(values).max(initial=0.0) > FARTHEST_SDS:
        warnings.warn(
            f"{subject} has a value over {FARTHEST_SDS:g} standard deviations out. It counts as that far.",
            ExtrapolationWarning,
            stacklevel=4,
        )
    return values.clip(-FARTHEST_SDS, FARTHEST_SDS)


def _cells(encoder: Encoder, design: Design) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Their rows, columns and distances. A warp at most halves a distance, so few cells need unwarping."""
    is_level, unit = encoder.level_counts > 0, design.unit
    low, high = np.where(is_level, 0, -FAR / 2), np.where(is_level, np.inf, 1 + FAR / 2)
    rows, columns = np.nonzero((unit < low) | (unit > high))
    ranges = np.full(len(rows), np.nan)
    for j in np.unique(columns[~is_level[columns]]).tolist():
        ranges[columns == j] = np.abs(encoder.unwarped_column(j, unit[rows[columns == j], j]) - 0.5) - 0.5
    kept = ~(ranges <= FAR)
    return rows[kept], columns[kept], ranges[kept]
