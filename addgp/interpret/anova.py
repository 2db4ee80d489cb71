"""The variance of every functional-ANOVA term of the drawn functions, under independent predictors."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import combinations, combinations_with_replacement

import numpy as np

from addgp.data.rows import ColumnSet, evenly_spaced
from addgp.engines import Function, Part
from addgp.interpret.linear import LinearEffects
from addgp.interpret.many_way import ManyWayAnova, split_parts
from addgp.interpret.marginals import Marginals, Rule, centred_positions, node_count
from addgp.interpret.observed import Observed, Tabulated
from addgp.interpret.products import Averaged, Products, drawn_products
from addgp.kernels import SectionBasis
from addgp.posterior.fit import Fit

FEWEST_DRAWS, MOST_DRAWS = 60, 480
BLOCK_CELLS = 8192  # pairs of products at a time, so that their matrices stay in the cache
LARGEST_FACTOR = 1.25
# On n rows, chance gives the terms just below an interaction several 1/n of its variance, and seldom this many.
LEAK = 30
FOURIER_CELLS = 300  # a prior draw costs about as much as this many real products


@dataclass(frozen=True)
class Anova:
    """On the model's scale. Terms that no draw holds are not listed."""

    draws: np.ndarray  # which of the kept draws were used
    terms: list[ColumnSet]
    variances: np.ndarray  # terms × draws
    trends: dict[int, np.ndarray]  # each draw's least-squares slope of a numeric main effect, per training range
    rest: np.ndarray  # predictors × draws: the variance of the many-way terms' unnamed parts that involve each
    whole_rest: np.ndarray  # and of all those parts
    uncertain: np.ndarray  # predictors × draws: what `totals` leaves out of the many-way terms' pairs
    observed: Anova | None = None  # the same over the training rows
    parts: Anova | None = None  # and with the covariances shared out, so that they add up

    def named_totals(self, groups: list[ColumnSet]) -> np.ndarray:
        """For each group of predictors, the variance of the terms that involve one of them: groups × draws."""
        holding = defaultdict(list)
        for row, term in enumerate(self.terms):
            for j in term:
                holding[j].append(row)
        totals = [self.variances[sorted({row for j in group for row in holding[j]})].sum(0) for group in groups]
        return np.array(totals).reshape(len(groups), len(self.draws))

    def totals(self, groups: list[ColumnSet]) -> np.ndarray:
        """The same, with the many-way terms' unnamed interactions."""
        named = self.named_totals(groups)
        if not len(self.rest):
            return named
        rest, uncertain = (
            np.array([part[list(group)].sum(0) for group in groups]) for part in (self.rest, self.uncertain)
        )
        return (named - uncertain).clip(0) + np.minimum(rest, np.maximum(self.whole_rest, self.rest.max(0)))


def decompose(
    fit: Fit, marginals: Marginals, draws: np.ndarray, with_rest: bool = False, observe: bool = False
) -> Anova:
    domain = fit.problem.domain
    variances: dict[ColumnSet, np.ndarray] = defaultdict(lambda: np.zeros(len(draws)))
    trends: dict[int, np.ndarray] = defaultdict(lambda: np.zeros(len(draws)))

    def enter_main(j: int, at: int | slice, weights: np.ndarray, features: np.ndarray, rule: Rule) -> None:
        """The main effect is `weights @ features` at the rule's nodes."""
        weighted = features * rule.weights
        variances[j,][at] = (weights @ (weighted @ features.T) * weights).sum(-1)
        if not domain.encoder.level_counts[j]:
            line = centred_positions(domain, j, rule)
            trends[j][at] = weights @ (weighted @ line) / (np.square(line) @ rule.weights or 1.0)

    linear = LinearEffects(fit, draws)
    for j, coefficients in linear.coefficients.items():
        rule = marginals.distribution(j)
        enter_main(j, slice(None), coefficients, linear.deviations(j, rule.nodes, rule), rule)
    many_way = ManyWayAnova(fit, marginals, linear, len(draws)) if fit.prior.joint else None
    tabulated = [Tabulated() for _ in draws]
    for s, index in enumerate(draws):
        (parts, wide), joint = split_parts(fit.drawn[index].parts), [each for each in linear.products(s) if each.B]
        rules = rules_for(parts, marginals, joint, max(term.kind.nodes for term in fit.states[index].linear))
        nodes = {j: rule.nodes for j, rule in rules.items()}
        joint += [products for part in parts for products in drawn_products(part, fit.problem.rows, nodes)]
        pieces = [Averaged(products, rules) for products in joint]
        for term, effect in _low_order_effects(pieces).items():
            tabulated[s].pieces += [(term, tuple(rules[j] for j in term), effect)] * observe
            if len(term) == 2:
                variances[term][s] = rules[term[0]].weights @ np.square(effect) @ rules[term[1]].weights
                continue
            j = term[0]
            if j in linear.coefficients:
                effect = effect + linear.coefficients[j][s] @ linear.deviations(j, nodes[j], rules[j])
            enter_main(j, s, np.ones(1), effect[None], rules[j])
        for term, covariance in _high_order_covariances(pieces, rules):
            variances[term][s] += covariance
        for term, added in (many_way.add(s, wide, pieces, with_rest, tabulated[s]) if many_way else {}).items():
            variances[term][s] += added
    rest, uncertain = np.zeros((2, domain.p if many_way else 0, len(draws)))
    for k, j in enumerate(many_way.nodes.B if many_way else ()):
        assert many_way is not None
        variances[j,] += many_way.mains[k]
        rest[j], uncertain[j] = many_way.rest[k], many_way.uncertain[k]
        if not domain.encoder.level_counts[j]:
            trends[j] += many_way.trends[k]
    terms = sorted(variances, key=lambda term: (len(term), term))
    table = np.array([variances[term] for term in terms]).reshape(len(terms), len(draws))
    anova = Anova(
        draws,
        terms,
        table.clip(0),
        dict(trends),
        rest,
        many_way.whole_rest if many_way else np.zeros(len(draws)),
        uncertain,
    )
    if not observe:
        return anova
    return _observed(anova, Observed(fit, linear, draws, many_way.nodes.rules if many_way else {}), tabulated)


