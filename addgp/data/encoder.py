"""Predictors between a user's table and the unit cube."""

import warnings
from collections import Counter
from collections.abc import Container, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from addgp.data.bounds import known_ranges
from addgp.data.collinearity import refuse_collinear
from addgp.data.columns import NUMBER, Column, censored_numbers, identifies_rows, is_plain_number, refuse_infinite
from addgp.data.confounders import Confounder
from addgp.data.joint_limits import Cells, JointLaw
from addgp.data.limits import stated_limits
from addgp.data.tables import Label, as_frame, labels_of, listing, plain, suggestion
from addgp.data.warp import Warp
from addgp.data.wild import wild_cells

SOURCE = "addgp.source"  # the key in a frame's `attrs` under which the command line says how it read the file
TABLE_SETTINGS = (
    "bounds",
    "warp",
    "always",
    "smooth_confounders",
    "linear_only",
    "limits",
    "groups",
    "main_only",
    "find_wild_cells",
)
FARTHEST = 1e6  # in ranges; a value beyond it is as far from the data as one can be, and its square would overflow
_CELLS_PER_BLOCK = 2**22  # columns are converted a block at a time, so that the result is the only full copy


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

    @classmethod
    def fit(
        cls,
        X: Any,
        *,
        bounds: Any = None,
        warp: bool = False,
        always: Any = (),
        smooth_confounders: bool = False,
        linear_only: Any = (),
        limits: Any = None,
        groups: Any = (),
        main_only: Any = (),
        find_wild_cells: bool = False,
    ) -> tuple["Encoder", Design]:
        """Learn the columns of a training table, and encode it."""
        frame, named = as_frame(X)
        if 0 in frame.shape:
            raise ValueError(f"X is empty: it has {len(frame)} rows and {frame.shape[1]} columns. Pass some of each.")
        columns = labels_of(frame)
        where = _positions(columns, columns)
        roles = _roles(where, always=always, groups=groups, main_only=main_only, linear_only=linear_only)
        stated, straight = stated_limits(limits, columns), roles["linear_only"]
        fitted = {
            label: Confounder.fit(
                frame.iloc[:, where[label]],
                label,
                stated.get(label),
                curved=smooth_confounders and label not in straight,
                is_exposure=label not in roles["always"],
            )
            for label in roles["always"] | straight
        }
        modifiers = {
            label: confounder.column
            for label, confounder in fitted.items()
            if confounder and smooth_confounders and label not in straight and label not in roles["main_only"]
        }
        apart = {*fitted, *roles["groups"]}
        candidates = [label for label in columns if label not in apart or label in modifiers]
        sources = np.array([where[label] for label in candidates], dtype=np.intp)
        own = np.array([label not in modifiers for label in candidates], dtype=bool)

        unplain = ~_plain_numbers(frame)[sources] | np.array([label in stated for label in candidates], dtype=bool)
        types = {
            label: column
            for j, label in ((j, candidates[j]) for j in np.flatnonzero(unplain))
            if (column := modifiers.get(label) or Column.fit(frame.iloc[:, sources[j]], label, stated.get(label)))
            != NUMBER
        }
        values = _read(frame, sources, candidates, types)
        counts = np.array([len(types.get(label, NUMBER).levels) for label in candidates], dtype=np.int64)
        known, wild = np.full((len(candidates), 2), np.nan), []
        known[own] = known_ranges(bounds, columns, [label for label in candidates if label not in modifiers], types)
        suspects = np.flatnonzero((counts == 0) & np.isnan(known[:, 0]) & own & find_wild_cells)
        for block in _blocks(suspects, len(frame)):
            for i, k in np.argwhere(wild_cells(values[:, _as_slice(block)])).tolist():
                wild.append((plain(frame.index[i]), candidates[block[k]], float(values[i, block[k]])))
                if not warp:  # ranks would tame it
                    values[i, block[k]] = np.nan
        cells = _censored_cells(frame, where, candidates, types, modifiers)
        varying = (
            np.flatnonzero((counts == 0) & (~_is_flat(np.fmin.reduce(values), np.fmax.reduce(values))))
            if cells
            else sources
        )
        if joint_law := JointLaw.fit(values, varying, cells):
            joint_law.fill(values, cells)
        low, span, reasons = _ranges(values, candidates, counts, known)

        left_out = {candidates[j]: reason for j, reason in reasons.items() if own[j]}
        left_out |= {label: "it is constant" for label, confounder in fitted.items() if confounder is None}
        kept = np.flatnonzero([j not in reasons for j in range(len(candidates))])
        if not own[kept].any():
            why = "; ".join(f"{label!r} is left out because {reason}" for label, reason in list(left_out.items())[:3])
            raise ValueError(
                f"X has no usable predictor in its {len(frame)} sample(s): "
                f"{why or 'all are in always=, linear_only= or groups='}. Pass at least one column that varies."
            )
        labels = [candidates[j] for j in kept]
        encoder = cls(
            columns=columns,
            named=named,
            predictors=labels,
            left_out=left_out,
            types={label: column for label, column in types.items() if label in labels},
            low=low[kept],
            span=span[kept],
            level_counts=counts[kept],
            main_only=np.array([label in roles["main_only"] for label in labels]),
            warp=None,
            confounders=[confounder for confounder in fitted.values() if confounder is not None],
            groups={label: Column.category(frame.iloc[:, where[label]], label) for label in roles["groups"]},
            source=dict(frame.attrs.get(SOURCE, {})),
            wild_cells=wild,
            joint_law=joint_law and replace(joint_law, columns=kept.searchsorted(joint_law.columns)),
        )
        unit = encoder._scale(_keep_columns(values, kept))
        if warp:
            encoder = replace(encoder, warp=Warp.fit(unit))
        design = encoder._design(unit, frame, where)
        if smooth_confounders:
            adjusted = {c: design.always[:, span] for c, span in encoder._spans.values() if not c.is_exposure}
            refuse_collinear(encoder._exposure_terms(design), adjusted)
        return encoder, design

    def transform(self, X: Any) -> Design:
        """Encode new rows. A frame is matched by name, an array by position."""
        frame, where = self.match(X)
        sources = np.array([where[label] for label in self.predictors], dtype=np.intp)
        values = _read(frame, sources, self.predictors, self.types, np.column_stack([self.low, self.low + self.span]))
        if self.joint_law and (cells := _censored_cells(frame, where, self.predictors, self.types, self._spans)):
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
        where = _positions(self.columns, [])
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

    def read(self, label: Label, values: pd.Series) -> np.ndarray:
        """A user's values of one column as floats: numbers in their own units, dates in days, and levels as codes."""
        if label in self.groups:
            return self.groups[label].read_groups(values, label).astype(np.float64)
        if label in self._spans:
            ends = self._spans[label][0].ends
        else:
            ends = self.low[j := self.position(label)], self.low[j] + self.span[j]
        floats = self.column(label).read(values, label, ends)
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
    def always_scales(self) -> np.ndarray:
        """A coefficient over its scale is per unit of the user's column (per day for dates)."""
        return np.concatenate([np.empty(0), *(confounder.scales for confounder in self.confounders)])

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
        return _positions(self.predictors, [])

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
            where = _positions(labels, needed)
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
        return frame, _positions(self.columns, [])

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


