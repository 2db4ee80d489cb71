"""Rows between a user's table and the unit cube."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from addgp.data.collinearity import refuse_collinear
from addgp.data.columns import NUMBER, Column, refuse_infinite
from addgp.data.confounders import Confounder
from addgp.data.floats import censored_cells, positions_of, read_floats
from addgp.data.joint_limits import JointLaw
from addgp.data.learning import Survey, TableSettings
from addgp.data.tables import Label, as_frame, labels_of, listing, plain, suggestion
from addgp.data.warp import Warp

SOURCE = "addgp.source"  # the key in a frame's `attrs` under which the command line says how it read the file
TABLE_SETTINGS = tuple(TableSettings.__dataclass_fields__)
FARTHEST = 1e6  # in ranges; a value beyond it is as far from the data as one can be, and its square would overflow


@dataclass(frozen=True, eq=False)
class Design:
    """Rows as the model sees them."""

    unit: np.ndarray  # (n, p), Fortran order: positions on the cube or level codes; NaN is missing, -1 an unseen level
    always: np.ndarray  # (n, q) standardised confounders
    groups: np.ndarray  # (n, g) integer codes; -1, -2, ... are unseen groups


@dataclass(frozen=True, eq=False)
class Encoder:
    """What was learned about the columns of the training table. Make one with `Encoder.fit`."""

    columns: list[Label]  # all of the user's labels
    named: bool  # whether the labels are names and not positions
    predictors: list[Label]  # the labels of the columns of `Design.unit`
    left_out: dict[Label, str]  # with the reason
    types: dict[Label, Column]  # for the predictors that are not plain numbers
    low: np.ndarray  # (p,) the value at position 0
    span: np.ndarray  # (p,) the distance from position 0 to position 1
    level_counts: np.ndarray  # (p,), 0 unless categorical
    main_only: np.ndarray  # (p,)
    warp: Warp | None
    confounders: list[Confounder]  # those that may modify other effects are among the predictors too
    groups: dict[Label, Column]
    source: dict[str, Any]  # what `addgp predict` must know of the training file; empty for other tables
    wild_cells: list[tuple[Label, Label, float]]  # the row, column and value of each
    joint_law: JointLaw | None = None  # for the predictors' censored cells
    notes: list[str] = field(default_factory=list)  # what was cleaned in the training table, and how to undo it
    constants: dict[Label, Label] = field(default_factory=dict)  # the value of each column that is left out as constant

    @classmethod
    def fit(cls, X: Any, **keywords: Any) -> tuple[Encoder, Design]:
        """Learn the columns of a training table, and encode it. The keywords are those of `TableSettings`."""
        (frame, named), settings = as_frame(X), TableSettings(**keywords)
        source = dict(frame.attrs.get(SOURCE, {}))
        frame = pd.DataFrame(frame, copy=False)  # without its `attrs`, which pandas would copy for each column
        survey = Survey(frame, settings, source.get("counters"))
        learned, values, bounded = survey.learn()
        encoder = cls(**learned, named=named, source=source, warp=None)
        unit = encoder._scale(values)
        if settings.warp:
            warp = Warp.fit(unit)
            encoder = replace(encoder, warp=warp.only_where_needed(bounded) if settings.warp == "auto" else warp)
        design = encoder._design(unit, frame, survey.where)
        if settings.smooth_confounders:
            adjusted = {c: design.always[:, span] for c, span in encoder._spans.values() if not c.is_exposure}
            refuse_collinear(encoder._exposure_terms(design), adjusted)
        return encoder, design

    def transform(self, X: Any) -> Design:
        """Encode new rows. A frame is matched by name, an array by position."""
        frame, where = self.match(X)
        sources = np.array([where[label] for label in self.predictors], dtype=np.intp)
        values = read_floats(
            frame, sources, self.predictors, self.types, np.column_stack([self.low, self.low + self.span])
        )
        if self.joint_law and (cells := censored_cells(frame, where, self.predictors, self.types, self._spans)):
            self.joint_law.fill(values, cells)
        return self._design(self._scale(values), frame, where)

    def decode(self, design: Design) -> pd.DataFrame:
        """Encoded rows in the user's units and labels. Columns that were left out are empty."""
        rows = len(design.unit)
        values = self.unwarped(design.unit) * self.span + self.low
        others = {label: column.restore(values[:, self.position(label)]) for label, column in self.types.items()}
        others |= {c.label: c.column.restore(self.floats(design, c.label)) for c in self.confounders}
        for (label, column), codes in zip(self.groups.items(), design.groups.T, strict=True):
            others[label] = column.restore(codes)
        where = positions_of(self.columns, [])
        numeric = [j for j, label in enumerate(self.predictors) if label not in others]
        parts = [
            pd.DataFrame(values[:, numeric], columns=[where[self.predictors[j]] for j in numeric]),
            pd.DataFrame({where[label]: column for label, column in others.items()}, index=range(rows)),
        ]
        frame = pd.concat(parts, axis=1).reindex(columns=range(len(self.columns)))
        return frame.set_axis(pd.Index(self.columns, tupleize_cols=False), axis=1)

    def column(self, label: Label) -> Column:
        """How any column that the model uses is read."""
        if label in self._spans:
            return self._spans[label][0].column
        return self.groups.get(label) or self.types.get(self.predictors[self.position(label)], NUMBER)

    def ends(self, label: Label) -> tuple[float, float]:
        """The range of a predictor or a confounder, as `read` gives it."""
        if label in self._spans:
            return self._spans[label][0].ends
        return self.low[j := self.position(label)], self.low[j] + self.span[j]

    def read(self, label: Label, values: pd.Series) -> np.ndarray:
        """A user's values of one column as floats: numbers in their own units, dates in days, and levels as codes."""
        if label in self.groups:
            return self.groups[label].read_groups(values, label).astype(np.float64)
        floats = self.column(label).read(values, label, self.ends(label))
        refuse_infinite(floats, values.index, f"Column {label!r}")
        return floats

    def floats(self, design: Design, label: Label) -> np.ndarray:
        """One column of encoded rows, as `read` gives it."""
        if label in self.groups:
            return design.groups[:, self.group_labels.index(label)].astype(np.float64)
        if label in self._spans:
            confounder, span = self._spans[label]
            return confounder.floats(design.always[:, span])
        j = self.position(label)
        return self.off_cube(j, design.unit[:, j])

    def put(self, design: Design, label: Label, floats: np.ndarray) -> None:
        """Set one column of encoded rows, in each place that holds it."""
        if label in self.groups:
            design.groups[:, self.group_labels.index(label)] = floats
        if label in self._spans:
            confounder, span = self._spans[label]
            design.always[:, span] = confounder.standardised(floats)
        if (j := self._index.get(label)) is not None:
            design.unit[:, j] = self.on_cube(j, floats)

    def places(self, labels: list[Label]) -> list[int]:
        """The positions in `Design.unit` of those of the columns that have one."""
        return [self._index[label] for label in labels if label in self._index]

    @cached_property
    def exposures(self) -> list[Label]:
        """The columns that have quantiles and are not adjusted for."""
        adjusted = {confounder.label for confounder in self.confounders if not confounder.is_exposure}
        return [label for label in self.needed if label not in adjusted and not self.column(label).levels]

    @cached_property
    def is_confounder(self) -> np.ndarray:
        """Which predictors are adjusted for, and so are never findings by themselves."""
        adjusted = {confounder.label for confounder in self.confounders}
        return np.array([label in adjusted for label in self.predictors])

    @property
    def always_names(self) -> list[Label]:
        return [name for confounder in self.confounders for name in confounder.names]

    @property
    def group_labels(self) -> list[Label]:
        return list(self.groups)

    @property
    def group_sizes(self) -> list[int]:
        """The number of levels of each grouping column."""
        return [len(column.levels) for column in self.groups.values()]

    @property
    def needed(self) -> list[Label]:
        """The columns that new rows must have."""
        return [label for label in self.columns if label not in self.left_out]

    def position(self, label: Label) -> int:
        """The index of a predictor in `Design.unit`."""
        label = plain(label)
        if label in self._index:
            return self._index[label]
        if label in self.left_out:
            raise ValueError(f"Column {label!r} was left out because {self.left_out[label]}. Choose another column.")
        if label in self.columns:
            role = "a grouping column (groups=)" if label in self.groups else self._spans[label][0].role
            raise ValueError(f"Column {label!r} is {role}, not a predictor. Choose another column.")
        raise ValueError(f"There is no column {label!r}. {suggestion(label, self.predictors)}")

    def to_unit(self, j: int, values: Any) -> np.ndarray:
        """Values of predictor `j`, given as numbers, dates or levels, on the cube."""
        label = self.predictors[j]
        series = as_frame([values] if np.ndim(values) == 0 else values)[0].iloc[:, 0]
        return self.on_cube(j, self.read(label, series))

    def from_unit(self, j: int, unit_values: Any) -> np.ndarray:
        """The inverse of `to_unit`."""
        return self.types.get(self.predictors[j], NUMBER).restore(self.off_cube(j, np.atleast_1d(unit_values)))

    def on_cube(self, j: int, floats: np.ndarray) -> np.ndarray:
        # The warp can jump at a tied end of the range, so rounding must not miss that end.
        return self.warped_column(j, ((floats - self.low[j]) / self.span[j]).clip(-FARTHEST, FARTHEST).round(14))

    def off_cube(self, j: int, values: np.ndarray) -> np.ndarray:
        return self.unwarped_column(j, values) * self.span[j] + self.low[j]

    def unwarped(self, unit: np.ndarray) -> np.ndarray:
        """Plain range positions. Without a warp this is `unit` itself, not a copy."""
        if self.warp is None:
            return unit
        positions = np.empty(unit.shape, order="F")
        for j, column in enumerate(unit.T):
            positions[:, j] = self.unwarped_column(j, column)
        return positions

    def warped_column(self, j: int, positions: np.ndarray) -> np.ndarray:
        return positions if self.warp is None or self.level_counts[j] else self.warp.forward(j, positions)

    def unwarped_column(self, j: int, values: Any) -> np.ndarray:
        values = np.asarray(values, dtype=np.float64)
        return values if self.warp is None or self.level_counts[j] else self.warp.inverse(j, values)

    @cached_property
    def _index(self) -> dict[Label, int]:
        return positions_of(self.predictors, [])

    @cached_property
    def _spans(self) -> dict[Label, tuple[Confounder, slice]]:
        """Each confounder, and where its terms lie in `Design.always`."""
        ends = np.cumsum([len(confounder.centres) for confounder in self.confounders], dtype=np.intp).tolist()
        return {c.label: (c, slice(end - len(c.centres), end)) for c, end in zip(self.confounders, ends, strict=True)}

    def _exposure_terms(self, design: Design) -> Iterator[tuple[Label, np.ndarray]]:
        for j in np.flatnonzero(~self.is_confounder).tolist():
            values, levels = self.unwarped_column(j, design.unit[:, j])[:, None], self.level_counts[j]
            yield self.predictors[j], (values == np.arange(levels)).astype(np.float64) if levels else values
        yield from ((c.label, self.floats(design, c.label)[:, None]) for c in self.confounders if c.is_exposure)

    def match(self, X: Any) -> tuple[pd.DataFrame, dict[Label, int]]:
        """New rows as a frame, and the position in it of each column."""
        frame, named = as_frame(X)
        if named:
            labels, needed = labels_of(frame), self.needed
            where = positions_of(labels, needed)
            absent = [label for label in needed if label not in where]
            if not absent:
                return frame, where
            if self.named:
                spare = [label for label in labels if label not in self._index]
                hint = f" It has {listing(spare, 3)}, which the model does not use." if spare else ""
                raise ValueError(
                    f"X lacks the column{'s' * (len(absent) > 1)} {listing(absent)}.{hint} "
                    "Pass every column used in training, under the same name; its values may be missing."
                )
        if frame.shape[1] != len(self.columns):
            raise ValueError(
                f"X has {frame.shape[1]} columns but the model was fitted on {len(self.columns)}. "
                f"Pass the same columns in the same order; a single row has shape (1, {len(self.columns)})."
            )
        return frame, positions_of(self.columns, [])

    def _scale(self, values: np.ndarray) -> np.ndarray:
        values -= self.low
        with np.errstate(over="ignore"):
            values /= self.span
        return values.clip(-FARTHEST, FARTHEST, out=values)

    def _design(self, unit: np.ndarray, frame: pd.DataFrame, where: dict[Label, int]) -> Design:
        if self.warp is not None:
            for j in np.flatnonzero(self.level_counts == 0).tolist():
                unit[:, j] = self.warp.forward(j, unit[:, j])
        always = [confounder.encode(frame.iloc[:, where[confounder.label]]) for confounder in self.confounders]
        groups = [column.read_groups(frame.iloc[:, where[label]], label) for label, column in self.groups.items()]
        nothing = np.empty((len(frame), 0), dtype=np.int64)
        return Design(unit, np.column_stack([nothing, *always]).astype(np.float64), np.column_stack([nothing, *groups]))
