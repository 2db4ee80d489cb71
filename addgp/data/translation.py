"""Rows of one imputed table as the fit to another encodes them. Each fit has its own ranges, warps and level codes."""

import numpy as np

from addgp.data.encoder import Design, Encoder
from addgp.data.rows import subset
from addgp.data.tables import Label, listing


def check_same_columns(first: Encoder, other: Encoder, number: int) -> None:
    """`number` counts the other table, from 1."""

    def refuse(what: str) -> ValueError:
        return ValueError(f"Tables 1 and {number} differ: {what}. Pool fits to imputed copies of one table.")

    if odd := [
        label for label in first.columns + other.columns if (label in first.columns) != (label in other.columns)
    ]:
        raise refuse(f"only one of them has the column{'s' * (len(odd) > 1)} {listing(odd)}")
    for ours, theirs in zip(first.columns, other.columns, strict=True):
        if ours != theirs:
            raise refuse(f"one has the column {ours!r} where the other has {theirs!r}")
    for label in first.left_out.keys() ^ other.left_out.keys():
        raise refuse(f"one leaves out {label!r}, because {(first.left_out | other.left_out)[label]}")
    for label in first.needed:
        ours, theirs = first.column(label), other.column(label)
        if ours.kind != theirs.kind:
            raise refuse(f"{label!r} is a {ours.kind} in one and a {theirs.kind} in the other")
        if odd := sorted(set(ours.levels) ^ set(theirs.levels), key=str):
            raise refuse(f"in {label!r}, only one of them has the level {listing(odd)}")
    for a, b in zip(first.confounders, other.confounders, strict=True):
        if len(a.names) != len(b.names):
            raise refuse(f"{a.label!r} has missing values in only one of them")


def translated(design: Design, source: Encoder, target: Encoder) -> Design:
    if source is target:
        return design
    result = subset(design, np.arange(len(design.unit)))
    for label in source.needed:
        target.put(result, label, _recoded(source.floats(design, label), label, source, target))
    return result


def translated_axis(j: int, values: np.ndarray, source: Encoder, target: Encoder) -> np.ndarray:
    """For one predictor's values on the cube."""
    return target.on_cube(j, _recoded(source.off_cube(j, values), source.predictors[j], source, target))


def _recoded(floats: np.ndarray, label: Label, source: Encoder, target: Encoder) -> np.ndarray:
    """Codes that are no level's, such as those of new groups, stay as they are."""
    ours, theirs = source.column(label).levels, target.column(label).levels
    if ours == theirs:
        return floats
    known, codes = (floats >= 0) & (floats < len(ours)), np.array([theirs.index(level) for level in ours])
    return np.where(known, codes[np.where(known, floats, 0).astype(int)], floats)
