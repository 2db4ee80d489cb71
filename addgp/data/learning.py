"""What a training table shows about its columns: their roles, types and ranges, and which to leave out."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from addgp.data import identifiers
from addgp.data.bounds import known_ranges
from addgp.data.codes import may_hold_codes, missing_codes
from addgp.data.columns import NUMBER, Column, identifies_rows
from addgp.data.confounders import Confounder
from addgp.data.floats import as_slice, blocks, censored_cells, plain_numbers, positions_of, read_floats
from addgp.data.joint_limits import JointLaw
from addgp.data.limits import stated_limits
from addgp.data.tables import Label, labels_of, listing, plain, suggestion
from addgp.data.wild import wild_cells


@dataclass(frozen=True, kw_only=True)
class TableSettings:
    """The keywords of `AddGP` that concern the table. By default none of them does anything."""

    bounds: Any = None
    warp: bool | str = False
    always: Any = ()
    smooth_confounders: bool = False
    linear_only: Any = ()
    limits: Any = None
    groups: Any = ()
    main_only: Any = ()
    find_wild_cells: bool = False
    as_is: Any = True


class Survey:
    """One look at a training table. `counters` are the columns that number its rows, if that is known already."""

    def __init__(self, frame: pd.DataFrame, settings: TableSettings, counters: list[Label] | None = None) -> None:
        if 0 in frame.shape:
            raise ValueError(f"X is empty: it has {len(frame)} rows and {frame.shape[1]} columns. Pass some of each.")
        self.frame, self.settings, self.counters, self.columns = frame, settings, counters, labels_of(frame)
        self.where = positions_of(self.columns, self.columns)
        named = {name: getattr(settings, name) for name in ("always", "groups", "main_only", "linear_only")}
        self.roles = _roles(self.where, **named)
        self.cleans = settings.as_is is not True
        self.as_is = _roles(self.where, as_is=None if isinstance(settings.as_is, bool) else settings.as_is)["as_is"]
        self.limits = stated_limits(settings.limits, self.columns)

    def learn(self) -> tuple[dict[str, Any], np.ndarray, np.ndarray]:
        """The fields of an `Encoder`, and the predictors' values in their own units."""
        confounders = {label: self._confounder(label) for label in self.roles["always"] | self.roles["linear_only"]}
        apart = self.roles["linear_only"] | self.roles["main_only"]
        modifiers = {
            label: confounder.column
            for label, confounder in confounders.items()
            if confounder and self.settings.smooth_confounders and label not in apart
        }
        groups = {label: Column.category(self[label], label, self._cleans(label)) for label in self.roles["groups"]}
        labels = [c for c in self.columns if c in modifiers or not (c in confounders or c in groups)]
        own = np.array([label not in modifiers for label in labels], dtype=bool)

        types = self._types(labels, modifiers)
        counts = np.array([len(types.get(label, NUMBER).levels) for label in labels], dtype=np.int64)
        known = np.full((len(labels), 2), np.nan)
        known[own] = known_ranges(self.settings.bounds, self.columns, [c for c in labels if c not in modifiers], types)
        # A column with bounds was looked at by its owner, and so was one that is wanted as it is.
        for label in (labels[j] for j in np.flatnonzero(~np.isnan(known[:, 0])) if labels[j] in types):
            if types[label].codes:
                types[label] = Column.fit(self[label], label, self.limits.get(label))
        types = {label: column for label, column in types.items() if column != NUMBER}
        values = read_floats(self.frame, self._sources(labels), labels, types)
        unchecked = (counts == 0) & np.isnan(known[:, 0]) & own & [label not in self.as_is for label in labels]
        counters = dict.fromkeys(self._counters(values, labels, types, unchecked), identifiers.REASON)
        unchecked[list(counters)] = False
        types |= self._blank_codes(values, labels, types, unchecked & self.cleans)
        wild = self._wild_cells(values, labels, unchecked & self.settings.find_wild_cells)
        varying = (counts == 0) & ~np.isin(np.arange(len(labels)), list(counters))
        joint_law = self._fill_censored(values, labels, types, modifiers, varying)
        low, span, reasons = _ranges(values, labels, counts, known)
        reasons = dict(sorted((reasons | counters).items()))

        left_out = {labels[j]: reason for j, reason in reasons.items() if own[j]}
        left_out |= {label: "it is constant" for label, confounder in confounders.items() if confounder is None}
        kept = np.flatnonzero([j not in reasons for j in range(len(labels))])
        dropped = {labels[j] for j in reasons}
        types = {label: column for label, column in types.items() if label not in dropped}
        read_as = types | groups | {label: c.column for label, c in confounders.items() if c}
        changes = {labels[j]: identifiers.identifier_note(labels[j]) for j in counters}
        changes |= {label: note for label, column in read_as.items() if (note := column.note(self[label], label))}
        for note in (notes := _first_few(changes)):
            warnings.warn(note, stacklevel=3)
        if not own[kept].any():
            why = "; ".join(f"{label!r} is left out because {reason}" for label, reason in list(left_out.items())[:3])
            raise ValueError(
                f"X has no usable predictor in its {len(self.frame)} sample(s): "
                f"{why or 'all are in always=, linear_only= or groups='}. Pass at least one column that varies."
            )
        learned = {
            "columns": self.columns,
            "predictors": [labels[j] for j in kept],
            "left_out": left_out,
            "constants": {c: plain(self[c].iloc[0]) for c, reason in left_out.items() if reason == "it is constant"},
            "types": types,
            "low": low[kept],
            "span": span[kept],
            "level_counts": counts[kept],
            "main_only": np.array([labels[j] in self.roles["main_only"] for j in kept]),
            "confounders": list(filter(None, confounders.values())),
            "groups": groups,
            "wild_cells": wild,
            "joint_law": joint_law and replace(joint_law, columns=kept.searchsorted(joint_law.columns)),
            "notes": notes,
        }
        return learned, _keep_columns(values, kept), ~np.isnan(known[kept, 0])

    def __getitem__(self, label: Label) -> pd.Series:
        return self.frame.iloc[:, self.where[label]]

    def _cleans(self, label: Label) -> bool:
        return self.cleans and label not in self.as_is

    def _confounder(self, label: Label) -> Confounder | None:
        curved = self.settings.smooth_confounders and label not in self.roles["linear_only"]
        is_exposure = label not in self.roles["always"]
        return Confounder.fit(self[label], label, self.limits.get(label), curved, is_exposure, self._cleans(label))

    def _sources(self, labels: list[Label]) -> np.ndarray:
        return np.array([self.where[label] for label in labels], dtype=np.intp)

    def _types(self, labels: list[Label], modifiers: dict[Label, Column]) -> dict[Label, Column]:
        """Of the columns that may not be plain numbers."""
        types = {}
        for label, is_plain in zip(labels, plain_numbers(self.frame)[self._sources(labels)], strict=True):
            if label in modifiers:
                types[label] = modifiers[label]
            elif not is_plain or label in self.limits:
                types[label] = Column.fit(self[label], label, self.limits.get(label), self._cleans(label))
        return types

    def _counters(
        self, values: np.ndarray, labels: list[Label], types: dict[Label, Column], among: np.ndarray
    ) -> Iterator[int]:
        for j in np.flatnonzero(among & self.cleans).tolist():
            if labels[j] in self.roles["main_only"] or types.get(labels[j], NUMBER).kind != "number":
                continue
            label, known = labels[j], self.counters
            if identifiers.numbers_rows(label, values[:, j]) if known is None else label in known:
                yield j

    def _blank_codes(
        self, values: np.ndarray, labels: list[Label], types: dict[Label, Column], among: np.ndarray
    ) -> dict[Label, Column]:
        """What `Column.fit` does, for the plain numbers, of which there may be too many to take one by one."""
        coded = {}
        for j in np.flatnonzero(among & may_hold_codes(values)).tolist():
            if labels[j] not in types and (codes := missing_codes(values[:, j])):
                values[np.isin(values[:, j], codes), j] = np.nan
                coded[labels[j]] = Column(codes=codes)
        return coded

    def _wild_cells(
        self, values: np.ndarray, labels: list[Label], among: np.ndarray
    ) -> list[tuple[Label, Label, float]]:
        wild = []
        for block in blocks(np.flatnonzero(among), len(values)):
            for i, k in np.argwhere(wild_cells(values[:, as_slice(block)])).tolist():
                wild.append((plain(self.frame.index[i]), labels[block[k]], float(values[i, block[k]])))
                if not self.settings.warp:  # ranks would tame it
                    values[i, block[k]] = np.nan
        return wild

    def _fill_censored(
        self,
        values: np.ndarray,
        labels: list[Label],
        types: dict[Label, Column],
        modifiers: dict[Label, Column],
        among: np.ndarray,
    ) -> JointLaw | None:
        if not (cells := censored_cells(self.frame, self.where, labels, types, modifiers)):
            return None
        varying = np.flatnonzero(among & ~_is_flat(np.fmin.reduce(values), np.fmax.reduce(values)))
        if law := JointLaw.fit(values, varying, cells):
            law.fill(values, cells)
        return law


def _first_few(notes: dict[Label, str], most: int = 5) -> list[str]:
    rest = list(notes)[most:]
    return list(notes.values())[:most] + [f"These columns were cleaned too: {listing(rest, 20)}."] * bool(rest)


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


def _keep_columns(values: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """`values[:, kept]`, in place."""
    if len(kept) < values.shape[1]:
        for block in blocks(np.arange(len(kept)), len(values)):
            values[:, as_slice(block)] = values[:, kept[block]]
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
                stacklevel=4,
            )
    slack = 1e-6 * (known[:, 1] - known[:, 0])
    if outside := [labels[j] for j in np.flatnonzero((low < known[:, 0] - slack) | (high > known[:, 1] + slack))]:
        warnings.warn(f"Training values lie outside bounds in column {listing(outside)}. Widen bounds.", stacklevel=4)
    span = np.where(flat, np.maximum(np.abs(low), 1), high - low)
    low = np.where(flat, low - span / 2, low)
    low, span = np.where(bounded, known[:, 0], low), np.where(bounded, known[:, 1] - known[:, 0], span)
    return np.where(level_counts > 0, 0.0, low), np.where(level_counts > 0, 1.0, span), dict(sorted(reasons.items()))
