"""The reversible-jump moves. Each is its own reverse, or picks one of two opposite directions by a fair coin.

A move returns the terms that leave, those that enter, and log q(back) − log q(forth), as densities of the
logarithms of the scales. New scales are drawn from a density, never mapped, so no ratio has a Jacobian.
"""

import math
from bisect import bisect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple, TypeVar

import numpy as np

from addgp.mcmc.proposals import Guess, Lookalikes, ScaleProposal, SetProposal
from addgp.prior import Prior
from addgp.state import BROAD, FIRST_GROUP, ColumnSet, Component, Linear, State, Term

# In a split, each column goes to the first part, the second, or both.
ONE_SIDE, BOTH_SIDES = 0.44, 0.12
Option = TypeVar("Option")


class Proposal(NamedTuple):
    leaving: tuple[Term, ...]
    entering: tuple[Term, ...]
    log_ratio: float
    sigma: float | None = None


@dataclass(frozen=True)
class Kit:
    """What the moves draw from."""

    prior: Prior
    sets: SetProposal
    scales: ScaleProposal
    lookalikes: Lookalikes
    n: int


Move = Callable[[State, Kit, np.random.Generator], Proposal | None]


def birth_or_death(state: State, kit: Kit, rng: np.random.Generator) -> Proposal | None:
    """A death picks its component in proportion to the effort, and a birth is thinned by it, so the effort cancels."""
    efforts = [kit.sets.effort((c.B,), ()) for c in state.components]
    if rng.random() < 0.5:
        B = kit.sets.draw_set(rng)
        if B is None or not _worth_trying((), (B,), kit, rng):
            return None
        log_ratio = -_log_total([*efforts, kit.sets.effort((B,), ())]) - kit.sets.log_set(B)
        return exchange((), (B,), log_ratio, kit, rng)
    old = _pick_weighted(state.components, efforts, rng)
    return None if old is None else exchange((old,), (), kit.sets.log_set(old.B) + _log_total(efforts), kit, rng)


def add_or_drop(state: State, kit: Kit, rng: np.random.Generator) -> Proposal | None:
    """An addition picks any component. A drop picks among all their columns by effort, which cancels as above."""
    if not state.components:
        return None
    log_K, sets = math.log(len(state.components)), [c.B for c in state.components]
    if rng.random() < 0.5:
        old = _pick(state.components, rng)
        j = kit.sets.draw_partner(old.B, rng)
        B = tuple(sorted((*old.B, j)))
        if j in old.B or not _worth_trying((old,), (B,), kit, rng):
            return None
        log_back = -_log_total(_drop_efforts([*sets, B], kit), less=_drop_efforts([old.B], kit))
        return exchange((old,), (B,), log_back + log_K - kit.sets.log_partner(old.B, j), kit, rng)
    efforts = _drop_efforts(sets, kit)
    choice = _pick_weighted([(c, j) for c in state.components for j in c.B], efforts, rng)
    if choice is None:
        return None
    old, j = choice
    rest = _without(old.B, j)
    return exchange((old,), (rest,), kit.sets.log_partner(rest, j) - log_K + _log_total(efforts), kit, rng)


def swap(state: State, kit: Kit, rng: np.random.Generator) -> Proposal | None:
    """Exchange one column for a lookalike, or for a partner of the others. It keeps its scale."""
    if not state.components:
        return None
    old = _pick(state.components, rng)
    j = _pick(old.B, rng)
    rest = _without(old.B, j)
    if rng.random() < 0.3:
        new = kit.sets.draw_partner(rest, rng)
        log_ratio = kit.sets.log_partner(rest, j) - kit.sets.log_partner(rest, new)
    elif kit.lookalikes[j]:
        new = kit.lookalikes[j].draw(rng)
        log_ratio = _log(kit.lookalikes[new].probability(j) / kit.lookalikes[j].probability(new))
    else:
        return None
    if new in old.B:
        return None
    B, A = zip(*sorted((new if i == j else i, a) for i, a in zip(old.B, old.A, strict=True)), strict=True)
    return Proposal((old,), (Component(B, A, old.L),), log_ratio) if _worth_trying((old,), (B,), kit, rng) else None


