"""Rows that nobody observed: a typical row, and variations on it."""

from collections.abc import Mapping

import numpy as np

from addgp.data import Design
from addgp.data.rows import subset
from addgp.posterior.fit import Fit


def quantiles_of(fit: Fit, j: int, levels: np.ndarray | list[float]) -> np.ndarray:
    """Quantiles of a numeric training column, on the cube."""
    encoder, column = fit.encoder, fit.problem.design.unit[:, j]
    return encoder.warped_column(j, np.quantile(encoder.unwarped_column(j, column[~np.isnan(column)]), levels))


def typical_row(fit: Fit, quantile: float = 0.5) -> Design:
    """Numbers at a quantile, categories at their commonest level, confounders at their mean, and the average group."""
    encoder, design = fit.encoder, fit.problem.design
    unit = [
        np.bincount(design.unit[:, j].astype(int)).argmax() if levels else quantiles_of(fit, j, [quantile])[0]
        for j, levels in enumerate(encoder.level_counts)
    ]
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
