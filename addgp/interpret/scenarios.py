"""Rows that nobody observed: a typical row, and variations on it."""

from collections.abc import Mapping

import numpy as np

from addgp.inputs import Design
from addgp.interpret.marginals import warped
from addgp.posterior.record import Record
from addgp.rows import subset
from addgp.state import FIRST_GROUP


def quantiles_of(record: Record, j: int, levels: np.ndarray | list[float]) -> np.ndarray:
    """Quantiles of a numeric training column, on the cube."""
    encoder, column = record.problem.space.encoder, record.problem.design.unit[:, j]
    return warped(encoder, j, np.quantile(encoder.unwarped_column(j, column[~np.isnan(column)]), levels))


def typical_row(record: Record, quantile: float = 0.5) -> Design:
    """Numbers at a quantile, categories at their commonest level, confounders at their mean, and the average group."""
    encoder, design = record.problem.space.encoder, record.problem.design
    unit = [
        np.bincount(design.unit[:, j].astype(int)).argmax() if levels else quantiles_of(record, j, [quantile])[0]
        for j, levels in enumerate(encoder.level_counts)
    ]
    # The code after the last group's matches no intercept, and is not that of a new group. `etas` knows it.
    groups = np.array([encoder.group_sizes], dtype=np.int64)
    return Design(np.array([unit], dtype=float), np.zeros((1, design.always.shape[1])), groups)


def varied(row: Design, count: int, values: Mapping[int, np.ndarray]) -> Design:
    """`count` copies of a row, in which some predictors take other values."""
    design = subset(row, np.zeros(count, dtype=int))
    for j, column in values.items():
        design.unit[:, j] = column
    return design


def stacked(designs: list[Design]) -> Design:
    return Design(*(np.concatenate([getattr(d, part) for d in designs]) for part in ("unit", "always", "groups")))


def etas(record: Record, design: Design) -> tuple[np.ndarray, np.ndarray]:
    """Each draw's conditional mean of η at offset 0, and its drawn η, on the model's scale: both draws × rows."""
    chunks = [record.functions.means_and_draws(chunk) for _, chunk in record.functions.chunks(design)]
    means, draws = (np.hstack(part) + record.baseline for part in zip(*chunks, strict=True))
    for g, size in enumerate(record.problem.space.encoder.group_sizes):
        for values, intercepts in zip((means, draws), record.functions.linear[FIRST_GROUP + g], strict=True):
            values[:, design.groups[:, g] == size] += intercepts.numpy().mean(1, keepdims=True)
    return means, draws
