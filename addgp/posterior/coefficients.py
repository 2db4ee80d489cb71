"""What a confounder does to f on average over the training rows, whichever terms carry it."""

from collections.abc import Iterator

import numpy as np

from addgp.data.confounders import Confounder
from addgp.data.population import representatives
from addgp.data.rows import subset
from addgp.posterior.fit import Fit

WINDOW = 0.2  # sds on either side of a row: a rough or stepped f has no derivative
BINS, MOST_PARTNERS = 24, 40


def average_slopes(fit: Fit, confounder: Confounder) -> np.ndarray:
    """Draws × its `names`, on the link scale: a number's slope, and each level's difference from the first."""
    encoder, label = fit.encoder, confounder.label
    rows, weights = _rows(fit, confounder)

    def average(values: np.ndarray | float, factors: np.ndarray) -> np.ndarray:
        design = subset(fit.problem.design, rows)
        encoder.put(design, label, np.broadcast_to(values, len(rows)))
        return fit.functions.at(design)[1] @ factors * fit.unit

    if levels := len(confounder.column.levels):
        means = np.column_stack([average(level, weights) for level in range(levels)])
        return means[:, 1:] - means[:, :1]
    every = encoder.floats(fit.problem.design, label)
    seen, own, reach = np.unique(every[~np.isnan(every)]), every[rows], WINDOW * confounder.scales[0]
    own = np.where(np.isnan(own), confounder.centres[0], own)
    low = seen[(seen.searchsorted(own - reach, "right") - 1).clip(0)]
    high = seen[seen.searchsorted(own + reach).clip(max=len(seen) - 1)]
    per_unit = weights / np.where(high > low, high - low, np.inf)
    found = [average(high, per_unit) - average(low, per_unit)]
    if len(confounder.names) > 1:  # a missing value, against the mean
        found.append(average(np.nan, weights) - average(confounder.centres[0], weights))
    return np.column_stack(found)


def _rows(fit: Fit, confounder: Confounder) -> tuple[np.ndarray, np.ndarray]:
    encoder, design = fit.encoder, fit.problem.design
    own = [] if confounder.knots is None else [encoder.floats(design, confounder.label)]
    partners = list(_partners(fit, confounder))
    categories = [design.unit[:, j] for j in partners if encoder.level_counts[j]]
    numbers = [encoder.off_cube(j, design.unit[:, j]) for j in partners if not encoder.level_counts[j]]
    bins = [BINS] * len(own) + [3 if len(numbers) < 8 else 1] * len(numbers)
    return representatives(categories, own + numbers, np.ones(fit.problem.n), bins)


def _partners(fit: Fit, confounder: Confounder) -> Iterator[int]:
    """The predictors that most often share a term with it."""
    for own in fit.encoder.places([confounder.label]):
        terms = (term for state in fit.states for term in state.components + state.joint if own in term.B)
        counts = np.bincount([j for term in terms for j in term.B if j != own], minlength=1)
        yield from (j for j in np.argsort(-counts, kind="stable")[:MOST_PARTNERS].tolist() if counts[j])
