"""Sobol indices of any form of inputs, their pairs and groups, and Shapley effects, against known values."""

from functools import cache
from itertools import combinations, permutations

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose
from SALib import ProblemSpec
from SALib.util import scale_samples
from scipy import stats

from addgp import AddGP, pool
from addgp.interpret import shapley_effects
from addgp.interpret.copula import Copula
from addgp.interpret.marginals import LEVELS, Marginals
from addgp.interpret.stated import stated_laws
from addgp.prior.binding import encode
from tests.findings_cases import quick

NAMES = ["a", "b", "c", "idle"]
PROBLEM = {"num_vars": 4, "names": NAMES, "bounds": [[-1, 1]] * 4}
# Of a + 2b + 3ac + 4abc, for inputs uniform on ±1.
VARIANCES = {("a",): 1 / 3, ("b",): 4 / 3, ("a", "c"): 1.0, ("a", "b", "c"): 16 / 27}
SHARES = {term: variance / sum(VARIANCES.values()) for term, variance in VARIANCES.items()}
FORMS = {"components": {"structure": [("a", "b", "c")]}, "many-way": {"many_way": True, "structure": []}}


@cache
def fitted(form, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(2 * stats.qmc.LatinHypercube(4, rng=rng).random(100) - 1, columns=NAMES)
    y = X.a + 2 * X.b + 3 * X.a * X.c + 4 * X.a * X.b * X.c + 0.01 * rng.normal(size=100)
    return quick(AddGP.adaptive(bounds=(-1, 1), **FORMS[form]), X, y, chains=1, warmup=25, draws=8)


@pytest.fixture(params=FORMS)
def posterior(request):
    return fitted(request.param)


@cache
def two_columns():
    X = np.random.default_rng(0).uniform(0, 3, size=(40, 2))
    return quick(AddGP(structure=[(0,), (1,)]), X, 2 * X[:, 0] + X[:, 1], chains=1, draws=2, warmup=10)


def test_a_problem_is_matched_by_name(posterior):
    ranges = [(-1, 1), (0, 1), (-1, 0.5), (-1, 1)]
    problem = ProblemSpec({"names": NAMES[::-1], "bounds": list(map(list, ranges[::-1]))})
    pd.testing.assert_frame_equal(posterior.sobol(problem, draws=2), posterior.sobol(ranges, draws=2), atol=1e-6)


@pytest.mark.parametrize(
    ("name", "numbers"),
    [
        ("unif", [1, 3]),
        ("logunif", [0.1, 3]),
        ("norm", [1, 0.5]),
        ("lognorm", [0.2, 0.5]),
        ("triang", [1, 3, 0.25]),
        ("truncnorm", [0, 3, 1, 0.8]),
        ("weibull", [1.5, 2]),
        ("weibull", [1.5, 2, 0.3]),
    ],
)
def test_a_problems_distributions_are_salibs(name, numbers):
    problem = {"num_vars": 2, "names": ["x", "z"], "bounds": [numbers, [0, 1]], "dists": [name, "unif"]}
    expected = scale_samples(np.column_stack([LEVELS, LEVELS]), problem)
    assert_allclose(stated_laws(problem, two_columns().encoder)[0].ppf(LEVELS), expected[:, 0])


@pytest.mark.parametrize(
    "bounds",
    [
        [[0, 1], [0, 2]],
        ([0, 1], [0, 2]),
        np.array([[0, 1], [0, 2]]),
        torch.tensor([[0.0, 1], [0, 2]]),
        [np.array([0, 1]), stats.uniform(0, 2)],
        {"num_vars": 2, "names": ["x", "z"], "bounds": np.array([[0, 1], [0, 2]])},
    ],
)
def test_bounds_in_any_container_are_bounds(bounds):
    assert two_columns().sobol(bounds)["first"].tolist() == pytest.approx([0.5, 0.5], abs=0.01)
    assert two_columns().sobol([0, 3])["first"].tolist() == pytest.approx([0.8, 0.2], abs=0.01)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({0: [0, 1]}, "a range or two values"),
        (np.array([[0, 1], [2, 3]]), "the lows and then the highs"),
        (pd.DataFrame([[0, 0], [1, 1]]), "only 2 row"),
        ([[0, 0], [1, 1]], "no variance to share"),
        ([[1, 0], [0, 1]], "low, high"),
        ({"names": ["x"], "bounds": [[0, 1]]}, "1 variables, and the model 2"),
        ({"num_vars": 3, "bounds": [[0, 1]] * 2}, "num_vars=3"),
        ({"bounds": [[0, 1]] * 2, "dists": ["unif", "beta"]}, "'beta'. Use one of"),
        ({"bounds": [[0, 1]] * 2, "dists": ["unif"]}, "one entry for each"),
        ({"bounds": [[0, 1]] * 2, "dists": ["unif", "truncnorm"]}, "takes 4 numbers"),
        ({"bounds": [[0, 1], [1, 0]]}, "column 1 has impossible parameters"),
    ],
)
def test_unclear_inputs_are_refused(inputs, message):
    with pytest.raises(ValueError, match=message):
        two_columns().sobol(inputs)


def test_a_problem_with_other_names_or_lows_and_highs_is_refused():
    with pytest.raises(ValueError, match="no column 'x'"):
        fitted("components").sobol(PROBLEM | {"names": list("abcx")})
    with pytest.raises(ValueError, match=r"list\(zip\(lows, highs\)\)"):
        fitted("components").sobol([[-1] * 4, [1] * 4])


