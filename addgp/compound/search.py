"""A greedy climb to a heavy model. It gives the chain its start and its shortlist, and decides nothing else."""

from collections.abc import Iterable, Iterator
from itertools import combinations
from typing import Protocol

from addgp.compound.prior import Family, Model, Variables

# An atom that would lower the log weight by more than this has too little weight to be worth proposing often.
_SHORTLIST_MARGIN = 8.0
_LEAST_GAIN = 1e-6


class Problem(Protocol):
    """What the search and the chain need to know of the data."""

    prior: Family

    def log_weight(self, model: Model) -> float:
        """The logarithm of the model's weight in (14), prior included, up to a constant."""

    def dimension(self, model: Model) -> int:
        """The number of basis functions that the model keeps, found without fitting it."""

    def suggest(self, model: Model, thorough: bool) -> Iterable[Variables]:
        """Atoms that look worth adding to the model. The costly screens run only if `thorough`."""


def climb(problem: Problem, start: Model) -> tuple[Model, Model]:
    """Climb until no suggestion helps. Returns the model reached, and the promising atoms with their best cut-offs."""
    model, shortlist = _polish(problem, start), dict(start)
    thorough = False
    while True:
        before = problem.log_weight(model)
        offers = []
        for atom in dict.fromkeys(problem.suggest(model, thorough)):
            if atom not in model and len(atom) <= problem.prior.largest_atom:
                offer = _with_atom(problem, model, atom)
                gain = problem.log_weight(offer) - before
                if gain > -_SHORTLIST_MARGIN:
                    shortlist[atom] = offer[atom]
                    offers.append((gain, atom))
        for gain, atom in sorted(offers, reverse=True):
            if gain > 0:
                model = _best(problem, model, [_with_atom(problem, model, atom)])
        model = _polish(problem, model)
        shortlist |= model
        improved = problem.log_weight(model) > before + _LEAST_GAIN
        if thorough and not improved:
            return model, shortlist
        thorough = not improved


def without(model: Model, *atoms: Variables) -> Model:
    """A copy of the model that lacks these atoms."""
    return {atom: cutoff for atom, cutoff in model.items() if atom not in atoms}


def _best(problem: Problem, model: Model, rivals: Iterable[Model]) -> Model:
    rival = max(rivals, key=problem.log_weight, default=model)
    return rival if problem.log_weight(rival) > problem.log_weight(model) + _LEAST_GAIN else model


def _tune(problem: Problem, model: Model, *atoms: Variables) -> Model:
    """Climb in these atoms' cut-offs. Steps of 2 pass the empty levels of an even or odd function."""
    for atom in atoms:
        previous = None
        while model is not previous:
            previous, cutoff = model, model[atom]
            stride = max(1, cutoff // 4)
            steps = {-stride, -1, 1, 2, stride, 3 * stride} if len(atom) == 1 else {-1, 1, 2 if len(atom) == 2 else 1}
            model = _best(problem, model, (model | {atom: cutoff + step} for step in sorted(steps) if cutoff > -step))
    return model


def _with_atom(problem: Problem, model: Model, atom: Variables) -> Model:
    """Add an atom, either beside the atoms that it contains or in their place."""
    inside = [other for other in model if set(other) < set(atom)]
    bases = [model, without(model, *inside)] if inside else [model]
    return max((_tune(problem, base | {atom: 1}, atom) for base in bases), key=problem.log_weight)


def _polish(problem: Problem, model: Model) -> Model:
    """Retune, drop and break up atoms for as long as that helps."""
    previous = None
    while model is not previous:
        previous = model
        for atom in list(model):
            model = _tune(problem, model, atom)
            model = _best(problem, model, _simpler(problem, model, atom))
    return model


def _simpler(problem: Problem, model: Model, atom: Variables) -> Iterator[Model]:
    rest = without(model, atom)
    yield rest
    if len(atom) > 1:
        faces = list(combinations(atom, len(atom) - 1))
        splits = [(face, tuple(set(atom) - set(face))) for face in faces]
        for parts in [*zip(faces), *(splits if len(atom) > 2 else []), *combinations(faces, 2)]:
            yield _tune(problem, dict.fromkeys(parts, model[atom]) | rest, *parts)
