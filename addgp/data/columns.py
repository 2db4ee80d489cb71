"""What one column holds, and its values as floats."""

import re
import warnings
from collections.abc import Container
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from addgp.data.codes import codes_note, missing_codes
from addgp.data.dates import first_year_around, looks_like_date, read_dates
from addgp.data.limits import Censoring, split_censored
from addgp.data.spelling import Spellings, merging_note, respellings, tidy
from addgp.data.tables import Label, plain

MISSING_MARKS = frozenset({"", "?", "-", "--", ".", "na", "n/a", "n.a.", "nan", "null", "#n/a", "<na>"})
NUMBER_LIKE = r"[-+\u2212(]?[$€£]? ?[-+]?[.,]?\d[\d.,'\u2019 \u00a0\u202f]*(?:[eE][-+]?\d+)? ?[%$€£]?[-)]?"
ISO_DATE = r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d[\d:.+Z-]*)?"
ZERO_PADDED = r"0\d+"

_CONVERT = "Convert it with pd.to_datetime, and give the format."
_DAY = np.timedelta64(1, "D")
_EPOCH = np.datetime64(0, "s")
_KIND_OF_DTYPE = {"i": "number", "u": "number", "f": "number", "b": "category", "M": "date", "m": "duration"}
_KIND_OF_OBJECTS = {
    "boolean": "category",
    "interval": "category",
    **dict.fromkeys(["integer", "floating", "mixed-integer-float", "decimal", "empty"], "number"),
    **dict.fromkeys(["date", "datetime", "datetime64", "period"], "date"),
    **dict.fromkeys(["timedelta", "timedelta64", "time"], "duration"),
}


class CellTypeError(ValueError, TypeError):
    """Bad input like any other, and the TypeError that scikit-learn expects for a cell that holds a collection."""


