"""The learned transform of y: when it is chosen, and that answers come back in the units of y."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import integrate, stats

import addgp
from addgp import AddGP
from addgp.botorch import AddGPModel
from addgp.cli import main
from addgp.data.transform import Transform
from tests.findings_cases import quick

NOISE = 0.25


def product(n, seed):
    """Two effects that multiply, and noise that multiplies too. Returns X, E[y | x] and y."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(size=(n, 4))
    median = 100 * np.exp(2 * X[:, 0] + np.sin(4 * X[:, 1]))
    return X, median * np.exp(NOISE**2 / 2), median * np.exp(NOISE * rng.normal(size=n))


transforming = partial(AddGP.adaptive, transform_y=True, many_way=False)
X, TRUTH, Y = product(250, 0)
NEW, NEW_TRUTH, NEW_Y = product(500, 1)


@pytest.fixture(scope="module")
def fitted():
    posterior = quick(transforming(), X, Y, draws=100)
    assert posterior.response.transform is not None
    return posterior


@pytest.mark.parametrize("sign", [1, -1])
def test_the_map_is_standardised_and_invertible_everywhere(sign):
    z, grid = sign * (Y - Y.mean()) / Y.std(), np.linspace(-30, 30, 601)
    transform = Transform.fit(z)
    assert (transform.apply(z).mean(), transform.apply(z).std()) == pytest.approx((0, 1))
    assert transform.undo(transform.apply(grid)) == pytest.approx(grid)
    quotients = (transform.undo(grid + 1e-6) - transform.undo(grid - 1e-6)) / 2e-6
    assert transform.undo_slope(grid) == pytest.approx(quotients, rel=1e-4)


def test_it_predicts_better_and_covers_small_and_large_responses_alike(fitted):
    plain = quick(AddGP.adaptive(many_way=False, varying_noise=False), X, Y, draws=100)
    assert np.mean((fitted.predict(NEW) - NEW_TRUTH) ** 2) < np.mean((plain.predict(NEW) - NEW_TRUTH) ** 2)
    assert fitted.log_predictive_density(NEW, NEW_Y).mean() > plain.log_predictive_density(NEW, NEW_Y).mean() + 0.1
    lower, upper = fitted.interval(NEW, 0.9)
    for half in (np.median(NEW_TRUTH) > NEW_TRUTH, np.median(NEW_TRUTH) < NEW_TRUTH):
        assert 0.82 < ((lower < NEW_Y) & (upper > NEW_Y))[half].mean() < 0.97


def test_means_intervals_densities_and_draws_describe_one_law(fitted):
    grid, row = np.linspace(-500, 6000, 4000), NEW[:1]
    density = np.exp(fitted.log_predictive_density(row.repeat(len(grid), 0), grid))
    cdf, draws = integrate.cumulative_trapezoid(density, grid, initial=0), fitted.sample_predictive(row, 40_000, seed=0)
    assert cdf[-1] == pytest.approx(1, abs=1e-3)
    assert np.interp(np.ravel(fitted.interval(row, 0.8)), grid, cdf) == pytest.approx([0.1, 0.9], abs=0.01)
    means = [integrate.trapezoid(grid * density, grid), draws.mean()]
    assert means == pytest.approx([fitted.predict(row)[0]] * 2, rel=0.01)
    functions = fitted.sample_functions()(row)[:, 0]
    assert abs(functions.mean() - fitted.predict(row)[0]) < 4 * stats.sem(functions)
    assert fitted.contrast(NEW[0], NEW[1])["mean"][0] == pytest.approx(np.diff(fitted.predict(NEW[:2]))[0])


def test_leave_one_out_is_in_the_units_of_y(fitted):
    table = fitted.leave_one_out()
    assert table["observed"].to_numpy() == pytest.approx(Y)
    assert np.median(np.abs(table["mean"] / fitted.predict(X) - 1)) < 0.02
    assert 0 < (fitted.log_predictive_density(X, Y) - table["log_density"]).mean() < 0.15


def test_effects_are_on_the_transformed_scale_and_say_so(fitted):
    assert sorted(fitted.select()) == [0, 1]
    assert "Effects on transformed y" in str(fitted.summary())
    named = fitted.contributions(NEW, min_share=0).drop(columns="other").sum(axis=1)
    transform = fitted.response.transform
    truth = Y.mean() + Y.std() * transform.apply((NEW_TRUTH / np.exp(NOISE**2 / 2) - Y.mean()) / Y.std())
    assert np.sqrt(np.mean((named - truth) ** 2)) < 0.15 * truth.std()


