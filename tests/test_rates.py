from math import e, log, sqrt

import numpy as np
import pytest
from pytest import approx

from addgp import rates

# With n = 10,000 and σ = 2, √n λ/σ is 1,000 for the first component and 16 for the second.
TWO = {"n": 10_000, "p": 300, "alpha": [1, 1], "d": [1, 2], "lam": [20, 0.32], "sigma": 2.0}
ESTIMATION = (400 * 1e-4, 0.1024 / 16)


def test_minimax_bounds_by_hand():
    lower, upper = rates.minimax_bounds(**TWO)
    assert lower == approx(sum(ESTIMATION) + 12e-4 * log(100))
    assert upper == approx(sum(ESTIMATION) + 12e-4 * log(300))
    assert rates.estimation_term(10_000, [1, 1], [1, 2], [20, 0.32], 2) == approx(sum(ESTIMATION))
    assert rates.selection_terms(10_000, 300, [2, 4], 2) == approx((24e-4 * log(50), 24e-4 * log(150)))


def test_contraction_rate_and_its_condition_by_hand():
    log_n, selection = log(10_000), 12e-4 * log(300)
    squared = ESTIMATION[0] * log_n ** (4 / 3) + ESTIMATION[1] * log_n**1.5 + selection
    assert rates.contraction_rate(**TWO, D0=5) == approx(sqrt(squared) * log_n**3)
    assert rates.contraction_rate(**TWO, log_factors=False) == approx(sqrt(sum(ESTIMATION) + selection))
    assert rates.K0_range(**TWO) == (2, int(10_000 * squared / log(300)))


def test_special_cases_by_hand():
    assert rates.stone_rate(1000, 1, 1) == approx(0.01)
    assert rates.sparse_linear_rate(100, 50, 5) == approx(0.05 * log(10))
    assert rates.sparse_additive_rate(1000, 50, 1, 4) == approx(0.04 + 0.004 * log(50))
    assert rates.single_component_rate(10_000, 300, 1, 2, 0.32, 2) == approx(ESTIMATION[1] + 8e-4 * log(150))


def test_compound_rates_by_hand():
    assert rates.compound_rate(0.001, 400, 2, 4, 1, 9) == approx(4 * 3 * 0.001)
    assert rates.compound_rate(0.1, 400, 2, 4, 1, 0.5) == approx(8 * 0.01 * log(100))
    assert rates.compound_rate(0.5, 400, 2, 4, 1, 0.5) == 0.5
    assert rates.single_atom_rate(0.1, 400, 2, 1, 0.5) == approx(0.02 * log(200))
    assert rates.sobolev_bound(0.001, 400, 2, 4, 1, 9) == approx(4 * (22 * 0.003 + 8e-6 * log(200 * e**3)))
    assert rates.sobolev_bound(0.1, 400, 2, 4, 1, 0.5) == 3
    assert rates.tensor_product_bound(0.1, 400, 2, 4, 1) == approx(0.04 * (9 + 4 * log(200) + 8 * log(200 * e**3)))


def test_arrays_give_curves_and_numbers_are_shared():
    sizes = np.array([100, 1000])
    assert rates.minimax_bounds(sizes, 50, 2, [1, 2]).upper == approx(
        [rates.minimax_bounds(n, 50, [2, 2], [1, 2], [1, 1]).upper for n in sizes]
    )
    assert rates.contraction_rate(sizes, 50, 2, [1, 2]) == approx(
        [rates.contraction_rate(n, 50, 2, [1, 2]) for n in sizes]
    )
    assert rates.sparse_linear_rate(1000, 10**30, 1) == approx(0.03 * log(10))
    assert isinstance(rates.compound_rate(0.1, 400, 2, 4, 1, 1), float)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rates.minimax_bounds(100, 10, [0], [1]), "alpha must be positive"),
        (lambda: rates.minimax_bounds(100, 10, [1], [1.5]), "d must be a whole number"),
        (lambda: rates.minimax_bounds(100, 10, [1], [1], [np.nan]), "lam must be positive"),
        (lambda: rates.minimax_bounds(100, 10, [1], [1], sigma="1"), "sigma must be positive"),
        (lambda: rates.minimax_bounds(100, 10, [1, 2], [1]), "one entry per component"),
        (lambda: rates.minimax_bounds(100, 10, [], []), "one entry per component"),
        (lambda: rates.minimax_bounds(100, 3, 1, [2, 2]), r"p >= sum\(d\) = 4"),
        (lambda: rates.contraction_rate(1, 10, [1], [1]), "n must be at least 2"),
        (lambda: rates.contraction_rate(100, 10, [1], [4]), r"max\(d\) <= D0"),
        (lambda: rates.K0_range(100, 1000, 2, 1, 0.001, 0.001), "No K0"),
        (lambda: rates.compound_rate(1.0, 10, 1, 1, 1, 1), "eps must be below 1"),
        (lambda: rates.compound_rate(0.1, 4, 2, 4, 1, 1), r"d > s m\^\(1/s\) = 4"),
        (lambda: rates.compound_rate(0.1, 2, 3, 1, 1, 1), "s = 3 of only d = 2"),
        (lambda: rates.sobolev_bound(0.1, 10, 1, 1, 2, 1), "Theorem 1 needs"),
        (lambda: rates.tensor_product_bound(0.5, 10, 1, 1, 4), "Theorem 2 needs"),
        (lambda: rates.tensor_product_bound(0.1, 3, 1, 50, 1), "fewer than m = 50"),
    ],
)
def test_arguments_outside_a_theorem_are_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