@dataclass(frozen=True)
class Column:
    """How a column's values become floats: numbers as they are, dates and durations in days, levels as codes."""

    kind: str = "number"  # or "date", "duration", "category"
    levels: tuple[Label, ...] = ()  # in order of first appearance; None stands for a missing value
    censoring: Censoring | None = None  # of a number that has censored cells or a stated limit
    codes: tuple[float, ...] = ()  # the numbers that stand for a missing value
    any_case: bool = False  # whether a level may be typed in other ways
    order: str | None = None  # of day, month and year, if training had dates such as 31/01/2024

    @classmethod
    def fit(cls, values: pd.Series, label: Label, limit: float | None = None, clean: bool = False) -> Column:
        """If `clean`, it looks for missing codes, for levels typed in several ways, and for dates in any spelling."""
        censored = limit is not None or _has_censored_numbers(values, label)
        if clean and not censored and (dated := _dated(values, label)):
            return dated
        kind = "number" if censored else _kind(values, label)
        if kind == "category":
            return cls.category(values, label, clean)
        if kind != "number":
            return cls(kind)
        floats, sides = censored_numbers(values, f"Column {label!r}")
        codes = missing_codes(floats[sides == 0]) if clean else ()
        floats[np.isin(floats, codes) & (sides == 0)] = np.nan
        return cls(censoring=Censoring.fit(floats, sides, limit) if censored else None, codes=codes)

    @classmethod
    def category(cls, values: pd.Series, label: Label, clean: bool = False) -> Column:
        rows, found = distinct(values, f"Column {label!r}")
        respelled = respellings(dict(zip(found, np.bincount(rows).tolist(), strict=True))) if clean else {}
        return cls("category", tuple(dict.fromkeys(respelled.get(level, level) for level in found)), any_case=clean)

    def note(self, values: pd.Series, label: Label) -> str | None:
        """What `fit` changed in these training values, if anything."""
        if self.codes:
            return codes_note(label, self.codes, censored_numbers(values, f"Column {label!r}")[0])
        others = set(distinct(values, f"Column {label!r}")[1]) - set(self.levels) if self.any_case else ()
        return merging_note(label, {text: self.standard(text) for text in sorted(others)}) if others else None

    def read(self, values: pd.Series, label: Label, ends: tuple[float, float] = (np.nan, np.nan)) -> np.ndarray:
        """Floats, with NaN for a missing value that is not a level and -1 for an unseen level.

        `ends` are the limits of censored cells that state none, in a column that training never saw censored.
        """
        subject = f"Column {label!r}"
        if self.kind == "number":
            floats, sides = censored_numbers(values, subject)
            if self.codes:  # in single precision, which a table may have had at one time and not at another
                floats[np.isclose(floats[:, None], self.codes, rtol=1e-7).any(axis=1) & (sides == 0)] = np.nan
            return (self.censoring or Censoring(*ends)).filled(floats, sides) if sides.any() else floats
        if self.kind != "category":
            return _days(values, self.kind, subject, self.order, ends)
        rows, found = distinct(values, subject)
        codes = [
            (np.nan if level is None else -1) if code is None else code
            for level, code in zip(found, self._codes(found), strict=True)
        ]
        return np.array(codes, dtype=np.float64)[rows]

    def read_groups(self, values: pd.Series, label: Label) -> np.ndarray:
        """Integer codes, with -1, -2, ... for the unseen levels."""
        rows, found = distinct(values, f"Column {label!r}")
        unseen: dict[Label, int] = {}
        codes = [
            unseen.setdefault(level, -1 - len(unseen)) if code is None else code
            for level, code in zip(found, self._codes(found), strict=True)
        ]
        return np.array(codes, dtype=np.int64)[rows]

    def restore(self, values: np.ndarray) -> np.ndarray:
        """The inverse of `read` and `read_groups`. An unseen level comes back as a placeholder."""
        if self.kind == "number":
            return values
        if self.kind == "duration":
            return np.round(values * 86_400e6).astype("timedelta64[us]")
        if self.kind == "date":  # days since 1970 in float64 do not resolve a microsecond
            return _EPOCH + np.round(values * 86_400e3).astype("timedelta64[ms]")
        levels = (
            None if np.isnan(code) else self.levels[round(code)] if code >= 0 else f"(unseen level {-round(code)})"
            for code in values.tolist()
        )
        return np.fromiter(levels, dtype=object, count=len(values))

    def standard(self, level: Label) -> Label:
        """The known level that this one is a spelling of, or itself."""
        return self._spellings.standard(level) if self.any_case else level

    def _codes(self, found: list[Label]) -> list[int | None]:
        # By text as well, because a file gives "7" for the level that a frame gave as 7.
        known = {str(level): code for code, level in enumerate(self.levels) if level is not None}
        exact = {level: code for code, level in enumerate(self.levels)}
        found = [level if level in exact else self.standard(level) for level in found]
        return [exact.get(level, None if level is None else known.get(str(level))) for level in found]

    @cached_property
    def _spellings(self) -> Spellings:
        return Spellings(self.levels)


NUMBER = Column()


def is_plain_number(dtype: Any) -> bool:
    """Whether a column of this type converts to floats without a look at its values."""
    return dtype.kind in "iuf"


def distinct(values: pd.Series, subject: str) -> tuple[np.ndarray, list[Label]]:
    """Each row's position among the distinct values, and those values in order of appearance. None is missing."""
    try:
        rows, found = pd.factorize(values, use_na_sentinel=False)
    except (TypeError, NotImplementedError) as error:
        raise CellTypeError(
            f"{subject} holds lists or other collections. "
            "The argument must be a table with one string, date or number in each cell."
        ) from error
    return rows, [None if missing else plain(value) for value, missing in zip(found, found.isna(), strict=True)]


def numbers(values: pd.Series, subject: str, remedy: str = "Correct it, or mark it as missing with NaN.") -> np.ndarray:
    """A fresh array of floats, with NaN for missing values."""
    if values.dtype.kind in "iufb":
        return values.to_numpy(dtype=np.float64, na_value=np.nan, copy=True)
    if values.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {subject} is complex. Pass its real and imaginary parts.")
    cells = values.astype(object)
    cells = cells.where(cells.notna(), np.nan)
    try:
        return cells.to_numpy(dtype=np.float64, copy=True)
    except TypeError, ValueError:
        return np.array([_number(cell, row, subject, remedy) for row, cell in cells.items()])


def refuse_infinite(values: np.ndarray, rows: pd.Index, subject: str) -> None:
    infinite = np.flatnonzero(np.isinf(values))
    if len(infinite):
        raise ValueError(
            f"{subject} has an infinite value ({values[infinite[0]]} in row {rows[infinite[0]]}). "
            "Correct it, or drop the row."
        )


