"""Sobol indices: shares of the variance of f on the link scale, for independent inputs."""

from collections.abc import Callable
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from addgp.data.rows import ColumnSet
from addgp.interpret.anova import Anova, rules_for
from addgp.interpret.copula import quantiles
from addgp.interpret.estimates import estimate, label_index, positions
from addgp.interpret.linear import LinearEffects
from addgp.interpret.many_way import Nodes, split_parts
from addgp.interpret.marginals import Marginals, Rule
from addgp.interpret.products import Averaged, drawn_products
from addgp.interpret.simulated import Scheme, simulated_shares, sobol_points
from addgp.interpret.stated import stated_groups
from addgp.interpret.structure import Structure
from addgp.posterior.fit import Fit

PAIRED_COLUMNS = 15
ACCURACY = 1e-4  # of quadrature and truncation; a smaller index cannot be told from 0


def sobol(structure: Structure, inputs: Any = None, *, level: float = 0.95, draws: int | None = None) -> pd.DataFrame:
    """Each predictor's first-order and total Sobol index, `first` and `total`, with intervals.

    They are shares of the variance of f on the link scale, for independent inputs. `inputs` replaces the training
    columns' distributions. It is a table of rows, one distribution for all columns, a list of one per column, a dict
    for some columns, or SALib's `problem`. A distribution is a frozen one of `scipy.stats`, `(low, high)` for a uniform
    one, or, in a dict, a list of values. If the problem has groups, the rows are theirs.
    """
    groups = stated_groups(inputs, structure.encoder)
    index, sets = structure.sets(groups)
    if groups is None:
        anova = structure.independent_anova(inputs, draws)
        first, total = (part.T / _variance(anova)[:, None] for part in (_mains(anova, sets), anova.totals(sets)))
    else:

        def scheme_for(member: Structure) -> Scheme:
            marginals = member.marginals.replaced(inputs)
            return partial(_swaps, [marginals.distribution(j) for j in range(member.fit.domain.p)], sets)

        first, total = np.split(simulated_shares(structure, scheme_for, draws).clip(0, 1), 2, axis=1)
    return pd.DataFrame(_estimate(first, level, "first", "first_") | _estimate(total, level, "total", "total_"), index)


def sobol_pairs(
    structure: Structure, inputs: Any = None, columns: Any = None, *, level: float = 0.95, draws: int | None = None
) -> pd.DataFrame:
    """The `second`-order Sobol index of each pair of `columns`, largest first, with the interval `lower` to `upper`.

    It is the share of the pair's interaction, without their main effects. By default the columns are the 15 with the
    most variance in interactions. `inputs` is as in `sobol`.
    """
    if stated_groups(inputs, structure.encoder):
        raise ValueError("Second-order indices are for single columns. Leave the problem's groups out.")
    share = draws if len(structure.members) == 1 or draws is None else -(-draws // len(structure.members))
    anovas = [member.independent_anova(inputs, share) for member in structure.members]
    if columns is None:
        sets = [one for one in structure.sets(None)[1] if one]
        joint = sum(((each.totals(sets) - _mains(each, sets)) / _variance(each)).mean(1) for each in anovas)
        chosen = sorted(sets[k][0] for k in np.argsort(-joint, kind="stable")[:PAIRED_COLUMNS])
    else:
        chosen = sorted(positions(structure.encoder, columns))
    if len(chosen) < 2:
        raise ValueError("Second-order indices need at least two columns.")
    pairs, shares = list(combinations(chosen, 2)), []
    for member, anova in zip(structure.members, anovas, strict=True):
        marginals = member.marginals.replaced(inputs)
        parts = [weight * _pair_variances(fit, marginals, anova.draws, pairs) for weight, fit in member.weighted_fits]
        shares.append(np.sum(parts, 0).clip(0) / _variance(anova)[:, None])
    names = label_index(structure.encoder.predictors)
    index = pd.MultiIndex.from_arrays([names[list(side)] for side in zip(*pairs, strict=True)])
    table = pd.DataFrame(_estimate(np.vstack(shares), level, "second"), index)
    return table.sort_values("second", ascending=False, kind="stable")


def _estimate(shares: np.ndarray, level: float, name: str, prefix: str = "") -> dict[str, np.ndarray]:
    found = estimate(shares, level, name, prefix)
    return found | {f"{prefix}lower": np.minimum(found[f"{prefix}lower"], (found[name] - ACCURACY).clip(0))}


def _variance(anova: Anova) -> np.ndarray:
    return (anova.variances.sum(0) + anova.whole_rest).clip(1e-300)


def _mains(anova: Anova, sets: list[ColumnSet]) -> np.ndarray:
    variances, absent = dict(zip(anova.terms, anova.variances, strict=True)), np.zeros(len(anova.draws))
    return np.array([variances.get(one, absent) for one in sets])


def _pair_variances(fit: Fit, marginals: Marginals, draws: np.ndarray, pairs: list[tuple[int, int]]) -> np.ndarray:
    """Draws × pairs. The ANOVA itself has only a few of the many-way terms' pairs, and other ones in each draw."""
    linear, nodes = LinearEffects(fit, draws), Nodes(fit, marginals) if fit.prior.joint else None
    variances, wanted = np.zeros((len(draws), len(pairs))), set().union(*pairs)
    for s, index in enumerate(draws):
        (parts, wide), products = split_parts(fit.drawn[index].parts), linear.products(s)
        rules = rules_for(parts, marginals, products, max(term.kind.nodes for term in fit.states[index].linear))
        reached = {j: rule.nodes for j, rule in rules.items()}
        products += [each for part in parts for each in drawn_products(part, fit.problem.rows, reached)]
        pieces = [Averaged(each, rules) for each in products if len(wanted.intersection(each.B)) > 1]
        if nodes:
            pieces += [piece for part in wide for piece in nodes.pieces(part)]
            rules |= {j: rule for j, rule in nodes.rules.items() if len(rule.nodes) > len(reached.get(j, ()))}
        # Centred and weighted, so that a pair's grid is its interaction and the grid's sum of squares its variance.
        factors = [
            {j: _standardised(piece.products.along(j, rules[j].nodes), rules[j]) for j in wanted.intersection(piece.B)}
            for piece in pieces
        ]
        for k, (i, j) in enumerate(pairs):
            holding = ((piece, own) for piece, own in zip(pieces, factors, strict=True) if i in own and j in own)
            variances[s, k] = np.sum(sum(piece.on_grid({i: own[i], j: own[j]}) for piece, own in holding) ** 2)
    return variances


def _standardised(values: np.ndarray, rule: Rule) -> np.ndarray:
    return (values - (values @ rule.weights)[:, None]) * np.sqrt(rule.weights)


def _swaps(
    rules: list[Rule], sets: list[ColumnSet], rng: np.random.Generator
) -> tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]:
    """Two independent points, and the first with each set taken from the second: Saltelli's and Jansen's estimators."""
    p = len(rules)
    first, second = (quantiles(rules, half) for half in np.split(sobol_points(2 * p, len(sets) + 2, p, rng), 2, axis=1))
    swapped = [np.where(np.isin(np.arange(p), one), second, first) for one in sets]

    def split(f: np.ndarray) -> np.ndarray:
        changes = f[2:] - f[0]
        return np.vstack([(f[1] * changes).mean(1), np.square(changes).mean(1) / 2])

    return np.array([first, second, *swapped]), split
