"""Search the residual for sets of columns worth proposing."""

import math

import numpy as np
import torch
from scipy import special
from torch import Tensor

from addgp.data.rows import ColumnSet
from addgp.mcmc.screening import Screen
from addgp.mcmc.tuning import TUNING
from addgp.prior import State
from addgp.terms.components import ComponentPrior

PAIR_PRODUCT_COST = 1.2e-11  # nominal seconds


def pair_screen_width(n: int, p: int) -> int:
    """How many columns one screen of all pairs may cover."""
    return min(p, int(math.sqrt(TUNING.most_pair_products / n)))


def pair_screen_cost(n: int, p: int) -> float:
    return 5e-4 + PAIR_PRODUCT_COST * n * pair_screen_width(n, p) ** 2


def scout_columns(
    screen: Screen, residual: Tensor, state: State, prior: ComponentPrior, rng: np.random.Generator
) -> dict[ColumnSet, float]:
    """Columns that would help alone, beside an active column, or added to a component."""
    bases = sorted({B for c in state.components for B in (c.B, *((j,) for j in c.B)) if len(B) < prior.settings.D0})
    bases = [(), *(bases[i] for i in rng.permutation(len(bases))[: TUNING.most_multipliers])]
    multiplied = torch.stack([residual * _multiplier(screen, B, rng) for B in bases])
    scores, columns = screen.column_scores(multiplied).topk(min(screen.p, 8))
    found = {}
    for B, row_scores, row_columns in zip(bases, scores.tolist(), columns.tolist(), strict=True):
        for score, j in list(zip(row_scores, row_columns, strict=True))[: 2 if B else None]:
            if j not in B:
                found[tuple(sorted((*B, j)))] = _promise(score, 3, screen.p * (len(bases) if B else 1))
    scores, columns = screen.column_scores(residual[None], screen.degree)[0].topk(min(screen.p, 3))
    for score, j in zip(scores.tolist(), columns.tolist(), strict=True):
        found[j,] = max(found.get((j,), 0.0), _promise(score, screen.degree, screen.p))
    return {B: weight for B, weight in found.items() if prior.allows(B)}


def scout_pairs(
    screen: Screen, residual: Tensor, state: State, prior: ComponentPrior, number: int, rng: np.random.Generator
) -> dict[ColumnSet, float]:
    """Pairs that interact without main effects, or on every third call, pairs that interact with a third column."""
    width = pair_screen_width(screen.n, screen.p)
    columns = None
    if width < screen.p:
        # A column in a pure interaction changes the residual's spread. Noise varies the choice between screens.
        hint = screen.column_scores(torch.stack([residual, residual.abs()])).sum(0)
        columns = (hint + torch.as_tensor(rng.gumbel(0, 2, screen.p), device=hint.device)).topk(width).indices
    cost = pair_screen_cost(screen.n, screen.p)
    curved = number % 9 == 4 or (number % 3 and cost < 1e-3 and rng.random() < 0.5)
    degree = int(np.clip(math.sqrt(TUNING.curved_screen_work / cost), 1, 3)) if curved else 1
    thirds: list[ColumnSet] = [()]
    if number % 3 == 2 and len(prior.size_probabilities) >= 3:
        active = sorted({j for component in state.components for j in component.B})
        takes_turns = active and (screen.p > 50 or rng.random() < 0.5)
        pool = np.roll(active, number // 3) if takes_turns else rng.permutation(screen.p)
        thirds = [(j,) for j in pool[: max(1, int(3e-3 / cost / degree**2))].tolist()]
    found = {}
    for third in thirds:
        for pair, score in screen.top_pairs(residual * _multiplier(screen, third, rng), 10, columns, degree):
            found[tuple(sorted({*pair, *third}))] = _promise(score, degree**2, width**2 * (5 if third else 0.5))
    return {B: weight for B, weight in found.items() if prior.allows(B)}


def _multiplier(screen: Screen, B: ColumnSet, rng: np.random.Generator) -> Tensor | float:
    """A product of one polynomial, usually the linear one, for each column of B."""
    return math.prod([screen.polynomials[int(rng.random() < 0.25), j] for j in B], start=1.0)  # type: ignore[arg-type]


def _promise(score: float, terms: int, candidates: float) -> float:
    """A weight between 0 and 1 that is small for the best score that noise would give among so many candidates."""
    return float(special.expit((score - 1.5 * terms) / 4 - math.log(candidates) / 2 - 2.5)) + 1e-4
