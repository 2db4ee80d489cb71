"""Which rows are gross errors, and so which data a chain fits.

A search that sees a wild row walls it off with a false component, and one that sets far rows aside at once never
finds the rare category that explains them. So warm-up first pulls far responses in, and then judges each by the others.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np

from addgp.engines import Conditional, Engine
from addgp.likelihoods import Given, Observations
from addgp.likelihoods.measurement import GROSS_SDS
from addgp.mcmc.noise import Noise, update_curves
from addgp.mcmc.problem import Problem
from addgp.mcmc.tuning import TUNING

TAIL_LEVELS = (0.5, 0.92)
NORMAL_TAIL, LONGEST_TAIL = 2.6, 4.0  # the ratio of those quantiles for normal residuals, and the most times that


class Judge:
    """`data` has far responses pulled in while `taming`, and otherwise lacks the gross errors of `noise`.

    Each `law` is that of a row of weight one.
    """

    def __init__(self, problem: Problem, noise: Noise, rng: np.random.Generator) -> None:
        self.problem, self.noise, self.rng, self.taming = problem, noise, rng, False
        self.data = noise.seen(problem)

    def tame(self, f: np.ndarray, law: Given, variances: np.ndarray | None = None) -> None:
        self.taming = True
        self.data = self.problem.likelihood.tamed(self.problem.weighted, *self._widened(f, law, variances))

    def set_aside(self, gross: np.ndarray) -> None:
        self.taming, self.noise = False, replace(self.noise, gross=gross)
        self.data = self.noise.seen(self.problem)

    def update_curves(self, f: np.ndarray) -> None:
        if (problem := self.problem).noise_varies:
            curves = update_curves(problem, self.noise, problem.data.y - problem.data.offset - f, self.rng)
            self.noise = replace(self.noise, curves=curves)

    def draw_gross(self, f: np.ndarray, law: Given, variances: np.ndarray | None = None) -> np.ndarray:
        """The limit lies further out where the other residuals have a long tail, which belongs to the mean."""
        likelihood, y, (eta, given) = self.problem.likelihood, self.problem.data.y, self._widened(f, law, variances)
        if likelihood.has_sigma:
            middle, far = np.quantile(np.abs(y - eta) / given.sigma, TAIL_LEVELS)
            given = given._replace(sigma=given.sigma * np.clip(far / (NORMAL_TAIL * middle or 1.0), 1, LONGEST_TAIL))
        log_odds = likelihood.gross_log_density(y, given) - likelihood.log_density(y, eta, given)
        return np.flatnonzero(self.rng.logistic(size=len(y)) < log_odds)

    def _widened(self, f: np.ndarray, law: Given, variances: np.ndarray | None) -> tuple[np.ndarray, Given]:
        """A model is too sure of f where it fails, so its doubt counts several times.

        But a term that walls off one row leaves any doubt there, so a row gets more than the usual one only as far as
        it is predicted to be unusual.
        """
        problem, sigma = self.problem, self.noise.row_sigma(self.problem, law.sigma)
        if variances is not None:
            usual = np.median(doubts := TUNING.doubt_of_f * variances)
            doubts = doubts.clip(usual, np.maximum(2 * usual, np.square((f - np.median(f)) / 4)))
            sigma = np.sqrt(np.square(sigma) + doubts)
        return f + problem.data.offset, law._replace(sigma=np.maximum(sigma, self._least_sigma))

    @cached_property
    def _least_sigma(self) -> float:
        """A miss of less than y's sd is more often a flaw of the model."""
        data = _usual(self.problem)
        return float(np.std(data.y - data.offset)) / GROSS_SDS


def usual_spread(problem: Problem) -> float:
    """σ if f were zero."""
    data = _usual(problem)
    return float(np.std((data.y - data.offset) / data.row_sigma(1.0)))


def held_out(engine: Engine) -> tuple[np.ndarray, np.ndarray]:
    """The mean and variance of f at each row, given the other rows. Among very many, one row changes nothing."""
    conditional = Conditional(engine)
    if engine.fit.dense or engine.n < TUNING.most_screened_rows:
        return conditional.leave_one_out()
    return conditional.mean_fitted(), np.zeros(engine.n)


def _usual(problem: Problem) -> Observations:
    return problem.weighted.subset(problem.likelihood.bulk(problem.data))
