"""States from which chains may start: those of an earlier fit or of a pilot, and a guess from the many-way terms."""

import numpy as np

from addgp.mcmc.chain import Chain
from addgp.mcmc.problem import Problem
from addgp.mcmc.tuning import TUNING
from addgp.prior import Prior, State
from addgp.terms import Linear

type Start = tuple[State, ...]  # a state for each function


def carried_over(chains: list[Chain], before: Problem, problem: Problem) -> list[Start]:
    """The last states of chains of `before`, best first, or none if `problem` has other terms.

    New rows can bring a new class, or make a constant column usable, which renumbers the predictors.
    """
    if _layout(before) != _layout(problem):
        return []
    ranked = sorted(chains, key=lambda chain: -chain.score)
    return [rebound(tuple(position.state for position in chain.positions), problem) for chain in ranked]


def rebound(start: Start, problem: Problem) -> Start:
    """With the terms of `problem`, which has terms of the same names."""
    kinds = problem.priors[0].kinds

    def linear(term: Linear) -> Linear:
        kind = kinds[term.kind.name]
        size = kind.size(problem.domain)
        known = term.local is not None and len(term.local) == size
        return Linear(kind, term.L, None if kind.df is None else term.local if known else np.ones(size))

    def moved(state: State) -> State:
        joint = tuple(kinds[term.kind.name].at(term.point) for term in state.joint)
        # At the least σ, one more row can make the covariance singular.
        sigma = max(state.sigma, TUNING.starting_room * problem.priors[0].sigma_range[0])
        return State(state.components, tuple(map(linear, state.linear)), sigma, joint)

    return tuple(map(moved, start))


def as_component(state: State, prior: Prior) -> State:
    """The smooth many-way term's leading columns as one component. Gradients find these sooner than births do."""
    linear = tuple(term for term in state.linear if not prior.kinds[term.kind.name].optional)
    if not state.joint:
        return State((), linear, state.sigma)
    law, smooth = prior.components, state.joint[0]
    leading = np.argsort(smooth.A)[::-1][: law.settings.D0]
    kept = np.sort(leading[np.take(smooth.A, leading) > TUNING.leading_scale * max(smooth.A)])
    log_As = np.log(np.take(smooth.A, kept))
    scales = log_As if law.settings.scale_per_predictor else [log_As.mean()]
    component = law.component(tuple(np.take(smooth.B, kept).tolist()), [*scales, np.log(smooth.L)], law.kernels[0])
    return State((component,), linear, state.sigma)


def _layout(problem: Problem) -> tuple[object, ...]:
    prior = problem.priors[0]
    terms = [kind.name for kind in prior.linear], [(kind.name, kind.separate) for kind in prior.joint]
    return problem.law.functions, problem.domain.encoder.predictors, terms
