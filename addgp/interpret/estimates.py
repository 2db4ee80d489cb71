"""Draws of a quantity as a mean with an interval, and the checks that questions to the posterior share."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from addgp._util.arguments import check_level
from addgp.data import Encoder
from addgp.data.rows import ColumnSet
from addgp.data.tables import Label, plain


def estimate(draws: np.ndarray, level: float, name: str = "mean", prefix: str = "") -> dict[str, np.ndarray]:
    """The mean and the central interval, for draws × quantities."""
    check_level(level)
    lower, upper = np.quantile(draws, [(1 - level) / 2, (1 + level) / 2], axis=0)
    return {name: draws.mean(0), f"{prefix}lower": lower, f"{prefix}upper": upper}


def signed_estimate(draws: np.ndarray, links: np.ndarray, level: float, ratio: str) -> dict[str, np.ndarray]:
    """A difference, the probability that it is positive and, from its draws on the link scale, its ratio."""
    columns = estimate(draws, level)
    columns |= {"probability_positive": (draws > 0).mean(0), "probability_negative": (draws < 0).mean(0)}
    if ratio:
        columns |= {key: np.exp(v) for key, v in estimate(links, level, ratio, "ratio_").items()}
    return columns


def named_columns(encoder: Encoder, columns: Any) -> list[Label]:
    """One label or several, in the order given."""
    one = isinstance(columns, str) or not np.iterable(columns)
    if one or (isinstance(columns, tuple) and plain(columns) in encoder.columns):
        columns = [columns]
    found = list(dict.fromkeys(map(plain, columns)))
    if not found:
        raise ValueError("The list of columns is empty. Name at least one predictor.")
    return found


def positions(encoder: Encoder, columns: Any) -> ColumnSet:
    """The positions of one predictor or of several, in the order given."""
    return tuple(map(encoder.position, named_columns(encoder, columns)))


def label_index(labels: Iterable[Label]) -> pd.Index:
    """Tuples stay labels, where pandas would make levels of them."""
    return pd.Index(list(labels), tupleize_cols=False)