def test_second_order_indices(posterior):
    pairs = posterior.sobol_pairs(PROBLEM)
    assert set(pairs.index) == set(combinations(NAMES, 2)) and pairs.index[0] == ("a", "c")
    assert_allclose(pairs["second"], [SHARES.get(pair, 0) for pair in pairs.index], atol=0.01)
    assert pairs["lower"].iloc[0] < SHARES["a", "c"] < pairs["upper"].iloc[0]
    pd.testing.assert_frame_equal(posterior.sobol_pairs(PROBLEM, ["c", "a"]), pairs[:1], check_index_type=False)


def test_a_groups_index_holds_the_interactions_within_it():
    table = fitted("components").sobol(PROBLEM | {"groups": ["ac", "rest", "ac", "rest"]}, draws=24)
    inside, across = np.array([SHARES["a",] + SHARES["a", "c"], SHARES["b",]]), SHARES["a", "b", "c"]
    assert table.index.tolist() == ["ac", "rest"]
    assert_allclose(table[["first", "total"]].T, [inside, inside + across], atol=0.01)


def test_independent_inputs_share_each_interaction_equally():
    table = fitted("components").shapley_effects(PROBLEM, level=0.99, draws=24)
    truth = [sum(share / len(term) for term, share in SHARES.items() if name in term) for name in NAMES]
    assert_allclose(table["effect"], truth, atol=0.02)
    assert ((table["lower"] <= truth) & (truth <= table["upper"]))[:3].all()


def linear_effects(slopes, covariance):
    """The Shapley effects of a linear function of normal inputs, from their definition."""

    def explained(known):
        links = covariance[list(known)] @ slopes
        return links @ np.linalg.solve(covariance[np.ix_(known, known)], links) if known else 0.0

    effects = np.zeros(len(slopes))
    for order in permutations(range(len(slopes))):
        effects[list(order)] += np.diff([explained(order[:k]) for k in range(len(order) + 1)])
    return effects / effects.sum()


CORRELATION = np.array([[1, 0, -0.5, 0], [0, 1, 0, 0.8], [-0.5, 0, 1, 0], [0, 0.8, 0, 1]])


def test_correlated_inputs_share_their_effects(posterior):
    """Near a = 0.5, b = 0 and c = 0 the function is a + 2b + 1.5c."""
    centres, truth = [0.5, 0, 0, 0], linear_effects(np.array([1, 2, 1.5, 0]), CORRELATION)
    laws = [stats.norm(centre, 0.02) for centre in centres]
    stated = posterior.shapley_effects(laws, {("c", "a"): -0.5, ("b", "idle"): 0.8}, draws=6)
    assert_allclose(stated["effect"], truth, atol=0.02)
    assert truth[3] > 0.2 and stated["effect"].sum() == pytest.approx(1)


def test_rows_bring_their_own_correlation():
    correlation = CORRELATION[1::2, 1::2]
    rows = np.random.default_rng(0).multivariate_normal([1.5, 1.5], 0.3**2 * correlation, 5000)
    effects = two_columns().shapley_effects(rows, draws=4)["effect"]
    assert_allclose(effects, linear_effects(np.array([2, 1]), correlation), atol=0.02)


def test_the_inputs_beyond_the_leading_ones_get_what_is_left(monkeypatch):
    monkeypatch.setattr(shapley_effects, "MOST_PLAYERS", 2)
    effects = fitted("components").shapley_effects(PROBLEM, draws=8)["effect"]
    assert effects.index.tolist() == ["a", "b", "(others)"]
    assert_allclose(effects, [SHARES["a",], SHARES["b",], 1 - SHARES["a",] - SHARES["b",]], atol=0.02)


def test_a_pool_answers_from_all_its_members():
    members = [fitted("components"), fitted("components", 1)]
    pooled = pool(members)
    seconds = [each.sobol_pairs(PROBLEM)["second"].iloc[0] for each in (pooled, *members)]
    assert seconds[0] == pytest.approx(np.mean(seconds[1:]))
    assert pooled.shapley_effects(PROBLEM, draws=8).loc["c", "effect"] == pytest.approx(
        SHARES["a", "c"] / 2 + SHARES["a", "b", "c"] / 3, abs=0.03
    )


def test_the_dependence_of_rows_is_estimated_through_skew_ties_gaps_and_levels():
    rng = np.random.default_rng(0)
    truth = np.eye(5)
    truth[:4, :4] += 0.6 * (1 - np.eye(4))
    z = rng.multivariate_normal(np.zeros(5), truth, 4000)
    levels = np.array(["low", "middle", "high"])[np.digitize(z[:, 3], [-0.5, 0.5])]
    gappy = np.where(rng.random(4000) < 0.2, np.nan, z[:, 2])
    table = pd.DataFrame(
        {"skewed": np.exp(z[:, 0]), "tied": z[:, 1] > 0, "gappy": gappy, "level": levels, "z": z[:, 4]}
    )
    domain, design = encode(AddGP(), table)
    copula = Copula.of(Marginals(domain.encoder, design.unit), None)
    assert_allclose(np.abs(copula.correlation), truth, atol=0.07)
    assert domain.encoder.from_unit(3, copula.rules[3].nodes)[1] == "middle" and not copula.correlation[4, :4].any()


@pytest.mark.parametrize(
    ("correlation", "message"),
    [
        (np.eye(3), r"shape \(3, 3\)"),
        ({(0, 1): 1.2}, "not that of any"),
        ({0: 0.5}, "pairs of"),
        ({(0, 7): 0.5}, "no col"),
    ],
)
def test_an_impossible_correlation_is_refused(correlation, message):
    with pytest.raises(ValueError, match=message):
        two_columns().shapley_effects((0, 1), correlation)
