"""Each input's fair share of the variance of f, where inputs depend on each other."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from addgp.data.rows import ColumnSet
from addgp.interpret.copula import Copula
from addgp.interpret.estimates import estimate, label_index
from addgp.interpret.simulated import Scheme, simulated_shares, sobol_points
from addgp.interpret.stated import stated_groups
from addgp.interpret.structure import Structure

MOST_PLAYERS = 24
OTHERS = "(others)"


def shapley_effects(
    structure: Structure, inputs: Any = None, correlation: Any = None, *, level: float = 0.95, draws: int | None = None
) -> pd.DataFrame:
    """Each predictor's Shapley `effect`, with the interval `lower` to `upper`: its share of the variance of f.

    It is what knowing the predictor adds to the variance explained, averaged over the orders of learning them. The
    effects add up to 1 however the inputs are correlated, and an idle input shares in one that it is correlated with.
    Beyond 24 predictors, the leading ones have rows, and "(others)" has what they leave unexplained.

    Args:
        inputs: The inputs' distributions, as in `sobol`. By default they are the training rows'.
        correlation: That of the inputs' normal scores: a matrix, a frame, or a dict such as `{("a", "b"): 0.7}`.
            By default it is estimated where `inputs` are rows, and otherwise the inputs are independent.
        level: Of the intervals, which include the error of simulating the effects.
        draws: How many draws to use. More of them also lower that error.
    """
    copulas = {member: Copula.of(member.marginals.replaced(inputs), correlation) for member in structure.members}
    groups = stated_groups(inputs, structure.encoder)
    index, sets = structure.sets(groups)
    shown, playing = np.arange(len(sets)), np.flatnonzero(list(map(len, sets)))
    if groups is None and len(playing) > MOST_PLAYERS:
        columns, shares = [sets[k][0] for k in playing], structure.importance()["share"].to_numpy()[playing].clip(0)
        reach = copulas[structure.members[0]].correlation[np.ix_(columns, columns)] ** 2 @ shares
        shown = playing = np.sort(playing[np.argsort(-reach, kind="stable")[:MOST_PLAYERS]])
    players = [sets[k] for k in playing]

    def scheme_for(member: Structure) -> Scheme:
        return partial(_orders, copulas[member], players)

    found = simulated_shares(structure, scheme_for, draws)
    effects = np.zeros((len(found), len(sets) + 1))
    effects[:, [*playing, -1]] = found
    table = pd.DataFrame(estimate(effects, level, "effect"), label_index([*index, OTHERS])).clip(0, 1)
    return table.iloc[[*shown, *[-1] * (sum(map(len, players)) < structure.fit.domain.p)]]


def _orders(
    copula: Copula, players: list[ColumnSet], rng: np.random.Generator
) -> tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]:
    """Each point has its own order of the players, and for each k a copy that agrees with it in the first k.

    Half the squared difference of f between the two is what the first k leave unexplained. Other predictors come last.
    """
    matrix, count, own = copula.correlation, len(players), np.concatenate(players)
    rest, owners = np.setdiff1d(np.arange(len(matrix)), own), np.repeat(np.arange(count), list(map(len, players)))
    uniform = sobol_points(2 * len(own) + count, count + 2, len(matrix), rng)
    first, second = np.split(special.ndtri(uniform[:, :-count]), 2, axis=1)
    places = uniform[:, -count:].argsort(1).argsort(1)
    order = places[:, owners].argsort(1, kind="stable")
    # With the rows of this root back in the columns' order, column j depends on its own normal and on earlier ones.
    back, columns = order.argsort(1), own[order]
    root = np.linalg.cholesky(matrix[columns[:, :, None], columns[:, None]])
    root = root[np.arange(len(root))[:, None, None], back[:, :, None], back[:, None]]
    agrees = places[:, owners] < np.array([count, *range(count + 1)])[:, None, None]
    scores = np.empty((count + 2, len(uniform), len(matrix)))
    scores[..., own] = np.einsum("nij,knj->kni", root, np.where(agrees, first, second))
    slopes = np.linalg.solve(matrix[np.ix_(own, own)], matrix[np.ix_(own, rest)])
    spread = np.linalg.cholesky(matrix[np.ix_(rest, rest)] - matrix[np.ix_(rest, own)] @ slopes)
    residuals = rng.standard_normal((2, len(uniform), len(rest))) @ spread.T
    scores[..., rest] = scores[..., own] @ slopes + residuals[[0] + [1] * (count + 1)]

    def split(f: np.ndarray) -> np.ndarray:
        unexplained = np.square(f[1:] - f[0]) / 2
        gains = np.take_along_axis(-np.diff(unexplained, axis=0), places.T[:, :, None], 0)
        return np.vstack([gains.mean(1), unexplained[-1].mean(0)])

    return copula.values(scores.reshape(-1, len(matrix))).reshape(scores.shape), split
