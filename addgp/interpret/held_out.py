"""The law of each training response given the other rows and one draw's state."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from addgp.data.rows import subset
from addgp.likelihoods import Given, Likelihood, Observations
from addgp.likelihoods.censored import observing
from addgp.posterior.fit import Fit
from addgp.posterior.thinning import thinned


@dataclass(frozen=True)
class HeldOut:
    """Arrays are draws × rows, on the model's scale.

    With latent precisions, the state includes those of the other rows, and the row's own is integrated out. The
    posterior of that state is its leave-one-out posterior times the density of y, so the reciprocal of that density is
    the exact importance weight for every likelihood.
    """

    fit: Fit  # with the draws that were used
    rows: np.ndarray
    data: Observations
    law: Likelihood
    centres: np.ndarray  # of η
    spreads: np.ndarray
    log_densities: np.ndarray
    rng: np.random.Generator

    @classmethod
    def of(cls, fit: Fit, draws: int, rows: np.ndarray) -> HeldOut:
        """Each draw costs one factorisation."""
        fit = Fit(thinned(fit.record, draws)) if draws < len(fit.draws) else fit
        data, rng = fit.problem.data.subset(rows), np.random.default_rng([fit.run.seed, fit.problem.n])
        law, (centres, spreads, densities) = observing(fit.likelihood, data), np.empty((3, len(fit.draws), len(rows)))
        for s in range(len(fit.draws)):
            mean, variance = fit.conditional(s, rng).leave_one_out()
            centres[s], spreads[s] = mean[rows] + data.offset, np.sqrt(variance[rows])
            given = fit.training_law(s).map(lambda values: values[rows] if np.ndim(values) else values)
            ordinary = law.marginal_log_density(data.y, centres[s], spreads[s], given)
            densities[s] = np.logaddexp(ordinary, law.gross_log_density(data.y, given))
        return cls(fit, rows, data, law, centres, spreads, densities, rng)

    @cached_property
    def given(self) -> Given:
        fit = self.fit
        return Given(
            self.data.row_sigma(fit.sigmas[:, None]) * fit.noise_factors(subset(fit.problem.design, self.rows)),
            tuple(values[:, None] for values in fit.parameters),
            tuple(other.fitted[:, self.rows] for other in fit.further),
        )

    @property
    def log_units(self) -> np.ndarray:
        """What to subtract from a log density, for one in the user's units."""
        return self.fit.response.log_unit(self.data.y) * ~self.data.censored

    def new_responses(self) -> np.ndarray:
        """One from each law, in the user's units. None is censored."""
        response, eta = self.fit.response, self.rng.normal(self.centres, self.spreads)
        return response.above_floor(response.decode(self.law.sample(eta, self.given, self.rng)), noise=True)
