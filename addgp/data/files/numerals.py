"""Text cells as numbers, under either convention for the decimal mark. Arrow does the work on whole columns."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from addgp.data.columns import MISSING_MARKS
from addgp.data.spelling import tidy

Readings = dict[str, np.ndarray]  # a column's values under each convention that fits it: "point", "comma" or both

_GAPS = sorted({spell(mark) for mark in MISSING_MARKS for spell in (str, str.upper, str.title)} | {"NaN"})
_MARKS = {"point": (".", ","), "comma": (",", ".")}  # the decimal mark, and the other one
_GRAMMARS = {
    name: re.compile(
        rf"^[-+]?(?:(?:[1-9]\d{{0,2}}(?:[{thousands} ]\d{{3}})+|\d+)(?:[{decimal}]\d*)?|[{decimal}]\d+)"
        r"(?:[eE][-+]?\d+)?$|^[-+]?(?i:inf|infinity)$"
    )
    for name, (decimal, thousands) in _MARKS.items()
}
_HEAD = 8
_DECORATED = r"^[^\pL\pN]*\pN[^\pL:/-]*(-|[eE].?\d+)?$"  # digits among signs that `_RESPELLINGS` may remove
_RESPELLINGS = {"\u2212": "-", "['\u2019]": " ", " ?[$€£] ?": "", r"^\((.+)\)$|^(.+)-$": r"-\1\2", " ?%$": "e-2"}


def readings(cells: pd.Series, missing: Collection[str] = ()) -> Readings:
    """Missing values are NaN. The result is empty if some cell is not a number."""
    if cells.dtype.kind in "iuf":
        return dict.fromkeys(_MARKS, cells.to_numpy(np.float64, na_value=np.nan))
    if cells.dtype != object:
        return _text_readings(pa.array(cells), missing)
    is_text = np.array([isinstance(cell, str) for cell in cells], dtype=bool)  # a sheet's numbers need no reading
    found = _text_readings(pa.array(cells.where(is_text, ""), pa.string()), missing)
    numbers = cells.mask(is_text, np.nan).to_numpy(np.float64)
    return {mark: np.where(is_text, values, numbers) for mark, values in found.items()}


def reading_of(text: str) -> Readings:
    return _text_readings(pa.array([text]), ())


def settled(
    numeric: dict[str, Readings], cells: pd.DataFrame, asked: str | None, before: str | None
) -> dict[str, np.ndarray]:
    """Choose between 1.234 and 1234 where a column can be read as either."""
    shown = {mark for found in numeric.values() if len(found) == 1 for mark in found}
    shown |= {before} if before else set()
    values = {}
    for name, found in numeric.items():
        first, last = found[max(found)], found[min(found)]  # by point and by comma, if it has both
        values[name] = first
        if first is last or np.array_equal(first, last, equal_nan=True):
            continue
        marked = (first != last) & ~np.isnan(first)
        row = int(np.argmax(marked))
        example = tidy(cells[name].iloc[row])
        mark = "comma" if "," in example else "point"
        usual = shown == {mark} or (mark == "point" and "comma" not in shown)
        # Beside 955, 1.046 may well be a thousand, whatever the other columns show.
        dwarfed = (first[first == last] > 10 * np.median(np.abs(found[mark][marked]))).any()
        if not asked and (dwarfed or not usual):
            raise ValueError(
                f"Column {name!r} is ambiguous: {example!r} in row {cells.index[row]} is {first[row]:g} with "
                f"--decimal point and {last[row]:g} with --decimal comma. Pass one of the two."
            )
        values[name] = found[asked or mark]
    return values


def _text_readings(texts: pa.Array, missing: Collection[str]) -> Readings:
    if found := _plain_readings(texts):
        return found
    texts = pc.utf8_trim_whitespace(texts)
    texts = pc.if_else(pc.is_in(texts, pa.array([*_GAPS, *missing])), None, texts)
    if (found := _plain_readings(texts)) or not _all_match(texts, _DECORATED):
        return found
    texts = pc.utf8_normalize(texts, "NFKC")
    for pattern, replacement in _RESPELLINGS.items():
        texts = pc.replace_substring_regex(texts, pattern, replacement)
    return _plain_readings(texts)


def _plain_readings(texts: pa.Array) -> Readings:
    # A look at the first cells rules out most wrong conventions, and spares a pass over the column.
    head = [text for text in texts[:_HEAD].to_pylist() if text is not None]
    found = {}
    for name, (decimal, thousands) in _MARKS.items():
        if not all(map(_GRAMMARS[name].match, head)):
            continue
        values = _floats(texts) if name == "point" else None
        if values is None and _all_match(texts, _GRAMMARS[name].pattern):
            digits = texts
            for old, new in ((thousands, ""), (" ", ""), (decimal, ".")):
                if pc.any(pc.match_substring(digits, old)).as_py():
                    digits = pc.replace_substring(digits, old, new)
            values = _floats(digits)
        if values is not None:
            found[name] = values
    return found


def _floats(texts: pa.Array) -> np.ndarray | None:
    try:
        return texts.cast(pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None


def _all_match(texts: pa.Array, pattern: str) -> bool:
    return pc.all(pc.match_substring_regex(texts, pattern), min_count=0).as_py()
