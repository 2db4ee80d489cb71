"""The reversible-jump moves. Each is its own reverse, or picks one of two opposite directions by a fair coin.

A move returns the terms that leave, those that enter, and log q(back) − log q(forth), as densities of the
logarithms of the scales. New scales are drawn from a density, never mapped, so no ratio has a Jacobian.
"""

import math
from bisect import bisect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from addgp.data.rows import ColumnSet, Domain
from addgp.kernels import Component
from addgp.mcmc.proposals import Lookalikes, ScaleNormal, ScaleProposal, SetProposal
from addgp.mcmc.tuning import TUNING
from addgp.prior import Prior, State, Term


class Proposal(NamedTuple):
    move: str
    leaving: tuple[Term, ...]
    entering: tuple[Term, ...]
    log_ratio: float
    sigma: float | None = None
    log_ratio_after: Callable[[Any], float] | None = None  # the part that needs the new state's factorisation


@dataclass(frozen=True)
class Proposals:
    """What the moves draw from: q in the acceptance ratios."""

    prior: Prior
    sets: SetProposal
    scales: ScaleProposal
    lookalikes: Lookalikes
    domain: Domain
    n: int
    column_scores: Callable[[Any], np.ndarray]  # log probabilities at a factorisation, or with None at the current one


Move = Callable[[State, Proposals, np.random.Generator], Proposal | None]


def birth_or_death(state: State, q: Proposals, rng: np.random.Generator) -> Proposal | None:
    """A death picks its component in proportion to the effort, and a birth is thinned by it, so the effort cancels."""
    efforts = [q.sets.effort((c.B,), ()) for c in state.components]
    if rng.random() < 0.5:
        B = q.sets.draw_set(rng)
        if B is None or not _worth_trying((), (B,), q, rng):
            return None
        log_ratio = -_log_total([*efforts, q.sets.effort((B,), ())]) - q.sets.log_set(B)
        return exchange("birth", (), (B,), log_ratio, q, rng)
    old = _pick_weighted(state.components, efforts, rng)
    return None if old is None else exchange("death", (old,), (), q.sets.log_set(old.B) + _log_total(efforts), q, rng)


def scored_birth_or_death(state: State, q: Proposals, rng: np.random.Generator) -> Proposal | None:
    """A component on one column, drawn by its score. A death's reverse is scored by the residual that it leaves."""
    singles = [c for c in state.components if len(c.B) == 1]
    if rng.random() < 0.5:
        log_probabilities = q.column_scores(None)
        j = int(np.argmax(log_probabilities + rng.gumbel(size=len(log_probabilities))))
        return exchange("scored birth", (), ((j,),), -math.log(len(singles) + 1) - log_probabilities[j], q, rng)
    if not singles:
        return None
    old = _pick(singles, rng)
    death = exchange("scored death", (old,), (), math.log(len(singles)), q, rng)
    return death._replace(log_ratio_after=lambda fit: q.column_scores(fit)[old.B[0]])


def add_or_drop(state: State, q: Proposals, rng: np.random.Generator) -> Proposal | None:
    """An addition picks any component. A drop picks among all their columns by effort, which cancels as above."""
    if not state.components:
        return None
    log_K, sets = math.log(len(state.components)), [c.B for c in state.components]
    if rng.random() < 0.5:
        old = _pick(state.components, rng)
        j = q.sets.draw_partner(old.B, rng)
        B = tuple(sorted((*old.B, j)))
        if j in old.B or not _worth_trying((old,), (B,), q, rng):
            return None
        log_back = -_log_total(_drop_efforts([*sets, B], q), less=_drop_efforts([old.B], q))
        return exchange("add", (old,), (B,), log_back + log_K - q.sets.log_partner(old.B, j), q, rng)
    efforts = _drop_efforts(sets, q)
    choice = _pick_weighted([(c, j) for c in state.components for j in c.B], efforts, rng)
    if choice is None:
        return None
    old, j = choice
    rest = _without(old.B, j)
    return exchange("drop", (old,), (rest,), q.sets.log_partner(rest, j) - log_K + _log_total(efforts), q, rng)


def swap(state: State, q: Proposals, rng: np.random.Generator) -> Proposal | None:
    """Exchange one column for a lookalike, or for a partner of the others. It keeps its scale."""
    if not state.components:
        return None
    old = _pick(state.components, rng)
    j = _pick(old.B, rng)
    rest = _without(old.B, j)
    if rng.random() < 0.3:
        new = q.sets.draw_partner(rest, rng)
        log_ratio = q.sets.log_partner(rest, j) - q.sets.log_partner(rest, new)
    elif q.lookalikes[j]:
        new = q.lookalikes[j].draw(rng)
        log_ratio = _log(q.lookalikes[new].probability(j) / q.lookalikes[j].probability(new))
    else:
        return None
    if new in old.B:
        return None
    B, A = zip(*sorted((new if i == j else i, a) for i, a in zip(old.B, old.A, strict=True)), strict=True)
    if not _worth_trying((old,), (B,), q, rng):
        return None
    return Proposal("swap", (old,), (replace(old, B=B, A=A),), log_ratio)


