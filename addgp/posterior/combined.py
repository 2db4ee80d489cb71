"""A weighted sum of a likelihood's functions, as a fit of its own."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from torch import Tensor

from addgp.data import Design
from addgp.engines import Function, Part
from addgp.kernels import FourierDraw
from addgp.posterior.fit import Fit
from addgp.posterior.functions import Functions
from addgp.prior import State
from addgp.terms import LinearTerm

COMBINED = -1  # in place of a function's number


@dataclass(frozen=True, slots=True, eq=False)
class _ScaledPart(Part):
    factor: float

    def prior_draw(self) -> FourierDraw:
        draw = Part.prior_draw(self)
        return replace(draw, amplitudes=self.factor * draw.amplitudes)


class CombinedFit(Fit):
    """Each draw has the terms of all the members. Its `further` functions are the members themselves."""

    def __init__(self, members: Sequence[Fit], weights: Sequence[float], baseline: float = 0.0) -> None:
        super().__init__(members[0].record)
        self.members, self.weights, self.shown, self.baseline = list(members), list(weights), COMBINED, baseline
        self.states = [_merged(states) for states in zip(*(member.states for member in members), strict=True)]
        self.drawn = [self._summed(drawn) for drawn in zip(*(member.drawn for member in members), strict=True)]

    @cached_property
    def functions(self) -> Functions:
        return _CombinedFunctions([member.functions for member in self.members], self.weights)

    @cached_property
    def row_by_row(self) -> Functions:
        return _CombinedFunctions([member.row_by_row for member in self.members], self.weights)

    @cached_property
    def many_way_means(self) -> list[Part]:
        weighted = zip(self.members, self.weights, strict=True)
        return [replace(part, mean=weight * part.mean) for member, weight in weighted for part in member.many_way_means]

    @cached_property
    def at_share_rows(self) -> np.ndarray:
        return np.tensordot(self.weights, [member.at_share_rows for member in self.members], 1)

    @cached_property
    def further(self) -> list[Fit]:
        return self.members

    def keeping(self, draws: int) -> Fit:
        return CombinedFit([member.keeping(draws) for member in self.members], self.weights, self.baseline)

    def _summed(self, functions: Sequence[Function]) -> Function:
        """Its parts alone: linear terms are read from `functions`."""
        weighted = zip(functions, self.weights, strict=True)
        parts = (_ScaledPart(p.basis, w * p.mean, w * p.weights, p.seed, w) for f, w in weighted for p in f.parts)
        return Function(tuple(parts), {})


def class_fit(fit: Fit, code: int) -> Fit:
    """Questions about one class. Where classes have a function each, its link is that less the mean of all."""
    law = fit.likelihood.of_class(code)
    if not law.symmetric:
        return fit.asking(law)
    members = [fit, *fit.further]
    weights = (np.arange(len(members)) == code) - 1 / len(members)
    return CombinedFit(members, weights.tolist(), law.baseline(fit.problem.data)).asking(law)


def class_fits(fit: Fit) -> dict[object, Fit]:
    """By label, if the fit is about several unordered classes at once."""
    classes = fit.response.classes or ()
    return {label: class_fit(fit, classes.index(label)) for label in fit.response.labels} if fit.is_several else {}


class _CombinedFunctions(Functions):
    def __init__(self, parts: list[Functions], weights: list[float]) -> None:
        self.parts, self.weights, self.functions = parts, weights, parts[0].functions

    @cached_property
    def linear(self) -> dict[LinearTerm, tuple[Tensor, Tensor]]:
        kinds, sums = {}, {}  # type: ignore[var-annotated]
        for part, weight in zip(self.parts, self.weights, strict=True):
            for kind, (means, drawn) in part.linear.items():
                before = sums.get(first := kinds.setdefault(kind.name, kind), (0.0, 0.0))
                sums[first] = before[0] + weight * means, before[1] + weight * drawn
        return sums

    def chunks(self, design: Design, draws: int | None = None) -> Iterator[tuple[slice, Design]]:
        return self.parts[0].chunks(design, draws)

    def mean(self, design: Design) -> np.ndarray:
        return np.array(self.weights) @ [part.mean(design) for part in self.parts]

    def means_and_draws(self, design: Design) -> tuple[np.ndarray, np.ndarray]:
        total = np.zeros((2, len(self), len(design.unit)))
        for part, weight in zip(self.parts, self.weights, strict=True):
            total += weight * np.array(part.at(design))
        return total[0], total[1]


def _merged(states: Sequence[State]) -> State:
    components, linear, joint = (
        tuple(term for state in states for term in getattr(state, kind)) for kind in ("components", "linear", "joint")
    )
    return State(components, linear, states[0].sigma, joint)
