"""Shares of the variance of f that have no closed form, by quasi-Monte Carlo on the drawn functions."""

from collections.abc import Callable
from typing import Protocol

import numpy as np
import scipy

from addgp._util.arguments import check_count
from addgp.data import Design
from addgp.data.rows import evenly_spaced
from addgp.interpret.structure import Structure
from addgp.posterior.combined import CombinedFit
from addgp.posterior.fit import Fit
from addgp.posterior.functions import Functions

USUAL_DRAWS = 40
ROWS, CELLS, FEWEST_POINTS = 16_384, 1_000_000, 32  # in one simulation


class Scheme(Protocol):
    def __call__(self, rng: np.random.Generator) -> tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]:
        """Copies × points × predictors on the cube, and the way from f there to parts of its variance.

        The first two copies are independent. f comes centred, as copies × points × draws. Parts are parts × draws.
        """


def simulated_shares(structure: Structure, scheme_for: Callable[[Structure], Scheme], draws: int | None) -> np.ndarray:
    """Draws × parts. Their spread holds the simulation's error too.

    Each draw is simulated on points of its own, which averages the noise away and measures what is left of it. Then all
    are simulated on the same points, where their differences show the posterior's spread with little noise.
    """
    check_count("draws", draws := USUAL_DRAWS if draws is None else draws, 1)
    rng, shares = np.random.default_rng(structure.fit.run.seed), []
    count = max(-(-draws // len(structure.members)), 2)
    for member in structure.members:
        scheme, chosen = scheme_for(member), evenly_spaced(len(member.fit.draws), count)
        apart = np.vstack([_shares(member, scheme, own, rng) for own in np.resize(chosen, (count, 1))])
        together = _shares(member, scheme, chosen, rng)
        normal = scipy.special.ndtri((rng.permutation(len(chosen)) + 0.5) / len(chosen))
        errors = np.outer(normal, apart.std(0, ddof=1) / np.sqrt(count))
        shares.append(apart.mean(0) + together - together.mean(0) + errors)
    return np.vstack(shares)


def _shares(structure: Structure, scheme: Scheme, draws: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    points, split = scheme(rng)
    parts = whole = np.zeros(1)
    for weight, fit in structure.weighted_fits:
        f = _drawn(fit, draws, points.reshape(-1, points.shape[-1])).T.reshape(*points.shape[:2], -1)
        f -= f[:2].mean((0, 1))
        parts, whole = parts + weight * split(f), whole + weight * np.square(f[0] - f[1]).mean(0) / 2
    return (parts / whole.clip(1e-300)).T


def sobol_points(dimensions: int, copies: int, p: int, rng: np.random.Generator) -> np.ndarray:
    """As many points of the open unit cube as can be afforded, when each becomes `copies` rows of `p` predictors."""
    count = max(min(ROWS, CELLS // p) // copies, FEWEST_POINTS)
    return scipy.stats.qmc.Sobol(dimensions, rng=rng).random_base2(round(np.log2(count))).clip(1e-12, 1 - 1e-12)


def _drawn(fit: Fit, draws: np.ndarray, unit: np.ndarray) -> np.ndarray:
    """Draws × rows. Terms that adjust for other columns add a constant."""
    if isinstance(fit, CombinedFit):
        return np.tensordot(fit.weights, [_drawn(member, draws, unit) for member in fit.members], 1)
    problem, amplitudes = fit.problem, {kind: fit.amplitudes(kind)[draws] for kind in fit.prior.linear}
    functions = Functions([fit.drawn[s] for s in draws], amplitudes, problem.rows, fit.run.seed, problem.cells)
    always, groups = (part[:1].repeat(len(unit), 0) for part in (problem.design.always, problem.design.groups))
    return functions.at(Design(np.asfortranarray(unit), always, groups))[1]
