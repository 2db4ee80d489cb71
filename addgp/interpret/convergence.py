"""Whether the chains agree on all that a summary reports."""

import warnings
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from addgp.interpret.structure import LISTED_PROBABILITY, Structure
from addgp.mcmc.convergence import convergence, mean_errors, r_hats_and_ess
from addgp.mcmc.tuning import TUNING
from addgp.posterior.diagnostics import ConvergenceWarning

LARGEST_R_HAT, LARGEST_ERROR = 1.1, 0.1


@dataclass(frozen=True)
class Convergence:
    structure: Structure

    def diagnostics(self) -> pd.DataFrame:
        """Rank-normalised R-hat (`r_hat`) and bulk effective sample size (`ess`) of `sigma`, `K`, `f` and `shares`.

        For `shares` they are the worst among the effects that the summary lists. `probability_error` is the largest
        Monte Carlo standard error of any probability in `effects` or `importance`.
        """
        return self._table.copy()

    @cached_property
    def _table(self) -> pd.DataFrame:
        fit, (shares, probabilities) = self.structure.fit, self._traces()
        r_hats, sizes = r_hats_and_ess(shares)
        rows = convergence(fit.problem, fit.run.draws)
        rows["shares"] = (r_hats.max(), sizes.min()) if len(sizes) else (np.nan, np.nan)
        table = pd.DataFrame.from_dict(rows, orient="index", columns=["r_hat", "ess"])
        table["probability_error"] = pd.Series({"shares": mean_errors(probabilities).max(initial=0.0)})
        return table if fit.likelihood.has_sigma else table.drop("sigma")

    @property
    def disagreements(self) -> list[str]:
        table = self._table.drop("K")
        found = [f"{name} (R-hat {value:.2f})" for name, value in table["r_hat"].items() if value > LARGEST_R_HAT]
        error = table.loc["shares", "probability_error"]
        return found + [f"a probability (Monte Carlo error {error:.2f})"] * bool(error > LARGEST_ERROR)

    @property
    def shortfall(self) -> float:
        """How many times too short the run is. Shares come from a bounded number of draws, which bounds their ESS."""
        r_hat, ess, error = self._table.loc["shares"]
        enough = min(TUNING.enough_ess, len(self.structure.anova.draws) / 2)
        # A probability of one half has an error of 0.05 at an ESS of 100.
        ratios = [(r_hat - 1) / (TUNING.low_enough_r_hat - 1), enough / ess, 2 * enough * error**2]
        return float(np.nanmax(ratios))

    def warn(self) -> None:
        run = self.structure.fit.run
        if self.disagreements:
            warnings.warn(
                f"The chains disagree on {' and '.join(self.disagreements)}. Predictions average over them, but "
                "probabilities and intervals are rough. Run longer, for example with "
                f"warmup={4 * max(run.warmup_sweeps, 25)} and draws={4 * run.kept}.",
                ConvergenceWarning,
                stacklevel=3,
            )

    def _traces(self) -> tuple[np.ndarray, np.ndarray]:
        """The listed shares, and the events behind all probabilities: quantities × chains × draws."""
        structure, anova = self.structure, self.structure.anova
        shares, own = (structure.shares(each)[structure.reported] for each in (anova.parts, anova.observed))
        shape, events = (len(structure.fit.run.chains), -1), np.vstack([own > structure.min_share, structure.matters])
        listed = shares[(own > structure.min_share).mean(1) >= LISTED_PROBABILITY]
        listed = listed[np.ptp(listed, axis=1) > TUNING.negligible_range]
        by_chain = np.arange(len(anova.draws)).reshape(shape)
        return listed[:, by_chain], events[events.var(1) > 0.02][:, by_chain].astype(float)