def _positions(labels: list[Label], must_be_unique: list[Label]) -> dict[Label, int]:
    where = {label: j for j, label in enumerate(labels)}
    if len(where) < len(labels):
        counts = Counter(labels)
        if repeated := [label for label in dict.fromkeys(must_be_unique) if counts[label] > 1]:
            raise ValueError(f"X has more than one column named {listing(repeated)}. Give each column its own name.")
    return where


def _roles(where: dict[Label, int], **settings: Any) -> dict[str, dict[Label, None]]:
    """The labels that each setting names, in order."""
    roles: dict[str, dict[Label, None]] = {}
    for name, given in settings.items():
        single = isinstance(given, str) or not np.iterable(given) or (type(given) is tuple and plain(given) in where)
        labels = dict.fromkeys(plain(label) for label in ([] if given is None else [given] if single else given))
        for label in labels:
            if label not in where:
                raise ValueError(f"{name} names {label!r}, which is not a column of X. {suggestion(label, where)}")
            for other in (other for other in roles if label in roles[other] and "groups" in (name, other)):
                raise ValueError(f"Column {label!r} is in both {other} and {name}. Keep it in one of them.")
        roles[name] = labels
    return roles


def _plain_numbers(frame: pd.DataFrame) -> np.ndarray:
    return np.array([is_plain_number(dtype) for dtype in frame.dtypes.tolist()], dtype=bool)


