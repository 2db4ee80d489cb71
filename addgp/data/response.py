"""The response, and the weights and offset that go with it, checked against X."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from addgp.data.columns import Column, distinct, numbers, refuse_infinite
from addgp.data.periods import Periods
from addgp.data.tables import Label, as_series, listing, plain
from addgp.data.transform import Transform

FEWEST_ROWS, MOST_CLASSES = 10, 50
WILD_SHARE, WILD_SDS = 0.05, 8.0
MISSING_NEGATIVES = 5  # so many are absent by chance less than once in a hundred tables


@dataclass(frozen=True)
class Response:
    """How the user's y becomes the model's: `(y - centre) / scale` and then `transform`, or codes of `classes`."""

    name: Label
    centre: float = 0.0
    scale: float = 1.0
    classes: tuple[Label, ...] | None = None  # in the order of their codes; of two, the event is the second
    transform: Transform | None = None
    values: tuple[float, ...] | None = None  # the number that stands for each class in results, if not its code
    counts: tuple[int, ...] | None = None  # of the training rows in each class, or at zero and above it
    periods: Periods | None = None  # of a time to an event
    floors: tuple[float, float] | None = None  # the least mean and the least new response that are predicted

    @classmethod
    def named_as(cls, y: pd.Series) -> Response:
        return cls(_name(y))

    @classmethod
    def of_numbers(cls, y: pd.Series, standardize: bool, robust: bool = False) -> Response:
        """If `robust`, wild values do not count towards the centre and the scale."""
        plain_numbers = cls(_name(y))
        values = plain_numbers.encode(y)
        if values.min() == values.max():
            raise ValueError(
                f"{plain_numbers.subject} is constant: every row has {values[0]:g}. Pass a response that varies."
            )
        if not standardize:
            return plain_numbers
        values = values[bulk(values)] if robust else values
        # Differences are exact near 1e13, and their squares neither overflow nor vanish once they are at most 1.
        reach = np.abs(values - values[0]).max()
        reduced = (values - values[0]) / reach
        return cls(_name(y), float(values[0] + reach * reduced.mean()), float(reach * reduced.std()))

    @classmethod
    def of_classes(cls, y: pd.Series) -> Response:
        subject = cls(_name(y)).subject
        _refuse_missing(y.isna().to_numpy(), y.index, subject)
        if y.dtype.kind == "f":
            refuse_infinite(numbers(y, subject), y.index, subject)
        classes = list(dict.fromkeys(distinct(y, subject)[1]))
        if len(classes) == 1:
            raise ValueError(f"{subject} is constant: it has only one class, {classes[0]!r}. Pass rows of each class.")
        classes = _sorted(classes)
        return cls(_name(y), classes=tuple(classes))

    def with_classes(self, classes: tuple[Label, ...], y: pd.Series) -> Response:
        """The classes in this order, counted in the training response."""
        codes = replace(self, classes=classes).encode(y).astype(int)
        if len(classes) > MOST_CLASSES:
            firsts = np.sort(np.unique(codes, return_index=True)[1])
            rule = f"{self.subject} has {len(classes):,} classes, and may have at most {MOST_CLASSES}"
            surplus = np.arange(len(y)) == firsts[min(MOST_CLASSES, len(firsts) - 1)]
            refuse(surplus, y, rule, "Merge the rare ones, or leave likelihood unset if they are measurements.")
        return replace(self, classes=classes, counts=tuple(np.bincount(codes, minlength=len(classes)).tolist()))

    def floored(self, values: np.ndarray) -> Response:
        """With floors if y stops at zero: it has no negative value, where a normal law like it would have several."""
        y = self.decode(values)
        y = np.where(np.abs(y) < 1e-12 * (abs(self.centre) + self.scale), 0.0, y)  # but for rounding
        usual = y[bulk(y)]
        if y.min() < 0 or len(y) * special.ndtr(-usual.mean() / usual.std()) < MISSING_NEGATIVES:
            return self
        least = float(min(y[y > 0].min() / 2, usual.mean() / 100))
        return replace(self, floors=(least, least if y.min() else 0.0))

    def above_floor(self, values: np.ndarray, noise: bool = False) -> np.ndarray:
        """Means, or with `noise` new responses, in the user's units."""
        return values if self.floors is None else np.maximum(values, self.floors[noise])

    @property
    def labels(self) -> list[Label]:
        """The classes as results list them: sorted, or in their own order if they have one."""
        classes = self.classes or ()
        return _sorted(classes) if self.values is None else [classes[code] for code in np.argsort(self.values)]

    @property
    def is_binary(self) -> bool:
        return self.classes is not None and self.values is None

    @property
    def subject(self) -> str:
        """The start of a message."""
        return "y" if self.name == "y" else f"The response y ({self.name!r})"

    def encode(self, y: pd.Series) -> np.ndarray:
        """Responses on the model's scale."""
        if self.classes is not None:
            _refuse_missing(y.isna().to_numpy(), y.index, self.subject)
            codes = Column("category", self.classes).read(y, self.name)
            refuse(codes < 0, y, f"{self.subject} must be {' or '.join(map(repr, self.classes))}", "Correct it.")
            return codes
        found = [] if y.dtype.kind in "iufbc" else distinct(y.dropna(), self.subject)[1]
        if len(found) == 2 and all(isinstance(label, str) and not any(map(str.isdigit, label)) for label in found):
            raise ValueError(f"{self.subject} holds the labels {listing(found)}. Use likelihood='bernoulli'.")
        if len(found) > 2 and all(isinstance(label, str) and not any(map(str.isdigit, label)) for label in found):
            raise ValueError(
                f"{self.subject} holds the labels {listing(found, 4)}. "
                "Use likelihood='categorical', or likelihood='ordinal' if they have an order."
            )
        return self.scaled(finite(y, self.subject))

    def scaled(self, values: np.ndarray) -> np.ndarray:
        values = (values - self.centre) / self.scale
        return values if self.transform is None else self.transform.apply(values)

    def decode(self, values: np.ndarray) -> np.ndarray:
        """Responses on the model's scale, in the user's units. Classes become their `values`, or stay codes."""
        if self.values is not None:
            return np.array(self.values)[values.astype(int)]
        return self.centre + self.scale * (values if self.transform is None else self.transform.undo(values))

    def log_unit(self, values: np.ndarray) -> np.ndarray:
        """What to subtract from a log density at these values of the model's scale, for one in the user's units."""
        slopes = 1.0 if self.transform is None else self.transform.undo_slope(values)
        return np.asarray(np.log(self.scale * slopes))


