"""The Metropolis approximation of the aggregate's weights, from section 5 of the paper."""

import math
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np

from addgp._util.arguments import whole
from addgp.compound.prior import Family, Model, Variables
from addgp.compound.search import Problem, climb, without
from addgp.mcmc.metropolis import accept

_INFORMED_ATOM, _INFORMED_CUTOFF = 0.7, 0.7


class Proposal:
    """A fixed distribution over atoms and cut-offs: mostly the shortlist, but positive on the whole family."""

    def __init__(self, prior: Family, shortlist: Model) -> None:
        self.prior, self.shortlist = prior, shortlist
        self.listed = list(shortlist)
        self.informed = _INFORMED_ATOM if shortlist else 0.0

    def atom(self, rng: np.random.Generator) -> tuple[Variables, int]:
        if rng.random() < self.informed:
            atom = self.listed[rng.integers(len(self.listed))]
        else:
            size = min(rng.geometric(0.5) - 1, self.prior.largest_atom)
            atom = tuple(sorted(rng.choice(self.prior.d, size, replace=False).tolist()))
        return atom, self.cutoff(atom, rng)

    def log_atom(self, atom: Variables, cutoff: int) -> float:
        size = 0.5 ** min(len(atom) + 1, self.prior.largest_atom)
        probability = (1 - self.informed) * size * (1 / math.comb(self.prior.d, len(atom)))
        if atom in self.shortlist:
            probability += self.informed / len(self.listed)
        return math.log(probability) + self.log_cutoff(atom, cutoff)

    def cutoff(self, atom: Variables, rng: np.random.Generator) -> int:
        """It may fall outside the family, where the prior rejects it."""
        if not atom:  # All cut-offs of the empty atom have the same weight.
            return int(rng.integers(self.prior.max_cutoff + 1))
        if rng.random() < _INFORMED_CUTOFF:
            centre, decay = self._near(atom)
            return centre + int(rng.geometric(1 - decay) - rng.geometric(1 - decay))
        return int(1 / (1 - rng.random())) - 1

    def log_cutoff(self, atom: Variables, cutoff: int) -> float:
        if not atom:
            return -math.log(self.prior.max_cutoff + 1)
        centre, decay = self._near(atom)
        near = (1 - decay) / (1 + decay) * decay ** abs(cutoff - centre)
        return math.log(_INFORMED_CUTOFF * near + (1 - _INFORMED_CUTOFF) / ((cutoff + 1) * (cutoff + 2)))

    def _near(self, atom: Variables) -> tuple[int, float]:
        centre = self.shortlist.get(atom, 1)
        return centre, centre / (centre + 8)


# A move returns its candidate and log q(model | candidate) − log q(candidate | model), or None if it has no candidate.
# Each move is chosen as often as its reverse, so those probabilities cancel.
Candidate = tuple[Model, float] | None
Move = Callable[[Model, Proposal, np.random.Generator], Candidate]


def birth(model: Model, proposal: Proposal, rng: np.random.Generator) -> Candidate:
    atom, cutoff = proposal.atom(rng)
    if atom in model or cutoff < 0:
        return None
    return model | {atom: cutoff}, -math.log(len(model) + 1) - proposal.log_atom(atom, cutoff)


def death(model: Model, proposal: Proposal, rng: np.random.Generator) -> Candidate:
    if not model:
        return None
    atom = _pick(model, rng)
    return without(model, atom), math.log(len(model)) + proposal.log_atom(atom, model[atom])


def swap(model: Model, proposal: Proposal, rng: np.random.Generator) -> Candidate:
    """A death and then a birth; the chances of picking the atom cancel."""
    if not (died := death(model, proposal, rng)) or not (born := birth(died[0], proposal, rng)):
        return None
    return born[0], died[1] + born[1]


def retune(model: Model, proposal: Proposal, rng: np.random.Generator) -> Candidate:
    """A symmetric step in one cut-off, now and then a long one."""
    if not model:
        return None
    atom, step = _pick(model, rng), int(rng.geometric(0.1 if rng.random() < 0.2 else 0.8))
    return model | {atom: model[atom] + (step if rng.random() < 0.5 else -step)}, 0.0