def stray_text(counts: pd.Series, is_number: np.ndarray) -> str | None:
    """An example of text in what is otherwise a numeric column, given how often each distinct value occurs.

    A few small numbers beside a common word, as in 2, 3, 4, "5 or more", are the levels of a category.
    """
    text = counts[~is_number]
    quantities = text.index.str.extract(rf"^({NUMBER_LIKE})([^\d]{{1,8}})$")
    if len(text) >= 10 and quantities[1].count() > len(text) / 2 and quantities[1].nunique() <= 2:
        return str(text.index[quantities[1].notna()][0])  # numbers with their unit
    if text.empty or not is_number.any():
        return None
    many_numbers = is_number.sum() >= max(10, len(text))
    rare = text.sum() <= 0.1 * counts.sum()
    marks = text.index.str.casefold().isin(MISSING_MARKS).all()
    fractions = counts.index[is_number].str.contains(r"\d[.,]\d").sum() > len(text)
    return str(text.index[0]) if many_numbers or rare or marks or fractions else None


def identifies_rows(codes: np.ndarray) -> bool:
    """Whether most rows have a level to themselves, so that the column says nothing about another row."""
    return bool(np.sum(np.bincount(codes.astype(np.int64)) == 1) > len(codes) / 2)


def _number(cell: Any, row: Any, subject: str, remedy: str) -> float:
    if isinstance(cell, str) and not cell.strip():
        return np.nan
    try:
        return float(cell)
    except TypeError, ValueError:
        raise ValueError(f"{subject} must hold numbers, but row {row} has {cell!r}. {remedy}") from None


def censored_numbers(values: pd.Series, subject: str) -> tuple[np.ndarray, np.ndarray]:
    """Floats in which a censored cell has its limit, if it states one, and -1 or 1 where cells lie below or above."""
    if values.dtype.kind in "iufbc":
        return numbers(values, subject), np.zeros(len(values), dtype=int)
    bare, sides = split_cells(values, subject)
    return numbers(bare, subject), sides


def split_cells(values: pd.Series, subject: str, missing: Container[str] = ()) -> tuple[pd.Series, np.ndarray]:
    """The cells with each censored one's limit in its place, and their sides. The marks in `missing` stay whole."""
    rows, found = distinct(values, subject)
    parts = [(None if cell in missing else split_censored(cell)) or (0, cell) for cell in found]
    sides = np.array([side for side, _ in parts], dtype=int)[rows]
    if sides.any():
        values = pd.Series(np.fromiter((cell for _, cell in parts), object)[rows], values.index, object, values.name)
    return values, sides


def is_measured(uncensored: pd.Series, missing: Container[str] = ()) -> bool:
    """Whether a column with censored cells is a number, given its other cells.

    Bands such as "<18", "18-65" and ">65" are levels, and so is "ND" among other words.
    """
    texts = [text for text in map(tidy, uncensored.dropna().unique()) if text.casefold() not in MISSING_MARKS]
    is_number = [re.fullmatch(NUMBER_LIKE, text) is not None for text in texts if text not in missing]
    return sum(is_number) > len(is_number) / 2


def _has_censored_numbers(values: pd.Series, label: Label) -> bool:
    if values.dtype.kind not in "OU" or isinstance(values.dtype, pd.CategoricalDtype):
        return False
    sides = split_cells(values, f"Column {label!r}")[1]
    return bool(sides.any()) and is_measured(values[sides == 0])


def _dated(values: pd.Series, label: Label) -> Column | None:
    """Text that is dates throughout, unless its type says that it is levels."""
    if values.dtype.kind not in "OU" or _is_categorical(values):
        return None
    first = next((cell for cell in values.dropna() if tidy(cell).casefold() not in MISSING_MARKS), None)
    if not isinstance(first, str) or not looks_like_date([tidy(first)])[0]:
        return None
    texts = _texts(values)[1].dropna()
    if not looks_like_date(texts).all():
        return None
    remedy = f"{_CONVERT} If its values are levels, say so with X[{label!r}].astype('category')."
    dates, order, _ = read_dates(texts, f"Column {label!r}", remedy=remedy)
    return Column("date", order=order) if dates.count() == len(texts) else None


