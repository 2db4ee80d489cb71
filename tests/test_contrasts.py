"""Contrasts against differences of drawn functions, and against known truths."""

import numpy as np
import pandas as pd
import pytest

from addgp import AddGP
from tests.findings_cases import AGE_SLOPE, FLAG_EFFECT, LIKELIHOODS, fitted, noise_fit, quick, table


def truth(X):
    return 2 * X["a"] * X["b"] + np.sin(3 * X["c"])


@pytest.fixture(scope="module")
def mixture():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.beta(2, 3, (300, 4)) * 2, columns=list("abcd"))
    return quick(AddGP(warp=True), X, truth(X) + 0.1 * rng.normal(size=300), draws=60), X


def test_a_contrast_is_the_difference_of_predictions(mixture):
    posterior, X = mixture
    found = posterior.contrast(X.iloc[0], X.iloc[1:4], level=0.5)
    np.testing.assert_allclose(found["mean"], posterior.predict(X.iloc[1:4]) - posterior.predict(X.iloc[:1]))
    drawn = posterior.sample_functions()(X.iloc[:4])
    np.testing.assert_allclose(found["upper"] - found["lower"], 1.35 * (drawn[:, 1:] - drawn[:, :1]).std(0), rtol=0.3)
    pd.testing.assert_frame_equal(posterior.contrast(X.to_numpy()[0], X.to_numpy()[1:4], level=0.5), found)


def test_quantile_contrasts_are_those_of_the_rows_that_they_describe(mixture):
    posterior, X = mixture
    low, middle, high = (X.quantile(q).to_dict() for q in (0.25, 0.5, 0.75))

    def moved(rest, columns):
        return rest | {c: low[c] for c in columns}, rest | {c: high[c] for c in columns}

    for found, expected in [
        (posterior.joint_contrast(), posterior.contrast(low, high)),
        (posterior.joint_contrast(["a", "c"]), posterior.contrast(*moved(middle, "ac"))),
        (posterior.single_contrasts("a", rest=0.75), posterior.contrast(*moved(high, "a"))),
        (posterior.contrast(*moved({}, "a"), rest=0.25), posterior.contrast(*moved(low, "a"))),
        (
            posterior.single_contrasts("a", rest=(0.25, 0.75)),
            posterior.contrast(*moved(high, "a"), minus=moved(low, "a")),
        ),
    ]:
        np.testing.assert_allclose(found, expected, atol=1e-9)


def test_contrasts_recover_the_truth(mixture):
    posterior, X = mixture
    quartiles = X.quantile([0.25, 0.5, 0.75])
    overall = posterior.joint_contrast(start=0.5, end=[0.25, 0.75])
    np.testing.assert_allclose(overall["mean"], (truth(quartiles) - truth(quartiles)[0.5])[[0.25, 0.75]], atol=0.08)
    changes = posterior.single_contrasts(rest=(0.25, 0.75))
    spread = quartiles.loc[0.75] - quartiles.loc[0.25]
    np.testing.assert_allclose(changes["mean"], np.array([2, 2, 0, 0]) * spread["a"] * spread["b"], atol=0.08)
    assert changes.loc["a", "probability_positive"] == 1


def test_an_absent_predictor_has_no_sign():
    posterior = noise_fit()
    found = posterior.single_contrasts(range(20))
    signed = found["probability_positive"] + found["probability_negative"]
    np.testing.assert_allclose(signed, posterior.inclusion()[:20], atol=1e-12)
    assert len(posterior.single_contrasts()) == 50


@pytest.mark.parametrize("likelihood", LIKELIHOODS)
def test_levels_and_confounders_have_their_true_effects(likelihood):
    posterior = fitted(likelihood)
    flag = posterior.contrast({"flag": False}, {"flag": True}, scale="link", level=0.99).iloc[0]
    assert 0 < flag["lower"] < FLAG_EFFECT < flag["upper"]
    age = posterior.coefficients(level=0.99).loc["age"]
    assert 0 < age["lower"] < AGE_SLOPE < age["upper"]
    older = posterior.contrast({"age": 30}, {"age": 70}, scale="link", level=0.99).iloc[0]
    assert older["lower"] < 40 * AGE_SLOPE < older["upper"] and older["probability_positive"] > 0.95
    assert posterior.contrast({"site": "A"}, {"site": "F"})["mean"].item() > 0
    dates = table(likelihood)[0]["when"]
    early, late = np.cos((dates.quantile([0.25, 0.75]) - dates.min()).dt.days / 300)
    moved = posterior.single_contrasts("when", scale="link", level=0.99).loc["when"]
    assert moved["lower"] < late - early < moved["upper"]


def test_the_typical_group_is_the_average_of_the_known_ones():
    departures = fitted("gaussian").contrast({}, {"site": list("ABCDEF")})
    assert departures["mean"].sum() == pytest.approx(0, abs=1e-9)
    np.testing.assert_allclose(departures["mean"], np.linspace(-0.5, 0.5, 6), atol=0.15)


@pytest.mark.parametrize(("likelihood", "ratio"), [("bernoulli", "odds_ratio"), ("negative_binomial", "rate_ratio")])
def test_labels_and_counts_have_ratios(likelihood, ratio):
    posterior, rows = fitted(likelihood), table(likelihood)[0].iloc[:2]
    found, link = (posterior.contrast(rows.iloc[0], rows.iloc[1], scale=scale) for scale in ("response", "link"))
    assert found["mean"].item() == pytest.approx(np.diff(posterior.predict(rows)).item())
    assert found[ratio].item() == pytest.approx(np.exp(np.diff(posterior.predict(rows, scale="link")).item()))
    np.testing.assert_allclose(found[["ratio_lower", "ratio_upper"]], np.exp(link[["lower", "upper"]]))
    assert posterior.coefficients().loc["age", ratio] == pytest.approx(np.exp(AGE_SLOPE), abs=0.02)


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda p: p.contrast({"flags": True}, {"flag": False}), "Did you mean 'flag'"),
        (lambda p: p.contrast({"a:b": "green"}, {"a:b": "_green"}), "Its levels are"),
        (lambda p: p.contrast({"$x$": [0, 1]}, {"$x$": [0, 1, 2]}), "2 and 3 rows"),
        (lambda p: p.contrast({"$x$": 0}, {"$x$": 1}, minus={"$x$": 0}), "pair"),
        (lambda p: p.contrast({"$x$": 0}, {"$x$": 1}, scale="odds"), "scale"),
        (lambda p: p.joint_contrast(["a:b"]), "category"),
        (lambda p: p.joint_contrast(end=75), "end"),
        (lambda p: p.single_contrasts(rest=(0.1, 0.5, 0.9)), "rest"),
    ],
)
def test_bad_settings_get_clear_errors(ask, message):
    with pytest.raises(ValueError, match=message):
        ask(fitted("gaussian"))