def regroup(model: Model, proposal: Proposal, rng: np.random.Generator) -> Candidate:
    """Add a variable to an atom, drop one or exchange one, at the same cut-off."""
    if not model:
        return None
    old, d = _pick(model, rng), proposal.prior.d
    drops, adds = ((1, 0), (0, 1), (1, 1))[rng.integers(3)]
    if drops > len(old):
        return None
    variables = set(old) - {old[i] for i in rng.integers(max(1, len(old)), size=drops)}
    atom = tuple(sorted(variables | set(rng.integers(d, size=adds).tolist())))
    if atom in model or len(atom) != len(old) - drops + adds:
        return None
    # Adding picks among d variables and dropping among those of the larger atom. An exchange is symmetric.
    return without(model, old) | {atom: model[old]}, (adds - drops) * math.log(d / max(len(old), len(atom)))


def split(model: Model, proposal: Proposal, rng: np.random.Generator) -> Candidate:
    """Send each variable of an atom to one part, to the other or to both."""
    if not model:
        return None
    atom = _pick(model, rng)
    sides = rng.integers(3, size=len(atom)).tolist()
    parts = [tuple(variable for variable, side in zip(atom, sides, strict=True) if side != away) for away in (0, 1)]
    if any(part in model for part in parts):
        return None
    cutoffs = {part: proposal.cutoff(part, rng) for part in parts}
    if min(cutoffs.values()) < 0:
        return None
    return without(model, atom) | cutoffs, _log_split_ratio(proposal, len(model), atom, model[atom], cutoffs)


def merge(model: Model, proposal: Proposal, rng: np.random.Generator) -> Candidate:
    if len(model) < 2:
        return None
    first = _pick(model, rng)
    second = _pick(without(model, first), rng)
    atom = tuple(sorted({*first, *second}))
    if atom in model or (cutoff := proposal.cutoff(atom, rng)) < 0:
        return None
    parts = {first: model[first], second: model[second]}
    return without(model, *parts) | {atom: cutoff}, -_log_split_ratio(proposal, len(model) - 1, atom, cutoff, parts)


def _log_split_ratio(proposal: Proposal, m: int, atom: Variables, cutoff: int, parts: Model) -> float:
    """A split picks its parts with chance (1/m)(2/3^|V|); the merge picks them again with chance 2/((m+1) m)."""
    cutoffs = proposal.log_cutoff(atom, cutoff) - sum(proposal.log_cutoff(*part) for part in parts.items())
    return len(atom) * math.log(3) - math.log(m + 1) + cutoffs


def _pick(model: Model, rng: np.random.Generator) -> Variables:
    return list(model)[rng.integers(len(model))]


MOVES: tuple[Move, ...] = (birth, death, birth, death, swap, retune, retune, retune, regroup, split, merge)


def sample_models(
    problem: Problem, steps: int, rng: np.random.Generator, pilot: Model, moves: Sequence[Move] = MOVES
) -> list[tuple[Model, float]]:
    """Climb to a heavy model, run a chain from there, and return each model visited with its share of the steps.

    One climb starts from nothing and one from `pilot`. Under (13) the first pair in a model makes every other atom
    dearer, a barrier that a climb from nothing may not cross.

    The shortlist is frozen after the climbs, so the steps come from one reversible chain.
    """
    steps = int(whole("steps", steps))
    tops, shortlists = zip(climb(problem, {}), climb(problem, pilot), strict=True)
    model = max(tops, key=problem.log_weight)
    shortlist = shortlists[0] | shortlists[1] | model
    proposal, log_weight = Proposal(problem.prior, shortlist), problem.log_weight(model)
    dimension = problem.dimension(model)
    visits: Counter[frozenset] = Counter()
    for step in range(-steps // 10, steps):
        if move := moves[int(rng.integers(len(moves)))](model, proposal, rng):
            candidate, log_ratio = move
            growth = problem.dimension(candidate) - dimension
            if accept(guess := _guess_log_ratio(growth), rng):
                new_log_weight = problem.log_weight(candidate)
                if accept(new_log_weight - log_weight + log_ratio - guess, rng):
                    model, log_weight, dimension = candidate, new_log_weight, dimension + growth
        if step >= 0:
            visits[frozenset(model.items())] += 1
    return [(dict(sorted(atoms)), count / steps) for atoms, count in visits.items()]


def _guess_log_ratio(growth: int) -> float:
    """A first stage of delayed acceptance, which spares the fit of most large candidates.

    A coefficient of pure noise costs 1/4 in log weight on average. The guess is odd in `growth`, and the second stage
    takes it out again, so the chain stays exact.
    """
    return -math.copysign(min(max(abs(growth) - 8, 0), 10**6) / 8, 1 if growth > 0 else -1)
