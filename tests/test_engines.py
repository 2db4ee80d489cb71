"""Low-rank against dense, and dense against GPyTorch and NumPy."""

import math
from dataclasses import replace
from functools import partial

import gpytorch
import numpy as np
import pandas as pd
import pytest
import torch
from laws import problem_for
from scipy import stats

from addgp import AddGP
from addgp.engines import Conditional, Engine, Plan
from addgp.engines.engine import lower_gram
from addgp.engines.inverse import inverse
from addgp.kernels import KERNELS, SectionBasis
from addgp.kernels import Component as AnyComponent
from addgp.likelihoods import PseudoData
from addgp.mcmc.coordinates import Point, ever_present
from addgp.posterior.exact_gp import ComponentKernel
from addgp.posterior.functions import Functions
from addgp.prior import State
from addgp.terms import Fixed, Linear, many_way
from addgp.terms.intercept import Intercept

Component = partial(AnyComponent, kernel=KERNELS["se"])
MEAN = Intercept(Fixed(1.0))
STATES = {
    "smooth": [Component((0,), (0.5,), 2.0), Component((1, 2), (1.2, 1.2), 1.0)],
    "rough": [Component((0,), (40.0,), 0.5), Component((1, 3), (5.0, 2.0), 0.4)],
    "triple": [Component((0, 1, 2), (1.5, 1.5, 1.5), 1.0), Component((3,), (2.0,), 0.003)],
    "wide": [Component((0, 1, 2, 3), (0.7, 0.3, 1.0, 0.5), 1.0)],
}


def setting(name, correlation=0.0, sigma=0.2, n=200):
    rng = np.random.default_rng(0)
    X = math.sqrt(correlation) * rng.normal(size=(n, 1)) + math.sqrt(1 - correlation) * rng.normal(size=(n, 4))
    X[:, 3] = np.exp(X[:, 3])
    problem = problem_for(AddGP(), X, np.zeros(n))
    state = State(tuple(STATES[name]), (Linear(MEAN, 1.0),), sigma)
    unit = problem.design.unit
    y = rng.multivariate_normal(np.zeros(n), formula(state, unit, unit) + sigma**2 * np.eye(n), method="cholesky")
    beyond = X.min(0) + np.ptp(X, axis=0) * rng.uniform(-0.6, 1.6, (10, 4))
    return problem, state, y, problem.domain.encoder.transform(np.vstack([X[:10] + 0.01, beyond]))


def formula(state, left, right):
    squares = np.square(left[:, None] - right)
    return 1 + sum(c.L**2 * np.exp(-squares[..., c.B] @ np.square(c.A)) for c in state.components)


def engine_for(kind, problem, state, y, precision=None):
    plan = kind if isinstance(kind, Plan) else Plan.choose(kind, problem.n)
    return Engine(problem.rows, plan, PseudoData(y, precision), state, state.sigma)


def mean_and_sd(engine, design, count=600):
    """The conditional mean, and the sd of drawn functions with its standard error."""
    rng, conditional = np.random.default_rng(1), Conditional(engine)
    drawn = [conditional.draw_function(rng)[0] for _ in range(count)]
    means, draws = Functions(
        drawn, {t.kind: np.full(count, t.L) for t in engine.state.linear}, engine.rows, 0
    ).means_and_draws(design)
    squares = np.square(draws - means)
    sd = np.sqrt(squares.mean(0))
    return means[0], sd, stats.sem(squares) / (2 * sd)


def reference(problem, state, y, design, precision=1.0):
    unit = problem.design.unit
    matrix, cross = (
        formula(state, unit, unit) + np.diag(np.ones(len(y)) * state.sigma**2 / precision),
        formula(state, unit, design.unit),
    )
    variance = np.diag(formula(state, design.unit, design.unit)) - np.sum(cross * np.linalg.solve(matrix, cross), 0)
    log_likelihood = -(y @ np.linalg.solve(matrix, y) + np.linalg.slogdet(2 * np.pi * matrix)[1]) / 2
    return log_likelihood, cross.T @ np.linalg.solve(matrix, y), np.sqrt(variance)


@pytest.mark.parametrize("correlation", [0.0, 0.95])
@pytest.mark.parametrize("name", STATES)
@pytest.mark.parametrize("kind", ["dense", "lowrank", "auto"])
def test_engines_match_the_formula_inside_and_outside_the_range(kind, name, correlation):
    problem, state, y, design = setting(name, correlation)
    precision = np.linspace(0.5, 1.5, len(y)) if correlation else None
    log_likelihood, mean, sd = reference(problem, state, y, design, 1.0 if precision is None else precision)
    engine = engine_for(kind, problem, state, y, precision)
    assert bool(engine.fit.dense) == (kind == "dense") or kind == "auto"
    assert engine.log_likelihood == pytest.approx(log_likelihood, abs=1e-6 if kind == "dense" else 0.1)
    found_mean, found_sd, error = mean_and_sd(engine, design)
    assert np.abs((found_mean - mean) / sd).max() < (1e-6 if kind == "dense" else 0.1)
    assert (np.abs(found_sd - sd) < 4.5 * error + (0 if kind == "dense" else 0.02) * sd).all()


