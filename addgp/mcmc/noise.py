"""The state of the noise, and the moves of the curves by which its sd varies.

The curves describe the residuals, and do not weigh the rows: a pilot fixes those weights. Chains that fed the curves
back mixed several times more slowly, and could give up on the very rows in which f is largest.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import torch
from scipy import special

from addgp.likelihoods import Observations
from addgp.likelihoods.base import Values
from addgp.likelihoods.spread import WIDEST_LOG, Curves, bounded
from addgp.mcmc.metropolis import accept
from addgp.mcmc.problem import Problem
from addgp.mcmc.tuning import TUNING


@dataclass(frozen=True, eq=False)
class Noise:
    gross: np.ndarray = field(default_factory=lambda: np.empty(0, dtype=np.int64))  # the rows that are gross errors
    curves: Curves = field(default_factory=dict)

    def row_sigma(self, problem: Problem, sigma: Values) -> Values:
        return problem.data.row_sigma(sigma) * (problem.spread.factors(self.curves) if self.curves else 1.0)

    def seen(self, problem: Problem) -> Observations:
        """The data that f is fitted to."""
        rows = np.zeros(problem.n, dtype=bool)
        rows[self.gross] = True
        return problem.likelihood.ignoring(problem.weighted, rows) if len(self.gross) else problem.weighted


def update_curves(problem: Problem, noise: Noise, residuals: np.ndarray, rng: np.random.Generator) -> Curves:
    """Given the residuals of the rows that are not gross errors.

    Heavy tails make squares vary more than normal ones do, and each row then counts for that much less.
    """
    kept = np.ones(problem.n)
    kept[noise.gross] = 0
    squares = np.square(np.where(kept, residuals, 0) / problem.data.row_sigma(1.0))
    sizes = (squares / bounded(problem.spread.logs(noise.curves)) ** 2)[kept > 0]
    excess = max(1.0, sizes.var() / (2 * sizes.mean() ** 2)) if sizes.any() else 1.0
    counts = kept / excess
    # The level is drawn first, and divided out.
    return step_curves(
        problem, noise.curves, squares * rng.chisquare(counts.sum() or 1) / (sizes.sum() or 1.0), counts, rng
    )


def step_curves(
    problem: Problem, curves: Curves, squares: np.ndarray, counts: np.ndarray, rng: np.random.Generator
) -> Curves:
    """Metropolis steps, where each row has a sum of `squares` of so many standard normal variables times its factor."""
    spread = problem.spread
    logs = spread.logs(curves)

    def log_density(logs: np.ndarray) -> float:
        logs = WIDEST_LOG * np.tanh(logs / WIDEST_LOG)
        return -float(squares @ np.exp(-2 * logs)) / 2 - float(counts @ logs)

    scored, here = _scored_columns(problem, squares), log_density(logs)

    def chance(j: int, curves: Curves) -> float:
        return (scored[j] + (j in curves) / len(curves)) / 2 if curves else scored[j]

    for _ in range(TUNING.noise_visits):
        from_own = curves and rng.random() < 0.5
        j = sorted(curves)[rng.integers(len(curves))] if from_own else int(rng.choice(len(scored), p=scored))
        features, others = spread.features(j), {k: value for k, value in curves.items() if k != j}
        rest = logs - curves[j] @ features if j in curves else logs
        law = _Normal.fit(features, rest, squares, counts)
        log_odds = spread.log_birth_odds(len(others))
        on = float(special.expit(np.clip(log_odds + law.log_bayes_factor, -2, 3)))
        value = law.draw(rng) if rng.random() < on else None
        if value is None and j not in curves:
            continue
        new, new_logs = (others, rest) if value is None else (others | {j: value}, rest + value @ features)
        there = log_density(new_logs)
        ratio = there - here + math.log(chance(j, new) / chance(j, curves))
        for sign, each in ((1, value), (-1, curves.get(j))):
            ratio += sign * (-math.log1p(-on) if each is None else log_odds - math.log(on) + law.log_prior_ratio(each))
        if accept(ratio, rng):
            curves, logs, here = new, new_logs, there
    return _update_together(problem, curves, log_density, rng)


def _update_together(
    problem: Problem, curves: Curves, log_density: Callable[[np.ndarray], float], rng: np.random.Generator
) -> Curves:
    """Random walks shaped by the information, which let the curves of correlated predictors trade places."""
    if not curves:
        return curves
    columns = sorted(curves)
    features, values = np.vstack(list(map(problem.spread.features, columns))), np.hstack([curves[j] for j in columns])
    root = np.linalg.inv(np.linalg.cholesky(2 * features @ features.T + np.eye(len(values))))
    here = log_density(values @ features) - values @ values / 2
    for _ in range(TUNING.noise_walks):
        new = values + rng.standard_normal(len(values)) @ root * 2.2 / math.sqrt(len(values))
        if accept((there := log_density(new @ features) - new @ new / 2) - here, rng):
            values, here = new, there
    return dict(zip(columns, np.split(values, np.cumsum([len(curves[j]) for j in columns])), strict=False))


def _scored_columns(problem: Problem, squares: np.ndarray) -> np.ndarray:
    """Probabilities that favour the columns along which the residuals grow. They do not depend on the curves."""
    sizes = np.sqrt(squares[problem.screened_rows])
    scores = problem.screen.column_scores(torch.as_tensor(sizes - sizes.mean(), device=problem.rows.device)[None])
    return (
        special.softmax(scores[0].double().cpu().numpy().clip(max=TUNING.largest_score) / 4) + 1 / problem.domain.p
    ) / 2


@dataclass(frozen=True)
class _Normal:
    """About the conditional law of one curve's coefficients. `factor` is the Cholesky factor of its precision."""

    mean: np.ndarray
    factor: np.ndarray

    @classmethod
    def fit(cls, features: np.ndarray, rest: np.ndarray, squares: np.ndarray, counts: np.ndarray) -> _Normal:
        mean = np.zeros(len(features))
        for _ in range(TUNING.noise_scoring_steps):
            squashed = np.tanh((rest + mean @ features) / WIDEST_LOG)
            sizes, slopes = squares * np.exp(-2 * WIDEST_LOG * squashed), features * (1 - squashed**2)
            precision = (slopes * (counts + sizes)) @ slopes.T + np.eye(len(mean))
            mean = mean + np.linalg.solve(precision, slopes @ (sizes - counts) - mean)
        return cls(mean, np.linalg.cholesky(precision / 1.2))

    @property
    def log_bayes_factor(self) -> float:
        return self.log_prior_ratio(np.zeros(len(self.mean)))

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        return self.mean + np.linalg.solve(self.factor.T, rng.standard_normal(len(self.mean)))

    def log_prior_ratio(self, value: np.ndarray) -> float:
        """The log density of the prior, less that of this law."""
        normals = (value - self.mean) @ self.factor
        return float(normals @ normals - value @ value) / 2 - float(np.log(self.factor.diagonal()).sum())
