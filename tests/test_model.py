"""`AddGP.sample` and prediction, as users call them."""

import gc
import pickle
import random
import warnings
import weakref

import gpytorch
import numpy as np
import pandas as pd
import pytest
import torch
from scipy import special, stats

from addgp import AddGP, ConvergenceWarning
from addgp.posterior import functions
from addgp.prior.binding import encode

pytestmark = pytest.mark.filterwarnings("ignore::addgp.ConvergenceWarning")
QUICK = {"draws": 25, "warmup": 30, "chains": 2, "seed": 0}


def truth(X):
    return np.sin(5 * X[:, 0]) + 2 * X[:, 1]


def data(n=160, p=4, noise=0.1, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(size=(n, p))
    return X, truth(X) + noise * rng.normal(size=n)


def rmse(a, b):
    return np.sqrt(np.mean((a - b) ** 2))


@pytest.fixture(scope="module")
def fitted():
    X, y = data()
    frame = pd.DataFrame(X * [1, 10, 1, 1], columns=["dose", "age", "u", "v"])
    return frame, 50 + 10 * y, AddGP().sample(frame, 50 + 10 * y, **QUICK | {"draws": 100})


def test_answers_are_in_the_users_units_and_labels(fitted):
    X, y, posterior = fitted
    assert rmse(posterior.predict(X), 50 + 10 * truth(X.to_numpy() / [1, 10, 1, 1])) < 0.4
    assert posterior.draws.sigma.mean() == pytest.approx(1.0, rel=0.2)
    assert list(posterior.draws) == ["chain", "draw", "K", "sigma"]
    assert list(posterior.components) == ["chain", "draw", "B", "A", "L"]
    assert len(posterior.components) == posterior.draws.K.sum()
    assert posterior.inclusion()[["dose", "age"]].min() == 1 and posterior.inclusion()[["u", "v"]].max() < 0.6
    assert np.array_equal(posterior.predict(X), posterior.predict(X[X.columns[::-1]]))


def test_intervals_densities_and_draws_describe_one_law(fitted):
    X, y, posterior = fitted
    rows = X[:20]
    draws = posterior.sample_predictive(rows, 8000, seed=1)
    lower, upper = posterior.interval(rows, 0.9)
    assert np.mean((lower < draws) & (draws < upper)) == pytest.approx(0.9, abs=0.01)
    expected = stats.norm.logpdf(y[:20], draws.mean(0), draws.std(0))
    assert posterior.log_predictive_density(rows, y[:20]) == pytest.approx(expected, abs=0.2)
    mean, sd = posterior.predict(rows, return_std=True)
    f = posterior.sample_predictive(rows, 400, noise=False, seed=1)
    assert f.mean(0) == pytest.approx(mean) and f.std(0) == pytest.approx(sd)


def test_drawn_functions_are_fixed_and_a_seed_gives_others(fitted):
    X, _, posterior = fitted
    far = X[:6].assign(dose=[-1, 0.5, 0.2, 1.5, 2, 9])
    first, again, other = (posterior.sample_functions(seed) for seed in (1, 1, 2))
    assert first(far).shape == (len(posterior.draws), 6)
    assert np.allclose(first(far)[:, 3:], again(far[3:])) and not np.allclose(first(far), other(far))
    assert first(far).std(0) == pytest.approx(posterior.predict(far, return_std=True)[1], rel=0.3)


def test_bands_widen_away_from_the_data(fitted):
    X, y, posterior = fitted
    sd = posterior.predict(X[:4].assign(dose=[0.5, 1.3, 2, 30]), return_std=True)[1]
    assert (np.diff(sd[:3]) > 0).all() and sd[3] > 0.5 * y.std()


def test_chunks_do_not_change_predictions(fitted, monkeypatch):
    X, _, posterior = fitted
    whole = posterior.predict(X[:30], return_std=True)
    monkeypatch.setattr(functions, "CHUNK_CELLS", 7 * len(posterior.draws))
    assert np.allclose(whole, posterior.predict(X[:30], return_std=True))


def test_the_mean_of_many_rows_equals_that_of_a_few():
    def table(n, seed):
        X, y = data(n, seed=seed)
        frame = pd.DataFrame(X[:, :3], columns=list("abc")).assign(kind=np.where(X[:, 3] < 0.5, "p", "q"))
        return frame.assign(b=frame.b.mask(frame.index % 7 == 0)), y * (1 + (X[:, 3] < 0.5))

    posterior = AddGP(structure=[("c",), ("b", "c"), ("a", "b", "kind")]).sample(*table(100, 0), **QUICK)
    many = table(30_000, 1)[0]
    many.loc[::500, "kind"] = "unseen"
    assert posterior.predict(many)[::50] == pytest.approx(posterior.predict(many[::50]), abs=1e-7)


def test_a_missing_value_at_prediction_averages_over_the_column(fitted):
    X, _, posterior = fitted
    mean, sd = posterior.predict(X[:1].assign(age=np.nan), return_std=True)
    everyone = posterior.predict(X.assign(**{name: X[name][0] for name in ("dose", "u", "v")}))
    assert mean[0] == pytest.approx(everyone.mean(), abs=0.3) and sd[0] == pytest.approx(everyone.std(), rel=0.1)


@pytest.mark.parametrize("engine", ["dense", "lowrank"])
def test_a_missing_value_in_a_category_that_had_none_averages_over_its_levels(engine):
    X, y = data(60)
    frame = pd.DataFrame({"a": X[:, 0], "kind": list("pq") * 30})
    posterior = AddGP().sample(frame, y + 5 * (frame.kind == "q"), engine=engine, **QUICK)
    (p, q, gap), sd = posterior.predict(pd.DataFrame({"a": 0.5, "kind": ["p", "q", None]}), return_std=True)
    assert gap == pytest.approx((p + q) / 2, abs=0.5) and sd[2] == pytest.approx(2.5, rel=0.15)


@pytest.mark.parametrize("model", [AddGP(), AddGP.adaptive(always=["c"], groups=["site"])])
def test_to_gpytorch_reproduces_a_draw(model):
    X, y = data(60)
    frame = pd.DataFrame(100 * X, columns=list("abcd"))
    if model.groups:
        frame = frame.assign(site=list("pqr") * 20, d=list("xy") * 30)
    posterior = model.sample(frame, 7 + 3 * y, **QUICK)
    new = frame[:9].assign(a=np.linspace(-20, 120, 9))
    means = posterior.findings.fit.functions.means_and_draws(posterior.encoder.transform(new))[0]
    for draw in (0, 30, 49):
        gp = posterior.to_gpytorch(draw)
        assert isinstance(gp, gpytorch.models.ExactGP)
        expected = posterior.response.decode(means[draw] + posterior.record.problem.baseline)
        assert gp(gp.encode(new)).mean.detach().numpy() == pytest.approx(expected, abs=1e-5)
        assert gp.likelihood.noise.sqrt().item() == pytest.approx(posterior.draws.sigma[draw])
    assert model.groups or np.allclose(gp.encode(new), new)


def test_many_small_bends_are_found_by_the_curves_and_counted_everywhere():
    rng = np.random.default_rng(0)
    X, kinks = rng.uniform(size=(900, 30)), rng.uniform(0.3, 0.7, 30)
    f = np.abs(X - kinks) @ rng.choice([-1.0, 1.0], 30)
    y = f[:300] + 0.2 * rng.normal(size=300)
    posterior, without = (
        AddGP.adaptive(curves=curves, many_way=False).sample(X[:300], y, **QUICK) for curves in (True, False)
    )
    assert posterior.draws["curves"].all() and "small curve" in str(posterior.summary())
    assert np.std(posterior.predict(X[300:]) - f[300:]) < 0.8 * np.std(without.predict(X[300:]) - f[300:])
    assert len(posterior.select()) >= 25
    gp, new = posterior.to_gpytorch(0), 1.4 * X[300:310] - 0.2
    means = posterior.findings.fit.functions.means_and_draws(posterior.encoder.transform(new))[0]
    expected = posterior.response.decode(means[0] + posterior.record.problem.baseline)
    assert gp(gp.encode(new)).mean.detach().numpy() == pytest.approx(expected, abs=5e-3)


def test_prior_draws_have_the_prior_variance():
    model = AddGP(K0=2, l_scale=2.0, mu_scale=0.5, bounds=(0, 1))
    draws = model.sample_prior(np.array([[0.2], [0.7]]), draws=4000, seed=0)
    expected_K, A = (0.5 + 2 * 0.25) / 1.75, np.random.default_rng(0).exponential(size=10**6)
    for products, correlation in ((draws[:, 0] ** 2, 1), (draws.prod(1), np.exp(-((0.5 * A) ** 2)).mean())):
        assert abs(products.mean() - 0.25 - 4 * expected_K * correlation) < 4 * stats.sem(products)


@pytest.mark.parametrize("B", [(7, 150), (3, 40, 99)])
def test_interactions_without_main_effects_are_found_among_many_columns(B):
    rng = np.random.default_rng(0)
    z = rng.uniform(-1, 1, (300, 200))
    y = 2 * z[:, 3] + 6 * z[:, B].prod(1) + 0.3 * rng.normal(size=300)
    posterior = AddGP().sample(z, y, draws=20, seed=0)
    assert posterior.components.B.tolist().count(B) >= len(posterior.draws)


AWKWARD = {
    "constant column": lambda X: np.column_stack([X, np.ones(len(X))]),
    "copied column": lambda X: np.column_stack([X, X[:, 0], X[:, 1] + 1e-9 * X[:, 2]]),
    "float32": lambda X: X.astype(np.float32),
    "integers": lambda X: (1000 * X).astype(int),
    "near 1e13": lambda X: 1e13 + 1000 * X,
    "tensor": torch.tensor,
    "wide": lambda X: np.column_stack([X, np.random.default_rng(1).uniform(size=(len(X), 3000))]),
}


@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_tables_fit(name):
    X, y = data(120)
    table = AWKWARD[name](X)
    posterior = AddGP().sample(table[:80], y[:80, None], **QUICK)
    assert rmse(posterior.predict(table[80:]), truth(X[80:])) < 0.15


@pytest.mark.parametrize("n", [40, 300])
def test_noise_free_responses_with_repeated_rows_are_interpolated(n):
    X, y = data(n, 2, noise=0)
    posterior = AddGP().sample(np.vstack([X, X[:9]]), np.append(y, y[:9]), **QUICK)
    new = data(50, 2, seed=1)[0] * 0.8 + 0.1
    mean, sd = posterior.predict(new, return_std=True)
    assert rmse(mean, truth(new)) < 1e-3 and np.mean(np.abs(mean - truth(new)) < 3 * sd) > 0.9


def test_the_preset_does_not_take_a_dozen_exact_rows_for_noise():
    ratios = []
    for seed in range(6):
        X = np.random.default_rng(seed).uniform(size=(12, 2))
        y = np.sin(4 * X[:, 0]) + X[:, 1] ** 2
        ratios.append(AddGP.adaptive().sample(X, y, **QUICK).draws.sigma.median() / y.std())
    assert max(ratios) < 0.7


def test_ten_rows_of_one_column_fit():
    x = np.linspace(0, 1, 10)
    assert AddGP().sample(x, 1e13 + 100 * x, **QUICK).predict([0.5])[0] - 1e13 == pytest.approx(50, abs=1)


@pytest.mark.parametrize(
    "settings",
    [{"D0": 0}, {"K0": 1.5}, {"k_ratio": -1}, {"a1": np.nan}, {"sigma_range": (1, 0.1)}, {"likelihood": "poisson"}]
    + [{"log_a": (0, 0)}, {"standardize": "no"}, {"sigma_power": -1}, {"curves": 1}, {"transform_y": "log"}],
)
def test_bad_settings_are_named(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        AddGP(**settings)


@pytest.mark.parametrize(
    "options", [{"draws": 0}, {"warmup": -1}, {"chains": 2.5}, {"engine": "gpu"}, {"device": "abacus"}, {"seed": "a"}]
)
def test_bad_options_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        AddGP().sample(*data(), **options)


def test_a_job_that_cannot_fit_in_memory_is_refused_with_its_size():
    with pytest.raises(ValueError, match=r'needs about [\d,.]+ GB.*engine="auto"'):
        AddGP().sample(*data(200_000, 2), engine="dense")


def test_the_callers_arrays_and_global_state_are_untouched():
    X, y = data()
    X.flags.writeable = y.flags.writeable = False

    def global_state():
        return pickle.dumps((np.random.get_state(), random.getstate(), torch.get_rng_state().tolist()))  # noqa: NPY002

    before = global_state()
    AddGP.adaptive().sample(X, y, **QUICK | {"seed": None}).sample_predictive(X, 5)
    assert global_state() == before


def test_a_dropped_posterior_is_freed():
    posterior = AddGP().sample(*data(30), **QUICK)
    design = weakref.ref(posterior.record.problem.design)
    del posterior
    gc.collect()
    assert design() is None


def test_chains_that_disagree_give_one_warning_with_the_remedy():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        AddGP().sample(*data(200, 6, noise=0.001), warmup=0, draws=30, seed=0)
    assert [warning.category for warning in caught] == [ConvergenceWarning]
    assert "warmup=" in str(caught[0].message)


def test_the_default_run_converges_and_shows_progress(capsys):
    table = AddGP().sample(*data(200), seed=0, progress=True).diagnostics()
    assert list(table.index) == ["sigma", "K", "f", "shares"]
    assert (table.r_hat[["sigma", "f", "shares"]] < 1.05).all() and (table.ess[["sigma", "f", "shares"]] > 200).all()
    shown = capsys.readouterr().err
    assert "K=" in shown and "σ=" in shown and "<" in shown


@pytest.mark.parametrize("likelihood", ["gaussian", "student"])
def test_a_large_table_warms_up_on_subsamples_and_samples_all_rows(likelihood):
    X, y = data(3000, 12, noise=0.5)
    posterior = AddGP(likelihood=likelihood).sample(X, y, draws=60, seed=0)
    assert posterior.draws.chain.nunique() == 2 and sorted(posterior.select()) == [0, 1]
    # Both would be about twice as large if the chains had stayed on their first 750 rows.
    assert posterior.draws.sigma.std() < 1.5 * 0.5 / np.sqrt(2 * 3000) * (1 + 0.3 * (likelihood == "student"))
    assert posterior.predict(X[:200], return_std=True)[1].mean() < 0.5 * np.sqrt(12 / 3000)
    assert rmse(posterior.predict(X), truth(X)) < 2 * 0.5 * np.sqrt(8 / 3000)


def test_moves_count_what_the_sampler_did():
    X, y = data()
    posterior = AddGP().sample(X, y, **QUICK | {"chains": 1, "draws": 100})
    table, K = posterior.moves(), posterior.draws.K
    assert list(table) == ["proposed", "acceptance", "work"] and table.work.sum() == pytest.approx(1)
    accepted = (table.proposed * table.acceptance).round()
    longer = posterior.extend(50)
    later = (longer.moves().proposed * longer.moves().acceptance).round() - accepted
    born, gone = (later.filter(regex=names).sum() for names in ("birth|split", "death|merge"))
    assert born - gone == longer.draws.K.iloc[-1] - K.iloc[-1]
    assert 0 < table.acceptance["scales"] < 1 and later.birth > 0
    assert set(AddGP(structure=[(0,)]).sample(X, y, **QUICK).moves().index) <= {"scales", "sigma", "noise", "draw"}


def test_main_only_columns_never_interact_and_a_structure_is_kept():
    X, y = data()
    y = y + 3 * X[:, 0] * X[:, 1]
    assert all(B == (0,) for B in AddGP(main_only=[0]).sample(X, y, **QUICK).components.B if 0 in B)
    assert set(AddGP(structure=[(0, 1), (3,)]).sample(X, y, **QUICK).components.B) == {(0, 1), (3,)}


def test_weights_are_precisions():
    X, f = data(300, noise=0)
    weights = np.tile([100.0, 1.0], 150)
    y = f + np.random.default_rng(1).normal(size=300) / np.sqrt(weights)
    posterior = AddGP().sample(X, y, weights=weights, **QUICK)
    assert posterior.draws.sigma.mean() == pytest.approx(1, rel=0.15) and rmse(posterior.predict(X), f) < 0.05
    lower, upper = posterior.interval(X, 0.9, weights=weights)
    assert np.mean((lower < y) & (y < upper)) == pytest.approx(0.9, abs=0.06)


def test_student_errors_shrug_off_outliers():
    X, y = data(200)
    y[::20] += 10
    posterior = AddGP(likelihood="student").sample(X, y, **QUICK)
    assert rmse(posterior.predict(X), truth(X)) < 0.06 and posterior.draws.df.mean() < 4
    lower, upper = posterior.interval(X[:5], 0.8)
    draws = posterior.sample_predictive(X[:5], 20_000, seed=0)
    assert np.mean((lower < draws) & (draws < upper)) == pytest.approx(0.8, abs=0.01)


def test_two_labels_give_the_probability_of_the_second():
    X, _ = data(500)
    probability = special.expit(2 * truth(X) - 2)
    y = np.where(np.random.default_rng(1).random(500) < probability, "yes", "no")
    posterior = AddGP(likelihood="bernoulli").sample(X, y, **QUICK)
    mean = posterior.predict(X)
    assert rmse(mean, probability) < 0.08 and rmse(posterior.predict(X, scale="link"), 2 * truth(X) - 2) < 0.5
    assert np.exp(posterior.log_predictive_density(X, y)) == pytest.approx(
        np.where(y == "yes", mean, 1 - mean), abs=1e-3
    )


def test_counts_take_an_exposure():
    X, _ = data(400)
    rng = np.random.default_rng(1)
    exposure = rng.uniform(5, 50, 400)
    y = rng.negative_binomial(4, 4 / (4 + exposure * np.exp(truth(X))))
    posterior = AddGP(likelihood="negative_binomial").sample(X, y, offset=np.log(exposure), **QUICK)
    assert rmse(np.log(posterior.predict(X)), truth(X)) < 0.12
    assert posterior.draws["size"].mean() == pytest.approx(4, rel=0.3)
    lower, upper = posterior.interval(X, 0.9, offset=np.log(exposure))
    assert np.mean((lower <= y) & (y <= upper)) == pytest.approx(0.91, abs=0.05)


@pytest.mark.parametrize(("level", "size"), [(1e5, 5), (1, 1e9), (300, 1e9)])
def test_huge_counts_and_poisson_counts_are_fitted(level, size):
    X, _ = data(200)
    mean, rng = level * np.exp(truth(X)), np.random.default_rng(1)
    y = rng.poisson(rng.gamma(size, mean / size))
    posterior = AddGP(likelihood="negative_binomial").sample(X, y, **QUICK | {"draws": 50})
    link, sd = posterior.predict(X, return_std=True, scale="link")
    ten_parameter_error = np.sqrt(10 * np.mean(1 / mean + 1 / size) / len(y))
    assert rmse(link, np.log(mean)) < 2 * ten_parameter_error
    assert np.mean(np.abs(link - np.log(mean)) < 3 * sd) > 0.95
    lower, upper = posterior.interval(X, 0.9)
    assert np.mean(upper - lower) < 1.4 * np.mean(3.3 * np.sqrt(mean + mean**2 / size))


@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_inverse_variance_weights_work_in_any_unit(unit):
    X, y = data()
    posterior = AddGP().sample(X, unit * y, weights=np.full(len(y), (0.1 * unit) ** -2), **QUICK)
    assert posterior.draws.sigma.mean() == pytest.approx(1, rel=0.2)
    assert rmse(posterior.predict(X) / unit, truth(X)) < 0.05


def test_one_vast_outlier_or_offset_does_not_hide_the_signal():
    X, y = data()
    offset = 1e5 * np.random.default_rng(1).normal(size=len(y))
    assert rmse(AddGP().sample(X, y + offset, offset=offset, **QUICK).predict(X), truth(X)) < 0.05
    y[0] = 1e6
    assert rmse(AddGP(likelihood="student").sample(X, y, draws=25, chains=2, seed=0).predict(X), truth(X)) < 0.05


@pytest.mark.parametrize("shape", [0.01, 0.001])
def test_a_vague_prior_on_the_scales_fits(shape):
    X, y = data(60)
    assert rmse(AddGP(a1=shape, a2=shape).sample(X, y, **QUICK).predict(X), truth(X)) < 0.1


def test_sampling_works_in_inference_mode():
    X, y = data(60)
    with torch.inference_mode():
        assert rmse(AddGP.adaptive().sample(X, y, **QUICK).predict(X), truth(X)) < 0.1


def test_confounders_groups_and_unseen_levels():
    X, y = data(300)
    rng = np.random.default_rng(1)
    site, level = rng.integers(25, size=300), rng.integers(4, size=300)
    frame = pd.DataFrame(
        {"a": X[:, 0], "b": X[:, 1], "age": 60 * X[:, 2], "site": site, "kind": np.array(list("pqrs"))[level]}
    )
    y = y + 0.02 * frame.age + 0.5 * rng.normal(size=25)[site] + np.array([0, 1, -1, 0.5])[level]
    posterior = AddGP.adaptive(always="age", groups="site").sample(frame, y, **QUICK)
    assert posterior.coefficient_draws()["age"].mean() == pytest.approx(0.02, abs=0.0015)
    assert posterior.draws["sd[site]"].mean() == pytest.approx(0.5, rel=0.4)
    known, new_site, new_kind = (
        posterior.predict(frame[:5].assign(**change), return_std=True)[1]
        for change in ({}, {"site": 99}, {"kind": "t"})
    )
    assert (new_site > 4 * known).all() and (new_kind > 4 * known).all()


def test_spectra_are_left_unwarped():
    rng = np.random.default_rng(0)
    spectra = rng.exponential(size=(40, 1)) + 0.01 * rng.normal(size=(40, 30))
    assert encode(AddGP.adaptive(), spectra)[0].encoder.warp is None
    assert encode(AddGP.adaptive(), rng.exponential(size=(40, 30)))[0].encoder.warp is not None
