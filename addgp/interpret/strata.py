"""The rows that a contrast averages over, their weights, and their strata."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from addgp._util.text import number
from addgp.data import Design, Encoder
from addgp.data.columns import numbers
from addgp.data.response import refuse
from addgp.data.tables import Label, as_frame, as_series, labels_of, listing, plain
from addgp.mcmc.problem import Problem

FEW_VALUES = 8  # a number with more is split into thirds


@dataclass(frozen=True)
class Sample:
    """The training rows. `sources` has the row here of each row of the user's table: one line for each such table."""

    encoder: Encoder
    design: Design
    sources: np.ndarray

    @classmethod
    def of(cls, problem: Problem) -> Sample:
        sources = problem.sources
        return cls(problem.domain.encoder, problem.design, sources[None])

    def population(self, labels: list[Label], over: Any, survey_weights: Any) -> Population:
        if over is None:
            weights = np.tile(_weights(survey_weights, np.empty((self.sources.shape[1], 0))), len(self.sources))
            values = {label: self.encoder.floats(self.design, label) for label in labels}
            return Population(values, np.bincount(self.sources.ravel(), weights, len(self.design.unit)))
        frame, named = as_frame(over, "over")
        if not len(frame):
            raise ValueError("over has no rows. Give it at least one.")
        if not named and frame.shape[1] != len(self.encoder.columns):
            raise ValueError(
                f"over has {frame.shape[1]} columns, and the model was fitted on {len(self.encoder.columns)}."
            )
        where = {label: k for k, label in enumerate(labels_of(frame) if named else self.encoder.columns)}
        if absent := [label for label in labels if label not in where]:
            raise ValueError(f"over lacks {listing(absent)}. It needs each column that the contrast averages over.")
        if isinstance(survey_weights, str) and survey_weights in where:
            survey_weights = frame.iloc[:, where[survey_weights]].to_numpy()
        values = {label: known_values(self.encoder, label, frame.iloc[:, where[label]]) for label in labels}
        return Population(values, _weights(survey_weights, over))


@dataclass(frozen=True)
class Population:
    """Columns as `Encoder.read` gives them."""

    values: dict[Label, np.ndarray]
    weights: np.ndarray


@dataclass(frozen=True)
class Strata:
    """A column's levels, its few values, or its thirds. They are those of the training rows."""

    sample: Sample
    label: Label

    @cached_property
    def names(self) -> list[Any]:
        """Missing values come last, as None."""
        column, cuts = self.sample.encoder.column(self.label), self._cuts
        if len(self._seen) <= FEW_VALUES or column.levels:
            names = [plain(value) for value in column.restore(self._seen)]
        else:
            ends = column.restore(np.array([self._seen[0], *cuts, self._seen[-1]]))
            texts = [
                number(end) if column.kind == "number" else str(end.astype(f"{end.dtype.char}8[D]")) for end in ends
            ]
            texts = texts if len(set(texts)) == len(texts) else list(map(str, ends))
            names = [f"{low} to {high}" for low, high in pairwise(texts)]
        return names + [None] * bool(np.isnan(self._training).any())

    def weights(self, population: Population) -> list[np.ndarray]:
        """Each stratum's weights for all the rows."""
        places = self._places(population.values[self.label])
        weights = [population.weights * (places == k) for k in range(len(self.names))]
        for name in (name for name, each in zip(self.names, weights, strict=True) if not each.any()):
            raise ValueError(
                f"The stratum {name!r} of {self.label!r} has no rows with any weight. Pass rows of every stratum, or "
                "leave by out."
            )
        return weights

    def index(self, name: Any) -> int:
        """Of the stratum that `versus` names. A file or a flag may spell it as text."""
        for names, wanted in ((self.names, plain(name)), (list(map(str, self.names)), str(name))):
            if wanted in names:
                return names.index(wanted)
        raise ValueError(f"The stratum {name!r} of {self.label!r} has no rows. Its strata are {listing(self.names)}.")

    def rank(self, name: Any) -> tuple[bool, Any]:
        """Levels are listed in sorted order, whichever came first in the table."""
        sortable = self.sample.encoder.column(self.label).levels and name is not None
        numeric = all(isinstance(each, int | float | None) for each in self.names)
        return name is None, (name if numeric else str(name)) if sortable else self.names.index(name)

    def _places(self, values: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(values), len(self._cuts) + 1, self._cuts.searchsorted(self._rounded(values)))

    @cached_property
    def _training(self) -> np.ndarray:
        return self.sample.encoder.floats(self.sample.design, self.label)

    @cached_property
    def _seen(self) -> np.ndarray:
        return np.unique(self._rounded(self._training[~np.isnan(self._training)])) + 0.0

    @cached_property
    def _cuts(self) -> np.ndarray:
        """A stratum includes its upper cut."""
        if len(self._seen) <= FEW_VALUES or self.sample.encoder.column(self.label).levels:
            return (self._seen[1:] + self._seen[:-1]) / 2
        thirds = self._rounded(np.nanquantile(self._training, [1 / 3, 2 / 3], method="lower"))
        return np.unique(thirds.clip(max=self._seen[-2]))

    def _rounded(self, values: np.ndarray) -> np.ndarray:
        """Without the error of a trip to the cube and back."""
        return values.round(11 - int(np.log10(np.nanmax(np.abs(self._training)) or 1.0)))


def known_values(encoder: Encoder, label: Label, values: pd.Series) -> np.ndarray:
    """`Encoder.read`. In a question about effects, a level that training did not see is surely a typing error."""
    floats, levels = encoder.read(label, values), encoder.column(label).levels
    if levels and label not in encoder.groups and (floats < 0).any():
        raise ValueError(
            f"Column {label!r} was given a level that it did not have in training, {values[floats < 0].iloc[0]!r}. "
            f"Its levels are {listing(list(levels))}."
        )
    return floats


def _weights(survey_weights: Any, rows: Any) -> np.ndarray:
    if survey_weights is None:
        return np.ones(len(as_frame(rows)[0]))
    if isinstance(survey_weights, str):
        raise ValueError(f"survey_weights names {survey_weights!r}, which is not a column of over. Pass the weights.")
    series = as_series(survey_weights, "survey_weights", rows)
    weights = numbers(series, "survey_weights")
    refuse(~(np.isfinite(weights) & (weights >= 0)), series, "survey_weights must be zero or more", "Correct it.")
    if not weights.any():
        raise ValueError("Every one of survey_weights is zero. Give some rows a weight.")
    return weights / weights.max()
