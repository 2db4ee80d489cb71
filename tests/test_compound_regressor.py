import math
import pickle
from itertools import product

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, parametrize_with_checks

from addgp import AddGP
from addgp.compound import CompoundRegressor, Prior
from addgp.compound.bases import BASES
from addgp.compound.prior import AtomwisePrior, kept_levels


def rmse(estimate, target):
    return np.sqrt(np.mean((estimate - target) ** 2))


def heavy(model):
    return set(model.atoms_["atom"][model.atoms_["weight"] > 0.5])


@parametrize_with_checks([CompoundRegressor(steps=20, max_size=2)])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def test_column_names_are_checked():
    check_dataframe_column_names_consistency("CompoundRegressor", CompoundRegressor(steps=20))


@pytest.mark.parametrize("name", ["atomwise", "paper"])
def test_predictions_match_an_enumeration_of_least_squares_fits(name):
    rng, n, sigma = np.random.default_rng(0), 120, 2.0
    X = rng.random((n, 2))
    y = 7 + 2 * X[:, 0] + 9 * (X[:, 0] - 0.5) * (X[:, 1] - 0.5) + sigma * rng.normal(size=n)
    prior = Prior(2, n) if name == "paper" else AtomwisePrior(2, n, 2)
    tables = [BASES["legendre"].functions(column, 30) for column in X.T]
    log_weights, fits = [], []
    # −1 leaves the atom out. Cut-offs beyond these have too little weight to matter, but for the empty atom's.
    for empty, *cutoffs in product((-1, 0), range(-1, 13), range(-1, 13), range(-1, 5)):
        model = {atom: t for atom, t in zip([(), (0,), (1,), (0, 1)], [empty, *cutoffs], strict=True) if t >= 0}
        columns = [np.ones(n)]
        for support, level in kept_levels(model).items():
            for indices in product(range(level), repeat=len(support)):
                columns.append(np.prod([tables[j][:, k] for j, k in zip(support, indices, strict=True)], axis=0))
        design = np.column_stack(columns)
        fits.append(design @ np.linalg.solve(design.T @ design, design.T @ y))
        log_weights.append(prior.log_probability(model) + (empty == 0) * math.log(n + 1))
        log_weights[-1] -= (np.sum((y - fits[-1]) ** 2) + 2 * sigma**2 * len(columns)) / (4 * sigma**2)
    exact = np.average(fits, axis=0, weights=np.exp(log_weights - np.max(log_weights)))
    model = CompoundRegressor(sigma=sigma, prior=name, steps=30_000, bounds=(0, 1), random_state=0).fit(X, y)
    assert rmse(model.predict(X), exact) < 0.1 * rmse(exact, y.mean())
    assert model.sigma_ == approx(sigma)


def test_finds_an_interaction_without_main_effects_among_many_columns():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.uniform(-1, 1, (900, 300))).add_prefix("x")
    f = 5 * X["x7"] * X["x250"] + 2 * np.sin(3 * X["x100"])
    model = CompoundRegressor(steps=1000, random_state=0).fit(X[:400], f[:400] + 0.5 * rng.normal(size=400))
    assert heavy(model) == {("x7", "x250"), ("x100",)}
    assert model.sigma_ == approx(0.5, rel=0.1)
    assert rmse(model.predict(X[400:]), f[400:]) < 0.2


def test_finds_a_three_way_interaction_without_lower_terms():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (400, 25))
    y = 6 * X[:, 2] * X[:, 9] * X[:, 20] + 0.5 * rng.normal(size=400)
    assert heavy(CompoundRegressor(steps=500, random_state=0).fit(X, y)) == {(2, 9, 20)}
    assert all(len(atom) <= 2 for atom in CompoundRegressor(max_size=2, steps=500).fit(X, y).atoms_["atom"])


def test_many_equal_effects_are_not_taken_for_noise():
    rng = np.random.default_rng(0)
    X = rng.random((600, 60))
    model = CompoundRegressor(steps=300, random_state=0).fit(X, X[:, :20].sum(1) + 0.1 * rng.normal(size=600))
    assert model.sigma_ == approx(0.1, rel=0.15)


def test_pure_noise_gives_no_heavy_atom():
    rng = np.random.default_rng(0)
    model = CompoundRegressor(steps=1000, random_state=0).fit(rng.random((200, 100)), rng.normal(size=200))
    assert not heavy(model)


@pytest.mark.parametrize("basis", BASES)
def test_categories_flags_and_gaps(basis):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"site": rng.choice(list("abcdef"), 300), "flag": rng.random(300) < 0.5, "x": rng.random(300)})
    X.loc[:40, "x"] = np.nan
    f = 3 * X["site"].isin(["b", "e"]) + 2 * X["flag"] + np.cos(2 * np.pi * X["x"]).fillna(4)
    model = CompoundRegressor(basis, steps=300, random_state=0).fit(X, f + 0.2 * rng.normal(size=300))
    assert rmse(model.predict(X), f) < 0.1
    assert np.isfinite(pickle.loads(pickle.dumps(model)).predict(X.assign(site=None, x=1e9))).all()


def test_skewed_and_repeated_columns_do_not_make_predictions_swing():
    rng = np.random.default_rng(0)
    X = rng.lognormal(size=(2300, 3))
    f = np.log(X[:, 0]) + np.sqrt(X[:, 1])
    X = np.column_stack([X, X[:, 0]])
    model = CompoundRegressor(steps=500, random_state=0).fit(X[:300], f[:300] + 0.2 * rng.normal(size=300))
    assert rmse(model.predict(X[300:]), f[300:]) < 0.4 * f.std()


def test_units_do_not_matter_and_a_seed_fixes_the_fit():
    rng = np.random.default_rng(0)
    X = rng.random((80, 4))
    y = np.sin(4 * X[:, 0]) + 0.3 * rng.normal(size=80)
    first = CompoundRegressor(steps=300, random_state=5).fit(X, y).predict(X)
    second = CompoundRegressor(steps=300, random_state=5).fit(1e3 * X - 7, 1e6 * y + 2).predict(1e3 * X - 7)
    assert second == approx(1e6 * first + 2)


GOOD_X, GOOD_Y = pd.DataFrame({"a": np.arange(12.0), "b": np.arange(12.0) % 5}), np.arange(12.0)


@pytest.mark.parametrize(
    ("X", "y"),
    [
        (GOOD_X.replace(3.0, np.inf), GOOD_Y),
        (GOOD_X, np.where(GOOD_Y == 3, np.nan, GOOD_Y)),
        (GOOD_X, np.ones(12)),
        (GOOD_X, GOOD_Y[:11]),
        (GOOD_X[:5], GOOD_Y[:5]),
        (GOOD_X * 0, GOOD_Y),
    ],
)
def test_bad_tables_get_the_errors_of_addgp(X, y):
    with pytest.raises(ValueError) as expected:
        AddGP().sample(X, y)
    with pytest.raises(ValueError) as found:
        CompoundRegressor().fit(X, y)
    assert str(found.value) == str(expected.value)


@pytest.mark.parametrize(
    "setting", [{"basis": "haar"}, {"sigma": 0}, {"max_size": 0}, {"prior": "flat"}, {"steps": 1.5}]
)
def test_bad_settings_are_named(setting):
    with pytest.raises(ValueError, match=f"{next(iter(setting))} must be"):
        CompoundRegressor(**setting).fit(GOOD_X, GOOD_Y)
