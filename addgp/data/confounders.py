"""A confounder as the standardised columns of a linear term, and the knots of its curve."""

import warnings
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from addgp.data.columns import NUMBER, Column, identifies_rows, refuse_infinite
from addgp.data.tables import Label
from addgp.data.warp import Warp

KNOTS = 33


@dataclass(frozen=True, eq=False)
class Confounder:
    """A number, with an indicator of any missing values; or a category's contrasts against its first level."""

    label: Label
    column: Column
    centres: np.ndarray
    scales: np.ndarray
    knots: np.ndarray | None = None  # standardised values at even steps along its curve; None if it has none
    is_exposure: bool = False  # in `linear_only` and not in `always`: contrasts move it, and do not average over it
    ends: tuple[float, float] = (np.nan, np.nan)  # of the training values

    @classmethod
    def fit(
        cls, values: pd.Series, label: Label, limit: float | None, curved: bool, is_exposure: bool, clean: bool
    ) -> Confounder | None:
        """None if the column does not vary."""
        column = Column.fit(values, label, limit, clean)
        if {type(level) for level in column.levels} - {type(None)} == {bool}:
            column = NUMBER  # so that the coefficient is that of True against False
        if column.levels and is_exposure:
            raise ValueError(f"Column {label!r} is a category, and has no straight line. Take it out of linear_only=.")
        floats = column.read(values, label)
        refuse_infinite(floats, values.index, f"Column {label!r}")
        missing = np.isnan(floats)
        if len(np.unique(floats)) < 2:
            return None
        if column.levels and identifies_rows(floats):
            raise ValueError(f"Column {label!r} has a different level in most rows. Remove it from always=.")
        terms = _terms(floats, len(column.levels) - 1 if column.levels else 1 + int(missing.any()), column)
        centres = np.nanmean(terms, axis=0)
        scales = np.nan_to_num(terms - centres).std(axis=0)
        ends = float(np.nanmin(floats)), float(np.nanmax(floats))
        straight = cls(label, column, centres, np.where(scales > 0, scales, 1.0), None, is_exposure, ends)
        if column.levels or not curved or len(np.unique(floats[~missing])) < 3:
            return straight
        return replace(straight, knots=_knots(straight.standardised(floats[~missing])[:, 0]))

    @property
    def role(self) -> str:
        """For a message."""
        return (
            "a straight line (linear_only=)" if self.is_exposure else "a confounder (always=) that modifies no effect"
        )

    @property
    def names(self) -> list[Label]:
        if not self.column.levels:
            return [self.label, f"{self.label}[missing]"][: len(self.centres)]
        reference, *others = ("missing" if level is None else level for level in self.column.levels)
        return [f"{self.label}[{level} vs {reference}]" for level in others]

    def encode(self, values: pd.Series) -> np.ndarray:
        """Missing values and unseen levels get the training mean."""
        floats = self.column.read(values, self.label, self.ends)
        refuse_infinite(floats, values.index, f"Column {self.label!r}")
        if self.column.levels and (floats < 0).any():
            warnings.warn(
                f"The confounder {self.label!r} has a level unseen in training, {values[floats < 0].iloc[0]!r}. "
                "Those rows get the average effect of the known levels.",
                stacklevel=2,
            )
        return self.standardised(floats)

    def standardised(self, floats: np.ndarray) -> np.ndarray:
        return np.nan_to_num((_terms(floats, len(self.centres), self.column) - self.centres) / self.scales)

    def floats(self, encoded: np.ndarray) -> np.ndarray:
        """The inverse of `standardised`. The mean of the levels is an unseen one."""
        terms = encoded * self.scales + self.centres
        if self.column.levels:
            codes = np.column_stack([1 - terms.sum(axis=1), terms]).argmax(axis=1)
            return np.where(encoded.any(axis=1), codes, -1.0)
        return np.where((terms[:, 1:] > 0.5).any(axis=1), np.nan, terms[:, 0])

    def span(self, encoded: np.ndarray) -> np.ndarray:
        """Columns whose sums give its line and, nearly, any smooth curve in it."""
        if self.knots is None:
            return encoded
        position = np.interp(encoded[:, 0], self.knots[[0, -1]], [-1, 1])
        return np.hstack([encoded, np.polynomial.chebyshev.chebvander(position, 8)[:, 2:]])


def _knots(values: np.ndarray) -> np.ndarray:
    """Even in the mean of range and rank, so that a skewed column's curve can bend where its rows are."""
    low, span = values.min(), np.ptp(values)
    warp = Warp.fit((values[:, None] - low) / span)
    first, last = warp.forward(0, np.array([0.0, 1.0]))
    return low + span * warp.inverse(0, np.linspace(first, last, KNOTS))


def _terms(floats: np.ndarray, count: int, column: Column) -> np.ndarray:
    if not column.levels:
        return np.column_stack([floats, np.isnan(floats)])[:, :count]
    return np.where(floats[:, None] >= 0, floats[:, None] == np.arange(1, count + 1), np.nan)
