"""What `effects`, `select`, `sobol`, `curve` and their relatives say about known truths."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from addgp import AddGP
from addgp.prior.binding import encode, priors_for
from tests.findings_cases import LIKELIHOODS, fitted, noise_fit, probable_terms, quick, table


@pytest.fixture(scope="module")
def ishigami():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.uniform(-np.pi, np.pi, (400, 4)), columns=["x1", "x2", "x3", "idle"])
    y = np.sin(X["x1"]) * (1 + 0.1 * X["x3"] ** 4) + 7 * np.sin(X["x2"]) ** 2 + 0.2 * rng.normal(size=400)
    return quick(AddGP(), X, y)


def ishigami_indices(reach):
    """First-order and total indices when x3 is uniform on ±reach, and x1 and x2 on ±π."""
    first = np.array([(1 + 0.1 * reach**4 / 5) ** 2 / 2, 49 / 8, 0, 0])
    pair = 0.01 * reach**8 * (1 / 9 - 1 / 25) / 2
    return np.array([first, first + pair * np.array([1, 0, 1, 0])]).T / (first.sum() + pair)


def test_sobol_indices_match_the_closed_form(ishigami):
    box = (-np.pi, np.pi)
    for inputs in (box, [box] * 4, stats.uniform(-np.pi, 2 * np.pi), np.tile(np.linspace(*box, 2000), (4, 1)).T):
        np.testing.assert_allclose(ishigami.sobol(inputs)[["first", "total"]], ishigami_indices(np.pi), atol=0.03)
    narrower = ishigami.sobol({"x1": box, "x2": box, "x3": stats.uniform(-2, 4)})
    np.testing.assert_allclose(narrower[["first", "total"]], ishigami_indices(2), atol=0.03)


def test_a_predictor_without_a_main_effect_is_selected(ishigami):
    assert probable_terms(ishigami) == {("x1",), ("x2",), ("x1", "x3")}
    assert set(ishigami.select()) == {"x1", "x2", "x3"}
    assert list(ishigami.effects()) == ["term", "probability", "share", "lower", "upper"]


def test_selection_keeps_the_expected_share_of_false_ones(ishigami, monkeypatch):
    chances = pd.DataFrame({"probability": [0.6, 1, 0.9, 0.7, 0.2], "share": 0.1}, index=list("abcde"))
    monkeypatch.setattr(ishigami.findings.structure, "importance", lambda min_share: chances)
    selections = ["".join(ishigami.select(fdr)) for fdr in (0, 0.06, 0.15, 0.21, 0.9)]
    assert selections == ["b", "bc", "bcd", "bcda", "bcda"]


def test_sharing_a_component_is_not_an_interaction():
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(300, 2))
    y = np.sin(4 * X[:, 0]) + 2 * X[:, 1] ** 2 + 0.2 * rng.normal(size=300)
    assert probable_terms(quick(AddGP(structure=[(0, 1)]), X, y)) == {(0,), (1,)}


def test_noise_has_no_terms():
    posterior = noise_fit()
    assert not probable_terms(posterior)
    assert posterior.select() == []
    assert posterior.sobol().notna().all(axis=None)


def test_the_linear_term_hides_no_predictor():
    rng = np.random.default_rng(0)
    X, slopes = rng.normal(10, 3, (300, 12)), np.array([2, -2, 1.5, -1.5, 1, -1, 1, -1, 1, -1, 0, 0])
    posterior = quick(AddGP.adaptive(many_way=False), X, X @ slopes + 2 * rng.normal(size=300))
    assert posterior.bayes_factors()["posterior"].max() < 0.5, "the truth should sit in the linear term"
    assert posterior.inclusion().equals(posterior.importance()["probability"])
    assert probable_terms(posterior) == {(j,) for j in range(10)}
    assert sorted(posterior.select()) == list(range(10))
    np.testing.assert_allclose(posterior.trends()["slope"], slopes, atol=0.15)
    assert np.diff(posterior.curve(1, at=[8, 12])["mean"])[0] == pytest.approx(-8, abs=0.6)
    assert {effect["shape"] for effect in posterior.summary().to_dict()["effects"]} == {"linear"}
    assert "close to linear" in str(posterior.summary())


def test_a_group_reunites_the_inclusion_of_near_copies():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.uniform(size=(120, 30))).add_prefix("x")
    copies = ["x0", "x1", "x2", "x3"]
    X[copies] = X[["x0"]].to_numpy() + 1e-4 * rng.normal(size=(120, 4))
    posterior = quick(AddGP(), X, np.sin(4 * X["x0"]) + 0.4 * rng.normal(size=120), draws=100)
    groups = {"copies": copies, "idle": ["x7", "x8"]}
    assert posterior.inclusion()[copies].max() < 0.7
    assert posterior.inclusion(groups)["copies"] == 1
    factors = posterior.bayes_factors(groups)
    assert factors.loc["copies", "bayes_factor"] == pytest.approx(399 * (1 / factors.loc["copies", "prior"] - 1))
    idle = factors.loc["idle"]
    assert idle["posterior"] == posterior.inclusion(groups)["idle"] < 0.3
    odds = idle[["posterior", "prior"]] / (1 - idle[["posterior", "prior"]])
    assert idle["bayes_factor"] == pytest.approx(odds["posterior"] / odds["prior"])


@pytest.mark.parametrize("model", [AddGP(k_ratio=0.7), AddGP.adaptive(main_only=[0, 5], K0=2)])
def test_prior_inclusion_matches_draws_from_the_prior(model):
    rng = np.random.default_rng(0)
    domain, design = encode(model, rng.uniform(size=(10, 7)))
    prior = priors_for(model, domain, design)[0]
    active = [{j for component in prior.draw(domain, rng).components for j in component.B} for _ in range(6000)]
    for group in [(0,), (1,), (0, 1, 2)]:
        frequency = np.mean([not found.isdisjoint(group) for found in active])
        assert prior.components.inclusion(group) == pytest.approx(frequency, abs=4 * 0.5 / np.sqrt(6000))


def test_bands_cover_smooth_curves():
    truths, covered = [lambda x: np.sin(5 * x), lambda x: 2 * x**2, lambda x: np.exp(-8 * (x - 0.4) ** 2)], []
    for seed in range(12):
        rng = np.random.default_rng(seed)
        X = rng.uniform(size=(200, 3))
        y = sum(truth(x) for truth, x in zip(truths, X.T, strict=True)) + 0.4 * rng.normal(size=200)
        posterior = quick(AddGP(), X, y, chains=1, draws=100, seed=seed)
        for j, truth in enumerate(truths):
            curve = posterior.curve(j, level=0.9)
            covered.append((truth(curve[j]) - truth(X[:, j]).mean()).between(curve["lower"], curve["upper"]).mean())
    assert 0.85 <= np.mean(covered) <= 0.98


def test_a_surface_is_unsupported_far_from_the_data():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"mean": rng.uniform(size=300)})
    X["other"] = X["mean"] + 0.03 * rng.normal(size=300)
    surface = quick(AddGP(), X, X.sum(axis=1) + 0.1 * rng.normal(size=300)).curve("mean", "other")
    distance = (surface["mean (predictor)"] - surface["other"]).abs()
    assert surface["supported"][distance < 0.03].all()
    assert not surface["supported"][distance > 0.35].any()


@pytest.mark.parametrize("likelihood", LIKELIHOODS)
def test_every_likelihood_finds_the_structure(likelihood):
    posterior = fitted(likelihood)
    terms = probable_terms(posterior)
    assert terms >= {("<b>",), ("flag",), ("a:b", "Größe")}
    # Even a logistic regression that knows the true shapes finds the dates' effect at only 3.7 standard errors.
    assert ("when",) in terms or likelihood == "bernoulli"
    assert not any("$x$" in term for term in terms)
    assert 0.4 < posterior.effects()["share"].sum() < 1
    assert posterior.importance().loc["fixed", "probability"] == 0


@pytest.mark.parametrize("likelihood", LIKELIHOODS)
def test_contributions_sum_to_the_prediction(likelihood):
    posterior, (X, _, extras) = fitted(likelihood), table(likelihood)
    offset = extras.get("offset")
    parts = posterior.contributions(X, min_share=0, offset=offset)
    assert parts.index.equals(X.index)
    # "other" is defined as the remainder, so it is left out of the sum.
    named = parts.drop(columns="other").sum(axis=1)
    error = named - posterior.predict(X, scale="link", offset=offset)
    # Interactions of three or more within the many-way terms have no column.
    assert np.sqrt(np.mean(error**2)) < (0.1 * named.std() if "rough" in posterior.draws else 1e-8)
    by_age = parts["age",].set_axis(X["age"]).sort_index()
    slope = np.gradient(by_age, by_age.index).mean()
    assert slope == pytest.approx(posterior.coefficients().loc["age", "mean"], 0.1)
    assert parts["site",].nunique() == 6


def test_a_newly_missing_value_contributes_nothing():
    row = table("gaussian")[0].iloc[:1].assign(Größe=np.nan)
    parts = fitted("gaussian").contributions(row)
    assert parts["a:b", "Größe"].item() == 0
    everyone = row.iloc[[0] * 400].assign(Größe=table("gaussian")[0]["Größe"].to_numpy())
    assert parts.sum(axis=1).item() == pytest.approx(fitted("gaussian").predict(everyone).mean(), abs=0.03)


def test_curves_are_in_the_users_units():
    posterior, X = fitted("gaussian"), table("gaussian")[0]
    assert posterior.curve("when")["when"].iloc[[0, -1]].tolist() == [X["when"].min(), X["when"].max()]
    assert set(posterior.curve("a:b")["a:b"]) == set(X["a:b"])
    held = posterior.curve("when", given="Größe", quantiles=[0.2, 0.8])
    np.testing.assert_allclose(held["Größe"].unique(), X["Größe"].quantile([0.2, 0.8]))
    lines = posterior.curve("Größe", given="a:b", at=[160, 180]).pivot(index="Größe", columns="a:b", values="mean")
    np.testing.assert_allclose(lines.diff().iloc[1][["_green", "<i>blue"]], [2.5, -1.25], atol=0.25)


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda p: p.curve("Grösse"), "Did you mean 'Größe'"),
        (lambda p: p.curve("fixed"), "left out"),
        (lambda p: p.curve(), "one or two"),
        (lambda p: p.curve("when", "when"), "different"),
        (lambda p: p.curve("a:b", at=["green"]), "Its levels are"),
        (lambda p: p.curve("$x$", at=[np.nan]), "none in training"),
        (lambda p: p.curve("$x$", at={"flag": [True]}), "not one of the curve's"),
        (lambda p: p.curve("$x$", level=95), "level"),
        (lambda p: p.effects(min_share=5), "min_share"),
        (lambda p: p.select(fdr=10), "fdr"),
        (lambda p: p.inclusion(["<b>"]), "map names to columns"),
        (lambda p: p.inclusion({"g": ["wen"]}), "Did you mean 'when'"),
        (lambda p: p.sobol({"$x$": (1, 0)}), "low, high"),
        (lambda p: p.sobol([(0, 1)]), "one per column"),
    ],
)
def test_bad_questions_get_clear_errors(ask, message):
    with pytest.raises(ValueError, match=message):
        ask(fitted("gaussian"))
