"""Text as dates and times of day, in the spellings of spreadsheets and statistics packages."""

import re
from collections.abc import Iterable
from datetime import date

import numpy as np
import pandas as pd

# English, then German, French, Spanish, Italian, Portuguese and Dutch, in which spreadsheets also write months.
_NAMES = [
    "january jan januar jänner jän janvier janv enero ene gennaio gen janeiro januari",
    "february feb februar février févr febrero febbraio fevereiro fev februari",
    "march mar märz mär mrz mars marzo março maart mrt",
    "april apr avril avr abril abr aprile",
    "may may mai mayo maggio mag maio mei",
    "june jun juni juin junio giugno giu junho",
    "july jul juli juillet juil julio luglio lug julho",
    "august aug août agosto ago augustus",
    "september sep sept septembre septiembre settembre set setembro",
    "october oct oktober okt octobre octubre ottobre ott outubro out",
    "november nov novembre noviembre novembro",
    "december dec dezember dez décembre déc diciembre dic dicembre dezembro",
]
_MONTHS = {name: number for number, names in enumerate(_NAMES, start=1) for name in names.split()}
_ENGLISH = ["sept", *(name for names in _NAMES for name in names.split()[:2])]
_PARTS = {
    "Y": r"(?P<year>\d{4})",
    "y": r"(?P<year>\d{4}|\d\d)",
    "m": r"(?P<month>\d\d?)",
    "b": rf"(?P<month>{'|'.join(_ENGLISH)})\.?",
    "B": rf"(?P<month>{'|'.join(_MONTHS)})\.?",  # only between a day and a year, since "gen 10" is no date
    "d": r"(?P<day>\d\d?)(?:st|nd|rd|th)?",
    "q": r"(?P<quarter>[1-4])",
    "w": r"(?P<week>[0-4]?\d|5[0-3])",
    "a": r"(?:[^\W\d]+\.?,? )?",  # a weekday
    "t": r"(?:[T ,:]+(?P<clock>\d\d?[:.]\d\d.*|(?<=T)\d{6}Z?))?",
}
_FORMS = [
    re.compile("^" + re.sub("%(.)", lambda part: _PARTS[part[1]], form) + "$", re.IGNORECASE)
    for form in (
        r"%Y(?:[-/.年]|\. )%m(?:[-/.月]|\. )%d[.日]?%t",
        r"%a(?P<first>\d\d?)(?:[-/.]|\. )(?P<second>\d\d?)(?:[-/.]|\. )%y%t",
        r"%a%d\.?(?: de)?[- /]?%B(?:,| de)?[- /]?%y%t",  # 14mar1952, 14MAR52:10:30:00 and 14-Mar-52
        r"%a%b %d (?P<clock>\d\d:\d\d.*) %Y",
        r"%a%b[- /]%d(?:,? |[-/,])%y%t",
        r"%b[- ]?%y%t",
        r"%Y[- /]?%b(?:[- /]?%d%t)?",
        r"%Y(?:[-/](?=\d\d)|[m年])%m月?",
        r"%m/%Y",
        r"%Y[- ]?q%q",
        r"q%q[- /]%Y",
        r"%q ?q ?%y",
        r"%Y[- ]?h(?P<half>[12])",
        r"%Y[- ]?w%w",
        r"%w wk %y",
        r"(?P<year>(?:19|20)\d\d)(?P<month>0[1-9]|1[0-2])(?P<day>[0-3]\d)%t",
    )
]
_ANY_FORM = re.compile("|".join(re.sub(r"\?P<\w+>", "?:", form.pattern) for form in _FORMS), re.IGNORECASE)
_FIELDS = sorted({name for form in _FORMS for name in form.groupindex})
_ORDERS = {"dmy": ("year", "second", "first"), "mdy": ("year", "first", "second"), "ymd": ("first", "second", "year")}
_TIME = r"(\d{1,3})(?::|\.(?=\d\d\.))([0-5]\d)(?:[:.]([0-5]\d(?:\.\d+)?))? ?([ap]m)?"
NEAR = 10  # years


def looks_like_date(texts: Iterable[str]) -> np.ndarray:
    return np.array([_ANY_FORM.match(text) is not None for text in texts], dtype=bool)


def hours(texts: pd.Series) -> np.ndarray:
    """Times such as 18:30, 6:30 PM and 18.30.00 in hours, and NaN for other text."""
    parts = texts.str.extract(f"^{_TIME}$", flags=re.IGNORECASE)
    hour, minute, second = parts[[0, 1, 2]].astype(float).to_numpy().T
    half = parts[3].fillna("").astype(str).str.lower().to_numpy()
    return np.where(half == "", hour, hour % 12 + 12 * (half == "pm")) + minute / 60 + np.nan_to_num(second) / 3600


