"""The exponentially weighted aggregate (14) in the sequence model, exactly or by Metropolis sampling."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, reduce

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import logsumexp

from addgp.compound.bases import basis_named
from addgp.compound.chain import sample_models
from addgp.compound.prior import AtomwisePrior, Model, Prior, Variables, kept_levels, subsets
from addgp.compound.search import climb
from addgp.compound.series import Series
from addgp.compound.white_noise import MOST_COEFFICIENTS, SequenceProblem, WhiteNoise, cumulate
from addgp.rates import noise_level

MOST_MODELS = 2_000_000

Weights = dict[Variables, dict[int, float]]
"""For each set of variables, the weight of each cut-off."""


@dataclass(frozen=True, eq=False)
class Aggregate:
    """The estimate, and a table of the atoms behind it: `atom`, its `weight` and its mean `cutoff`."""

    estimate: Series
    atoms: pd.DataFrame


def aggregate(
    observation: WhiteNoise, *, exact: bool = False, prior: Prior | None = None, steps: int = 5000, seed: int = 0
) -> Aggregate:
    """Average the projection estimators with the weights (14).

    The penalty is 2ε² times the number of distinct coefficients kept, and the constant model is in the sum.

    Args:
        observation: The noisy coefficients.
        exact: Sum over every model, which is refused if there are too many. Otherwise run a Metropolis chain.
        prior: The family of models. The default is the paper's.
        steps: The length of the chain.
        seed: Seeds the chain.
    """
    prior = _checked(prior or observation.prior(), observation.signal)
    if exact:
        return _aggregate(observation, *_exact_weights(observation, prior))
    problem = SequenceProblem(observation, AtomwisePrior(prior.d, prior.max_cutoff, prior.largest_atom))
    pilot, problem.prior = climb(problem, {})[0], prior
    visits = sample_models(problem, steps, np.random.default_rng(seed), pilot)
    return _aggregate(observation, tally(visits), tally([(kept_levels(model), share) for model, share in visits]))


def oracle_bound(signal: Series, eps: float, prior: Prior) -> float:
    """The right side of inequality (16): the least, over all models, of the projection's risk plus 4ε² log(1/π)."""
    variance, per_level = float(noise_level(eps)) ** 2, basis_named(signal.basis).per_level

    def saving(support: Variables) -> NDArray:
        """Keeping a coefficient trades its squared bias for a variance of ε²."""
        return cumulate(signal.block(support, prior.max_cutoff)[None] ** 2 - variance, per_level)[0] / (4 * variance)

    best = max(values.max() for _, _, values in _enumerate(_checked(prior, signal), per_level, saving))
    return float(variance + sum(np.sum(block**2) for block in signal.blocks.values()) - 4 * variance * best)


def tally(visits: list[tuple[Model, float]]) -> Weights:
    """Add up the weights of models by atom and cut-off."""
    weights = _no_weights()
    for model, share in visits:
        for atom, cutoff in model.items():
            weights[atom][cutoff] += share
    return weights


def atom_table(weights: Weights) -> pd.DataFrame:
    """The atoms that keep something, heaviest first."""
    rows = []
    for atom, cutoffs in weights.items():
        total = sum(weight for cutoff, weight in cutoffs.items() if cutoff)
        if atom and total > 0:
            rows.append((atom, min(total, 1.0), sum(cutoff * weight for cutoff, weight in cutoffs.items()) / total))
    rows.sort(key=lambda row: (-round(row[1], 12), row[0]))
    return pd.DataFrame(rows, columns=["atom", "weight", "cutoff"])


def _aggregate(observation: WhiteNoise, atoms: Weights, levels: Weights) -> Aggregate:
    """Each coefficient is multiplied by the total weight of the models that keep it."""
    factors = {
        support: np.bincount(list(weights), list(weights.values()))[:0:-1].cumsum()[::-1]
        for support, weights in levels.items()
    }
    return Aggregate(observation.shrink(factors), atom_table(atoms))


def _exact_weights(observation: WhiteNoise, prior: Prior) -> tuple[Weights, Weights]:
    gains = cache(lambda support: observation.gains([support], prior.max_cutoff)[0])
    total = logsumexp([logsumexp(values) for _, _, values in _enumerate(prior, observation.per_level, gains)])
    atoms, levels = _no_weights(), _no_weights()
    for cutoffs, kept, values in _enumerate(prior, observation.per_level, gains):
        weights = np.exp(values - total)
        for sums, grids in ((atoms, cutoffs), (levels, kept)):
            for variables, grid in grids.items():
                marginal = np.bincount(np.broadcast_to(grid, weights.shape).ravel(), weights.ravel())
                for cutoff, weight in enumerate(marginal.tolist()):
                    sums[variables][cutoff] += weight
    return atoms, levels


def _enumerate(
    prior: Prior, per_level: int, gains: Callable[[Variables], NDArray]
) -> Iterator[tuple[dict[Variables, NDArray], dict[Variables, NDArray], NDArray]]:
    """For each η, over the grid of its cut-offs: those cut-offs, the level kept per support, and log π + Σ gains."""
    _refuse_if_too_large(prior, per_level)
    for structure in prior.structures():
        shape = (prior.max_cutoff + 1,) * len(structure)
        cutoffs = dict(zip(structure, np.indices(shape, sparse=True), strict=True))
        covers = defaultdict(list)
        for atom, grid in cutoffs.items():
            for support in subsets(atom):
                covers[support].append(grid)
        kept = {support: reduce(np.maximum, grids) for support, grids in covers.items()}
        log_prior = np.full(shape, prior.log_probability(dict.fromkeys(structure, 0)))
        yield cutoffs, kept, sum((gains(support)[level] for support, level in kept.items()), log_prior)


def _refuse_if_too_large(prior: Prior, per_level: int) -> None:
    remedy = "Use the Metropolis chain (exact=False), or a Prior with a lower max_cutoff, max_size or max_atoms."
    digits = prior.log_model_count() / math.log(10)
    if digits > math.log10(MOST_MODELS):
        size = f"{10**digits:,.0f}" if digits < 12 else f"about 10^{digits:.4g}"
        size = "over 10^(10^300)" if digits == math.inf else size
        raise ValueError(f"An exact sum would have {size} models, and the limit is {MOST_MODELS:,}. {remedy}")
    side = per_level * prior.max_cutoff
    count = sum(math.comb(prior.d, size) * side**size for size in range(prior.largest_atom + 1))
    if count > MOST_COEFFICIENTS:
        raise ValueError(f"An exact sum would need {count:,} coefficients, above {MOST_COEFFICIENTS:,}. {remedy}")


def _checked(prior: Prior, signal: Series) -> Prior:
    if prior.d != signal.d:
        raise ValueError(f"The prior is for d = {prior.d} variables but the signal has {signal.d}. Make them equal.")
    return prior


def _no_weights() -> Weights:
    return defaultdict(lambda: defaultdict(float))
