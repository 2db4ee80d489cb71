"""Rank-normalised split R-hat and bulk effective sample size of the kept draws."""

import math

import numpy as np
from arviz_stats.base import array_stats

from addgp.mcmc.chain import Draw
from addgp.mcmc.tuning import TUNING

FEWEST_DRAWS = 8


def convergence(chains: list[list[Draw]]) -> dict[str, tuple[float, float]]:
    """R-hat and ESS of σ, K and f. For f they are medians over a spread of training rows."""
    return {
        "sigma": _r_hat_and_ess(np.array([[[draw.sigma for draw in chain] for chain in chains]])),
        "K": _r_hat_and_ess(
            np.array([[[len(draw.states[0].components) for draw in chain] for chain in chains]], float)
        ),
        "f": _r_hat_and_ess(np.array([[draw.probes for draw in chain] for chain in chains]).transpose(2, 0, 1)),
    }


def has_converged(chains: list[list[Draw]]) -> bool:
    found = convergence(chains)
    return not any(
        r_hat > TUNING.low_enough_r_hat or ess < TUNING.enough_ess for r_hat, ess in (found["sigma"], found["f"])
    )


def _r_hat_and_ess(traces: np.ndarray) -> tuple[float, float]:
    """Medians over quantities × chains × draws. Undefined for a constant, or with too few draws."""
    traces = traces[np.ptp(traces, axis=(1, 2)) > 0]
    if not len(traces) or traces.shape[2] < FEWEST_DRAWS:
        return math.nan, math.nan
    if traces.shape[1] == 1:  # R-hat needs two chains, and the halves of one still show drift
        traces = traces[:, :, : traces.shape[2] // 2 * 2].reshape(len(traces), 2, -1)
    with np.errstate(divide="ignore", invalid="ignore"):
        return float(np.median(array_stats.rhat(traces))), float(np.median(array_stats.ess(traces, method="bulk")))
