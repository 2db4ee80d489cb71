"""The rows that may be suggested."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import islice, product
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from addgp.data import Encoder
from addgp.data.bounds import known_ranges
from addgp.data.columns import Column
from addgp.data.tables import Label, listing, plain, suggestion

DIGITS = 9  # of a column's range that a suggestion keeps


@dataclass(frozen=True)
class Box:
    """Rows are in the form of `as_inputs`, except that a category is its place among its `levels`."""

    encoder: Encoder
    low: np.ndarray
    high: np.ndarray
    is_discrete: np.ndarray
    levels: dict[int, np.ndarray]  # the codes that each category may take
    unused: dict[Label, Any]  # values for columns that the model left out

    @classmethod
    def of(cls, encoder: Encoder, training: np.ndarray, known: Any, bounds: Any) -> Box:
        """`known` is the model's setting `bounds`."""
        asked, ends = _by_label(bounds, encoder), np.zeros((len(encoder.columns), 2))
        ranges = dict(zip(encoder.predictors, _known(known, encoder), strict=True))
        held = {*encoder.groups, *(each.label for each in encoder.confounders if not each.is_exposure)}
        is_discrete, levels = np.ones(len(ends), dtype=bool), {}
        for k, label in enumerate(encoder.columns):
            if label in encoder.left_out:
                continue
            column, values = encoder.column(label), training[:, k][~np.isnan(training[:, k])]
            if column.levels:
                levels[k] = (
                    _codes(column, label, asked[label]) if label in asked else _usual(column, values, label in held)
                )
                ends[k, 1] = len(levels[k]) - 1
                continue
            is_discrete[k] = _are_whole(values)
            if label in asked:
                ends[k] = _ends(column, label, asked[label])
            elif label in held:
                ends[k] = _tidy(np.quantile(values, 0.5, method="lower"), np.ptp(values))
            else:
                ends[k] = ranges[label] if np.isfinite(ranges.get(label, np.nan)).all() else _range(values)
            if is_discrete[k] and ends[k, 0] < ends[k, 1]:
                ends[k] = _whole_ends(label, *ends[k].tolist())
            is_discrete[k] &= ends[k, 0] % 1 == 0
        unused = {label: _one_value(label, asked[label], encoder) for label in asked if label in encoder.left_out}
        return cls(encoder, ends[:, 0], ends[:, 1], is_discrete, levels, encoder.constants | unused)

    @property
    def span(self) -> np.ndarray:
        return self.high - self.low

    @property
    def is_category(self) -> np.ndarray:
        return np.isin(np.arange(len(self.low)), list(self.levels))

    @property
    def size(self) -> float:
        """How many different rows it holds."""
        if self.span[~self.is_discrete].any():
            return math.inf
        return math.prod(int(span) + 1 for span in self.span)

    def around(self, row: np.ndarray, radius: float) -> Box:
        """The part within this share of each range from one of its rows. Categories have no near and far."""
        reach = np.where(self.is_discrete, np.ceil(radius * self.span), radius * self.span)
        reach = np.where(self.is_category, self.span, reach)
        return replace(self, low=np.maximum(self.low, row - reach), high=np.minimum(self.high, row + reach))

    def first_rows(self, count: int) -> np.ndarray:
        """Of a box of finite `size`, in order."""
        steps = product(*(range(min(int(span) + 1, count)) for span in self.span))
        return self.low + np.array(list(islice(steps, count)))

    def uniform(self, shares: np.ndarray) -> np.ndarray:
        """Points of the unit cube as rows."""
        return self.nearest(self.low + shares * (self.span + self.is_discrete) - self.is_discrete / 2)

    def random(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return self.uniform(rng.random((count, len(self.low))))

    def nearest(self, rows: np.ndarray) -> np.ndarray:
        return np.where(self.is_discrete, rows.round(), rows).clip(self.low, self.high)

    def inputs(self, rows: np.ndarray | Tensor) -> Tensor:
        """Rows as the model's inputs."""
        x = torch.as_tensor(rows).clone()
        for k, codes in self.levels.items():
            x[..., k] = torch.from_numpy(codes)[x[..., k].detach().round().long()]
        return x

    def placed(self, inputs: np.ndarray) -> np.ndarray:
        """The model's inputs as rows, which may lie outside. A level that the box lacks is at −1."""
        rows = np.where(np.isnan(inputs), self.low + self.span / 2, inputs)
        for k, codes in self.levels.items():
            matches = rows[:, k, None].round() == codes
            rows[:, k] = np.where(matches.any(1), matches.argmax(1), -1)
        return rows

    def frame(self, rows: np.ndarray) -> pd.DataFrame:
        columns: list[Any] = []
        for k, label in enumerate(self.encoder.columns):
            if label in self.encoder.left_out:
                columns.append([self.unused.get(label, np.nan)] * len(rows))
                continue
            column = self.encoder.column(label)
            values = self.levels[k][rows[:, k].astype(int)] if column.levels else rows[:, k]
            if not self.is_discrete[k]:
                values = _tidy(values, self.span[k]).clip(self.low[k], self.high[k])
            whole = self.is_discrete[k] and column.kind == "number"
            columns.append(values.astype(np.int64) if whole else column.restore(values))
        frame = pd.DataFrame(dict(enumerate(columns))).infer_objects()
        return frame.set_axis(pd.Index(self.encoder.columns, tupleize_cols=False), axis=1)


def _known(bounds: Any, encoder: Encoder) -> np.ndarray:
    """A range for each predictor, if the model was given one."""
    adjusted = {confounder.label for confounder in encoder.confounders} | encoder.groups.keys()
    labels = [label for label in encoder.columns if label not in adjusted]
    found = dict(zip(labels, known_ranges(bounds, encoder.columns, labels, encoder.types), strict=True))
    return np.array([found.get(label, [np.nan] * 2) for label in encoder.predictors])


def _by_label(bounds: Any, encoder: Encoder) -> dict[Label, Any]:
    if bounds is None:
        return {}
    if not isinstance(bounds, Mapping):
        pairs = np.array(bounds.tolist() if hasattr(bounds, "tolist") else bounds, dtype=object)
        if pairs.shape == (2,) and np.ndim(pairs[0]) == 0 and pairs[0] is not None:
            return {label: pairs for label in encoder.exposures if encoder.column(label).kind == "number"}
        if pairs.ndim == 0 or pairs.shape[1:] not in ((), (2,)) or len(pairs) != len(encoder.columns):
            raise ValueError(
                f"bounds has shape {pairs.shape}, and the model has {len(encoder.columns)} columns. Pass one "
                f"(low, high), a pair per column with shape ({len(encoder.columns)}, 2), or a dict from column to pair."
            )
        bounds = dict(zip(encoder.columns, pairs, strict=True))
    asked = {plain(label): given for label, given in bounds.items()}
    for label in (label for label in asked if label not in encoder.columns):
        raise ValueError(f"bounds names {label!r}, which is not a column. {suggestion(label, encoder.columns)}")
    return {label: given for label, given in asked.items() if given is not None}


def _listed(given: Any) -> list[Any]:
    given = given.tolist() if hasattr(given, "detach") else given
    return [given] if isinstance(given, str) or not np.iterable(given) else list(given)


def _ends(column: Column, label: Label, given: Any) -> np.ndarray:
    values = _listed(given)
    try:
        ends = column.read(pd.Series(values), label)
    except ValueError:
        ends = np.array([np.nan])
    if len(ends) not in (1, 2) or not np.isfinite(ends).all():
        raise ValueError(
            f"bounds for column {label!r} is {listing(values) or 'empty'}. "
            f"Pass two finite {column.kind}s, low and high, or one to hold the column at."
        )
    if ends[0] > ends[-1]:
        raise ValueError(
            f"The box is empty: bounds for column {label!r} run from {values[0]} down to {values[1]}. "
            "Put the low end first."
        )
    return ends[[0, -1]]


def _whole_ends(label: Label, low: float, high: float) -> tuple[int, int]:
    if math.ceil(low) > math.floor(high):
        raise ValueError(
            f"The box is empty: column {label!r} holds whole numbers, and there is none from {low:g} to {high:g}. "
            "Widen its bounds."
        )
    return math.ceil(low), math.floor(high)


def _codes(column: Column, label: Label, given: Any) -> np.ndarray:
    levels = [given] if isinstance(given, tuple) and plain(given) in column.levels else _listed(given)
    known = f"Its levels are {listing(list(column.levels))}."
    if not levels:
        raise ValueError(f"The box is empty: bounds allows no level of column {label!r}. {known}")
    codes = column.read(pd.Series(levels, dtype=object), label)
    for level in (level for level, code in zip(levels, codes, strict=True) if not code >= 0):
        raise ValueError(f"bounds gives {level!r} for column {label!r}, a category without that level. {known}")
    return np.unique(codes)


def _usual(column: Column, training: np.ndarray, held: bool) -> np.ndarray:
    """The codes of all levels that can be run, which a missing one cannot, or of the commonest."""
    codes = np.flatnonzero([level is not None for level in column.levels]).astype(np.float64)
    return codes[[(training == codes[:, None]).sum(1).argmax()]] if held else codes


def _one_value(label: Label, given: Any, encoder: Encoder) -> Any:
    values = _listed(given)
    if len(set(values)) != 1:
        raise ValueError(
            f"Column {label!r} was left out because {encoder.left_out[label]}, so the model cannot choose its value. "
            "Give it one value in bounds, or refit with its range in the model's bounds."
        )
    return values[0]


def _are_whole(values: np.ndarray) -> bool:
    """They have been to the cube and back. Far from zero a float holds no fraction, whatever it measures."""
    largest = np.abs(values).max()
    return bool(largest < 1e12 and (np.abs(values - values.round()) <= 1e-13 * largest).all())


def _range(values: np.ndarray) -> np.ndarray:
    """That of the training values, without what rounding added to it on the way to the cube and back."""
    ends = np.array([values.min(), values.max()])
    tidy, slack = _tidy(ends, np.ptp(ends)), 8 * np.spacing(np.abs(ends).max())
    return np.sort(np.where(np.abs(tidy - ends) <= slack, tidy, ends + np.array([slack, -slack]) * (np.ptp(ends) > 0)))


def _tidy(values: Any, span: float) -> Any:
    return np.round(values, DIGITS - math.floor(math.log10(span))) if span else values
