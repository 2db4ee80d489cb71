"""The preset on rough tables: the many-way terms, the choice between them and components, and the diagnostics."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from test_effects_anova import brute_force, variances_of

import addgp
from addgp import AddGP, Posterior
from addgp.engines import Function
from addgp.mcmc.problem import Problem
from addgp.mcmc.tuning import TUNING
from addgp.prior import many_way
from tests.findings_cases import quick

pytestmark = pytest.mark.filterwarnings("ignore::addgp.ConvergenceWarning")


def rough(n, seed):
    """Many small corners, as in a sum of trees, on six of eight columns."""
    rng, shape = np.random.default_rng(seed), np.random.default_rng(0)
    X = rng.uniform(size=(n, 8))
    f = sum(shape.normal() * (X[:, shape.permutation(6)[:3]] > shape.random(3) * 0.7).all(1) for _ in range(150))
    return X, f / 4, f / 4 + 0.3 * rng.normal(size=n)


def rmse(a, b):
    return np.sqrt(np.mean((a - b) ** 2))


@pytest.fixture(scope="module")
def fitted():
    X, _, y = rough(200, 1)
    return X, y, AddGP.adaptive().sample(X, y, seed=0)


def test_a_rough_table_gets_the_many_way_terms_and_converges(fitted):
    (X, y, posterior), (new, f, new_y) = fitted, rough(1000, 2)
    assert {"smooth", "rough"} <= set(posterior.draws) and posterior.components.empty
    assert posterior.summary().to_dict()["converged"] and "many-way" in str(posterior.summary())
    assert rmse(posterior.predict(new), f) < rmse(quick(AddGP(), X, y).predict(new), f)
    lower, upper = posterior.interval(new, 0.9)
    assert np.mean((lower < new_y) & (new_y < upper)) == pytest.approx(0.9, abs=0.05)
    matters = posterior.importance()["probability"].to_numpy()
    assert matters[:6].min() > 0.8 and matters[6:].max() < 0.7
    assert posterior.inclusion().to_numpy() == pytest.approx(posterior.importance()["probability"])
    assert posterior.moves().acceptance["hamiltonian"] > 0.6


def test_a_sparse_smooth_table_gets_components():
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(200, 20))
    posterior = quick(AddGP.adaptive(), X, np.sin(5 * X[:, 0]) + X[:, 1] * X[:, 2] + 0.1 * rng.normal(size=200))
    assert "rough" not in posterior.draws and sorted(posterior.select()) == [0, 1, 2]


def test_a_component_learns_that_it_is_a_step():
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(1300, 10))
    f = 3 * (X[:, 1] > 0.55) * (X[:, 2] > 0.3) + np.sin(4 * X[:, 0])
    posterior = quick(AddGP.adaptive(), X[:300], f[:300] + 0.3 * rng.normal(size=300), warmup=50)
    found = [(c.B, c.kernel) for c in posterior.components.itertuples()]
    assert (
        found.count(((1, 2), "step")) >= len(posterior.draws) and found.count(((0,), "se")) > len(posterior.draws) / 2
    )
    assert np.median(np.abs(posterior.predict(X[300:]) - f[300:])) < 0.06


def test_heavy_tailed_slopes_find_a_few_large_ones_among_many():
    rng = np.random.default_rng(0)
    X, slopes = rng.normal(size=(580, 150)), rng.standard_t(1.5, 150)
    f = X @ slopes / np.linalg.norm(slopes)
    y = f[:80] + 0.3 * rng.normal(size=80)
    heavy, normal = (quick(AddGP.adaptive(slope_df=df, structure=[]), X[:80], y, warmup=100) for df in (3.0, None))
    assert rmse(heavy.predict(X[80:]), f[80:]) < 0.8 * rmse(normal.predict(X[80:]), f[80:])


def test_a_line_continues_for_a_few_ranges_and_a_wild_cell_cannot_throw_it():
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(200, 2))
    posterior = quick(AddGP.adaptive(many_way=True, structure=[]), X, 10 * X[:, 0] + 0.3 * rng.normal(size=200))
    near, far, farther = posterior.predict([[5, 0.5], [4000, 0.5], [1e300, 0.5]])
    assert near == pytest.approx(50, rel=0.15) and far == pytest.approx(farther, abs=0.01) and far < 70
    assert np.isfinite(posterior.interval([[1e300, 0.5]])).all()


@pytest.fixture(params=[50, 2], ids=["separate", "pooled"])
def beside_components(request, monkeypatch):
    """Columns with few values, on which every rule is exact."""
    rng, n = np.random.default_rng(1), 60
    columns = {"a": [0.0, 1, 3, 4], "b": [0.0, 0.3, 1.0, np.nan], "c": list("pqr"), "d": [1.0, 2, 4], "e": [0.0, 1, 2]}
    X = pd.DataFrame({name: rng.choice(values, n) for name, values in columns.items()})
    y = np.sin(X.a * X.d * X.b.fillna(0.5)) + (X.c == "p") * X.a + X.e + 0.3 * rng.normal(size=n)
    monkeypatch.setattr(many_way, "MOST_RELEVANCES", request.param)
    monkeypatch.setattr(many_way, "MOST_SMOOTH_RELEVANCES", request.param)
    model = AddGP.adaptive(many_way=True, main_only="e", structure=[("a", "c"), ("d",), ("e",)], kernel="se")
    return quick(model, X, y, chains=1, draws=20), X, y, request.param > 2


def test_shares_indices_and_curves_match_brute_force(beside_components):
    posterior, X, _, separate = beside_components
    terms, weights = brute_force(posterior, dict(X.items()))
    variances, ours = variances_of(terms, weights), posterior.findings.structure.anova
    for term in [*combinations(range(5), 1), *(combinations(range(4), 2) if separate else ())]:
        found = ours.variances[ours.terms.index(term)] * posterior.response.scale**2
        assert found.mean() == pytest.approx(variances[term].mean(), rel=1e-3)
    sobol, whole = posterior.sobol(), sum(variances.values())
    for j, name in enumerate(X):
        total = sum(variance for term, variance in variances.items() if j in term)
        assert sobol.loc[name, ["first", "total"]].tolist() == pytest.approx(
            [(variances[j,] / whole).mean(), (total / whole).mean()], rel=0.1
        )
    at = {name: X[name].drop_duplicates().tolist() for name in "ab"}
    assert posterior.curve("a", "b", at=at, pure=True)["mean"].to_numpy() == pytest.approx(
        terms[0, 1].mean(0).ravel(), abs=1e-4
    )


def test_predictions_equal_gpytorchs_and_survive_a_file(beside_components, tmp_path):
    posterior, X, *_ = beside_components
    new = X[:8].assign(a=np.linspace(-1, 6, 8))
    means = posterior.findings.fit.at(posterior.encoder.transform(new)).means
    gp = posterior.to_gpytorch(7)
    assert gp(gp.encode(new)).mean.detach().numpy() == pytest.approx(posterior.response.decode(means[7]), abs=1e-3)
    posterior.save(tmp_path / "model")
    loaded = addgp.load(tmp_path / "model")
    assert np.array_equal(loaded.interval(new), posterior.interval(new))
    pd.testing.assert_frame_equal(loaded.extend(3).draws, posterior.extend(3).draws)


def test_a_checkpoint_resumes_with_the_many_way_terms(fitted, tmp_path):
    X, y, _ = fitted
    first, again = (quick(AddGP.adaptive(), X, y, warmup=10, draws=3, checkpoint=tmp_path / "run") for _ in range(2))
    assert "rough" in first.draws and first.draws.equals(again.draws)
    assert np.array_equal(first.predict(X), again.predict(X))


def test_chains_that_agree_on_sigma_and_f_but_not_on_a_share_do_not_agree():
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(200, 3))
    y = np.sin(5 * X[:, 0]) + 4 * (X[:, 1] - 0.5) * (X[:, 2] - 0.5) + 0.2 * rng.normal(size=200)
    posterior = quick(AddGP(structure=[(0,), (1, 2)]), X, y, draws=200)
    assert posterior.summary().to_dict()["converged"]

    def without_pair(draw):
        (function,) = draw.functions
        parts = tuple(part for part in function.parts if len(part.basis.component.B) == 1)
        return replace(draw, functions=(Function(parts, function.linear),))

    first, second = posterior.record.run.draws
    split = Posterior(
        replace(posterior.record, run=replace(posterior.record.run, draws=[first, list(map(without_pair, second))]))
    )
    table = split.diagnostics()
    assert table.r_hat[["sigma", "f"]].max() < 1.1 < table.r_hat["shares"] and table.probability_error["shares"] > 0.2
    assert "DISAGREE" in str(split.summary()) and split.findings.convergence.shortfall > 1
    with pytest.warns(addgp.ConvergenceWarning, match="shares.*a probability"):
        split.findings.convergence.warn()


def test_copied_rows_count_once_and_replicates_count_in_full():
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(120, 4))
    y, rows = np.sin(5 * X[:, 0]) + 0.3 * rng.normal(size=120), np.r_[:120, :30]
    copied = quick(AddGP.adaptive(), X[rows], y[rows])
    assert copied.draws.sigma.mean() == pytest.approx(0.3, rel=0.2) and copied.select() == [0]
    assert "30 rows repeat" in str(copied.summary())
    checked = copied.leave_one_out()
    assert (
        checked["observed"].to_numpy() == pytest.approx(y[rows])
        and (checked["mean"][120:] == checked["mean"][:30].to_numpy()).all()
    )
    design = np.tile(rng.uniform(size=(20, 4)), (6, 1))
    for X, y in [
        (design, (design[:, 0] * 3 + rng.normal(size=120)).round()),
        (design.round()[:, :2], design[:, 0].round()),
    ]:
        assert quick(AddGP(), X, y, warmup=0, draws=1).record.problem.n == 120


def test_replicates_of_a_coarse_response_all_count():
    rng = np.random.default_rng(0)
    X = np.repeat(rng.random((100, 4)), 2, 0)
    y = (3 * X[:, 0] + 2 * X[:, 1] + 0.15 * rng.normal(size=200)).round()
    assert quick(AddGP(), X, y, warmup=0, draws=1).record.problem.n == 200


def test_predictors_that_act_only_all_together_matter():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (200, 5))
    posterior = quick(AddGP.adaptive(many_way=True, structure=[]), X, 5 * X[:, :3].prod(1) + 0.1 * rng.normal(size=200))
    assert sorted(posterior.select()) == [0, 1, 2] and posterior.importance()["share"][:3].min() > 0.5
    assert "Interactions of three or more" in " ".join(posterior.summary().findings)
    assert posterior.bayes_factors()["bayes_factor"].isna().all()


def test_a_main_only_column_keeps_its_curve_beside_the_many_way_terms():
    X, _, y = rough(200, 1)
    posterior = quick(AddGP.adaptive(main_only=[7]), X, y + 0.5 * np.cos(2 * np.pi * X[:, 7]))
    assert "rough" in posterior.draws
    assert posterior.curve(7, at=[0.05, 0.5, 0.95])["mean"].to_numpy() == pytest.approx([0.48, -0.5, 0.48], abs=0.25)


def test_many_way_terms_move_without_warm_up():
    X, _, y = rough(60, 1)
    assert quick(AddGP.adaptive(many_way=True), X, y, warmup=0, chains=1).draws["rough"].nunique() > 10


def test_a_chain_whose_dense_components_have_gone_carries_on():
    X, _, y = rough(320, 1)
    posterior = quick(AddGP(sigma_range=(0.4, 0.4)), X, y, engine="dense", warmup=10, draws=1, chains=1)
    (chain,) = posterior.record.run.chains
    emptied = replace(chain.positions[0], state=replace(chain.positions[0].state, components=()))
    assert emptied.metric is not None
    run = replace(posterior.record.run, chains=[replace(chain, positions=(emptied,))])
    assert len(Posterior(replace(posterior.record, run=run)).extend(3).draws) == 4


def test_classes_that_do_not_overlap_get_confident_probabilities():
    X = np.random.default_rng(0).normal(size=(600, 3))
    X[:, 0] += np.sign(X[:, 0]) / 2
    y = X[:, 0] > 0
    chances = quick(AddGP.adaptive(likelihood="bernoulli"), X[:100], y[:100], warmup=20).predict(X[100:])
    assert np.where(y[100:], chances, 1 - chances).mean() > 0.98


def test_the_smooth_term_singles_out_a_few_of_many_columns_from_few_exact_rows():
    X = np.random.default_rng(0).uniform(size=(370, 100))
    f = np.exp(X[:, 7] + X[:, 50]) * (1 + X[:, 93])
    posterior = quick(AddGP.adaptive(many_way=True, structure=[]), X[:70], f[:70], warmup=20)
    assert sorted(posterior.select()) == [7, 50, 93] and rmse(posterior.predict(X[70:]), f[70:]) < 0.05 * f.std()


def test_a_warm_start_keeps_a_component_that_a_cold_pilot_would_miss(monkeypatch):
    X = np.random.default_rng(0).uniform(size=(65, 100))
    f, model = np.sin(10 * X[:, 3]) * np.cos(8 * X[:, 60]), AddGP.adaptive()
    first = quick(model, X[:60], f[:60], warmup=1, draws=1, chains=1)
    record = replace(first.record, problem=Problem.of(model, X[:60], f[:60]))
    known = quick(AddGP.adaptive(structure=[(3, 60)], linear=False), X[:60], f[:60], draws=1, chains=1)
    start = Posterior(replace(record, run=known.record.run))
    monkeypatch.setattr(TUNING, "sparse_pilots", ((1, 2),) * 2)
    cold, warm = (quick(model, X, f, warmup=5, draws=5, start=each) for each in (None, start))
    assert "smooth" in cold.draws and "smooth" not in warm.draws and warm.draws["sigma"].max() < 0.05 * f.std()


def test_chains_need_not_agree_on_a_noise_that_is_not_there():
    X = np.random.default_rng(0).uniform(size=(60, 2))
    posterior = quick(AddGP(structure=[(0,), (1,)]), X, np.sin(3 * X[:, 0]) + X[:, 1] ** 2, draws=30)

    def with_sigma(sigma):
        first, second = posterior.record.run.draws
        second = [replace(draw, states=(replace(draw.states[0], sigma=sigma + draw.sigma),)) for draw in second]
        return Posterior(replace(posterior.record, run=replace(posterior.record.run, draws=[first, second])))

    assert with_sigma(0.01).summary().to_dict()["converged"] and not with_sigma(0.1).summary().to_dict()["converged"]


@pytest.mark.parametrize(("standardize", "unit", "weight"), [(True, 1, 1e-6), (False, 1e-3, 1)])
def test_small_units_do_not_make_noise_negligible(standardize, unit, weight):
    X, _, y = rough(30, 1)
    posterior = quick(AddGP(standardize=standardize), X, unit * y, weights=np.full(30, weight), warmup=5, draws=10)
    assert posterior.diagnostics().r_hat[["sigma", "f"]].notna().all()


def test_exact_rows_are_not_weighed_by_the_models_own_errors():
    X = np.random.default_rng(0).beta(0.3, 1, size=(70, 2))
    posterior = quick(AddGP.adaptive(bounds=(0, 1)), X, np.exp(3 * X[:, 0]) * np.cos(5 * X[:, 1]), warmup=2, draws=2)
    assert not posterior.record.problem.weighting
