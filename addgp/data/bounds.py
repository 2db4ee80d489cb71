"""The `bounds` setting, in any of its forms, as a range per column."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from addgp.data.columns import NUMBER, Column
from addgp.data.tables import Label, plain, suggestion


def known_ranges(bounds: Any, columns: list[Label], predictors: list[Label], types: dict[Label, Column]) -> np.ndarray:
    """(low, high) for each of `predictors`, and NaN where the range is not given."""
    ranges = np.full((len(predictors), 2), np.nan)
    if bounds is None:
        return ranges
    if not isinstance(bounds, Mapping):
        pairs = np.array(bounds.tolist() if hasattr(bounds, "tolist") else bounds, dtype=object)
        if pairs.shape == (2,) and np.ndim(pairs[0]) == 0:
            ranges[[types.get(label, NUMBER).kind == "number" for label in predictors]] = _pair(
                pairs, NUMBER, "all columns"
            )
            return ranges
        if pairs.ndim == 0 or pairs.shape[1:] not in ((), (2,)) or len(pairs) not in (len(columns), len(predictors)):
            raise ValueError(
                f"bounds has shape {pairs.shape}, and X has {len(columns)} columns. Pass one (low, high) pair, "
                f"a pair per column with shape ({len(columns)}, 2), or a dict from column to pair."
            )
        bounds = dict(zip(columns if len(pairs) == len(columns) else predictors, pairs, strict=True))
    given = {plain(label): pair for label, pair in bounds.items()}
    for label in given.keys() - set(columns):
        raise ValueError(f"bounds names {label!r}, which is not a column of X. {suggestion(label, columns)}")
    for j, label in enumerate(predictors):
        column = types.get(label, NUMBER)
        if given.get(label) is not None and column.kind != "category":
            ranges[j] = _pair(given[label], column, f"column {label!r}")
    return ranges


def _pair(pair: Any, column: Column, subject: str) -> tuple[float, float]:
    try:
        low, high = map(float, pair if column.kind == "number" else column.read(pd.Series(list(pair)), subject))
    except TypeError, ValueError:
        low = high = np.nan
    if not -np.inf < low < high < np.inf:
        raise ValueError(f"bounds for {subject} is {pair!r}. Pass a finite (low, high) with low below high.")
    return low, high
