"""The estimators inside scikit-learn's own tools."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.feature_selection import SelectFromModel
from sklearn.inspection import PartialDependenceDisplay
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator

from addgp import AddGP, AddGPClassifier, AddGPRegressor

pytestmark = pytest.mark.filterwarnings("ignore::addgp.ConvergenceWarning")

SHORT = {"draws": 15, "warmup": 25, "chains": 1}
rng = np.random.default_rng(0)
X = pd.DataFrame(rng.random((90, 4)), columns=list("abcd")).assign(site=rng.choice(["north", "south"], 90))
y = np.sin(6 * X["a"]) + 2 * (X["site"] == "south") + 0.1 * rng.standard_normal(90)
NUMERIC = X.drop(columns="site")


def regressor(**settings):
    return AddGPRegressor(random_state=0, **(SHORT | settings))


@pytest.fixture(scope="module")
def fitted():
    return regressor().fit(X, y)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", [AddGPRegressor, AddGPClassifier])
def test_scikit_learns_checks(kind):
    estimator = kind(draws=5, warmup=10, chains=1, random_state=0)
    failing = {"check_sample_weight_equivalence_on_dense_data": "Weights are precisions, not repeats."}
    check_estimator(estimator, expected_failed_checks=failing)
    check_dataframe_column_names_consistency(kind.__name__, estimator)


@pytest.mark.parametrize(
    ("prior", "model"),
    [("adaptive", AddGP.adaptive(D0=2)), ("paper", AddGP(D0=2)), (AddGP(warp=True), AddGP(D0=2, warp=True))],
)
def test_the_estimator_is_the_model(prior, model):
    expected = model.sample(X, y, seed=0, **SHORT).predict(X, return_std=True)
    assert_array_equal(regressor(prior=prior, D0=2).fit(X, y).predict(X, return_std=True), expected)


def test_clone_pickle_and_polars_change_nothing(fitted):
    expected = fitted.predict(X)
    assert_allclose(pickle.loads(pickle.dumps(fitted)).predict(X), expected)
    polars = pl.from_pandas(X)
    assert_allclose(clone(fitted).fit(polars, pl.from_pandas(y)).predict(polars), expected)
    lower, upper = fitted.predict_interval(X, level=0.99)
    assert np.mean((lower < y) & (y < upper)) > 0.95


def test_grid_search_over_a_pipeline_finds_the_interaction():
    product = (X["a"] - 0.5) * (X["b"] - 0.5)
    pipeline = make_pipeline(StandardScaler(), regressor(prior="paper"))
    search = GridSearchCV(pipeline, {"addgpregressor__D0": [1, 2]}, cv=2).fit(NUMERIC, product)
    assert search.best_params_ == {"addgpregressor__D0": 2} and search.best_score_ > 0.9


def test_select_from_model_keeps_the_predictors_that_matter(fitted):
    assert SelectFromModel(fitted, prefit=True).fit(X, y).get_feature_names_out().tolist() == ["a", "site"]


def test_importances_count_linear_effects_and_confounders():
    linear = X["b"] - X["d"] + 0.05 * np.random.default_rng(1).standard_normal(90)
    assert_allclose(regressor(always="site").fit(X, linear).feature_importances_, [0, 1, 0, 1, 1], atol=0.3)


def test_partial_dependence_follows_the_truth(fitted):
    display = PartialDependenceDisplay.from_estimator(fitted, X, ["a"], grid_resolution=8, ax=Figure().subplots())
    result = display.pd_results[0]
    assert np.std(result.average[0] - np.sin(6 * result.grid_values[0])) < 0.1


def test_a_row_of_weight_zero_is_left_out():
    weights = np.r_[np.zeros(10), np.full(80, 2.0)]
    with_zeros = regressor().fit(X, y.mask(weights == 0, 1e6), sample_weight=weights)
    assert_array_equal(with_zeros.predict(X), regressor().fit(X[10:], y[10:], weights[10:]).predict(X))


def test_a_warm_start_continues_from_the_last_fit(fitted):
    warm = pickle.loads(pickle.dumps(fitted)).set_params(warm_start=True).fit(X, y)
    expected = AddGP.adaptive().sample(X, y, seed=0, start=fitted.posterior_, **SHORT)
    assert_allclose(warm.predict(X), expected.predict(X))


@pytest.mark.parametrize("source", [np.random.default_rng, np.random.RandomState])
def test_random_state_may_be_a_generator(source):
    first, second = (regressor().set_params(random_state=source(1)).fit(X, y).predict(X) for _ in range(2))
    assert_array_equal(first, second)


@pytest.mark.parametrize("dtype", ["str", "category", object])
def test_the_classifier_answers_in_the_users_labels(dtype):
    labels = pd.Series(np.where(y > 1, "high", "low")).astype(dtype)
    classifier = AddGPClassifier(random_state=0, **SHORT).fit(X, labels)
    assert classifier.classes_.tolist() == ["high", "low"] and classifier.score(X, labels) > 0.9
    assert classifier.predict_proba(X)[y > 2, 0].min() > 0.5


def test_mistakes_are_named():
    with pytest.raises(ValueError, match='prior must be "adaptive"'):
        regressor(prior="best").fit(X, y)
    with pytest.raises(ValueError, match="different pandas indexes"):
        regressor().fit(X, y[::-1])
    with pytest.raises(ValueError, match="AddGPClassifier"):
        regressor(likelihood="bernoulli").fit(X, y > 1)


@pytest.mark.parametrize(
    "keywords", [{"a1": 2.0}, {"a2": 3.0}, {"l_scale": 0.1}, {"sigma_range": (0.1, 1.0)}, {"D0": 2}, {"K0": 3}]
)
def test_a_keyword_acts_on_a_given_preset_as_on_the_named_one(keywords):
    assert AddGPRegressor(AddGP.adaptive(), **keywords)._model() == AddGP.adaptive(**keywords)


def test_a_keyword_replaces_the_law_that_stood_in_for_it_and_no_other_choice():
    model = AddGPRegressor(AddGP.adaptive(log_a=(1.0, 1.0), many_way=True), a1=2.0, D0=2)._model()
    assert model == AddGP.adaptive(a1=2.0, D0=2, many_way=True)
