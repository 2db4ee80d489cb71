"""Leave-one-out checks: closed-form given a draw's state, then Pareto-smoothed importance sampling over draws."""

import warnings
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from addgp._util.arguments import check_count
from addgp.data.rows import evenly_spaced, scattered
from addgp.data.transform import normal_mean
from addgp.interpret.held_out import HeldOut
from addgp.interpret.inference_data import inference_data
from addgp.interpret.pareto import largest_pareto_k, smoothed_weights
from addgp.posterior.fit import Fit
from addgp.posterior.tables import Tables

LOO_DRAWS, LOO_CELLS = (200, 1000), 150_000  # by default draws × rows is about LOO_CELLS, within these limits
FEWEST_LOO_DRAWS = 25  # a Pareto tail cannot be fitted to fewer
MOST_UNRELIABLE = 0.05  # of the rows
STRATA = 6
# A draw costs about half of what drawing it did, so a quick look takes a fixed part of them.
QUICK_THINNING, QUICK_DRAWS, QUICK_ROWS = 12, 100, 2000


class Checks:
    """Checks of the fit on the training rows, each predicted from the others."""

    def __init__(self, fit: Fit) -> None:
        self.fit, self.likelihood, self.response = fit, fit.likelihood, fit.response
        self.members = [self]  # a pool has one for each table
        # A row that was merged with its copies is left out together with them.
        self._sources = fit.problem.sources

    @cached_property
    def quick(self) -> pd.DataFrame:
        """`leave_one_out` on as many draws and rows as a summary or a picture needs."""
        draws = np.clip(len(self.members[0].fit.draws) // QUICK_THINNING, FEWEST_LOO_DRAWS, QUICK_DRAWS)
        return self.leave_one_out(draws=int(draws), rows=QUICK_ROWS)

    @property
    def has_enough_draws(self) -> bool:
        return len(self.members[0].fit.draws) >= FEWEST_LOO_DRAWS

    def loo(self, *, draws: int | None = None) -> np.ndarray:
        """The log density of each training response given all the other rows. Their sum is the elpd.

        Each of the `draws` evenly spaced draws costs one factorisation. The default is 200, and more for small tables.
        """
        table = self.leave_one_out(draws=draws)
        unreliable = int((~table["reliable"]).sum())
        if unreliable > MOST_UNRELIABLE * len(table):
            warnings.warn(
                f"{unreliable} of {len(table)} rows sway the fit so much (Pareto k too high for so many draws) that "
                "their leave-one-out densities are rough. See leave_one_out(), or check on held-out rows.",
                stacklevel=2,
            )
        return table["log_density"].to_numpy(copy=True)

    def leave_one_out(self, *, draws: int | None = None, rows: int | None = None) -> pd.DataFrame:
        """Each training row as the other rows predict it, or `rows` scattered ones. The index is the position.

        The frame has `observed`, the predicted `mean`, `log_density`, `pit` (the predictive distribution function at
        the observed value, uniform if the model is calibrated, and randomised for classes and counts), `pareto_k`,
        and `reliable`. That is False if k is above ArviZ's limit for S draws, the lesser of 1 − 1 / log10(S) and 0.7,
        and the weights leave under half of the draws effective.
        If some rows are censored, `censored` marks them: they have a bound in `observed`, and a randomised `pit`.
        Classes have `top_probability`, that of the likeliest one, and `correct`, whether it is the observed one.
        For unordered classes `mean` is the probability that the observed class gets.
        """
        fit, n = self.fit, self.fit.problem.n
        draws = int(np.clip(LOO_CELLS / n, *LOO_DRAWS)) if draws is None else draws
        check_count("draws", draws, FEWEST_LOO_DRAWS)
        check_count("rows", n if rows is None else rows, 1)
        if not self.has_enough_draws:
            raise ValueError(
                f"Leave-one-out needs at least {FEWEST_LOO_DRAWS} draws, and there are {len(fit.draws)}. "
                "Sample more with extend()."
            )
        listed = scattered(len(self._sources), rows or len(self._sources))
        held = HeldOut.of(fit, draws, self._sources[listed])
        log_weights, pareto_k = smoothed_weights(held.log_densities)
        weights, data = np.exp(log_weights), held.data
        log_density = special.logsumexp(log_weights + held.log_densities, 0)
        means, pits, chances = _predictions(held, weights)
        columns = {
            "observed": self.response.decode(data.y),
            "mean": np.exp(log_density) if fit.is_several else self.response.above_floor(means),
            "log_density": log_density - held.log_units,
            "pit": pits.clip(0, 1),
            "pareto_k": pareto_k,
            # k ignores the weights' scale, so it can be large by chance where they hardly vary.
            "reliable": (pareto_k <= largest_pareto_k(len(weights))) | (np.square(weights).sum(0) < 2 / len(weights)),
        }
        if data.bounds is not None:
            columns["censored"] = data.censored
        if len(chances):
            columns |= {"top_probability": chances.max(0), "correct": chances.argmax(0) == data.y}
        return pd.DataFrame(columns, pd.Index(listed, name="row"))

    def to_arviz(self, *, draws: int | None = None) -> Any:
        """The draws for ArviZ, as a `DataTree`. `draws` thins each chain.

        The log likelihood and the posterior predictive have f integrated out, given the other rows. That makes
        `arviz.loo` far more reliable than the likelihood given f would, and LOO-PIT right. It does not suit WAIC.
        New responses are never censored. If some observed ones are, `constant_data` has 0 for those and 1 for the rest.
        """
        fit, kept = self.fit, self.fit.run.kept
        check_count("draws", kept if draws is None else draws, 1)
        chosen = kept * np.arange(len(fit.run.draws))[:, None] + evenly_spaced(kept, draws or kept)
        each = [HeldOut.of(m.fit, chosen.size // len(self.members), m._sources) for m in self.members]
        data, tables, kind = each[0].data, Tables(fit), int if self.likelihood.discrete else float
        parameters = tables.draws().drop(columns=["chain", "draw"])
        return inference_data(
            {name: column.to_numpy()[chosen] for name, column in parameters.items()},
            {str(name): column.to_numpy()[chosen] for name, column in tables.coefficient_draws().items()},
            log_likelihood=np.reshape([held.log_densities - held.log_units for held in each], (*chosen.shape, -1)),
            posterior_predictive=np.array([held.new_responses() for held in each], kind).reshape(*chosen.shape, -1),
            observed_data=self.response.decode(data.y).astype(kind),
            **{} if data.bounds is None else {"constant_data": (~data.censored).astype(int)},
        )


def _predictions(held: HeldOut, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's mean in the user's units, its PIT, and the probabilities of any classes: classes × rows."""
    fit, law, y, given = held.fit, held.law, held.data.y, held.given
    within_jump, chances = held.rng.random(len(y)), np.zeros((len(fit.response.classes or ()), len(y)))
    if wider := law.absorb(given, np.square(held.spreads)):
        means = normal_mean(fit.response.decode, held.centres, wider.sigma)
        pits = law.pit(y, held.centres, wider, within_jump)
    else:
        # Each draw takes a few quantiles of its η, shifted so that the draws together cover the whole law.
        shifts = (held.rng.permutation(len(weights))[:, None] + 0.5) / len(weights)
        means, pits = np.zeros((2, *weights.shape))
        for stratum in range(STRATA):
            eta = held.centres + held.spreads * special.ndtri((stratum + shifts) / STRATA)
            means += fit.to_user(eta, given) / STRATA
            pits += law.pit(y, eta, given, within_jump) / STRATA
            if len(chances):
                chances += (weights * law.probabilities(eta[None], given)).sum(1) / STRATA
    return (weights * means).sum(0), (weights * pits).sum(0), chances
