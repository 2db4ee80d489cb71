"""A few weighted rows that average as many rows do, so that an average of f costs little."""

from collections.abc import Iterator
from itertools import combinations, islice

import numpy as np
import pandas as pd
import scipy

from addgp.data.rows import scattered

EXACT_ROWS = 64
MOST_MOMENTS = 120
MOST_CANDIDATES, MOST_ROWS = 2000, 50_000


def representatives(
    categories: list[np.ndarray], numbers: list[np.ndarray], weights: np.ndarray, bins: list[int]
) -> tuple[np.ndarray, np.ndarray]:
    """Some of the rows, and weights for them that add up to one.

    Up to EXACT_ROWS distinct rows are all kept. Otherwise the kept rows match the frequency of every level and of
    each number's `bins` quantile bins, and the numbers' means, variances and covariances, as far as MOST_MOMENTS go.
    By Carathéodory's theorem that takes no more rows than moments.
    """
    rows = np.flatnonzero(weights > 0)
    rows = rows[scattered(len(rows), MOST_ROWS)]
    codes = [pd.factorize(column[rows], sort=True)[0] for column in (*categories, *numbers)]
    _, first, inverse = np.unique(np.column_stack([0 * rows, *codes]), True, True, axis=0)
    rows, weights = rows[first], np.bincount(inverse.ravel(), weights[rows] / weights[rows].sum())
    if len(rows) <= EXACT_ROWS:
        return rows, weights
    features = _features([column[rows] for column in categories], [column[rows] for column in numbers], bins)
    moments, candidates = np.array(list(islice(features, MOST_MOMENTS)), float), scattered(len(rows), MOST_CANDIDATES)
    found = scipy.optimize.nnls(moments[:, candidates], moments @ weights, maxiter=100 * len(candidates))[0]
    return rows[candidates[found > 0]], found[found > 0] / found.sum()


def _features(categories: list[np.ndarray], numbers: list[np.ndarray], bins: list[int]) -> Iterator[np.ndarray]:
    """The most important first."""
    lines = [np.nan_to_num((x - x.mean()) / (x.std() or 1.0)) for x in map(pd.Series, numbers)]
    levels = [column == level for column in categories for level in np.unique(column)[1:]]
    yield np.ones(len((categories or numbers)[0]))
    yield from lines
    yield from levels
    for values, count in zip(numbers, bins, strict=True):
        places = np.nan_to_num(scipy.stats.rankdata(values, nan_policy="omit") * count // (len(values) + 1), nan=-1)
        yield from (places == place for place in np.unique(places)[1:])
    curved = [line for line, count in zip(lines, bins, strict=True) if count > 1]
    yield from map(np.square, curved)
    yield from (a * b for a, b in combinations(curved + levels, 2))
