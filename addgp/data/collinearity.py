"""Exposures that the confounders determine. No data can tell their effects from the confounders'."""

from collections.abc import Iterable

import numpy as np
import scipy

from addgp.data.confounders import Confounder
from addgp.data.tables import Label, listing

UNEXPLAINED = 1e-5  # of an exposure's variance: less is rounding
SPARE_ROWS = 10  # beyond the confounders' terms, which fit any column of fewer rows


def refuse_collinear(exposures: Iterable[tuple[Label, np.ndarray]], confounders: dict[Confounder, np.ndarray]) -> None:
    """Each exposure comes as rows × terms, and each confounder with its encoded terms."""
    if not confounders:
        return
    spans = {confounder.label: confounder.span(terms) for confounder, terms in confounders.items()}
    whole = np.hstack(list(spans.values()))
    complete = _basis(whole)
    for label, values in exposures:
        rows = ~np.isnan(values[:, 0])
        if _determines(complete if rows.all() else _basis(whole[rows]), values[rows]):
            alone = [name for name, span in spans.items() if _determines(_basis(span[rows]), values[rows])]
            raise ValueError(
                f"Column {label!r} is collinear with the confounders: it follows from {listing(alone or list(spans))}, "
                "so its effect cannot be told from theirs. Drop it, or take a confounder out of always=."
            )


def _basis(columns: np.ndarray) -> np.ndarray:
    return scipy.linalg.orth(columns - columns.mean(0), rcond=1e-9)


def _determines(basis: np.ndarray, values: np.ndarray) -> bool:
    centred = values - values.mean(0)
    total = np.square(centred).sum()
    unexplained = total - np.square(basis.T @ centred).sum()
    return len(basis) > basis.shape[1] + SPARE_ROWS and np.ptp(values) > 0 and unexplained < UNEXPLAINED * total
