"""Gradient ascent on all scales at once, for warm-up. Random walks are slow where there are many scales."""

import math
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import optimize

from addgp.engines import Engine, Plan
from addgp.engines.gradient import gradient
from addgp.kernels import Component
from addgp.likelihoods import PseudoData
from addgp.mcmc.problem import Problem
from addgp.prior import Prior, State

LOG_SCALE_LIMITS = (-7.0, 7.0)


def climb(problem: Problem, prior: Prior, pseudo: PseudoData, state: State, steps: int) -> State:
    """The best state within about `steps` evaluations that keeps the sets B."""
    sizes = [len(prior.components.coordinates(c)) for c in state.components]
    # Steps of this length keep the optimiser's first move, which has length one, close to the start.
    unit = 0.5

    def unpack(point: np.ndarray) -> State:
        *blocks, (log_sigma,) = np.split(point * unit, np.cumsum(sizes))
        components = tuple(
            prior.components.component(c.B, block.tolist()) for c, block in zip(state.components, blocks, strict=True)
        )
        return State(components, state.linear, float(np.clip(math.exp(log_sigma), *prior.sigma_range)))

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        here = unpack(point)
        try:
            engine = Engine(problem.rows, Plan(0, True), pseudo, here, here.sigma)
        except FloatingPointError:
            return 1e12, np.zeros_like(point)
        by_component, by_log_sigma = gradient(engine)
        value, slopes = engine.log_likelihood + prior.log_sigma(here.sigma), []
        for component, full in by_component.items():
            coordinates = prior.components.coordinates(component)
            log_prior = partial(prior.components.log_scales, len(component.B))
            value += log_prior(coordinates)
            free = full if len(full) == len(coordinates) else [full[:-1].sum(), full[-1]]
            slopes.append(free + optimize.approx_fprime(coordinates, log_prior))
        return -value, -unit * np.concatenate([*slopes, [by_log_sigma + prior.sigma_power]])

    limits = np.array([LOG_SCALE_LIMITS] * sum(sizes) + [np.log(prior.sigma_range)]) / unit
    start = (
        np.concatenate([*(prior.components.coordinates(c) for c in state.components), [math.log(state.sigma)]]) / unit
    )
    options = {"maxfun": steps, "maxls": 4, "ftol": 0.05 / problem.n}
    return unpack(optimize.minimize(loss, start, jac=True, method="L-BFGS-B", bounds=limits, options=options).x)


def relevant_component(
    problem: Problem, prior: Prior, pseudo: PseudoData, state: State, rng: np.random.Generator
) -> State:
    """Start from one GP on all columns with a scale for each, cut down to the columns that it relies on.

    This finds joint effects that have no linear or pairwise trace for the screens to see.
    """
    columns = prior.components.interacting
    settings = replace(prior.components.settings, scale_per_predictor=True, log_a=(-1.0, 1.5))
    A = np.exp(rng.normal(math.log(2 / math.sqrt(len(columns))), 0.3, len(columns)))
    spread = float(pseudo.target.std())
    everything = Component(tuple(columns.tolist()), tuple(A.tolist()), spread, prior.components.kernel)
    start = state.changed(state.components, (everything,), float(np.clip(state.sigma / 3, *prior.sigma_range)))
    fitted = climb(problem, replace(prior, components=replace(prior.components, settings=settings)), pseudo, start, 30)
    (wide,) = fitted.components
    log_A = np.log(wide.A)
    kept = np.sort(np.argsort(-log_A)[: min(settings.D0, int(np.sum(log_A > log_A.max() - 2)))])
    scales = log_A[kept] if prior.components.settings.scale_per_predictor else log_A[kept].mean(keepdims=True)
    cut = prior.components.component(tuple(columns[kept].tolist()), [*scales.tolist(), math.log(wide.L)])
    return climb(problem, prior, pseudo, fitted.changed((wide,), (cut,)), 8)


def with_rough_component(prior: Prior, state: State, noise_sd: float, rng: np.random.Generator) -> State:
    """Hand half of the noise to a rough component on the active columns, a mode that single moves seldom reach."""
    active = [j for j in sorted({j for c in state.components for j in c.B}) if not prior.components.main_only[j]]
    if not active or len(state.components) >= prior.components.settings.K0:
        return state
    B = tuple(sorted(rng.permutation(active)[: prior.components.settings.D0].tolist()))
    rough = prior.components.component(
        B, [*rng.normal(2.0, 0.4, prior.components.scale_count(len(B))).tolist(), math.log(0.7 * noise_sd)]
    )
    return state.changed((), (rough,), max(0.7 * state.sigma, prior.sigma_range[0]))
