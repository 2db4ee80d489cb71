"""Rows that are copies of each other. Taken for replicates, they would say that there is no noise."""

import numpy as np
import pandas as pd

from addgp.data.encoder import Design
from addgp.data.response import FEWEST_ROWS

RARELY = 0.01  # expected rows that equal a given one by chance
FINE_STEPS = 10  # replicates that differ by this many of y's steps seldom tie


def distinct_rows(
    design: Design, y: np.ndarray, offset: np.ndarray, weights: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray] | None:
    """The rows to keep, and which of them each row is. None if there are no copies.

    Rows that agree in every column and in y are copies, unless their values are so common that they could agree by
    chance, or the table has replicates whose y is so coarse that they often tie.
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
    spreads = pd.Series(y).groupby(points).agg(["min", "max"]).diff(axis=1)["max"]
    if spreads.any() and spreads[spreads > 0].median() < FINE_STEPS * np.median(np.diff(np.unique(y))):
        return None
    rows = np.where(log_chance < np.log(RARELY), points * len(y) + pd.factorize(y)[0], -1 - np.arange(len(y)))
    merged = pd.factorize(rows)[0]
    kept = np.unique(merged, return_index=True)[1]
    return (kept, merged) if FEWEST_ROWS <= len(kept) < len(y) else None


def _log_frequencies(codes: np.ndarray) -> np.ndarray:
    return np.log(np.bincount(codes)[codes] / len(codes))