def test_low_rank_stays_accurate_almost_without_noise():
    problem, state, y, design = setting("smooth", sigma=1e-4)
    expected = engine_for("dense", problem, state, y).log_likelihood
    assert engine_for("lowrank", problem, state, y).log_likelihood == pytest.approx(expected, abs=0.1)


def test_a_component_too_rough_for_its_basis_falls_back_to_dense():
    problem, state, y, design = setting("smooth")
    state = state.changed((), (Component((0, 1, 2), (30.0,) * 3, 0.3),))
    engine = engine_for("lowrank", problem, state, y)
    assert list(engine.fit.dense) == [state.components[-1]]
    assert engine.log_likelihood == pytest.approx(reference(problem, state, y, design)[0], abs=0.1)


def test_inducing_rows_approach_the_dense_answer():
    problem, state, y, design = setting("triple", n=600)
    log_likelihood, mean, sd = reference(problem, state, y, design)
    engine = engine_for(Plan(cap=80, dense=False), problem, state, y)
    assert any(isinstance(block.basis, SectionBasis) for block in engine.fit.blocks)
    found_mean, found_sd, error = mean_and_sd(engine, design)
    assert engine.log_likelihood == pytest.approx(log_likelihood, abs=0.5)
    assert np.abs((found_mean - mean) / sd).max() < 0.3
    assert (np.abs(found_sd - sd) < 4.5 * error + 0.05 * sd).all()


@pytest.mark.parametrize("uneven", [False, True])
def test_what_inducing_rows_miss_is_added_to_each_row_and_drawn_with_f(uneven):
    """If it scaled the noise instead, a rough component would act as a free σ for labels and counts."""
    problem, state, y, _ = setting("rough", n=60)
    precision = np.geomspace(0.02, 5, len(y)) if uneven else None
    engine, rng = engine_for(Plan(cap=8, dense=False), problem, state, y, precision), np.random.default_rng(0)
    features, noise = engine.fit.raw[0][1:].numpy(), state.sigma**2 * np.diag(1 / precision if uneven else y**0)
    prior = features.T @ features + engine.fit.missed * np.eye(len(y))
    assert engine.fit.missed > state.sigma**2
    assert engine.log_likelihood == pytest.approx(stats.multivariate_normal(cov=prior + noise).logpdf(y))
    gain = prior @ np.linalg.inv(prior + noise)
    draws = np.array([Conditional(engine).draw_fitted(rng) for _ in range(3000)])
    assert Conditional(engine).mean_fitted() == pytest.approx(gain @ y)
    assert np.abs((draws.mean(0) - gain @ y) / stats.sem(draws)).max() < 4.5
    assert draws.var(0) == pytest.approx(np.diag(gain @ noise), rel=4.5 * math.sqrt(2 / len(draws)))


def test_a_component_takes_few_inducing_rows_only_where_more_would_add_nothing():
    problem, state, _, _ = setting("triple", n=600)
    sizes, y = [], np.random.default_rng(0).normal(0, state.sigma, 600)
    for L in (0.01, 1.0):
        rough = state.changed(state.components, (Component((0, 1, 2), (25.0,) * 3, L),))
        few, dense = (engine_for(plan, problem, rough, y) for plan in (Plan(160, False), "dense"))
        sizes.append(few.fit.blocks[-1].size)
        assert sizes[-1] == 160 or few.log_likelihood == pytest.approx(dense.log_likelihood, abs=0.5)
    assert sizes == [20, 160]


@pytest.mark.parametrize("plan", [Plan(200, False), Plan(0, True)], ids=["inducing", "dense"])
@pytest.mark.parametrize("A", [1e3, 1e5, 1e7, 1e12])
def test_vast_scales_on_near_copies_of_rows_are_factorised_or_refused(plan, A):
    rng = np.random.default_rng(0)
    X, y = np.repeat(rng.uniform(size=(10, 3)), 30, 0) + 1e-3 / A * rng.normal(size=(300, 3)), rng.normal(size=300)
    state = State((), (Linear(MEAN, 1.0),), 1.0)
    engine, rough = engine_for(plan, problem_for(AddGP(), X, y), state, y), (Component((0, 1, 2), (A,) * 3, 1.0),)
    fit = engine.propose((), rough, state.changed((), rough))
    assert fit is not None or (A > 1e7 and engine.failures == 1)
    if fit is not None:
        engine.commit(fit)
        assert np.isfinite(Conditional(engine).draw_fitted(rng)).all()


