"""Rows that nobody observed: a typical row, variations on it, and what the model lets them show."""

from collections.abc import Mapping
from itertools import product

import numpy as np

from addgp.data import Design, Encoder
from addgp.data.rows import subset
from addgp.data.tables import Label
from addgp.posterior.fit import Fit


def quantiles_of(encoder: Encoder, rows: Design, label: Label, levels: np.ndarray | list[float]) -> np.ndarray:
    """Of a numeric column, in its own units."""
    values = encoder.floats(rows, label)
    return np.quantile(values[~np.isnan(values)], levels)


def spread_quantiles(encoder: Encoder, rows: Design, label: Label, levels: list[float], alone: bool) -> np.ndarray:
    """The quantiles between which a contrast moves a column, from the first to each other.

    Where they and the quartiles tie, the tied value stands for the median, and the values above it for the upper half
    and those below for the lower. So the third quartile of a column of mostly zeros is the median of the rest.
    A column that moves `alone` gets such a step at any tie.
    """
    values, at = encoder.floats(rows, label), np.array(levels)
    values = values[~np.isnan(values)]
    found, (first, third) = np.quantile(values, at), np.quantile(values, [0.25, 0.75])
    if not ((found == found[0]) & (at != at[0])).any() or not (alone or first == third):
        return found
    tie = first if first == third else found[0]
    below, above = (side if len(side) else np.array([tie]) for side in (values[values < tie], values[values > tie]))
    if first == third:
        lower, upper = np.quantile(below, (2 * at).clip(max=1)), np.quantile(above, (2 * at - 1).clip(0))
        found = np.select([at < 0.5, at > 0.5], [lower, upper], tie)
    if alone and found[0] == found[1]:
        step = [tie, np.median(above)] if above[0] > tie else [np.median(below), tie]
        return np.array(step if at[0] < at[1] else step[::-1])
    return found


def typical_row(encoder: Encoder, rows: Design, quantile: float = 0.5) -> Design:
    """Exposures at a quantile, categories at their commonest level, confounders at their mean, and an average group."""
    row, exposures = subset(rows, np.zeros(1, dtype=int)), set(encoder.exposures)
    row.groups[0] = encoder.group_sizes
    for label in (label for label in encoder.needed if label not in encoder.groups):
        if label in exposures:
            value = quantiles_of(encoder, rows, label, [quantile])[0]
        elif encoder.column(label).levels:
            value = np.bincount(encoder.floats(rows, label).astype(int)).argmax()
        else:
            value = np.nanmean(encoder.floats(rows, label))
        encoder.put(row, label, np.array([value], dtype=float))
    return row


def varied(encoder: Encoder, row: Design, count: int, values: Mapping[int, np.ndarray]) -> Design:
    """`count` copies of a row, in which some predictors take other values on the cube."""
    design = subset(row, np.zeros(count, dtype=int))
    for j, column in values.items():
        encoder.put(design, encoder.predictors[j], encoder.off_cube(j, column))
    return design


def stacked(designs: list[Design]) -> Design:
    return Design(*(np.concatenate([getattr(d, part) for d in designs]) for part in ("unit", "always", "groups")))


def may_interact(fit: Fit, some: list[Label], others: list[Label]) -> bool:
    """Whether the prior has any term that holds one column of each list."""
    prior, left, right = fit.prior, fit.encoder.places(some), fit.encoder.places(others)
    if prior.components.structure is None and any(
        i != j and prior.components.allows((i, j)) for i, j in product(left, right)
    ):
        return True
    sets = [*(prior.components.structure or ()), *(kind.B for kind in prior.joint)]
    sets += [B for kind in prior.linear for B in kind.sets(fit.domain) if len(B) > 1]
    return any(i != j for B in sets for i, j in product(set(B).intersection(left), set(B).intersection(right)))


def cannot_interact(some: list[Label], others: str) -> ValueError:
    return ValueError(
        f"The model does not let the effect of {', '.join(map(repr, some[:3]))} depend on {others}, so it cannot say "
        "whether it does. Refit so that they may interact: neither in main_only, linear_only or groups, D0 above 1, "
        "and any structure joining them."
    )
