"""Shares over the training rows, where predictors are correlated."""

import numpy as np
import pandas as pd
import pytest
from findings_cases import probable_terms, quick
from hypothesis import given, settings
from hypothesis import strategies as st

from addgp import AddGP
from addgp.interpret.observed import _apportioned, _stencil

rng = np.random.default_rng(0)
COMMON, ERRORS = rng.normal(size=(2, 300))
X = pd.DataFrame({"a": COMMON, "b": COMMON + 0.15 * rng.normal(size=300), "c": rng.normal(size=300)})


@pytest.mark.parametrize("model", [AddGP(), AddGP.adaptive(), AddGP.adaptive(many_way=True, structure=[])])
def test_effects_that_cancel_share_what_they_explain_and_leave_the_others_alone(model):
    difference, alone = 8 * (X["a"] - X["b"]), np.sin(2 * X["c"])
    y = difference + alone + 0.4 * ERRORS
    posterior = quick(model, X, y)
    shares = posterior.importance()["share"]
    assert posterior.effects()["share"].sum() == pytest.approx(np.var(difference + alone) / np.var(y), abs=0.06)
    assert shares["c"] == pytest.approx(np.var(alone) / np.var(y), abs=0.05)
    assert (posterior.effects()["upper"] < 1).all() and set(posterior.select()) == set(X)


def test_what_a_main_effect_can_imitate_on_the_rows_is_no_interaction():
    table = X.assign(b=COMMON + 0.02 * np.random.default_rng(1).normal(size=300))
    posterior = quick(AddGP(structure=[("a", "b")]), table, np.square(COMMON) + 0.4 * ERRORS)
    assert probable_terms(posterior) == {("a",), ("b",)}


def test_a_strong_confounder_hides_no_effect():
    y = 30 * X["a"] + 0.5 * X["c"] + ERRORS
    posterior = quick(AddGP.adaptive(always="a"), X[["a", "c"]], y)
    assert probable_terms(posterior) == {("c",)} and posterior.select() == ["c"]
    assert posterior.inclusion().equals(posterior.importance()["probability"])


@settings(derandomize=True, deadline=None)
@given(st.integers(0, 10**6), st.integers(1, 8), st.floats(0, 3))
def test_covariances_are_divided_in_proportion_to_variances(seed, count, spread):
    rng = np.random.default_rng(seed)
    terms = (rng.normal(size=(count, 30)) + rng.normal(size=30)) * np.exp(spread * rng.uniform(-1, 1, (count, 1)))
    covariances = terms @ terms.T
    own = covariances.diagonal()[:, None]
    exact = (covariances * 2 * own / (own + own.T)).sum(1)
    assert exact.sum() == pytest.approx(np.square(terms.sum(0)).sum())
    assert _apportioned(terms)[1] == pytest.approx(exact.clip(0), rel=1e-3, abs=1e-5 * own.max())


def test_stencils_reproduce_a_cubic_and_keep_missing_values_apart():
    nodes, values = np.array([0.0, 0.1, 0.45, 0.5, 0.8, 1.0, np.nan]), np.array([0.03, 0.47, 0.99, np.nan])
    at, weights = _stencil(nodes, values)
    found = (np.nan_to_num(nodes**3 - nodes, nan=7)[at] * weights).sum(1)
    assert found == pytest.approx(np.nan_to_num(values**3 - values, nan=7))
