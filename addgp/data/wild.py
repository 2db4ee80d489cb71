"""Cells so far from the rest of their column that scaling by the range would flatten all the others."""

import numpy as np

SHARE, RANGES, FEWEST_VALUES = 0.01, 20.0, 10


def wild_cells(values: np.ndarray) -> np.ndarray:
    """Which cells lie over RANGES ranges beyond all but the outermost SHARE of their column.

    A column with few distinct values, such as a rare indicator, has none.
    """
    ordered = np.sort(values, axis=0)  # missing values sort last
    present, columns = (~np.isnan(values)).sum(0), np.arange(values.shape[1])
    outer = np.ceil(SHARE * present).astype(int).clip(max=len(values) - 1)
    low, high = ordered[outer, columns], ordered[present - 1 - outer, columns]
    varied = (np.diff(ordered, axis=0) > 0).sum(0) >= FEWEST_VALUES + 2 * outer
    reach = np.where(varied, RANGES * (high - low), np.inf)
    return (values < low - reach) | (values > high + reach)