def _read(
    frame: pd.DataFrame,
    sources: np.ndarray,
    labels: list[Label],
    types: dict[Label, Column],
    ends: np.ndarray | None = None,
) -> np.ndarray:
    """The columns at `sources` as a fresh array of floats. `ends` are those of the training values."""
    ends = np.full((len(labels), 2), np.nan) if ends is None else ends
    values = np.empty((len(frame), len(sources)), order="F")
    direct = _plain_numbers(frame)[sources] & np.array([label not in types for label in labels], dtype=bool)
    for block in _blocks(np.flatnonzero(direct), len(frame)):
        values[:, _as_slice(block)] = frame.iloc[:, _as_slice(sources[block])].to_numpy(np.float64, na_value=np.nan)
    for j in np.flatnonzero(~direct):
        values[:, j] = types.get(labels[j], NUMBER).read(frame.iloc[:, sources[j]], labels[j], tuple(ends[j]))
    for j in np.flatnonzero(np.isinf(values).any(axis=0)):
        refuse_infinite(values[:, j], frame.index, f"Column {labels[j]!r}")
    return values


def _censored_cells(
    frame: pd.DataFrame,
    where: dict[Label, int],
    labels: list[Label],
    types: dict[Label, Column],
    apart: Container[Label],
) -> Cells:
    """Not those of confounders, which are `apart`: their two copies must agree."""
    cells = {}
    for label, column in types.items():
        if column.censoring and column.censoring.sd > 0 and label not in apart:
            limits, sides = censored_numbers(frame.iloc[:, where[label]], f"Column {label!r}")
            if sides.any():
                cells[labels.index(label)] = column.censoring, limits, sides
    return cells


def _blocks(positions: np.ndarray, rows: int) -> list[np.ndarray]:
    width = max(1, _CELLS_PER_BLOCK // max(rows, 1))
    return [positions[start : start + width] for start in range(0, len(positions), width)]


def _as_slice(positions: np.ndarray) -> slice | np.ndarray:
    """A slice where one will do, since it selects columns without copying them."""
    return slice(positions[0], positions[-1] + 1) if (np.diff(positions) == 1).all() else positions


def _keep_columns(values: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """`values[:, kept]`, in place."""
    if len(kept) < values.shape[1]:
        for block in _blocks(np.arange(len(kept)), len(values)):
            values[:, _as_slice(block)] = values[:, kept[block]]
    return values[:, : len(kept)]


def _is_flat(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Equal but for rounding, or empty."""
    return ~(high - low > 2 * np.spacing(np.abs(low)))


def _ranges(
    values: np.ndarray, labels: list[Label], level_counts: np.ndarray, known: np.ndarray
) -> tuple[np.ndarray, np.ndarray, dict[int, str]]:
    """Each column's low end and span, and the reason for leaving it out if there is one."""
    low, high = np.fmin.reduce(values, axis=0), np.fmax.reduce(values, axis=0)
    bounded = ~np.isnan(known[:, 0])
    flat = _is_flat(low, high)
    has_missing = np.isnan(values.min(axis=0))  # which rows lack a value may matter, even if the rest are equal
    reasons = dict.fromkeys(np.flatnonzero(flat & ~bounded & ~has_missing).tolist(), "it is constant")
    reasons |= dict.fromkeys(np.flatnonzero(np.isnan(low)).tolist(), "it is empty")
    for j in np.flatnonzero(level_counts > 1).tolist():
        if identifies_rows(values[:, j]):
            reasons[j] = "it identifies rows"
            warnings.warn(
                f"Column {labels[j]!r} is left out because it identifies rows: {level_counts[j]:,} different values in "
                f"{len(values):,} rows. If they are dates or numbers, convert them; if they are subjects, use groups=.",
                stacklevel=3,
            )
    slack = 1e-6 * (known[:, 1] - known[:, 0])
    if outside := [labels[j] for j in np.flatnonzero((low < known[:, 0] - slack) | (high > known[:, 1] + slack))]:
        warnings.warn(f"Training values lie outside bounds in column {listing(outside)}. Widen bounds.", stacklevel=3)
    span = np.where(flat, np.maximum(np.abs(low), 1), high - low)
    low = np.where(flat, low - span / 2, low)
    low, span = np.where(bounded, known[:, 0], low), np.where(bounded, known[:, 1] - known[:, 0], span)
    return np.where(level_counts > 0, 0.0, low), np.where(level_counts > 0, 1.0, span), dict(sorted(reasons.items()))