def split_or_merge(state: State, q: Proposals, rng: np.random.Generator) -> Proposal | None:
    """A split prefers components that may be additive, and a merge picks any two.

    Both directions treat the two parts as an ordered pair, so the factors of two cancel.
    """
    K, weights = len(state.components), [q.sets.split_weight(c.B) for c in state.components]
    if rng.random() < 0.5:
        old = _pick_weighted(state.components, weights, rng)
        if old is None:
            return None
        sides = list(zip(old.B, rng.random(len(old.B)).tolist(), strict=True))
        one_side = (1 - TUNING.shared_in_split) / 2
        parts = tuple(j for j, u in sides if u > one_side), tuple(j for j, u in sides if u < 1 - one_side)
        if not _worth_trying((old,), parts, q, rng):
            return None
        log_split = math.log(q.sets.split_weight(old.B)) - _log_total(weights) + _log_sides(*parts)
        return exchange("split", (old,), parts, -math.log((K + 1) * K) - log_split, q, rng)
    if K < 2:
        return None
    first = _pick(state.components, rng)
    second = _pick([c for c in state.components if c is not first], rng)
    union = tuple(sorted({*first.B, *second.B}))
    if not _worth_trying((first, second), (union,), q, rng):
        return None
    weight, gone = q.sets.split_weight(union), [q.sets.split_weight(c.B) for c in (first, second)]
    log_split = math.log(weight) - _log_total([*weights, weight], less=gone) + _log_sides(first.B, second.B)
    return exchange("merge", (first, second), (union,), log_split + math.log(K * (K - 1)), q, rng)


def transfer(state: State, q: Proposals, rng: np.random.Generator) -> Proposal | None:
    """Hand one column from one component to another, without passing through a split and a merge."""
    if len(state.components) < 2:
        return None
    giver = _pick(state.components, rng)
    taker = _pick([c for c in state.components if c is not giver], rng)
    j = _pick(giver.B, rng)
    sets = _without(giver.B, j), tuple(sorted((*taker.B, j)))
    if j in taker.B or not _worth_trying((giver, taker), sets, q, rng):
        return None
    pairs = [(old, q.scales.draw(B, (old,), rng)) for old, B in zip((giver, taker), sets, strict=True)]
    log_ratio = sum(q.scales.log_density(old, (new,)) - q.scales.log_density(new, (old,)) for old, new in pairs)
    return Proposal(
        "transfer", (giver, taker), tuple(new for _, new in pairs), log_ratio + math.log(len(giver.B) / len(sets[1]))
    )


def update_scales(state: State, q: Proposals, rng: np.random.Generator) -> Proposal | None:
    """A fresh draw from warm-up's memory of this B, or a symmetric step of a random length."""
    if not state.components:
        return None
    old = _pick(state.components, rng)
    coordinates = q.prior.components.coordinates(old)
    size = len(coordinates)
    law = q.scales.remembered(old.B)
    if law is not None and rng.random() < 0.8 / size:
        new = law.draw(rng)
        log_ratio = law.log_density(coordinates) - law.log_density(new)
        return Proposal("scales", (old,), (q.prior.components.component(old.B, new, old.kernel),), log_ratio)
    normals = rng.standard_normal(size)
    if size > 2 and rng.random() < 0.5:
        normals[np.arange(size) != rng.integers(size)] = 0
    else:
        normals /= math.sqrt(size)
    steps = (law or ScaleNormal(coordinates, [0.4] * size)).steps((normals * 0.8 * 5 ** rng.random()).tolist())
    new = [value + step for value, step in zip(coordinates, steps, strict=True)]
    return Proposal("scales", (old,), (q.prior.components.component(old.B, new, old.kernel),), 0.0)


def change_kernel(state: State, q: Proposals, rng: np.random.Generator) -> Proposal | None:
    """Another kernel. Half of the time the scales move too: a rougher kernel needs a smaller A for the same shape."""
    if not state.components:
        return None
    old, prior = _pick(state.components, rng), q.prior.components
    ranks = {kernel.name: rank for rank, kernel in enumerate(prior.kernels)}
    kernel = _pick([kernel for kernel in prior.kernels if kernel.name != old.kernel.name], rng)
    coordinates = np.array(prior.coordinates(old))
    if rng.random() < 0.5:
        coordinates[:-1] -= ranks[kernel.name] - ranks[old.kernel.name] + rng.normal(0, 0.4)
    return Proposal("kernel", (old,), (prior.component(old.B, coordinates.tolist(), kernel),), 0.0)


