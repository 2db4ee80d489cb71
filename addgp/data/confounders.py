"""A confounder as the standardised columns of a linear term."""

import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd

from addgp.data.columns import NUMBER, Column, identifies_rows, refuse_infinite
from addgp.data.tables import Label


@dataclass(frozen=True, eq=False)
class Confounder:
    """A number, with an indicator of any missing values; or a category's contrasts against its first level."""

    label: Label
    column: Column
    centres: np.ndarray
    scales: np.ndarray

    @classmethod
    def fit(cls, values: pd.Series, label: Label) -> "Confounder | None":
        """None if the column does not vary."""
        column = Column.fit(values, label)
        if {type(level) for level in column.levels} - {type(None)} == {bool}:
            column = NUMBER  # so that the coefficient is that of True against False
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
        return cls(label, column, centres, np.where(scales > 0, scales, 1.0))

    @property
    def names(self) -> list[Label]:
        if not self.column.levels:
            return [self.label, f"{self.label}[missing]"][: len(self.centres)]
        reference, *others = ("missing" if level is None else level for level in self.column.levels)
        return [f"{self.label}[{level} vs {reference}]" for level in others]

    def encode(self, values: pd.Series) -> np.ndarray:
        """Missing values and unseen levels get the training mean."""
        floats = self.column.read(values, self.label)
        refuse_infinite(floats, values.index, f"Column {self.label!r}")
        if self.column.levels and (floats < 0).any():
            warnings.warn(
                f"The confounder {self.label!r} has a level unseen in training, {values[floats < 0].iloc[0]!r}. "
                "Those rows get the average effect of the known levels.",
                stacklevel=2,
            )
        return np.nan_to_num((_terms(floats, len(self.centres), self.column) - self.centres) / self.scales)

    def decode(self, encoded: np.ndarray) -> np.ndarray:
        """The user's values. A mixture of levels, such as the mean, becomes its largest part."""
        terms = encoded * self.scales + self.centres
        if self.column.levels:
            shares = np.column_stack([1 - terms.sum(axis=1), terms])
            return self.column.restore(shares.argmax(axis=1).astype(np.float64))
        return self.column.restore(np.where((terms[:, 1:] > 0.5).any(axis=1), np.nan, terms[:, 0]))


def _terms(floats: np.ndarray, count: int, column: Column) -> np.ndarray:
    if not column.levels:
        return np.column_stack([floats, np.isnan(floats)])[:, :count]
    return np.where(floats[:, None] >= 0, floats[:, None] == np.arange(1, count + 1), np.nan)
