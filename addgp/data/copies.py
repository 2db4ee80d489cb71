"""Rows that are copies of each other. Taken for replicates, they would say that there is no noise."""

import numpy as np
import pandas as pd

from addgp.data.encoder import Design
from addgp.data.response import FEWEST_ROWS

RARELY = 0.01  # expected rows that equal a given one by chance


def distinct_rows(
    design: Design, y: np.ndarray, offset: np.ndarray, weights: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray] | None:
    """The rows to keep, and which of them each row is. None if there are no copies.

    Rows that agree in every column and in y are copies, unless another row at the same point has another y, which
    makes them replicates, or their values are so common that they could agree by chance.
    """
    suspects = np.flatnonzero(pd.Series(y).duplicated(keep=False))
    if not len(suspects):
        return None
    columns = [*design.unit.T, *design.always.T, *design.groups.T, offset, *([] if weights is None else [weights])]
    points, log_chance = np.zeros(len(y), dtype=np.int64), _log_frequencies(pd.factorize(y)[0]) + np.log(len(y))
    for column in columns:
        codes = pd.factorize(column, use_na_sentinel=False)[0]
        points = pd.factorize(points * len(y) + codes)[0]
        if points.max() == len(y) - 1:
            return None
        log_chance += _log_frequencies(codes)
    alike = pd.Series(y).groupby(points).transform("nunique").to_numpy() == 1
    merged = pd.factorize(np.where(alike & (log_chance < np.log(RARELY)), points, -1 - np.arange(len(y))))[0]
    kept = np.unique(merged, return_index=True)[1]
    return (kept, merged) if FEWEST_ROWS <= len(kept) < len(y) else None


def _log_frequencies(codes: np.ndarray) -> np.ndarray:
    return np.log(np.bincount(codes)[codes] / len(codes))