def split_or_merge(state: State, kit: Kit, rng: np.random.Generator) -> Proposal | None:
    """A split prefers components that may be additive, and a merge picks any two.

    Both directions treat the two parts as an ordered pair, so the factors of two cancel.
    """
    K, weights = len(state.components), [kit.sets.split_weight(c.B) for c in state.components]
    if rng.random() < 0.5:
        old = _pick_weighted(state.components, weights, rng)
        if old is None:
            return None
        sides = list(zip(old.B, rng.random(len(old.B)).tolist(), strict=True))
        parts = tuple(j for j, u in sides if u > ONE_SIDE), tuple(j for j, u in sides if u < 1 - ONE_SIDE)
        if not _worth_trying((old,), parts, kit, rng):
            return None
        log_split = math.log(kit.sets.split_weight(old.B)) - _log_total(weights) + _log_sides(*parts)
        return exchange((old,), parts, -math.log((K + 1) * K) - log_split, kit, rng)
    if K < 2:
        return None
    first = _pick(state.components, rng)
    second = _pick([c for c in state.components if c is not first], rng)
    union = tuple(sorted({*first.B, *second.B}))
    if not _worth_trying((first, second), (union,), kit, rng):
        return None
    weight, gone = kit.sets.split_weight(union), [kit.sets.split_weight(c.B) for c in (first, second)]
    log_split = math.log(weight) - _log_total([*weights, weight], less=gone) + _log_sides(first.B, second.B)
    return exchange((first, second), (union,), log_split + math.log(K * (K - 1)), kit, rng)


def transfer(state: State, kit: Kit, rng: np.random.Generator) -> Proposal | None:
    """Hand one column from one component to another, without passing through a split and a merge."""
    if len(state.components) < 2:
        return None
    giver = _pick(state.components, rng)
    taker = _pick([c for c in state.components if c is not giver], rng)
    j = _pick(giver.B, rng)
    sets = _without(giver.B, j), tuple(sorted((*taker.B, j)))
    if j in taker.B or not _worth_trying((giver, taker), sets, kit, rng):
        return None
    pairs = [(old, kit.scales.draw(B, (old,), rng)) for old, B in zip((giver, taker), sets, strict=True)]
    log_ratio = sum(kit.scales.log_density(old, (new,)) - kit.scales.log_density(new, (old,)) for old, new in pairs)
    return Proposal((giver, taker), tuple(new for _, new in pairs), log_ratio + math.log(len(giver.B) / len(sets[1])))


def update_scales(state: State, kit: Kit, rng: np.random.Generator) -> Proposal | None:
    """A fresh draw from the guide's memory of this B, or a symmetric step of a random length."""
    if not state.components:
        return None
    old = _pick(state.components, rng)
    coordinates = kit.prior.coordinates(old)
    size = len(coordinates)
    guess = kit.scales.remembered(old.B)
    if guess is not None and rng.random() < 0.8 / size:
        new = guess.draw(rng)
        log_ratio = guess.log_density(coordinates) - guess.log_density(new)
        return Proposal((old,), (kit.prior.component(old.B, new),), log_ratio)
    normals = rng.standard_normal(size)
    if size > 2 and rng.random() < 0.5:
        normals[np.arange(size) != rng.integers(size)] = 0
    else:
        normals /= math.sqrt(size)
    steps = (guess or Guess(coordinates, [0.4] * size)).steps((normals * 0.8 * 5 ** rng.random()).tolist())
    new = [value + step for value, step in zip(coordinates, steps, strict=True)]
    return Proposal((old,), (kit.prior.component(old.B, new),), 0.0)


def update_sigma(state: State, kit: Kit, rng: np.random.Generator) -> Proposal | None:
    low, high = kit.prior.sigma_range
    sigma = state.sigma * math.exp(rng.standard_normal() * 1.5 * 4 ** rng.random() / math.sqrt(kit.n))
    return Proposal((), (), 0.0, sigma) if low <= sigma <= high else None