def move_cut(state: State, q: Proposals, rng: np.random.Generator) -> Proposal | None:
    """A symmetric step of one cut, of any length from one row's to the whole range."""
    if not (steps := [c for c in state.components if not c.kernel.is_smooth_in_A]):
        return None
    old = _pick(steps, rng)
    coordinates = q.prior.components.coordinates(old)
    coordinates[int(rng.random() * (len(coordinates) - 1))] += rng.standard_normal() * (2 / q.n) ** rng.random()
    return Proposal("cut", (old,), (q.prior.components.component(old.B, coordinates, old.kernel),), 0.0)


def update_sigma(state: State, q: Proposals, rng: np.random.Generator) -> Proposal | None:
    low, high = q.prior.sigma_range
    sigma = state.sigma * math.exp(rng.standard_normal() * 1.5 * 4 ** rng.random() / math.sqrt(q.n))
    return Proposal("sigma", (), (), 0.0, sigma) if low <= sigma <= high else None


def switch_term(state: State, q: Proposals, rng: np.random.Generator) -> Proposal | None:
    """Turn an optional term off, or on with an amplitude from its prior."""
    kind = _pick(q.prior.optional, rng)
    for old in state.linear:
        if old.kind.name == kind.name:
            return Proposal("switch", (old,), (), q.prior.log_term(old))
    new = kind.draw(q.domain, rng)
    return Proposal("switch", (), (new,), -q.prior.log_term(new))


def update_amplitude(state: State, q: Proposals, rng: np.random.Generator) -> Proposal | None:
    """A symmetric step in log L of a linear term."""
    if not (free := [term for term in state.linear if term.kind.is_scaled]):
        return None
    old = _pick(free, rng)
    L = old.L * math.exp(rng.standard_normal() * 0.15 * 8 ** rng.random())
    return Proposal("amplitude", (old,), (replace(old, L=L),), 0.0)


def exchange(
    move: str,
    leaving: tuple[Component, ...],
    sets: tuple[ColumnSet, ...],
    log_ratio: float,
    q: Proposals,
    rng: np.random.Generator,
) -> Proposal:
    """Give scales to new components on `sets`. `log_ratio` covers the choice of sets; this adds the scales' part."""
    entering = tuple([q.scales.draw(B, leaving, rng) for B in sets])
    log_ratio += sum([q.scales.log_density(old, entering) for old in leaving])
    log_ratio -= sum([q.scales.log_density(new, leaving) for new in entering])
    return Proposal(move, leaving, entering, log_ratio)


def _worth_trying(
    leaving: tuple[Component, ...], sets: tuple[ColumnSet, ...], q: Proposals, rng: np.random.Generator
) -> bool:
    return all(map(q.prior.components.allows, sets)) and rng.random() < q.sets.effort(
        tuple([c.B for c in leaving]), sets
    )


def _without(B: ColumnSet, j: int) -> ColumnSet:
    return tuple([i for i in B if i != j])


def _drop_efforts(sets: list[ColumnSet], q: Proposals) -> list[float]:
    return [q.sets.effort((B,), (_without(B, j),)) if len(B) > 1 else 0.0 for B in sets for j in B]


def _pick_weighted[Option](options: Sequence[Option], weights: list[float], rng: np.random.Generator) -> Option | None:
    """An option with probability weight / max(1, total). Where all are unpromising, mostly none."""
    cumulative = list(accumulate(weights))
    place = bisect(cumulative, rng.random() * max([1.0, *cumulative[-1:]]))
    return options[place] if place < len(options) else None


def _log_total(weights: list[float], less: Sequence[float] = ()) -> float:
    """The log of the divisor in `_pick_weighted`."""
    return math.log(max(1.0, sum(weights) - sum(less)))


def _log_sides(first: ColumnSet, second: ColumnSet) -> float:
    shared, both = len(set(first) & set(second)), TUNING.shared_in_split
    return shared * math.log(both) + (len(first) + len(second) - 2 * shared) * math.log((1 - both) / 2)


def _log(value: float) -> float:
    return math.log(value) if value > 0 else -math.inf


def _pick[Option](options: Sequence[Option], rng: np.random.Generator) -> Option:
    return options[int(rng.random() * len(options))]


def move_weights(prior: Prior) -> dict[Move, float]:
    """How often each move is tried."""
    free = prior.components.structure is None
    targets: dict[Move, int] = {
        update_scales: 1,
        **dict.fromkeys([birth_or_death, scored_birth_or_death, add_or_drop, swap, split_or_merge, transfer], free),
        change_kernel: len(prior.components.kernels) > 1,
        move_cut: not all(kernel.is_smooth_in_A for kernel in prior.components.kernels),
        update_sigma: prior.moves_sigma,
        switch_term: len(prior.optional),
        update_amplitude: sum(kind.is_scaled for kind in prior.linear),
    }
    return {move: count * TUNING.move_rates[move.__name__] for move, count in targets.items() if count}