def test_the_banded_product_is_the_lower_triangle():
    features = torch.tensor(np.random.default_rng(0).normal(size=(300, 20)))
    assert torch.allclose(lower_gram(features).tril(), (features @ features.T).tril())


def test_dense_matches_gpytorch_own_kernels():
    problem, state, y, design = setting("rough", 0.5)
    kernels = [gpytorch.kernels.ConstantKernel().double()]
    kernels[0].constant = torch.tensor(1.0, dtype=torch.float64)
    x = torch.tensor(problem.design.unit)
    for c in state.components:
        kernel = gpytorch.kernels.ScaleKernel(
            gpytorch.kernels.RBFKernel(ard_num_dims=len(c.B), active_dims=c.B)
        ).double()
        kernel.base_kernel.lengthscale = 1 / (math.sqrt(2) * torch.tensor(c.A, dtype=torch.float64))
        kernel.outputscale = torch.tensor(c.L**2, dtype=torch.float64)
        kernels.append(kernel)
        assert torch.allclose(ComponentKernel(c)(x).to_dense(), kernel(x).to_dense())
        assert torch.allclose(ComponentKernel(c)(x, diag=True), kernel(x, diag=True))
    matrix = sum(kernel(x).to_dense() for kernel in kernels).detach() + state.sigma**2 * torch.eye(len(y)).double()
    expected = torch.distributions.MultivariateNormal(torch.zeros(len(y)).double(), matrix).log_prob(torch.tensor(y))
    assert engine_for("dense", problem, state, y).log_likelihood == pytest.approx(float(expected), abs=1e-6)


@pytest.mark.parametrize("kind", ["dense", "lowrank", "auto", Plan(cap=8, dense=False)])
def test_updates_equal_a_fresh_factorisation(kind):
    problem, state, y, _ = setting("smooth")
    rng, precision = np.random.default_rng(2), np.linspace(0.5, 2, len(y))
    engine = engine_for(kind, problem, state, y, precision)
    for _ in range(40):
        leaving = tuple(c for c in engine.state.components if rng.random() < 0.3)
        entering = problem.priors[0].draw(problem.domain, rng).components[:2]
        new = engine.state.changed(leaving, entering, rng.choice([0.2, 0.3]))
        fit = engine.propose(leaving, entering, new)
        fresh = Engine(problem.rows, engine.plan, PseudoData(y, precision), new, state.sigma)
        assert fit.log_likelihood == pytest.approx(fresh.log_likelihood, abs=1e-6)
        if rng.random() < 0.6:
            engine.commit(fit)


def test_categories_missing_values_and_slopes_agree_between_engines():
    rng = np.random.default_rng(3)
    table = pd.DataFrame(
        {"x": rng.normal(size=180), "level": rng.choice(list("abcd"), 180), "few": rng.integers(4, size=180)}
    )
    table.loc[::9, "x"] = np.nan
    problem = problem_for(AddGP.adaptive(slope_df=None), table, np.zeros(180))
    new = pd.DataFrame({"x": [0.3, np.nan, 6.0, 0.0], "level": ["a", "b", "c", "unseen"], "few": [1, 2, 0, 1.5]})
    components = Component((0, 1), (2.0, 0.7), 0.8), Component((1, 2), (0.4, 3.0), 0.5)
    state, y = (
        State(components, (Linear(MEAN, 1.0), Linear(problem.priors[0].linear[1], 0.5)), 0.3),
        0.3 * rng.normal(size=180),
    )
    dense, low = (engine_for(kind, problem, state, y) for kind in ("dense", "lowrank"))
    assert low.log_likelihood == pytest.approx(dense.log_likelihood, abs=0.1)
    (mean, sd, error), (low_mean, low_sd, low_error) = (
        mean_and_sd(e, problem.domain.encoder.transform(new)) for e in (dense, low)
    )
    assert np.abs((low_mean - mean) / sd).max() < 0.1
    assert (np.abs(low_sd - sd) < 4.5 * np.hypot(error, low_error)).all()