def switch_broad(state: State, kit: Kit, rng: np.random.Generator) -> Proposal | None:
    """Turn a broad term off, or on with an amplitude from its prior."""
    kind = _pick(kit.prior.broad_kinds, rng)
    for old in state.linear:
        if old.kind == kind:
            return Proposal((old,), (), kit.prior.log_term(old))
    new = kit.prior.draw_broad(kind, rng)
    return Proposal((), (new,), -kit.prior.log_term(new))


def update_amplitude(state: State, kit: Kit, rng: np.random.Generator) -> Proposal | None:
    """A symmetric step in log L of a broad term or of a group's intercepts."""
    free = tuple(term for term in state.linear if term.kind in BROAD or term.kind >= FIRST_GROUP)
    if not free:
        return None
    old = _pick(free, rng)
    return Proposal(
        (old,), (Linear(old.kind, old.L * math.exp(rng.standard_normal() * 0.15 * 8 ** rng.random())),), 0.0
    )


def exchange(
    leaving: tuple[Component, ...], sets: tuple[ColumnSet, ...], log_ratio: float, kit: Kit, rng: np.random.Generator
) -> Proposal:
    """Give scales to new components on `sets`. `log_ratio` covers the choice of sets; this adds the scales' part."""
    entering = tuple([kit.scales.draw(B, leaving, rng) for B in sets])
    log_ratio += sum([kit.scales.log_density(old, entering) for old in leaving])
    log_ratio -= sum([kit.scales.log_density(new, leaving) for new in entering])
    return Proposal(leaving, entering, log_ratio)


def _worth_trying(
    leaving: tuple[Component, ...], sets: tuple[ColumnSet, ...], kit: Kit, rng: np.random.Generator
) -> bool:
    return all(map(kit.prior.allows, sets)) and rng.random() < kit.sets.effort(tuple([c.B for c in leaving]), sets)


def _without(B: ColumnSet, j: int) -> ColumnSet:
    return tuple([i for i in B if i != j])


def _drop_efforts(sets: list[ColumnSet], kit: Kit) -> list[float]:
    return [kit.sets.effort((B,), (_without(B, j),)) if len(B) > 1 else 0.0 for B in sets for j in B]


def _pick_weighted(options: Sequence[Option], weights: list[float], rng: np.random.Generator) -> Option | None:
    """An option with probability weight / max(1, total). Where all are unpromising, mostly none."""
    cumulative = list(accumulate(weights))
    place = bisect(cumulative, rng.random() * max([1.0, *cumulative[-1:]]))
    return options[place] if place < len(options) else None


def _log_total(weights: list[float], less: Sequence[float] = ()) -> float:
    """The log of the divisor in `_pick_weighted`."""
    return math.log(max(1.0, sum(weights) - sum(less)))


def _log_sides(first: ColumnSet, second: ColumnSet) -> float:
    shared = len(set(first) & set(second))
    return shared * math.log(BOTH_SIDES) + (len(first) + len(second) - 2 * shared) * math.log(ONE_SIDE)


def _log(value: float) -> float:
    return math.log(value) if value > 0 else -math.inf


def _pick(options: Sequence[Option], rng: np.random.Generator) -> Option:
    return options[int(rng.random() * len(options))]


def move_weights(prior: Prior) -> dict[Move, float]:
    """How often each move is tried."""
    weights: dict[Move, float] = {update_scales: 0.16}
    if prior.structure is None:
        weights |= {birth_or_death: 0.3, add_or_drop: 0.14, swap: 0.06, split_or_merge: 0.28, transfer: 0.06}
    low, high = prior.sigma_range
    if low < high:
        weights[update_sigma] = 0.01
    if prior.broad_kinds:
        weights[switch_broad] = 0.02 * len(prior.broad_kinds)
    if prior.broad_kinds or prior.group_count:
        weights[update_amplitude] = 0.03 * len(prior.broad_kinds) + 0.1 * prior.group_count
    return weights
