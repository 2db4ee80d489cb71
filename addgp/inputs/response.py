"""The response, and the weights and offset that go with it, checked against X and the likelihood."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from addgp.inputs.columns import Column, distinct, numbers, refuse_infinite
from addgp.inputs.tables import Label, as_series, listing, plain
from addgp.inputs.transform import Transform

FEWEST_ROWS = 10
_CONTINUOUS = ("gaussian", "student")


@dataclass(frozen=True)
class Response:
    """How the user's y becomes the model's: `(y - centre) / scale` and then `transform`, or 0 and 1 for `classes`."""

    name: Label
    likelihood: str
    centre: float = 0.0
    scale: float = 1.0
    classes: tuple[Label, Label] | None = None  # sorted; the second is the event
    transform: Transform | None = None

    @classmethod
    def fit(cls, y: Any, X: Any, likelihood: str, standardize: bool) -> tuple["Response", np.ndarray]:
        """Check a training response, and encode it."""
        series = as_series(y, "y", X)
        name = "y" if series.name in (None, "") else plain(series.name)
        subject = _subject(name)
        if len(series) < FEWEST_ROWS:
            raise ValueError(
                f"Too few rows: X and y have {len(series)} sample{'s' * (len(series) != 1)}. "
                f"At least {FEWEST_ROWS} rows are needed."
            )
        if likelihood == "bernoulli":
            response = cls(name, likelihood, classes=_two_classes(series, subject))
            return response, response._encode(series)
        values = cls(name, likelihood)._encode(series)
        if values.min() == values.max():
            raise ValueError(f"{subject} is constant: every row has {values[0]:g}. Pass a response that varies.")
        if not (standardize and likelihood in _CONTINUOUS):
            return cls(name, likelihood), values
        # Differences are exact near 1e13, and their squares neither overflow nor vanish once they are at most 1.
        reach = np.abs(values - values[0]).max()
        reduced = (values - values[0]) / reach
        response = cls(name, likelihood, float(values[0] + reach * reduced.mean()), float(reach * reduced.std()))
        return response, (values - response.centre) / response.scale

    def encode(self, y: Any, X: Any) -> np.ndarray:
        """New responses on the model's scale."""
        values = self._encode(as_series(y, "y", X))
        return values if self.transform is None else self.transform.apply(values)

    def decode(self, values: np.ndarray) -> np.ndarray:
        """Responses on the model's scale, in the user's units. Labels stay 0 and 1."""
        return self.centre + self.scale * (values if self.transform is None else self.transform.undo(values))

    def log_unit(self, values: np.ndarray) -> np.ndarray:
        """What to subtract from a log density at these values of the model's scale, for one in the user's units."""
        return np.log(self.scale * (1.0 if self.transform is None else self.transform.undo_slope(values)))

    def _encode(self, series: pd.Series) -> np.ndarray:
        subject = _subject(self.name)
        if self.classes is not None:
            _refuse_gaps(series.isna().to_numpy(), series.index, subject)
            codes = Column("category", self.classes).read(series, self.name)
            _refuse(codes < 0, series, f"{subject} must be {self.classes[0]!r} or {self.classes[1]!r}", "Correct it.")
            return codes
        labels = [] if series.dtype.kind in "iufbc" else distinct(series.dropna(), subject)[1]
        if len(labels) == 2 and all(isinstance(label, str) and not any(map(str.isdigit, label)) for label in labels):
            raise ValueError(f"{subject} holds the labels {listing(labels)}. Use likelihood='bernoulli'.")
        values = _finite(series, subject)
        if self.likelihood == "negative_binomial":
            _refuse(
                (values < 0) | (values != np.round(values)),
                series,
                f"{subject} must hold counts (0, 1, 2, ...) for likelihood='negative_binomial'",
                "Correct it, or use likelihood='gaussian'. For a rate, pass the count and offset=log(exposure).",
            )
        return (values - self.centre) / self.scale


def check_weights(weights: Any, X: Any, likelihood: str) -> np.ndarray | None:
    """Row precisions: row i has noise variance sigma² / weights[i]."""
    if weights is None:
        return None
    if likelihood not in _CONTINUOUS:
        raise ValueError(
            f"weights scale the noise variance, and likelihood={likelihood!r} has none. "
            "Leave weights out: repeat a row to count it twice, or give an exposure as offset=log(exposure)."
        )
    series = as_series(weights, "weights", X)
    values = _finite(series, "weights")
    _refuse(values <= 0, series, "weights must be above zero", "To ignore a row, drop it from X and y.")
    return None if (values == 1).all() else values


def check_offset(offset: Any, X: Any) -> np.ndarray | None:
    """A known term of each row on the link scale, such as the logarithm of an exposure."""
    return None if offset is None else _finite(as_series(offset, "offset", X), "offset")


def _subject(name: Label) -> str:
    return "y" if name == "y" else f"The response y ({name!r})"


def _finite(series: pd.Series, subject: str) -> np.ndarray:
    values = numbers(series, subject, remedy="Correct it, or drop the row.")
    _refuse_gaps(np.isnan(values), series.index, subject)
    refuse_infinite(values, series.index, subject)
    return values


def _refuse_gaps(gaps: np.ndarray, rows: pd.Index, subject: str) -> None:
    if gaps.any():
        raise ValueError(
            f"{subject} is missing (NaN) in {gaps.sum():,} of {len(gaps):,} rows, first in row {rows[gaps.argmax()]}. "
            "Drop those rows, or fill in their values."
        )


def _refuse(wrong: np.ndarray, series: pd.Series, rule: str, remedy: str) -> None:
    if wrong.any():
        first = int(wrong.argmax())
        raise ValueError(f"{rule}, but row {series.index[first]} has {plain(series.iloc[first])!r}. {remedy}")


def _two_classes(series: pd.Series, subject: str) -> tuple[Label, Label]:
    _refuse_gaps(series.isna().to_numpy(), series.index, subject)
    if series.dtype.kind == "f":
        refuse_infinite(numbers(series, subject), series.index, subject)
    labels = list(dict.fromkeys(distinct(series, subject)[1]))
    if len(labels) == 1:
        raise ValueError(f"{subject} is constant: it has only one class, {labels[0]!r}. Pass rows of both classes.")
    if len(labels) > 2:
        raise ValueError(
            f"{subject} has {len(labels):,} labels ({listing(labels, 5)}), and likelihood='bernoulli' takes two. "
            "Merge them into two, or choose another likelihood."
        )
    first, second = sorted(labels, key=None if all(isinstance(label, int | float) for label in labels) else str)
    return first, second