def _observed(anova: Anova, observed: Observed, tabulated: list[Tabulated]) -> Anova:
    """Terms that were not tabulated, and the unnamed rest, divide what the tabulated ones leave of f."""
    rows, tables = {term: row for row, term in enumerate(anova.terms)}, np.zeros((2, *anova.variances.shape))
    factors, orders = np.zeros((2, len(tabulated))), np.array(list(map(len, anova.terms)), dtype=int)
    for s, drawn in enumerate(tabulated):
        minor = orders > 1
        minor[[rows[term] for term, _, _ in drawn.pieces]] = False
        unlisted = anova.variances[minor, s].sum() + anova.whole_rest[s]
        terms, *found = observed.split(s, drawn, unlisted > 0 or drawn.many_way is not None)
        for table, factor, values in zip(tables, factors, found, strict=True):
            # Errors of interpolation are left over too, and must not inflate a small term.
            factor[s] = min(values[-1] / unlisted, LARGEST_FACTOR) if unlisted else 0.0
            table[minor, s] = factor[s] * anova.variances[minor, s]
            table[[rows[term] for term in terms[:-1]], s] = values[:-1]
    own, leaks = tables[0], np.zeros_like(tables[0])
    for term in (term for term in anova.terms if len(term) > 1):
        leaks[[rows[part] for part in combinations(term, len(term) - 1)]] += own[rows[term]]
    np.clip(own - LEAK / observed.n * leaks, 0, None, out=own)
    singles: list[ColumnSet] = [(j,) for j in range(len(anova.rest))]
    pairs_before = replace(anova, variances=anova.variances * (orders == 2)[:, None]).named_totals(singles)

    def scaled(table: np.ndarray, factor: np.ndarray) -> Anova:
        after = replace(anova, variances=table * (orders == 2)[:, None]).named_totals(singles)
        rest, uncertain = anova.rest * factor, anova.uncertain * after / pairs_before.clip(1e-300)
        return replace(anova, variances=table, rest=rest, whole_rest=anova.whole_rest * factor, uncertain=uncertain)

    return replace(anova, observed=scaled(tables[0], factors[0]), parts=scaled(tables[1], factors[1]))


def rules_for(
    parts: Iterable[Part], marginals: Marginals, others: Iterable[Products] = (), least: float = 0.0
) -> dict[int, Rule]:
    """A rule for each column of these components and products, fine enough for all of them and for `least`."""
    counts = {j: least for products in others for j in products.B}
    for component in (part.basis.component for part in parts):
        for j, count in zip(component.B, node_count(component).tolist(), strict=True):
            counts[j] = max(count, counts.get(j, least))
    return {j: marginals.rule(j, count) for j, count in counts.items()}


