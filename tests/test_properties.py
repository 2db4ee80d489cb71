"""Properties that must hold for any table."""

import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import addgp
from addgp import AddGP

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
SHORT = {"draws": 10, "warmup": 10, "chains": 1, "seed": 0}
quick = settings(max_examples=20, deadline=None, derandomize=True, database=None)
models = st.sampled_from([AddGP, AddGP.adaptive])
seeds = st.integers(0, 1000)


def data(seed):
    """Values on a binary grid, so that shifting and rescaling them does not round."""
    rng = np.random.default_rng(seed)
    X = rng.integers(256, size=(32, 3)) / 256
    return X, np.round(64 * (np.sin(4 * X[:, 0]) + X[:, 1] + 0.3 * rng.normal(size=32))) / 64


@quick
@given(models, seeds, st.lists(st.integers(-20, 20), min_size=4, max_size=4), st.integers(-(10**6), 10**6))
def test_units_change_results_only_by_their_own_map(model, seed, powers, shift):
    (X, y), (*scales, unit) = data(seed), 2.0 ** np.array(powers)
    plain = model().sample(X, y, **SHORT)
    mapped = model().sample((X + shift) * scales, (y + shift) * unit, **SHORT)
    assert mapped.predict((X + shift) * scales) / unit - shift == pytest.approx(plain.predict(X), abs=1e-5)
    assert mapped.draws.sigma.to_numpy() / unit == pytest.approx(plain.draws.sigma.to_numpy())
    assert mapped.inclusion().equals(plain.inclusion())


@quick
@given(models, seeds, st.sampled_from(["gaussian", "student", "bernoulli", "negative_binomial"]), st.booleans())
def test_intervals_nest_and_saving_changes_nothing(tmp_path_factory, model, seed, likelihood, noise):
    X, y = data(seed)
    y = {"bernoulli": y > np.median(y), "negative_binomial": np.round(np.exp(y))}.get(likelihood, y)
    posterior, rows = model(likelihood=likelihood).sample(X, y, **SHORT), 3 * X[:8] - 1
    (low, high), (lower, higher) = (posterior.interval(rows, level, noise) for level in (0.5, 0.95))
    assert (np.diff([lower, low, high, higher], axis=0) >= 0).all()
    assert (posterior.predict(rows, return_std=True)[1] >= 0).all()
    path = tmp_path_factory.mktemp("saved") / "model"
    posterior.save(path)
    assert np.array_equal(addgp.load(path).interval(rows, 0.95, noise), (lower, higher))


CELLS = [
    st.floats(-1e15, 1e15),
    st.floats(width=32),
    st.integers(-2, 2),
    st.booleans(),
    st.none() | st.sampled_from([0.5, 1.5]),
    st.none() | st.sampled_from(["a", "b", "1", ""]),
]


@st.composite
def tables(draw):
    n = draw(st.integers(9, 14))
    columns = draw(st.lists(st.sampled_from(CELLS), min_size=1, max_size=3))
    X = pd.DataFrame({f"x{j}": draw(st.lists(cells, min_size=n, max_size=n)) for j, cells in enumerate(columns)})
    return X, draw(st.lists(draw(st.sampled_from(CELLS[:4])), min_size=n, max_size=n))


@settings(quick, max_examples=150)
@given(models, tables(), st.sampled_from(["auto", "lowrank"]))
def test_any_small_table_fits_or_gets_our_own_error(model, table, engine):
    X, y = table
    try:
        posterior = model().sample(X, y, engine=engine, **SHORT)
    except ValueError as error:
        assert re.search(
            "addgp/(data|likelihoods)", pytest.ExceptionInfo.from_exception(error).traceback[-1].path.as_posix()
        )
    else:
        assert np.isfinite([*posterior.predict(X, return_std=True), *posterior.interval(X)]).all()
