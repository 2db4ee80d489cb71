"""Whatever holds a user's data, seen as a pandas frame or series. Nothing here copies a numeric table."""

from collections.abc import Iterable, Iterator, Mapping
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

Label = Any  # text, a number, a boolean, None, or a tuple of those


def plain(value: Any) -> Label:
    """A label or level as a built-in value that a model file can hold. Others, such as dates, become their text."""
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, np.bool_):
        return bool(value)
    if isinstance(value, int | np.integer) and not isinstance(value, np.timedelta64):
        return int(value)
    if isinstance(value, float | np.floating) and np.isfinite(value):
        return int(value) if float(value).is_integer() else float(value)
    if isinstance(value, tuple):
        return tuple(plain(part) for part in value)
    return str(value)


def suggestion(label: Label, known: Iterable[Label]) -> str:
    """The end of a message about an unknown label: the nearest known one, or the first few."""
    known = list(known)
    by_text = {str(name).casefold(): name for name in known}
    nearest = get_close_matches(str(label).casefold(), by_text, n=1)
    return f"Did you mean {by_text[nearest[0]]!r}?" if nearest else f"The columns are {listing(known)}."


def listing(values: list[Any], most: int = 8) -> str:
    """The first few of `values`, for a message."""
    more = f" and {len(values) - most:,} more" if len(values) > most else ""
    return ", ".join(repr(value) for value in values[:most]) + more


def as_frame(X: Any, name: str = "X") -> tuple[pd.DataFrame, bool]:
    """`X` as a frame, and whether its columns came with names."""
    if isinstance(X, pd.DataFrame):
        return X, True
    if isinstance(X, pd.Series):
        return X.to_frame(), X.name is not None
    if isinstance(X, pd.Categorical):  # an array would lose the order of its levels
        return pd.DataFrame({0: X}), False
    if hasattr(X, "toarray") or getattr(X, "is_sparse", False):
        raise ValueError(f"{name} is a sparse matrix, and sparse input is not supported. Pass {name}.toarray().")
    if isinstance(X, Mapping) and not hasattr(X, "to_pandas"):  # which an xarray Dataset has
        one_row = all(np.ndim(value) == 0 for value in X.values())
        return pd.DataFrame([X] if one_row else dict(X)), True
    if type(X).__module__.startswith("polars"):
        return _from_polars(X), True
    if isinstance(X, Iterator) or hasattr(X, "read_all"):
        raise ValueError(f"{name} is a stream, which can be read only once. Read it into a table first.")
    if (converted := _converted(X)) is not None:
        return as_frame(converted, name)
    values = _as_array(X, name)
    if values.ndim not in (1, 2):
        raise ValueError(f"{name} has shape {values.shape}. Pass a table of rows by columns, or one column of values.")
    return pd.DataFrame(values, copy=False), values.dtype.names is not None


def as_series(values: Any, name: str, X: Any) -> pd.Series:
    """One value per row of `X`, as a series. Its name is None unless the user gave it one."""
    if values is None:
        raise ValueError(f"{name} is None. Pass one value per row of X.")
    frame, named = as_frame(values, name)
    if frame.shape[1] != 1:
        raise ValueError(f"{name} has {frame.shape[1]} columns. Pass a single column, with one value per row of X.")
    rows = as_frame(X)[0].index
    if len(frame) != len(rows):
        raise ValueError(f"{name} has {len(frame):,} rows but X has {len(rows):,}. Pass one value per row of X.")
    indexed = pd.Series | pd.DataFrame
    if isinstance(values, indexed) and isinstance(X, indexed) and not frame.index.equals(rows):
        raise ValueError(
            f"{name} and X have different pandas indexes, so their rows may not correspond. "
            f"Align them with {name}.loc[X.index], or pass {name}.to_numpy() to match rows by position."
        )
    return frame.iloc[:, 0] if named else frame.iloc[:, 0].rename(None)


def labels_of(frame: pd.DataFrame) -> list[Label]:
    """The frame's column labels as plain values."""
    return [label if type(label) in (str, int) else plain(label) for label in frame.columns.tolist()]


def is_records(X: Any) -> bool:
    """A list of rows, each a dict or a named tuple."""
    return isinstance(X, list | tuple) and bool(X) and (isinstance(X[0], Mapping) or hasattr(X[0], "_fields"))


def _converted(X: Any) -> pd.DataFrame | pd.Series | None:
    """Records, and the tables of Arrow, xarray, DuckDB, Dask and the like."""
    if is_records(X):
        return pd.DataFrame(list(X))
    if hasattr(X, "to_pandas") and getattr(X, "ndim", 2) <= 2:
        return X.to_pandas()
    if hasattr(X, "__arrow_c_stream__"):
        stream = pa.chunked_array(X)
        return (pa.Table.from_struct_array(stream) if pa.types.is_struct(stream.type) else stream).to_pandas()
    return X.compute() if hasattr(X, "compute") and hasattr(X, "index") else None


def _as_array(X: Any, name: str) -> np.ndarray:
    if hasattr(X, "detach"):
        tensor = X.detach().cpu()
        return (tensor.float() if tensor.element_size() == 2 else tensor).numpy()  # NumPy has no bfloat16
    if isinstance(X, np.ma.MaskedArray):
        return X
    try:
        values = np.asarray(X)
    except ValueError as error:
        raise ValueError(f"The rows of {name} have different lengths. Give every row the same columns.") from error
    # NumPy turns a list of numbers and text into text throughout.
    return np.array(X, dtype=object) if values.dtype.kind == "U" else values


def _from_polars(X: Any) -> pd.DataFrame:
    if hasattr(X, "collect"):
        raise ValueError("The table is a polars LazyFrame. Pass its .collect().")
    frame = X if hasattr(X, "get_columns") else X.to_frame()
    if all(dtype.is_float() or dtype.is_integer() for dtype in set(frame.dtypes)):  # one block, quick when wide
        return pd.DataFrame(frame.to_numpy(), columns=frame.columns, copy=False)
    return frame.to_pandas()
