"""Fits on a real GPU, against the CPU. Without one they are skipped."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats

import addgp
from addgp import AddGP, AddGPRegressor
from addgp.cli import main
from addgp.engines import Conditional, Engine
from addgp.mcmc import run as runs
from addgp.mcmc.coordinates import Point, ever_present
from tests.device_cases import LIKELIHOODS, PATHS, likelihood_call, path_call
from tests.outcome_cases import outcome, rows

pytestmark = [
    pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU"),
    pytest.mark.filterwarnings("ignore::addgp.ConvergenceWarning"),
]
# The rough term's distances are float32 at either precision, and in cells an inverse magnifies their rounding.
TOLERANCES = {"components": 1e-6, "double": 1e-3, "single": 1e-2}


def algebra(posterior, device, single):
    """All that the sampler asks of the engine, at the first draw's state."""
    fit, rng = posterior.findings.fit, np.random.default_rng(0)
    problem, state, pseudo = replace(fit.problem, device=device), fit.states[0], fit.pseudo_data(0, rng)
    floor = fit.run.chains[0].positions[0].noise_floor
    plan = replace(problem.start_engine(pseudo, state, floor).plan, single=single)
    engine = Engine(problem.rows, plan, pseudo, state, floor)
    assert engine.fit.factor.device.type == device
    point = Point(engine, fit.prior, [*ever_present(fit.prior, state), *state.components])
    conditional = Conditional(engine)
    return {
        "log likelihood": engine.log_likelihood,
        "gradient": point.gradient(),
        "information": point.information(),
        "leave-one-out": conditional.leave_one_out(),
        "draw at the rows": conditional.draw_fitted(rng),
        "drawn function": conditional.draw_function(rng)[1],
    }


def check_against_the_cpu(posterior):
    for precision in ("double", "single") if posterior.record.problem.priors[0].joint else ("components",):
        expected, found = (algebra(posterior, device, precision == "single") for device in ("cpu", "cuda"))
        for name, values in expected.items():
            error = np.linalg.norm(np.subtract(found[name], values)) / np.linalg.norm(values)
            assert error < TOLERANCES[precision], f"{name}, {precision}"


def check_questions(posterior, X, path, **code):
    posterior.save(path)
    for each in (posterior, addgp.load(path, **code)):
        assert np.array_equal(each.predict(X[:5]), posterior.predict(X[:5]))
        assert np.isfinite(each.predict(X[:5])).all() and str(each.summary())


@pytest.mark.parametrize("path", PATHS)
def test_each_engine_and_term_agrees_with_the_cpu(path, monkeypatch, tmp_path):
    model, arguments = path_call(path, monkeypatch)
    posterior = model.sample(**arguments | {"warmup": 10, "draws": 10}, device="cuda")
    check_against_the_cpu(posterior)
    code = {"kernel": model.kernel} if path == "own kernel" else {}
    check_questions(posterior, arguments["X"], tmp_path / "model", **code)


@pytest.mark.parametrize("case", LIKELIHOODS)
def test_each_likelihood_agrees_with_the_cpu(case, tmp_path):
    model, arguments = likelihood_call(case)
    posterior = model.sample(**arguments | {"warmup": 5, "draws": 10}, device="cuda")
    check_against_the_cpu(posterior)
    check_questions(posterior, arguments["X"], tmp_path / "model")


@pytest.mark.parametrize(
    ("model", "n"),
    [(AddGP(), 600), (AddGP.adaptive(many_way=True), 600), (AddGP.adaptive(many_way=True, structure=[]), 2600)],
    ids=["paper", "many-way", "cells"],
)
def test_a_fit_finds_the_truth(model, n):
    X, new = rows(n, 0), rows(300, 1)
    (y, _), (new_y, f) = outcome("default", X, 2), outcome("default", new, 3)
    posterior = model.sample(X, y, chains=1, warmup=20, draws=30, seed=0, device="cuda")
    check_against_the_cpu(posterior)
    lower, upper = posterior.interval(new, 0.9)
    assert np.sqrt(np.mean((posterior.predict(new) - f) ** 2)) < 0.15
    assert 0.83 < np.mean((lower < new_y) & (new_y < upper)) < 0.96
    assert set(posterior.effects().nlargest(2, "share")["term"]) == {("a",), ("b",)}
    assert abs(posterior.leave_one_out()["log_density"].mean() - stats.norm.logpdf(0.5, 0, 0.5)) < 0.1
    assert abs(posterior.single_contrasts(["a"])["mean"].item() - 4 * np.ptp(X["a"].quantile([0.25, 0.75]))) < 0.25


@pytest.mark.parametrize("engine", ["dense", "lowrank"])
def test_the_gpu_gives_the_posterior_of_the_cpu(engine):
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(300, 10))
    y = np.sin(5 * X[:, 0]) + 0.1 * rng.normal(size=300)
    cpu, gpu = (AddGP().sample(X, y, seed=0, engine=engine, device=device).predict(X) for device in ("cpu", "cuda"))
    assert np.abs(cpu - gpu).max() < 0.03


def test_a_program_that_allows_tf32_gets_the_exact_likelihood(monkeypatch):
    model, arguments = path_call("cells", monkeypatch)
    posterior = model.sample(**arguments)
    exact = algebra(posterior, "cuda", single=False)["log likelihood"]
    monkeypatch.setattr(torch.backends.cuda.matmul, "fp32_precision", "tf32")
    assert algebra(posterior, "cuda", single=True)["log likelihood"] == pytest.approx(exact, abs=1e-6)


@pytest.mark.parametrize("path", ["lowrank", "many-way", "cells"])
def test_a_seed_fixes_the_draws_across_a_checkpoint(path, monkeypatch, tmp_path):
    model, arguments = path_call(path, monkeypatch)
    arguments |= {"draws": 8, "device": "cuda"}
    whole, sample = model.sample(**arguments), runs._sample

    def interrupted(problem, run, *rest):
        if run.kept:
            raise KeyboardInterrupt
        return sample(problem, run, *rest)

    with monkeypatch.context() as patch:
        patch.setattr(runs, "_sample", interrupted)
        assert not model.sample(**arguments, checkpoint=tmp_path / "run").complete
    pd.testing.assert_frame_equal(
        model.sample(**arguments, checkpoint=tmp_path / "run").draws, whole.draws, check_exact=True
    )


def test_the_estimators_and_the_command_line_use_the_gpu(tmp_path):
    X = rows(200, 0)
    y, f = outcome("default", X, 1)
    X.assign(y=y).to_csv(tmp_path / "table.csv", index=False)

    def allocations():
        return torch.cuda.memory_stats().get("allocation.all.allocated", 0)

    before = allocations()
    regressor = AddGPRegressor(prior="paper", chains=1, warmup=10, draws=10, random_state=0, device="cuda")
    assert regressor.fit(X, y).score(X, f) > 0.95
    assert (between := allocations()) > before + 1000
    short = ["--chains", "1", "--warmup", "3", "--draws", "3", "--quiet", "--device", "0"]
    assert main(["fit", str(tmp_path / "table.csv"), "--target", "y", "--out", str(tmp_path / "model"), *short]) == 0
    assert allocations() > between + 1000