def read_dates(
    texts: pd.Series, subject: str, order: str | None = None, first_year: int | None = None, remedy: str | None = None
) -> tuple[pd.Series, str | None, bool]:
    """The dates, with NaT for other text; the order of day, month and year, if one was needed; and if a century was.

    `order` settles what the texts leave open. Two-digit years lie in the hundred from `first_year`, by default in
    the last hundred. An error ends with `remedy`, or else names the command line's flag.
    """
    parts = _parts(texts)
    numeric = parts["first"].notna()
    orders = ["dmy", "mdy"] if numeric.any() else ["dmy"]
    if order == "ymd" or texts[numeric].str.match(r"\d\d-\d\d-\d\d\b").all():  # no other is in use with the year first
        orders += ["ymd"] * int(numeric.any())
    arranged = {name: _arranged(parts, name) for name in orders}
    readings = {name: _days(each, 1950) for name, each in arranged.items()}
    most = max(map(pd.Series.count, readings.values()))
    fitting = [name for name in orders if readings[name].count() == most]
    chosen = order if order in fitting else fitting[0]
    for other in fitting if order != chosen and most == parts["year"].count() else ():
        if (differs := readings[other].notna() & (readings[other] != readings[chosen])).any():
            raise ValueError(
                f"{subject} has dates such as {texts[differs].iloc[0]!r}, in which the order of day and month is "
                "ambiguous. "
                + (remedy or "Use --dates dmy (day first), --dates mdy (month first) or --dates ymd (year first).")
            )
    if first_year is None:
        _refuse_days_as_years(texts[parts["year"].notna()], subject, remedy)
    short = arranged[chosen]["year"][lambda years: years < 100].to_numpy()
    days = _days(arranged[chosen], first_year or _last_hundred(short, subject, remedy)) + _clock(parts["clock"])
    is_settled = numeric.any() and (order == chosen or len(fitting) == 1)  # as it is not by 1/1/2024
    return days.astype("datetime64[us]"), chosen if is_settled else None, bool(len(short))


def first_year_around(ends: tuple[float, float]) -> int | None:
    """For new rows: the last hundred years, moved to take in the training dates, which `ends` has in days."""
    if np.isnan(ends).any():
        return None
    low, high = (1970 + day / 365.2425 for day in ends)
    margin = min(NEAR, (100 - (high - low)) / 2)
    return int(min(max(date.today().year - 99, high + margin - 99), low - max(margin, 0)))


def _parts(texts: pd.Series) -> pd.DataFrame:
    """As numbers, but for the clock. The longer periods are given by their first day."""
    found, rest = [pd.DataFrame(columns=_FIELDS, dtype=object)], texts[looks_like_date(texts)]
    for form in _FORMS:
        if len(rest):
            found.append(rest.str.extract(form).dropna(subset="year").astype(object))
            rest = rest.drop(found[-1].index)
    cells = pd.concat(found).reindex(texts.index)
    cells["month"] = cells["month"].map(lambda name: _MONTHS.get(name.lower(), name), na_action="ignore")
    parts = cells.drop(columns="clock").astype(float)
    month = parts["month"].fillna(3 * parts["quarter"] - 2).fillna(6 * parts["half"] - 5).fillna(1)
    return parts.assign(month=month, day=parts["day"].fillna(1), week=parts["week"].fillna(1), clock=cells["clock"])


def _arranged(parts: pd.DataFrame, order: str) -> pd.DataFrame:
    places = dict(zip(("year", "month", "day"), _ORDERS[order], strict=True))
    return parts.assign(**{name: parts[name].where(parts["first"].isna(), parts[at]) for name, at in places.items()})


def _days(parts: pd.DataFrame, first_year: int) -> pd.Series:
    year = parts["year"].where(parts["year"] >= 100, first_year + (parts["year"] - first_year) % 100)
    digits = (year * 10_000 + parts["month"] * 100 + parts["day"].where(parts["day"] < 32)).fillna(0).astype(int)
    days = pd.to_datetime(digits.astype(str), format="%Y%m%d", errors="coerce")
    return days + pd.to_timedelta(7 * (parts["week"] - 1), unit="D")


def _refuse_days_as_years(texts: pd.Series, subject: str, remedy: str | None) -> None:
    """May 15 may be a day or a month. Spreadsheets write that month as May-15, and statistics packages as MAY 15."""
    if texts.str.fullmatch(r"[A-Za-z][a-z]+\.? (?:0[1-9]|[12]\d|3[01])").all() and texts.str[-2:].nunique() > 1:
        raise ValueError(
            f"{subject} has dates such as {texts.iloc[0]!r}, in which the number may be a day or a year. "
            + (remedy or "If it is a year, give the earliest with --first-year. If not, use --categorical.")
        )


def _last_hundred(years: np.ndarray, subject: str, remedy: str | None) -> int:
    """Its first year. Years that run on past this one may be those of the very old, or of things to come."""
    first = date.today().year - 99
    places = np.unique((years - first) % 100)
    if len(places) > 1 and places[0] + 100 - places[-1] <= min(NEAR, np.diff(places).max()):
        raise ValueError(
            f"{subject} has two-digit years, and {(first + places[0]) % 100:02.0f} may be {first + places[0]:.0f} or "
            f"{first + 100 + places[0]:.0f}. " + (remedy or "Give the earliest possible year with --first-year.")
        )
    return first


def _clock(clocks: pd.Series) -> np.ndarray:
    """The time since midnight, in UTC if it has an offset. A zone's name, such as CST, can mean several offsets."""
    rows, found = pd.factorize(clocks.fillna("00:00"))
    texts = found.str.replace(r" (?![AP]M)[A-Z]{3,5}$", "", regex=True)
    texts = texts.where(texts.str.contains(":"), texts.str.replace(".", ":", n=2))
    times = pd.to_datetime("2000-01-01T" + texts, format="mixed", errors="coerce", utc=True)
    return (times - pd.Timestamp("2000-01-01", tz="UTC")).to_numpy()[rows]
