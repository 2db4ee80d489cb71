"""What a reader must know about how a posterior was computed."""

import numpy as np

from addgp.kernels import SectionBasis
from addgp.mcmc.convergence import is_noise_free
from addgp.mcmc.tuning import TUNING
from addgp.mcmc.warmup.scouting import pair_screen_width
from addgp.posterior.fit import Fit


class ConvergenceWarning(UserWarning):
    """The chains disagree about σ, f, or a share or probability that the summary reports."""


def notes(fit: Fit) -> list[str]:
    problem, run, settings = fit.problem, fit.run, fit.settings
    found = []
    if not run.complete:
        found.append(f"Incomplete: sampling was interrupted after {run.kept} of {run.wanted_draws} draws per chain.")
    if fit.response.transform is not None:
        found.append(
            "y is skewed and its errors grow towards its long tail, so it was fitted on a shifted log scale with the "
            "same mean and sd. Effects, interactions and σ are on that scale; predictions and contrasts are in the "
            "units of y. To fit y as it is, leave transform_y out."
        )
    if fit.prior.joint and settings.many_way == "auto":
        found.append(
            "Many predictors act together here, so many-way terms were fitted in place of sparse components. "
            "For components, pass many_way=False (--components on the command line)."
        )
    if problem.source_rows is not None:
        found.append(
            f"{len(problem.source_rows) - problem.n:,} rows repeat another in every column and in y, and were counted "
            "once. If they are separate measurements, pass merge_copies=False (--keep-copies on the command line)."
        )
    found += fit.encoder.notes
    if wild := fit.encoder.wild_cells:
        cells = "; ".join(f"{value:g} in column {label!r}, row {row}" for row, label, value in wild[:5])
        found.append(
            f"{len(wild):,} cell{'s lie' if len(wild) > 1 else ' lies'} far outside the rest of the column: {cells}. "
            + ("They count by their rank." if settings.warp else "They were taken as missing.")
        )
    width = pair_screen_width(min(problem.n, TUNING.most_screened_rows), fit.domain.p)
    if width < fit.domain.p and settings.D0 > 1 and fit.prior.components.structure is None:
        found.append(
            f"Each search for pairs covered {width:,} of {fit.domain.p:,} predictors, so an interaction whose "
            "predictors have no main effect may have been missed."
        )
    bases = (part.basis for function in fit.drawn for part in function.parts)
    counts = [len(b.centres) for b in bases if isinstance(b, SectionBasis) and b.centres is not None]
    if tree := problem.cells:
        found.append(
            f"The many-way terms are exact within {len(tree.members):,} cells of near rows, which "
            f"{len(tree.inducing):,} inducing rows link. Effects and curves leave out the detail within a cell."
        )
    elif counts:
        found.append(
            f"Some components were too rough for an exact basis and use up to {max(counts):,} inducing rows. "
            "Finer detail counts as uncertainty in f."
        )
    found += fit.prior.notes
    if settings.structure is None and any(len(state.components) == settings.K0 for state in fit.states):
        found.append(f"K reached its limit, K0 = {settings.K0}.")
    low, high = fit.prior.sigma_range
    if low < high and np.median(fit.sigmas) > 0.9 * high:
        found.append("σ sits at the upper end of sigma_range, so intervals are too narrow. Widen sigma_range.")
    elif low < high and np.median(fit.sigmas) < 1.1 * low:
        found.append("σ sits at the lower end of sigma_range, as for a response without noise.")
    elif low < high and is_noise_free(problem, fit.sigmas):
        found.append("The noise is negligible, so the chains need not agree on σ.")
    if failures := sum(chain.failures for chain in run.chains):
        found.append(f"{failures:,} proposals were refused because their covariance was too ill-conditioned.")
    return found
