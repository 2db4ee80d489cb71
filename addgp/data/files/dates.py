"""Text cells as dates and times of day."""

import re

import numpy as np
import pandas as pd

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_CLOCK = r"(?:[T ,]+\d{1,2}:\d\d.*)?"
_NUMERIC = r"(\d{1,2})[-/.](\d{1,2})[-/.](\d{4}|\d\d)" + f"({_CLOCK})"
_WEEKDAY, _DAY = r"(?:[a-z]+,? )?", r"\d{1,2}(?:st|nd|rd|th|\.)?"
_YEAR_FIRST = r"\d{4}[-/.]\d{1,2}[-/.]\d{1,2}|\d{4}-\d\d"
_DAY_THEN_NAME = rf"{_WEEKDAY}{_DAY}[- /]?{_MONTH},?[- /]?(?:\d{{4}}|\d\d)"
_NAME_FIRST = rf"{_WEEKDAY}{_MONTH}(?: {_DAY},?)?[- ]\d{{4}}"
_SELF_EVIDENT = f"(?:{_YEAR_FIRST}|{_DAY_THEN_NAME}|{_NAME_FIRST}){_CLOCK}"
_TIME = r"(\d{1,3})(?::|\.(?=\d\d\.))([0-5]\d)(?:[:.]([0-5]\d(?:\.\d+)?))? ?([ap]m)?"
_ORDERS = {"dmy": (2, 1, 0), "mdy": (2, 0, 1), "ymd": (0, 1, 2)}  # where the year, month and day stand


def looks_like_date(texts: pd.Series) -> np.ndarray:
    return texts.str.fullmatch(f"{_NUMERIC}|{_SELF_EVIDENT}", case=False).to_numpy(dtype=bool)


def hours(texts: pd.Series) -> np.ndarray:
    """Times such as 18:30, 6:30 PM and 18.30.00 in hours, and NaN for other text."""
    parts = texts.str.extract(f"^{_TIME}$", flags=re.IGNORECASE)
    hour, minute, second = parts[[0, 1, 2]].astype(float).to_numpy().T
    half = parts[3].fillna("").astype(str).str.lower().to_numpy()
    return np.where(half == "", hour, hour % 12 + 12 * (half == "pm")) + minute / 60 + np.nan_to_num(second) / 3600


def date_readings(texts: pd.Series) -> dict[str, pd.Series]:
    """The dates under each order of day, month and year, with NaT where the text is no date in that order."""
    parts = texts.str.extract(f"^{_NUMERIC}$")
    numeric = parts[0].notna()
    evident = _parsed(texts.where(looks_like_date(texts) & ~numeric))
    if not numeric.any():
        return dict.fromkeys(_ORDERS, evident)
    found = {}
    for order, places in _ORDERS.items():
        year, month, day = (parts[place][numeric] for place in places)
        year = year.where(year.str.len() == 4, np.where(year < "69", "20", "19") + year.str.zfill(2))
        days = pd.to_datetime(year + "-" + month + "-" + day, format="%Y-%m-%d", errors="coerce")
        found[order] = evident.fillna(_parsed(days.dt.strftime("%Y-%m-%d") + parts[3][numeric]))
    if not texts[numeric].str.match(r"\d\d-\d\d-\d\d\b").all():  # only this spelling is in use with the year first
        found["ymd"] = evident
    return found


def _parsed(texts: pd.Series) -> pd.Series:
    times = pd.to_datetime(texts, format="mixed", errors="coerce", utc=True)
    return times.dt.tz_localize(None).astype("datetime64[us]")