def affordable_draws(fit: Fit) -> int:
    """How many draws can be decomposed in a fraction of the time that drawing them took. No clock is read."""
    sample = [fit.drawn[s] for s in evenly_spaced(len(fit.draws), 50)]
    cost = sum(map(_nominal_seconds, sample)) / len(sample)
    allowance = (
        len(fit.draws) * min(7e-4 + 1e-6 * fit.problem.n, 2e-2) + sum(chain.work for chain in fit.run.chains) / 3
    )
    return int(np.clip(allowance / max(cost, 1e-9), FEWEST_DRAWS, MOST_DRAWS))


def _nominal_seconds(function: Function) -> float:
    total = 1e-6 * sum(len(coefficients.weights) for coefficients in function.linear.values())
    for part in split_parts(function.parts)[0]:
        d, size = len(part.basis.component.B), len(part.weights) + FOURIER_CELLS * isinstance(part.basis, SectionBasis)
        total += d * (1e-4 + 2e-7 * size) + math.comb(d, 2) * (3e-5 + 1e-7 * size)
        if d > 2:
            total += 1e-4 * d + size**2 * 1e-9 * (d + 2**d / 8)
    return total


def _low_order_effects(pieces: list[Averaged]) -> dict[ColumnSet, np.ndarray]:
    """Main effects and pairs at the nodes. What different components put on one term is added."""
    effects: dict[ColumnSet, np.ndarray] = {}
    for piece in pieces:
        for term in (*combinations(piece.B, 1), *combinations(piece.B, 2)):
            effects[term] = effects.get(term, 0.0) + piece.on_grid({j: piece.deviations[j] for j in term})
    return effects


def _high_order_covariances(pieces: list[Averaged], rules: dict[int, Rule]) -> Iterator[tuple[ColumnSet, float]]:
    """What each two pieces add to the variances of terms of three or more columns, where a grid would be too large."""
    for left, right in combinations_with_replacement([piece for piece in pieces if len(piece.B) > 2], 2):
        shared = tuple(j for j in left.B if j in right.B)
        if len(shared) > 2:
            covariances = _subset_covariances(left, right, shared, rules) * (1 if left is right else 2)
            for mask, positions in _large_subsets(len(shared)):
                yield tuple([shared[k] for k in positions]), covariances[mask]


@cache
def _large_subsets(size: int) -> list[tuple[int, tuple[int, ...]]]:
    subsets = (subset for order in range(3, size + 1) for subset in combinations(range(size), order))
    return [(sum(1 << k for k in subset), subset) for subset in subsets]


def _subset_covariances(left: Averaged, right: Averaged, shared: ColumnSet, rules: dict[int, Rule]) -> np.ndarray:
    """The covariance of two pieces' ANOVA terms for each subset of `shared`, indexed by its bit mask.

    It is Σ_st w_s w_t Π_k G_k[s, t], where G_k is the factors' covariance for a column in the subset and the
    product of their means for any other. Tabulating each half of the columns makes the sum one matrix product.
    """
    u, v = left.weights_without(shared), right.weights_without(shared)
    ours = [(left.means[j], left.deviations[j] * rules[j].weights) for j in shared]
    theirs = [(right.means[j], right.deviations[j]) for j in shared]
    mirrored = left is right and not np.iscomplexobj(u)
    if np.iscomplexobj(u) and np.iscomplexobj(v):  # Re a · Re b = Re(a · (b + conj b) / 2)
        v = _with_conjugate(v) / 2
        theirs = [(_with_conjugate(means), _with_conjugate(deviations)) for means, deviations in theirs]
    half, step = len(shared) // 2, max(1, BLOCK_CELLS // len(v))
    total = np.zeros((2 ** (len(shared) - half), 2**half))
    for start in range(0, len(u), step):
        rows, columns = slice(start, start + step), slice(start if mirrored else 0, None)
        weights = np.outer(u[rows], v[columns])
        if mirrored:
            weights[:, step:] *= 2
        choices = [
            (np.outer(m[rows], other_m[columns]), d[rows] @ other_d[columns].T)
            for (m, d), (other_m, other_d) in zip(ours, theirs, strict=True)
        ]
        total += (_all_choices(np.ones_like(weights), choices[half:]) @ _all_choices(weights, choices[:half]).T).real
    return total.ravel()


def _with_conjugate(values: np.ndarray) -> np.ndarray:
    return np.concatenate([values, values.conj()])


def _all_choices(start: np.ndarray, choices: list[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """`start` times one of each pair, flattened, for every way to choose. Bit k of the row picks from pair k."""
    table = np.empty((2 ** len(choices), start.size), start.dtype)
    table[0] = start.ravel()
    for k, (first, second) in enumerate(choices):
        np.multiply(table[: 2**k], second.ravel(), out=table[2**k : 2 ** (k + 1)])
        table[: 2**k] *= first.ravel()
    return table
