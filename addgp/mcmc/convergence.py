"""Rank-normalised split R-hat and bulk effective sample size of the kept draws."""

import math

import numpy as np

from addgp._util.lazy import array_stats
from addgp.mcmc.chain import Draw
from addgp.mcmc.gross import usual_spread
from addgp.mcmc.problem import Problem
from addgp.mcmc.tuning import TUNING

FEWEST_DRAWS = 8


def convergence(problem: Problem, chains: list[list[Draw]]) -> dict[str, tuple[float, float]]:
    """R-hat and ESS of σ, K and f. For f they are medians over a spread of training rows.

    Without noise, f at those rows is y, and σ is whatever the kernel leaves over. Neither is then judged.
    """
    sigmas = np.array([[[draw.sigma for draw in chain] for chain in chains]])
    probes = np.array([[draw.probes for draw in chain] for chain in chains]).transpose(2, 0, 1)
    is_noisy = not is_noise_free(problem, sigmas)
    return {
        "sigma": _medians(sigmas * is_noisy),
        "K": _medians(np.array([[[len(draw.states[0].components) for draw in chain] for chain in chains]], float)),
        "f": _medians(probes * is_noisy),
    }


def is_noise_free(problem: Problem, sigmas: np.ndarray) -> bool:
    """Beside the σ that a constant f would need, whatever the units of y and of the weights."""
    is_measured = problem.likelihood.has_sigma and not problem.likelihood.link
    return is_measured and bool(np.quantile(sigmas, 0.95) < TUNING.negligible_noise * usual_spread(problem))


def has_converged(problem: Problem, chains: list[list[Draw]]) -> bool:
    found = convergence(problem, chains)
    return not any(
        r_hat > TUNING.low_enough_r_hat or ess < TUNING.enough_ess for r_hat, ess in (found["sigma"], found["f"])
    )


def r_hats_and_ess(traces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For quantities × chains × draws. A constant has neither, and nor do too few draws."""
    if not len(traces := _usable(traces)):
        return np.empty(0), np.empty(0)
    with np.errstate(divide="ignore", invalid="ignore"):
        return array_stats().rhat(traces), array_stats().ess(traces, method="bulk")


def mean_errors(traces: np.ndarray) -> np.ndarray:
    """The Monte Carlo standard errors of their means."""
    return array_stats().mcse(traces, method="mean") if len(traces := _usable(traces)) else np.empty(0)


def _medians(traces: np.ndarray) -> tuple[float, float]:
    r_hats, sizes = r_hats_and_ess(traces)
    return (float(np.median(r_hats)), float(np.median(sizes))) if len(sizes) else (math.nan, math.nan)


def _usable(traces: np.ndarray) -> np.ndarray:
    if traces.shape[2] < FEWEST_DRAWS:
        return traces[:0]
    if traces.shape[1] == 1:  # R-hat needs two chains, and the halves of one still show drift
        traces = np.concatenate(np.split(traces[:, :, : traces.shape[2] // 2 * 2], 2, axis=2), 1)
    return traces[np.ptp(traces, axis=(1, 2)) > 0]
