"""Many-way terms in cells, against the dense matrix that defines them and against the exact terms."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from laws import problem_for

import addgp
from addgp import AddGP
from addgp.data.cells import Cells
from addgp.engines import Conditional, plan
from addgp.likelihoods import PseudoData
from addgp.mcmc.coordinates import Point, ever_present
from addgp.posterior.functions import Functions

N = 103  # so that some cells have a spare place


@pytest.fixture(scope="module", params=[5, 60])
def case(request):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.uniform(size=(N, request.param))).rename(columns=str).assign(kind=rng.choice(list("abc"), N))
    X.loc[::9, "1"] = np.nan
    y = np.sin(5 * X["0"]) + 0.3 * rng.normal(size=N)
    problem = problem_for(AddGP.adaptive(many_way=True, structure=[]), X, y, "dense")
    problem = replace(problem, cells=Cells.fit(problem.design.unit, 22, lambda sds: sds * (np.arange(len(sds)) < 3)))
    state = replace(problem.priors[0].draw(problem.domain, rng), sigma=0.3)
    state = replace(state, linear=tuple(t if t.local is None else replace(t, L=0.3) for t in state.linear))
    problem = replace(problem, engine="lowrank")
    engine = problem.start_engine(PseudoData(problem.data.y, rng.uniform(0.5, 2, N)), state, 0.3)
    return problem, engine


def covariance_of_f(problem, state):
    rows, cells = problem.rows, problem.cells
    exact = sum(t.covariance(rows.take(t.B), rows.take(t.B), rows.axes(t.B)) for t in state.joint).numpy()
    across = exact[:, cells.inducing]
    home = np.empty(N + 1, dtype=int)
    home[cells.members] = np.arange(len(cells.members))[:, None]
    matrix = np.where(home[:N, None] == home[:N], exact, across @ np.linalg.solve(across[cells.inducing], across.T))
    return matrix + sum((t.features(rows).T @ t.features(rows)).numpy() for t in state.linear)


def covariance(problem, engine):
    return covariance_of_f(problem, engine.state) + np.diag(engine.state.sigma**2 / engine.pseudo.precision)


def test_training_rows_lie_in_the_cells_that_the_tree_gives_them(case):
    cells, unit = case[0].cells, case[0].design.unit
    assert sorted(cells.members[cells.members < N]) == list(range(N))
    homes, complete = cells.of(unit), ~np.isnan(unit).any(1)  # missing values tie
    assert all(row in cells.members[homes[row]] for row in np.flatnonzero(complete))


def test_likelihood_and_leave_one_out_are_those_of_the_whole_matrix(case):
    problem, engine = case
    matrix, y = covariance(problem, engine), problem.data.y
    law = torch.distributions.MultivariateNormal(torch.zeros(N).double(), torch.tensor(matrix))
    assert engine.log_likelihood == pytest.approx(float(law.log_prob(torch.tensor(y))), abs=1e-3)
    inverse = np.linalg.inv(matrix)
    assert Conditional(engine).leave_one_out()[0] == pytest.approx(y - inverse @ y / inverse.diagonal(), abs=1e-3)


def test_gradient_and_information_match_differences(case):
    problem, engine = case
    prior = problem.priors[0]
    point = Point(engine, prior, ever_present(prior, engine.state))
    gradient, information, inverse = point.gradient(), point.information(), np.linalg.inv(covariance(problem, engine))
    slopes, directions = [], []
    for step in 0.01 * np.eye(len(gradient)):
        ends = [(point.moved(point.values + s).log_density, covariance(problem, engine)) for s in (step, -step)]
        slopes.append((ends[0][0] - ends[1][0]) / 0.02)
        directions.append((ends[0][1] - ends[1][1]) / 0.02 @ inverse @ problem.data.y)
    point.restore()
    assert gradient == pytest.approx(slopes, abs=0.02, rel=2e-3)
    assert information == pytest.approx(np.array(directions) @ inverse @ np.array(directions).T / 2, abs=0.02, rel=5e-3)


def test_drawn_functions_have_the_conditional_mean_and_variance(case):
    problem, engine = case
    prior, rng = covariance_of_f(problem, engine.state), np.random.default_rng(1)
    gain = prior @ np.linalg.inv(covariance(problem, engine))
    mean, sd = gain @ problem.data.y, np.sqrt((prior - gain @ prior).diagonal())
    functions, fitted = zip(*(Conditional(engine).draw_function(rng) for _ in range(400)), strict=True)
    amplitudes = {kind: np.ones(400) for kind in problem.priors[0].linear}
    means, draws = Functions(list(functions), amplitudes, problem.rows, 0, problem.cells).at(problem.design)
    complete = ~np.isnan(problem.design.unit).any(1)
    assert means[0, complete] == pytest.approx(mean[complete], abs=1e-3)
    assert draws[:, complete] == pytest.approx(np.array(fitted)[:, complete], abs=1e-3)
    for values in (np.array(fitted), np.array([Conditional(engine).draw_fitted(rng) for _ in range(400)])):
        assert np.abs((values.mean(0) - mean) / sd).max() < 4.5 / 20
        assert np.mean(values.std(0) / sd) == pytest.approx(1, abs=0.03)


def test_cells_predict_a_rough_surface_about_as_well_as_the_dense_engine(monkeypatch, tmp_path):
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(1100, 3))
    f = np.abs(np.sin(7 * X[:, 0] + 3 * X[:, 1] ** 2)) * (1 + X[:, 1])
    model, y = AddGP.adaptive(many_way=True, structure=[]), f[:700] + 0.1 * rng.normal(size=700)
    options = {"chains": 1, "warmup": 6, "draws": 30, "seed": 0}
    dense = model.sample(X[:700], y, **options)
    monkeypatch.setattr(plan, "MOST_DENSE_ROWS", 300)
    cut = model.sample(X[:700], y, checkpoint=tmp_path / "run", **options)
    assert len(cut.record.problem.cells.members) > 3
    errors = [np.sqrt(np.mean((fit.predict(X[700:]) - f[700:]) ** 2)) for fit in (dense, cut)]
    assert errors[1] < 1.1 * errors[0]
    assert cut.importance()["probability"].to_numpy() == pytest.approx([1, 1, 0], abs=0.15)
    assert cut.loo(draws=25).mean() == pytest.approx(dense.loo(draws=25).mean(), abs=0.05)
    cut.save(tmp_path / "model")
    for again in (addgp.load(tmp_path / "model"), model.sample(X[:700], y, checkpoint=tmp_path / "run", **options)):
        assert np.array_equal(again.interval(X[700:720]), cut.interval(X[700:720]))


def test_single_precision_moves_the_likelihood_and_the_mean_by_little():
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(600, 6))
    y = np.sin(5 * X[:, 0]) + X[:, 1] + 0.05 * rng.normal(size=600)
    problem = problem_for(AddGP.adaptive(many_way=True, structure=[]), X, y)
    prior = problem.priors[0]
    state = replace(prior.draw(problem.domain, rng), sigma=0.05, joint=tuple(kind.start(0.4) for kind in prior.joint))
    single, double = (
        replace(problem, engine=e).start_engine(PseudoData(y, None), state, 0.05) for e in ("auto", "dense")
    )
    assert (single.fit.whitening.factor.dtype, double.fit.whitening.factor.dtype) == (torch.float32, torch.float64)
    assert single.log_likelihood == pytest.approx(double.log_likelihood, abs=0.05)
    assert Conditional(single).mean_fitted() == pytest.approx(Conditional(double).mean_fitted(), abs=0.01 * state.sigma)
