"""Whether the chains agree, and what a budget cut short."""

import math
import warnings

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats

from addgp.engines import SectionBasis
from addgp.mcmc.scouting import pair_screen_width
from addgp.posterior.record import Record

LARGEST_R_HAT = 1.1
FEWEST_DRAWS = 8


class ConvergenceWarning(UserWarning):
    """The chains disagree about σ or f."""


def convergence(record: Record) -> pd.DataFrame:
    """Rank-normalised split R-hat and bulk ESS. For f they are medians over a spread of training rows."""
    traces = {"sigma": record.sigmas} if record.problem.likelihood.has_sigma else {}
    traces["K"] = np.array([len(draw.state.components) for draw in record.draws], dtype=float)
    traces["f"] = np.array([draw.probes for draw in record.draws]).T
    table = {
        name: _r_hat_and_ess(trace.reshape(-1, len(record.run.draws), record.run.kept))
        for name, trace in traces.items()
    }
    return pd.DataFrame.from_dict(table, orient="index", columns=["r_hat", "ess"])


def _r_hat_and_ess(traces: np.ndarray) -> tuple[float, float]:
    """Medians over quantities × chains × draws. Undefined for a constant, or with too few draws."""
    traces = traces[np.ptp(traces, axis=(1, 2)) > 0]
    if not len(traces) or traces.shape[2] < FEWEST_DRAWS:
        return math.nan, math.nan
    if traces.shape[1] == 1:  # R-hat needs two chains, and the halves of one still show drift
        traces = traces[:, :, : traces.shape[2] // 2 * 2].reshape(len(traces), 2, -1)
    with np.errstate(divide="ignore", invalid="ignore"):
        return float(np.median(array_stats.rhat(traces))), float(np.median(array_stats.ess(traces, method="bulk")))


def warn_of_disagreement(table: pd.DataFrame, draws: int, warmup: int) -> None:
    r_hats = table["r_hat"].drop("K")
    high = r_hats[r_hats > LARGEST_R_HAT]
    if len(high):
        warnings.warn(
            f"The chains disagree on {' and '.join(f'{name} (R-hat {value:.2f})' for name, value in high.items())}. "
            "Predictions average over them, but probabilities and intervals are rough. Run longer, for example with "
            f"warmup={4 * max(warmup, 25)} and draws={4 * draws}.",
            ConvergenceWarning,
            stacklevel=4,
        )


def notes(record: Record) -> list[str]:
    """What a reader must know about how this posterior was computed."""
    problem, run, settings = record.problem, record.run, record.settings
    found = []
    if not run.complete:
        found.append(f"Incomplete: sampling was interrupted after {run.kept} of {run.wanted_draws} draws per chain.")
    width = pair_screen_width(len(range(problem.n)[problem.screened_rows]), problem.prior.p)
    if width < problem.prior.p and settings.D0 > 1 and settings.structure is None:
        found.append(
            f"Each search for pairs covered {width:,} of {problem.prior.p:,} predictors, so an interaction whose "
            "predictors have no main effect may have been missed."
        )
    bases = (part.basis for draw in record.draws for part in draw.function.parts)
    centres = next((b.centres for b in bases if isinstance(b, SectionBasis) and b.centres is not None), None)
    if centres is not None:
        found.append(
            f"Some components were too rough for an exact basis and use {len(centres):,} inducing rows. "
            "Finer detail counts as uncertainty in f."
        )
    if settings.linear and not problem.prior.has_slopes:
        found.append("The linear term was left out, because the table has both too many rows and too many columns.")
    if settings.structure is None and any(len(draw.state.components) == settings.K0 for draw in record.draws):
        found.append(f"K reached its limit, K0 = {settings.K0}.")
    if failures := sum(chain.failures for chain in run.chains):
        found.append(f"{failures:,} proposals were refused because their covariance was too ill-conditioned.")
    return found