def bulk(values: np.ndarray) -> np.ndarray:
    """Which values are not wild. Wild ones are the few that lie over WILD_SDS beyond all the nearer ones' sd."""
    distances = np.abs(values - np.median(values))
    ordered = np.sort(distances)
    first = len(values) - math.ceil(WILD_SHARE * len(values))
    if not ordered[first - 1]:  # most values tie, so the others are all that there is to explain
        return np.ones(len(values), dtype=bool)
    with np.errstate(over="ignore"):
        sizes = np.square(ordered / ordered[first - 1])
        wild = sizes[first:] > WILD_SDS**2 * sizes.cumsum()[first - 1 : -1] / np.arange(first, len(values))
    return distances < (ordered[first + wild.argmax()] if wild.any() else np.inf)


def subject_of(y: pd.Series) -> str:
    return Response.named_as(y).subject


def check_length(series: pd.Series) -> None:
    if len(series) < FEWEST_ROWS:
        raise ValueError(
            f"Too few rows: X and y have {len(series)} sample{'s' * (len(series) != 1)}. "
            f"At least {FEWEST_ROWS} rows are needed."
        )


def check_weights(weights: Any, X: Any) -> np.ndarray | None:
    """Row precisions: row i has noise variance sigma² / weights[i]."""
    if weights is None:
        return None
    series = as_series(weights, "weights", X)
    values = finite(series, "weights")
    refuse(values <= 0, series, "weights must be above zero", "To ignore a row, drop it from X and y.")
    return None if (values == 1).all() else values


def check_offset(offset: Any, X: Any) -> np.ndarray | None:
    """A known term of each row on the link scale, such as the logarithm of an exposure."""
    return None if offset is None else finite(as_series(offset, "offset", X), "offset")


def _name(y: pd.Series) -> Label:
    return "y" if y.name in (None, "") else plain(y.name)


def _sorted(labels: Any) -> list[Label]:
    return sorted(labels, key=None if all(isinstance(label, int | float) for label in labels) else str)


def finite(series: pd.Series, subject: str) -> np.ndarray:
    values = numbers(series, subject, remedy="Correct it, or drop the row.")
    _refuse_missing(np.isnan(values), series.index, subject)
    refuse_infinite(values, series.index, subject)
    return values


def _refuse_missing(missing: np.ndarray, rows: pd.Index, subject: str) -> None:
    if missing.any():
        raise ValueError(
            f"{subject} is missing (NaN) in {missing.sum():,} of {len(missing):,} rows, "
            f"first in row {rows[missing.argmax()]}. Drop those rows, or fill in their values."
        )


def refuse(wrong: np.ndarray, series: pd.Series, rule: str, remedy: str) -> None:
    if wrong.any():
        first = int(wrong.argmax())
        raise ValueError(f"{rule}, but row {series.index[first]} has {plain(series.iloc[first])!r}. {remedy}")
