"""Findings on tables as they really come: wild cells, near copies, a repeating order, weights in any unit."""

import numpy as np
import pandas as pd
import pytest

import addgp
from addgp import AddGP, AddGPRegressor
from tests.findings_cases import probable_terms, quick

MODELS = {"paper": AddGP, "preset": AddGP.adaptive}
pytestmark = pytest.mark.filterwarnings("ignore::addgp.ConvergenceWarning")


def table(n, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.uniform(size=(n, 5)), columns=list("abcde"))
    return X, np.sin(6 * X.a) + 2 * X.b + 0.2 * rng.normal(size=n)


@pytest.mark.parametrize("name", MODELS)
def test_one_wild_cell_is_named_and_does_not_hide_its_column(name, tmp_path):
    (X, y), (new, new_y) = table(200), table(500, 1)
    X.loc[17, "a"] = 1000
    quick(MODELS[name](), X, y).save(tmp_path / "model")
    posterior = addgp.load(tmp_path / "model")
    assert probable_terms(posterior) == {("a",), ("b",)}
    assert new_y.between(*posterior.interval(new, 0.9)).mean() == pytest.approx(0.9, abs=0.06)
    assert "1000 in column 'a', row 17" in " ".join(posterior.summary().notes)


def test_skewed_columns_and_rare_indicators_have_no_wild_cells():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.lognormal(0, 1.5, (300, 40)), np.arange(300) == 3, (np.arange(300) < 3) * np.arange(300)])
    assert quick(AddGP(), X, rng.normal(size=300), warmup=0, draws=1).encoder.wild_cells == []


def test_one_of_several_near_copies_matters():
    (X, y), rng = table(200), np.random.default_rng(1)
    copies = X.drop(columns="a").join(pd.DataFrame({f"a{k}": X.a + 1e-4 * rng.normal(size=200) for k in range(5)}))
    posterior = quick(AddGP(), copies, y, draws=200)
    alone, group = sorted(posterior.credible_sets().predictors, key=len)
    assert alone == ("b",) and len(group) >= 4 and all(label.startswith("a") for label in group)
    assert (posterior.credible_sets().probability >= 0.95).all()
    assert f"One of these {len(group)} matters" in " ".join(posterior.summary().findings)


def test_noise_has_no_credible_set():
    X, y = table(200)
    assert quick(AddGP(), X, np.random.default_rng(1).normal(size=200)).credible_sets().empty


def test_student_shares_ignore_a_wild_row():
    X, y = table(200)
    clean = quick(AddGP(likelihood="student"), X, y).importance()["share"]
    y[5] = 350
    wild = quick(AddGP(likelihood="student"), X, y, warmup=80).importance()["share"]
    assert wild[["a", "b"]].to_numpy() == pytest.approx(clean[["a", "b"]], rel=0.1)


def test_rows_in_a_repeating_order_give_the_shares_of_shuffled_ones():
    rng, n = np.random.default_rng(0), 1999  # every second row is then one of 1,000 evenly spaced ones
    X = np.column_stack([np.arange(n) % 2, rng.random(n)])
    y = rng.random(n) < np.where(X[:, 0], 0.97, 0.03)
    posterior = quick(AddGP(likelihood="bernoulli", structure=[(0,)]), X, y, warmup=20, draws=13)
    explained = np.log(0.97 / 0.03) ** 2
    assert posterior.effects()["share"][0] == pytest.approx(explained / (explained + np.pi**2 / 3), abs=0.06)
    assert posterior.leave_one_out(rows=1000)["observed"].mean() == pytest.approx(0.5, abs=0.06)


@pytest.mark.parametrize("unit", [1 / 200, 50.0])
def test_a_new_row_has_a_typical_weight(unit):
    (X, y), (new, new_y) = table(200), table(500, 1)
    regressor = AddGPRegressor(prior="paper", draws=30, chains=2, random_state=0).fit(X, y, np.full(200, unit))
    lower, upper = regressor.predict_interval(new, 0.9)
    assert new_y.between(lower, upper).mean() == pytest.approx(0.9, abs=0.06)
    heavier = np.diff(regressor.posterior_.interval(new, 0.9, weights=np.ones(500)), axis=0).mean()
    assert (heavier < np.mean(upper - lower) / 2) if unit < 1 else (heavier > 2 * np.mean(upper - lower))
