"""Responses that are known only between bounds, in all the ways that users write them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from addgp.data.columns import numbers, split_cells
from addgp.data.response import finite, refuse, subject_of
from addgp.data.tables import as_frame, as_series


@dataclass(frozen=True)
class Outcome:
    """In the user's units. A censored row stands in `values` at its one finite bound, or between its two."""

    values: pd.Series
    bounds: np.ndarray | None = None  # rows × (lower, upper), if some row is censored
    entry: np.ndarray | None = None  # the time from which each row was observed


def measurements(y: Any, X: Any, censored: Any = None) -> Outcome:
    """From cells such as "<0.05" and ">200", or from `censored=(lower, upper)`."""
    if censored is not None:
        return _from_bounds(y, X, censored)
    series = as_series(y, "y", X)
    if series.dtype.kind not in "OU":
        return Outcome(series)
    bare, side = split_cells(series, subject := subject_of(series))
    if not side.any():
        return Outcome(series)
    values = numbers(bare, subject, "Correct it.")
    measured, unstated = values[(side == 0) & ~np.isnan(values)], np.isnan(values) & (side != 0)
    if len(measured):
        values = np.where(unstated, np.where(side < 0, measured.min(), measured.max()), values)
    refuse(np.isnan(values) & unstated, series, f"{subject} must state its limits", 'Write them, as in "<0.05".')
    values = finite(pd.Series(values, series.index), subject)
    return _between(np.where(side < 0, -np.inf, values), np.where(side > 0, np.inf, values), series)


def times(y: Any, X: Any, censored: Any = None, entry: Any = None) -> Outcome:
    """From scikit-survival's (event, time) or a frame of the same, or as for `measurements`."""
    frame = None if y is None else as_frame(y, "y")[0]
    if frame is not None and frame.shape[1] > 1:
        if censored is not None:
            raise ValueError("y has events and times, which say what is censored. Leave censored= out.")
        outcome = _from_events(frame, X, isinstance(y, pd.DataFrame))
    else:
        outcome = measurements(y, X, censored)
    series, subject = outcome.values, subject_of(outcome.values)
    values = finite(series, subject)
    lower, upper = (values, values) if outcome.bounds is None else outcome.bounds.T
    rule = f"{subject} must hold no negative time"
    refuse((values < 0) | ((lower < 0) & np.isfinite(lower)), series, rule, "Correct it, or drop the row.")
    if entry is None:
        return outcome
    starts = finite(given := as_series(entry, "entry", X), "entry")
    refuse(starts < 0, given, "entry must hold no negative time", "Correct it, or drop the row.")
    late = (starts > np.where(np.isfinite(lower), lower, upper)) | ((starts == upper) & (starts > 0))
    refuse(late, given, "entry must come before the row's own time", "Correct it, or drop the row.")
    return replace(outcome, entry=starts if starts.any() else None)


def _from_events(frame: pd.DataFrame, X: Any, indexed: bool) -> Outcome:
    if frame.shape[1] != 2:
        raise ValueError(f"y has {frame.shape[1]} fields. Pass (event, time), and any entry times as entry=.")
    columns = [frame.iloc[:, 0], frame.iloc[:, 1]]
    as_series(columns[0] if indexed else columns[0].to_numpy(), "y", X)  # which checks the rows against X
    if columns[1].isin([0, 1]).all() and not columns[0].isin([0, 1]).all():
        columns.reverse()
    events, durations = columns
    rule = "The first field of y must say whether the event happened, by True or False"
    refuse(~events.isin([0, 1]).to_numpy(), events, rule, "Pass (event, time).")
    durations = durations.rename(durations.name if isinstance(durations.name, str) else None)
    values = finite(durations, subject_of(durations))
    return _between(values, np.where(events.to_numpy(dtype=bool), values, np.inf), durations)


def _from_bounds(y: Any, X: Any, censored: Any) -> Outcome:
    if not isinstance(censored, tuple | list) or len(censored) != 2 or any(np.ndim(side) != 1 for side in censored):
        raise ValueError("censored must be (lower, upper), each with one bound per row: infinite where it is open.")
    sides = [as_series(side, f"censored[{k}]", X) for k, side in enumerate(censored)]
    lower, upper = (numbers(side, f"censored[{k}]", "Correct it.") for k, side in enumerate(sides))
    series = sides[0] if y is None else as_series(y, "y", X)
    pairs = pd.Series(list(zip(lower.tolist(), upper.tolist(), strict=True)), series.index)
    refuse(np.isnan(lower) | np.isnan(upper), pairs, "censored must have no missing bound", "An open one is infinite.")
    refuse(lower > upper, pairs, "A lower bound in censored must not lie above its upper bound", "Correct it.")
    refuse(np.isinf(lower) & np.isinf(upper), pairs, "Each row needs a finite bound in censored", "Drop the row.")
    stated = pd.to_numeric(series, errors="coerce").to_numpy(dtype=float, na_value=np.nan)
    differs = (lower == upper) & ~np.isnan(stated) & ~np.isclose(stated, lower, rtol=1e-6, atol=0)
    refuse(differs, series, "y must equal its bounds in censored where they are equal", "Correct one of them.")
    return _between(lower, upper, series)


def _between(lower: np.ndarray, upper: np.ndarray, like: pd.Series) -> Outcome:
    low, high = np.where(np.isfinite(lower), lower, upper), np.where(np.isfinite(upper), upper, lower)
    values = pd.Series(low + (high - low) / 2, like.index, name=like.name)
    return Outcome(values, np.column_stack([lower, upper]) if (lower < upper).any() else None)
