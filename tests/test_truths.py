from collections import Counter

import numpy as np
import pytest
from pytest import approx
from scipy.stats import qmc

from addgp.truths import holder_norm, make_truth


def smoothness(function, d, widths):
    """The slope in h of the size of third differences. It is α for α < 3, and 3 for an analytic function."""
    x = qmc.Sobol(d, seed=0).random(1024)
    sizes = []
    for h in widths:
        steps = [function(x * (1 - 3 * h) + k * h) for k in range(4)]
        sizes.append(np.sqrt(np.mean(np.diff(steps, 3, axis=0) ** 2)))
    return np.polyfit(np.log(widths), np.log(sizes), 1)[0]


@pytest.mark.parametrize("kind", ["series", "bumps"])
@pytest.mark.parametrize(("alpha", "d"), [(0.5, 1), (1, 1), (2, 1), (0.75, 2), (1.5, 2)])
def test_smoothness_is_exactly_alpha(kind, alpha, d):
    widths = 2.0 ** -np.arange(5, 10 if d == 1 else 8)
    assert smoothness(make_truth(d, alpha, d, kind=kind, norm="l2"), d, widths) == approx(alpha, abs=0.15)


def test_the_measure_of_smoothness_sees_an_analytic_function():
    assert smoothness(lambda x: np.sin(9 * x[:, 0]), 1, 2.0 ** -np.arange(5, 10)) == approx(3, abs=0.1)


@pytest.mark.parametrize("kind", ["series", "bumps"])
@pytest.mark.parametrize("d", [1, 2, 3])
def test_components_are_centred_with_the_given_l2_norm(kind, d):
    values = make_truth(d, 1, d, 3, kind=kind, norm="l2")(qmc.Sobol(d, seed=0).random(2**14))
    assert values.mean() == approx(0, abs=0.02)
    assert values.std() == approx(3, rel=0.01)


def test_holder_norm_by_hand():
    assert holder_norm(lambda x: np.sqrt(x[:, 0]), 0.5, 1) == approx(1 + 1, rel=0.02)
    assert holder_norm(lambda x: x[:, 0] ** 2, 2, 1) == approx(1 + 2 + 2, rel=0.02)
    assert holder_norm(lambda x: x[:, 0] * x[:, 1], 2, 2) == approx(1 + 1 + 1 + 1, rel=0.02)


@pytest.mark.parametrize("kind", ["series", "bumps"])
def test_lam_is_the_holder_norm_by_default(kind):
    x = np.linspace(0, 1, 8193)
    values = make_truth(1, 0.75, 1, 5, kind=kind)(x[:, None])
    lags = np.unique(np.geomspace(1, 8000, 60).astype(int))
    quotient = max(np.abs(values[lag:] - values[:-lag]).max() / x[lag] ** 0.75 for lag in lags)
    assert np.abs(values).max() + quotient == approx(5, rel=0.2)


@pytest.mark.parametrize("overlap", [1, 2, 3])
def test_overlap_is_reached_and_not_exceeded(overlap):
    truth = make_truth(20, 1, [2, 2, 1, 3, 2], overlap=overlap, norm="l2")
    assert [len(columns) for columns in truth.structure] == [2, 2, 1, 3, 2]
    assert len(set(truth.structure)) == 5
    assert max(Counter(sum(truth.structure, ())).values()) == overlap


def test_a_seed_fixes_the_function_whatever_p_is():
    X = np.random.default_rng(0).random((20, 9))
    values = make_truth(9, 1, [1, 2], norm="l2", seed=1)(X)
    assert make_truth(3, 1, [1, 2], norm="l2", seed=1)(X[:, :3]) == approx(values)
    assert make_truth(9, 1, [1, 2], norm="l2", seed=2)(X) != approx(values)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: make_truth(3, 1, [2, 2]), "Raise p"),
        (lambda: make_truth(30, 1, 20), "at most 6"),
        (lambda: make_truth(3, 1, 1, kind="wavelets"), "kind must be"),
        (lambda: make_truth(3, 1, 1, norm="sup"), "norm must be"),
        (lambda: make_truth(3, 9, 1), "norm='l2'"),
        (lambda: make_truth(3, 1, 1, norm="l2")(np.zeros((4, 2))), r"shape \(rows, 3\)"),
        (lambda: make_truth(1, 1, 1, norm="l2")([[1.5]]), "unit cube"),
    ],
)
def test_bad_arguments_are_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