def _texts(values: pd.Series) -> tuple[np.ndarray, pd.Series]:
    """As `distinct`, with None for any mark of a missing value."""
    rows, found = distinct(values, "A column")
    texts = (tidy("" if cell is None else cell) for cell in found)
    return rows, pd.Series([None if text.casefold() in MISSING_MARKS else text for text in texts], dtype=object)


def _is_categorical(values: pd.Series) -> bool:
    return isinstance(values.dtype, pd.CategoricalDtype) or "dictionary" in str(values.dtype)


def _kind(values: pd.Series, label: Label) -> str:
    if _is_categorical(values):
        return "category"
    if values.dtype.kind == "c":
        return "number"  # and refused as such
    held = infer_dtype(values.dropna().astype(object)) if values.dtype.kind not in _KIND_OF_DTYPE else ""
    return _KIND_OF_DTYPE.get(values.dtype.kind) or _KIND_OF_OBJECTS.get(held) or _kind_of_text(values, label)


def _kind_of_text(values: pd.Series, label: Label) -> str:
    rows, found = distinct(values.dropna(), f"Column {label!r}")
    counts = pd.Series(np.bincount(rows), index=pd.Index([str(value).strip() for value in found], dtype=object))
    counts = counts[counts.index != ""]
    if counts.empty:
        return "number"
    if counts.index.str.fullmatch(ISO_DATE).all():
        return "date"
    parsed = pd.to_numeric(counts.index, errors="coerce").notna() | (counts.index == "nan")
    as_category = f"If its values are levels, say so with X[{label!r}].astype('category')."
    if parsed.all():
        if counts.index.str.fullmatch(ZERO_PADDED).any():
            return "category"
        if isinstance(label, str):  # an array has no other way to hold numbers beside text
            warnings.warn(
                f"Column {label!r} holds numbers as text, and is read as numbers. {as_category}", stacklevel=2
            )
        return "number"
    is_number = np.asarray(parsed | counts.index.str.fullmatch(NUMBER_LIKE))
    example = counts.index[~parsed][0] if is_number.all() else stray_text(counts, is_number)
    if example is not None:
        raise ValueError(
            f"Column {label!r} holds numbers, but also text such as {example!r}. Correct the text, or make it missing "
            f"with pd.to_numeric(X[{label!r}], errors='coerce'). {as_category}"
        )
    if counts[is_number].sum() > counts.sum() / 2:
        text = counts.index[~is_number][0]
        warnings.warn(
            f"Column {label!r} holds mostly numbers, but is read as levels because of {text!r}. {as_category}",
            stacklevel=2,
        )
    return "category"


def _days(values: pd.Series, kind: str, subject: str, order: str | None, ends: tuple[float, float]) -> np.ndarray:
    """Days since 1970 for dates (UTC where they have a time zone), and days for durations."""
    if values.isna().all():
        return np.full(len(values), np.nan)
    wanted = "dates, such as 2024-01-31" if kind == "date" else "durations, such as pd.Timedelta(hours=2)"
    if values.dtype.kind in "iufb":
        raise ValueError(f"{subject} held {kind}s in training but now holds numbers. Pass {wanted}.")
    if values.dtype.kind not in "Mm":
        held = infer_dtype(values.dropna().astype(object))
        if held in ("period", "time"):
            values = values.map(str if held == "time" else lambda period: period.start_time, na_action="ignore")
    if kind == "duration":
        try:
            return pd.TimedeltaIndex(pd.to_timedelta(values)).to_numpy() / _DAY
        except (TypeError, ValueError) as error:
            raise ValueError(f"{subject} must hold {wanted}. {str(error).splitlines()[0]}") from error
    with suppress(TypeError, ValueError):
        times = pd.DatetimeIndex(pd.to_datetime(values, utc=True, format="ISO8601"))
        return (times.tz_localize(None).to_numpy() - _EPOCH) / _DAY
    rows, texts = _texts(values)
    dates = read_dates(texts.fillna(""), subject, order, first_year_around(ends), _CONVERT)[0]
    if (wrong := dates.isna() & texts.notna()).any():
        raise ValueError(f"{subject} must hold {wanted}, but has {texts[wrong].iloc[0]!r}. Correct it.")
    return (dates.to_numpy()[rows] - _EPOCH) / _DAY