def test_botorch_answers_in_the_units_of_y(fitted):
    model, rows = AddGPModel(fitted, draws=100), torch.tensor(NEW[:30])
    mean, sd = fitted.predict(NEW[:30], return_std=True)
    assert model.posterior(rows).mixture_mean[:, 0].numpy() == pytest.approx(mean, rel=0.01)
    assert np.median(model.posterior(rows).mixture_variance[:, 0].sqrt().numpy() / sd) == pytest.approx(1, abs=0.1)
    noisy = model.posterior(rows, observation_noise=True).mixture_variance[:, 0].sqrt().numpy()
    assert noisy == pytest.approx(fitted.sample_predictive(NEW[:30], 20_000, seed=0).std(0), rel=0.1)
    assert torch.autograd.gradcheck(lambda x: model.posterior(x).mixture_mean, rows[:1].requires_grad_(), atol=1e-2)


def test_the_choice_follows_the_data_and_is_saved(fitted, tmp_path):
    fitted.save(tmp_path / "model")
    assert np.array_equal(addgp.load(tmp_path / "model").predict(NEW), fitted.predict(NEW))
    assert quick(transforming(), X, Y, weights=Y**0, offset=0 * Y, draws=1).response == fitted.response
    assert quick(transforming(), X, np.log(Y), start=fitted, draws=1).response.transform is None
    assert quick(transforming(), X, 7 - Y).predict(NEW) == pytest.approx(7 - fitted.predict(NEW), rel=0.15)


@pytest.mark.parametrize("name", ["offset", "weights"])
def test_rows_cannot_bring_terms_in_the_units_of_y(fitted, name):
    with pytest.raises(ValueError, match=f"{name} has no meaning"):
        fitted.interval(NEW, **{name: NEW_Y})


@pytest.mark.parametrize("seed", range(3))
def test_means_stay_unbiased_where_errors_are_far_from_normal_on_any_scale(seed):
    y = TRUTH * np.random.default_rng(seed).gamma(0.5, 2, len(Y))
    assert quick(transforming(likelihood="gaussian"), X, y).predict(X).mean() == pytest.approx(y.mean(), rel=0.07)


ERRORS = np.random.default_rng(2).normal(size=len(Y))
LEFT_ALONE = {
    "even noise": (TRUTH + 30 * ERRORS, {}, {}),
    "no noise": (TRUTH, {}, {}),
    "skewed noise": (3 * X[:, 0] + np.exp(ERRORS), {}, {}),
    "nothing but skewed noise": (np.exp(ERRORS), {}, {}),
    "mostly zeros": (TRUTH * (ERRORS > 0.5) * np.random.default_rng(3).exponential(size=len(Y)), {}, {}),
    "two values": ((np.quantile(Y, 0.8) < Y) * 1.0, {}, {}),
    "confounders": (Y, {"always": [3]}, {}),
    "weights": (Y, {}, {"weights": 1 + X[:, 3]}),
    "an offset": (Y, {}, {"offset": X[:, 3]}),
}


@pytest.mark.parametrize("case", LEFT_ALONE)
def test_y_stays_as_it_is_unless_its_noise_calls_for_a_transform(case):
    y, settings, options = LEFT_ALONE[case]
    assert quick(transforming(**settings), X, y, warmup=0, draws=1, **options).response.transform is None


@pytest.mark.filterwarnings("ignore::addgp.ConvergenceWarning")
def test_no_interface_transforms_y_unasked(tmp_path):
    pd.DataFrame(X).add_prefix("x").assign(y=Y).to_csv(tmp_path / "table.csv", index=False)
    flags = ["--target", "y", "--warmup", "0", "--draws", "2", "--out", str(tmp_path / "model")]
    assert main(["fit", str(tmp_path / "table.csv"), *flags]) == 0
    assert addgp.load(tmp_path / "model").response.transform is None
    assert main(["fit", str(tmp_path / "table.csv"), "--transform", *flags]) == 0
    assert addgp.load(tmp_path / "model").response.transform is not None
    for asked in (None, True):
        regressor = addgp.AddGPRegressor(transform_y=asked, warmup=0, draws=1).fit(X, Y)
        assert (regressor.posterior_.response.transform is not None) == bool(asked)
