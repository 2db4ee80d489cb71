"""A frame's columns as one array of floats."""

from collections import Counter
from collections.abc import Container

import numpy as np
import pandas as pd

from addgp.data.columns import NUMBER, Column, censored_numbers, is_plain_number, refuse_infinite
from addgp.data.joint_limits import CensoredCells
from addgp.data.tables import Label, listing

_CELLS_PER_BLOCK = 2**22  # columns are converted a block at a time, so that the result is the only full copy


def positions_of(labels: list[Label], must_be_unique: list[Label]) -> dict[Label, int]:
    where = {label: j for j, label in enumerate(labels)}
    if len(where) < len(labels):
        counts = Counter(labels)
        if repeated := [label for label in dict.fromkeys(must_be_unique) if counts[label] > 1]:
            raise ValueError(f"X has more than one column named {listing(repeated)}. Give each column its own name.")
    return where


def plain_numbers(frame: pd.DataFrame) -> np.ndarray:
    return np.array([is_plain_number(dtype) for dtype in frame.dtypes.tolist()], dtype=bool)


def read_floats(
    frame: pd.DataFrame,
    sources: np.ndarray,
    labels: list[Label],
    types: dict[Label, Column],
    ends: np.ndarray | None = None,
) -> np.ndarray:
    """The columns at `sources` as a fresh array of floats. `ends` are those of the training values."""
    ends = np.full((len(labels), 2), np.nan) if ends is None else ends
    values = np.empty((len(frame), len(sources)), order="F")
    direct = plain_numbers(frame)[sources] & np.array([label not in types for label in labels], dtype=bool)
    for block in blocks(np.flatnonzero(direct), len(frame)):
        values[:, as_slice(block)] = frame.iloc[:, as_slice(sources[block])].to_numpy(np.float64, na_value=np.nan)
    for j in np.flatnonzero(~direct):
        values[:, j] = types.get(labels[j], NUMBER).read(frame.iloc[:, sources[j]], labels[j], tuple(ends[j]))
    for j in np.flatnonzero(np.isinf(values).any(axis=0)):
        refuse_infinite(values[:, j], frame.index, f"Column {labels[j]!r}")
    return values


def censored_cells(
    frame: pd.DataFrame,
    where: dict[Label, int],
    labels: list[Label],
    types: dict[Label, Column],
    apart: Container[Label],
) -> CensoredCells:
    """Not those of confounders, which are `apart`: their two copies must agree."""
    cells = {}
    for label, column in types.items():
        if column.censoring and column.censoring.sd > 0 and label not in apart:
            limits, sides = censored_numbers(frame.iloc[:, where[label]], f"Column {label!r}")
            if sides.any():
                cells[labels.index(label)] = column.censoring, limits, sides
    return cells


def blocks(positions: np.ndarray, rows: int) -> list[np.ndarray]:
    width = max(1, _CELLS_PER_BLOCK // max(rows, 1))
    return [positions[start : start + width] for start in range(0, len(positions), width)]


def as_slice(positions: np.ndarray) -> slice | np.ndarray:
    """A slice where one will do, since it selects columns without copying them."""
    return slice(positions[0], positions[-1] + 1) if (np.diff(positions) == 1).all() else positions