@pytest.mark.parametrize("kernel", ["matern52", "matern32", "step"])
def test_rough_components_agree_between_engines(kernel):
    rng = np.random.default_rng(3)
    table = pd.DataFrame({"x": rng.normal(size=180), "level": rng.choice(list("ab"), 180), "z": rng.random(180)})
    table.loc[::9, "x"] = np.nan
    problem, family = problem_for(AddGP(), table, np.zeros(180)), KERNELS[kernel]
    new = pd.DataFrame({"x": [0.3, np.nan, 6.0, -1.0], "level": ["a", "b", "a", "unseen"], "z": [0.1, 0.5, 0.9, 1.5]})
    components = AnyComponent((0, 1), (0.8, 0.7), 0.5, family), AnyComponent((2,), (1.2,), 0.5, family)
    state, y = State(components, (Linear(MEAN, 1.0),), 0.3), 0.3 * rng.normal(size=180)
    dense, low = (engine_for(kind, problem, state, y) for kind in ("dense", "lowrank"))
    assert not low.fit.dense and low.log_likelihood == pytest.approx(dense.log_likelihood, abs=0.1)
    design = problem.domain.encoder.transform(new)
    (mean, sd, error), (low_mean, low_sd, low_error) = mean_and_sd(dense, design), mean_and_sd(low, design)
    assert np.abs((low_mean - mean) / sd).max() < 0.1
    assert (np.abs(low_sd - sd) < 4.5 * np.hypot(error, low_error)).all()


@pytest.mark.parametrize("kind", ["dense", "lowrank"])
def test_leave_one_out_matches_refitting(kind):
    problem, state, y, _ = setting("smooth", n=40)
    mean, variance = Conditional(engine_for(kind, problem, state, y)).leave_one_out()
    matrix = formula(state, problem.design.unit, problem.design.unit)
    for i in (0, 17):
        rest = np.arange(40) != i
        weights = np.linalg.solve(matrix[rest][:, rest] + state.sigma**2 * np.eye(39), matrix[rest, i])
        assert mean[i] == pytest.approx(weights @ y[rest], abs=0.005)
        assert variance[i] == pytest.approx(matrix[i, i] - weights @ matrix[rest, i], rel=0.05)


@pytest.mark.parametrize("kind", ["dense", "lowrank"])
@pytest.mark.parametrize("kernel", ["se", "matern52", "matern32", "matern12", "user", "pooled", "sparse"])
def test_the_gradient_and_information_match_differences(kernel, kind, monkeypatch):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=60), "level": rng.choice(list("abc"), 60), "z": rng.random(60)})
    table.loc[::9, "x"] = np.nan
    monkeypatch.setattr(many_way, "ROUGH_DTYPE", torch.float64)  # differences would magnify its rounding
    for limit in ("MOST_RELEVANCES", "MOST_SMOOTH_RELEVANCES"):
        monkeypatch.setattr(f"addgp.prior.many_way.{limit}", 2 if kernel == "pooled" else 3)
    monkeypatch.setattr("addgp.prior.many_way.SCARCE_TAIL", 100.0)  # so that 60 rows of 3 columns have a tail
    family = {"user": gpytorch.kernels.RQKernel(), "pooled": "se", "sparse": "se"}.get(kernel, kernel)
    model = AddGP.adaptive(kernel=family, many_way=kernel != "sparse", structure=[("x", "level", "z"), ("z",)])
    problem = problem_for(replace(model, scale_per_predictor=kernel != "matern52"), table, np.zeros(60))
    prior, y, precision = problem.priors[0], rng.normal(size=60), np.linspace(1, 3, 60)
    state = replace(prior.draw(problem.domain, np.random.default_rng(3)), sigma=0.5)
    engine = Engine(problem.rows, Plan.choose(kind, 60), PseudoData(y, precision), state, 0.001)
    point = Point(engine, prior, [*ever_present(prior, state), *state.components])
    gradient, information = point.gradient(), point.information()
    alpha, inverse = Conditional(engine).scaled_residual.numpy(), Conditional(engine).precision_matrix().numpy()

    def at(values):
        return point.moved(values).log_density, np.linalg.solve(Conditional(engine).precision_matrix().numpy(), alpha)

    slopes, directions = [], []
    for h in 0.004 * np.eye(len(gradient)):
        above, below = at(point.values + h), at(point.values - h)
        slopes.append((above[0] - below[0]) / 0.008)
        directions.append((above[1] - below[1]) / 0.008)
    assert gradient == pytest.approx(slopes, rel=2e-3, abs=2e-3)
    assert information == pytest.approx(
        np.array(directions) @ inverse @ np.transpose(directions) / 2, rel=2e-3, abs=2e-3
    )


@pytest.mark.parametrize("n", [5, 320, 321, 400, 523])
def test_the_inverse_in_bands_is_the_inverse(n):
    root = torch.as_tensor(np.random.default_rng(n).normal(size=(n, n)))
    matrix = root @ root.T + torch.eye(n)
    assert torch.allclose(inverse(torch.linalg.cholesky(matrix)), torch.linalg.inv(matrix), atol=1e-10)
