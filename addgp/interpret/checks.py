"""Leave-one-out checks: closed-form given a draw's state, then Pareto-smoothed importance sampling over draws."""

import warnings
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from addgp._util.arguments import check_count
from addgp._util.lazy import array_stats
from addgp.data.rows import evenly_spaced, scattered, subset
from addgp.data.transform import normal_mean
from addgp.interpret.inference_data import inference_data
from addgp.likelihoods import Given
from addgp.likelihoods.censored import observing
from addgp.posterior.fit import Fit
from addgp.posterior.tables import Tables

LOO_DRAWS, LOO_CELLS = (200, 1000), 150_000  # by default draws × rows is about LOO_CELLS, within these limits
FEWEST_LOO_DRAWS = 25  # a Pareto tail cannot be fitted to fewer
LARGEST_PARETO_K = 0.7
STRATA = 6
QUICK_DRAWS, QUICK_ROWS = 100, 2000


class Checks:
    """Checks of the fit on the training rows, each predicted from the others."""

    def __init__(self, fit: Fit) -> None:
        self.fit, self.likelihood, self.response = fit, fit.likelihood, fit.response
        # A row that was merged with its copies is left out together with them.
        self._sources = fit.problem.sources

    @cached_property
    def quick(self) -> pd.DataFrame:
        """`leave_one_out` on as many draws and rows as a picture needs."""
        return self.leave_one_out(draws=QUICK_DRAWS, rows=QUICK_ROWS)

    def loo(self, *, draws: int | None = None) -> np.ndarray:
        """The log density of each training response given all the other rows. Their sum is the elpd.

        Each of the `draws` evenly spaced draws costs one factorisation. The default is 200, and more for small tables.
        """
        table = self.leave_one_out(draws=draws)
        unreliable = int((~table["reliable"]).sum())
        if unreliable > 0.05 * len(table):
            warnings.warn(
                f"{unreliable} of {len(table)} rows sway the fit so much (Pareto k above {LARGEST_PARETO_K}) that "
                "their leave-one-out densities are optimistic. See leave_one_out(), or check on held-out rows.",
                stacklevel=2,
            )
        return table["log_density"].to_numpy(copy=True)

    def leave_one_out(self, *, draws: int | None = None, rows: int | None = None) -> pd.DataFrame:
        """Each training row as the other rows predict it, or `rows` scattered ones. The index is the position.

        The frame has `observed`, the predicted `mean`, `log_density`, `pit` (the predictive distribution function at
        the observed value, uniform if the model is calibrated, and randomised for classes and counts), `pareto_k`,
        and `reliable`, which is False if k is above 0.7 and the weights leave under half of the draws effective.
        If some rows are censored, `censored` marks them: they have a bound in `observed`, and a randomised `pit`.
        For unordered classes `mean` is the probability that the observed class gets.
        """
        fit, n = self.fit, self.fit.problem.n
        draws = int(np.clip(LOO_CELLS / n, *LOO_DRAWS)) if draws is None else draws
        check_count("draws", draws, FEWEST_LOO_DRAWS)
        check_count("rows", n if rows is None else rows, 1)
        if len(fit.draws) < FEWEST_LOO_DRAWS:
            raise ValueError(
                f"Leave-one-out needs at least {FEWEST_LOO_DRAWS} draws, and there are {len(fit.draws)}. "
                "Sample more with extend()."
            )
        chosen, listed = (
            evenly_spaced(len(fit.draws), draws),
            scattered(len(self._sources), rows or len(self._sources)),
        )
        kept = self._sources[listed]
        centres, spreads, log_densities = self._held_out(chosen, kept)
        log_weights, pareto_k = _smoothed_weights(log_densities)
        weights, data, rng = np.exp(log_weights), fit.problem.data.subset(kept), self._generator()
        given = Given(
            data.row_sigma(fit.sigmas[chosen, None]) * fit.noise_factors(subset(fit.problem.design, kept))[chosen],
            tuple(values[chosen, None] for values in fit.parameters),
            tuple(other.fitted[np.ix_(chosen, kept)] for other in fit.further),
        )
        law = observing(self.likelihood, data)
        if wider := law.absorb(given, np.square(spreads)):
            means = normal_mean(self.response.decode, centres, wider.sigma)
            pits = law.pit(data.y, centres, wider, rng.random(len(kept)))
        else:
            # Each draw takes a few quantiles of its η, shifted so that the draws together cover the whole law.
            shifts = (rng.permutation(len(chosen))[:, None] + 0.5) / len(chosen)
            means, pits = np.zeros((2, *centres.shape))
            within_jump = rng.random(len(kept))
            for stratum in range(STRATA):
                eta = centres + spreads * special.ndtri((stratum + shifts) / STRATA)
                means += fit.to_user(eta, given) / STRATA
                pits += law.pit(data.y, eta, given, within_jump) / STRATA
        held_out = special.logsumexp(log_weights + log_densities, 0)
        columns = {
            "observed": self.response.decode(data.y),
            "mean": np.exp(held_out) if fit.is_several else self.response.above_floor((weights * means).sum(0)),
            "log_density": held_out - self.response.log_unit(data.y) * ~data.censored,
            "pit": (weights * pits).sum(0).clip(0, 1),
            "pareto_k": pareto_k,
            # k ignores the weights' scale, so it can be large by chance where they hardly vary.
            "reliable": (pareto_k <= LARGEST_PARETO_K) | (np.square(weights).sum(0) < 2 / len(chosen)),
        }
        if fit.problem.data.bounds is not None:
            columns["censored"] = data.censored
        return pd.DataFrame(columns, pd.Index(listed, name="row"))

    def to_arviz(self, *, draws: int | None = None) -> Any:
        """The draws for ArviZ: an `InferenceData` in 0.23 and a `DataTree` in 1.x. `draws` thins each chain.

        The log likelihood has f integrated out, given the other rows, which makes `arviz.loo` far more reliable than
        the likelihood given f would. It is meant for `loo` and `compare`, and does not suit WAIC.
        """
        fit, kept = self.fit, self.fit.run.kept
        check_count("draws", kept if draws is None else draws, 1)
        chosen = kept * np.arange(len(fit.run.draws))[:, None] + evenly_spaced(kept, draws or kept)
        data, tables = fit.problem.data.subset(self._sources), Tables(fit)
        log_densities = (
            self._held_out(chosen.ravel(), self._sources)[2] - self.response.log_unit(data.y) * ~data.censored
        )
        return inference_data(
            {
                name: column.to_numpy()[chosen]
                for name, column in tables.draws().drop(columns=["chain", "draw"]).items()
            },
            {str(name): column.to_numpy()[chosen] for name, column in tables.coefficient_draws().items()},
            log_densities.reshape(*chosen.shape, -1),
            self.response.decode(data.y),
        )

    def _generator(self) -> np.random.Generator:
        return np.random.default_rng([self.fit.run.seed, self.fit.problem.n])

    def _held_out(self, draws: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Given each draw's state and the other rows: the mean and sd of η, and the log density of y. 3 × draws × rows.

        With latent precisions, the state includes those of the other rows, and the row's own is integrated out. The
        posterior of that state is its leave-one-out posterior times this density, so the reciprocal is the exact
        importance weight for every likelihood.
        """
        fit, rng, data = self.fit, self._generator(), self.fit.problem.data.subset(rows)
        result, law = np.empty((3, len(draws), len(rows))), observing(self.likelihood, data)
        for s, index in enumerate(draws.tolist()):
            mean, variance = fit.conditional(index, rng).leave_one_out()
            centre, spread = mean[rows] + data.offset, np.sqrt(variance[rows])
            given = fit.training_law(index).map(lambda values: values[rows] if np.ndim(values) else values)
            ordinary = law.marginal_log_density(data.y, centre, spread, given)
            result[:, s] = centre, spread, np.logaddexp(ordinary, law.gross_log_density(data.y, given))
        return result


def _smoothed_weights(log_densities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Normalised log weights, draws × rows, and each row's Pareto k.

    A state that repeats ties its weights. Where ties leave no tail to fit, the weights stay as they are and k is NaN.
    """
    smoothed, pareto_k = np.full(log_densities.T.shape, np.nan), np.full(log_densities.shape[1], np.nan)
    untied = np.ptp(np.sort(log_densities, 0)[: FEWEST_LOO_DRAWS // 5], axis=0) > 1e-9
    if untied.any():
        with np.errstate(all="ignore"):
            smoothed[untied], pareto_k[untied] = array_stats().psislw(log_densities.T[untied])  # it negates them
    fitted = np.isfinite(smoothed).all(1) & np.isfinite(pareto_k)
    return special.log_softmax(np.where(fitted, smoothed.T, -log_densities), 0), np.where(fitted, pareto_k, np.nan)
