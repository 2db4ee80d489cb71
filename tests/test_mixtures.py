"""A study of exposures: confounders, contrasts for a population, strata, families, and what is printed of them."""

import json
from functools import cache

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import special

import addgp
from addgp import AddGP
from addgp.cli import main
from addgp.data import Encoder
from addgp.data.population import representatives
from tests.findings_cases import quick


@cache
def cohort():
    """Age acts through a curve that the idle `lead` follows. Sex modifies `zinc`, and age modifies `iron`."""
    rng, n = np.random.default_rng(0), 300
    age = rng.uniform(20, 80, n)
    ageing = ((age - 20) / 60) ** 3
    X = pd.DataFrame(
        {
            "lead": 2 * ageing + rng.normal(0, 0.3, n),
            "zinc": rng.uniform(0, 2, n),
            "iron": rng.uniform(0, 2, n),
            "<rare>": np.where(rng.random(n) < 0.8, 0, rng.uniform(1, 3, n)),
            "age": age,
            "sex": rng.choice(["m", "=f"], n, p=[0.7, 0.3]),
            "bmi": rng.normal(25, 3, n),
        }
    )
    f = 8 * ageing + X["zinc"] * np.where(X["sex"] == "m", 1, 3) + X["iron"] * age / 50 + X["<rare>"] + X["bmi"] / 5
    return X, (f + rng.normal(0, 0.3, n)).rename("pressure")


@cache
def study(many_way=False):
    model = AddGP.adaptive(always=["age", "sex", "bmi"], main_only="bmi", many_way=many_way)
    return quick(model, *cohort())


def spread(label):
    return np.diff(cohort()[0][label].quantile([0.25, 0.75])).item()


def by_hand(posterior, rows, label, weights=None):
    """The mean prediction with a column at each of its quartiles, and the other exposures at their medians."""
    X = cohort()[0]
    rows = rows.assign(**X[["lead", "zinc", "iron", "<rare>"]].median())
    predictions = (posterior.predict(rows.assign(**{label: value})) for value in X[label].quantile([0.25, 0.75]))
    return [np.average(each, weights=weights) for each in predictions]


@pytest.mark.parametrize("many_way", [False, True])
def test_a_curved_confounder_leaves_no_false_effect(many_way):
    posterior = study(many_way)
    lead = posterior.single_contrasts("lead", level=0.68).iloc[0]  # least squares on the true terms has z = −2.0 here
    assert "lead" not in posterior.select()
    # Within three sds of 0. The ends of a 99% interval would rest on a single draw.
    assert abs(lead["mean"]) < min(0.15, 1.5 * (lead["upper"] - lead["lower"]) + 1e-9)
    rise = posterior.contrast({"age": 25}, {"age": [50, 75]}, level=0.99)
    truth = 8 * (np.array([30, 55]) ** 3 - 5**3) / 60**3 + np.array([0.5, 1]) * cohort()[0]["iron"].median()
    assert ((rise["lower"] < truth) & (truth < rise["upper"]) & (rise["upper"] - rise["lower"] < 1.5)).all()


def test_a_straight_line_is_kept_on_request_and_is_then_confounded():
    X, y = cohort()
    posterior = quick(AddGP(always=["age", "sex", "bmi"], linear_only=["age", "<rare>"]), X, y, draws=10)
    drawn = posterior.sample_functions()(X.iloc[[0, 0, 0]].assign(age=[20, 30, 70]))
    assert_allclose(np.diff(drawn) / [10, 40], posterior.coefficient_draws()[["age", "age"]])
    assert posterior.single_contrasts("lead")["lower"].item() > 0.5
    steps = posterior.contrast({"<rare>": 0}, {"<rare>": [1, 3]})["mean"]
    assert steps[1] == pytest.approx(3 * steps[0]) and steps[0] == pytest.approx(1, abs=0.2)
    line = steps[0] * posterior.contrast_ends("<rare>")["end"].item()
    assert posterior.single_contrasts().loc["<rare>", "mean"] == pytest.approx(line)


@pytest.mark.parametrize("many_way", [False, True])
def test_coefficients_are_average_slopes_of_the_whole_function(many_way):
    X, found = cohort()[0], study(many_way).coefficients()["mean"]
    assert found["age"] == pytest.approx((24 * (X["age"] - 20) ** 2 / 60**3 + X["iron"] / 50).mean(), rel=0.1)
    assert found["bmi"] == pytest.approx(0.2, abs=0.02)
    assert abs(found.iloc[1]) == pytest.approx(2 * X["zinc"].mean(), rel=0.1)


def test_curves_and_contributions_count_a_confounders_own_terms():
    posterior, X = study(), cohort()[0]
    curve = posterior.curve("age", at=[25, 75])["mean"]
    assert np.diff(curve).item() == pytest.approx(8 * (55**3 - 5**3) / 60**3 + X["iron"].mean(), abs=0.4)
    parts = posterior.contributions(X.assign(age=[25, 75] * 150)[:2])
    assert np.diff(parts["age",]).item() == pytest.approx(np.diff(curve).item(), abs=0.05)


@pytest.mark.parametrize("many_way", [False, True])
def test_contrasts_average_over_the_rows(many_way):
    posterior, X = study(many_way), cohort()[0]
    found, weights = posterior.single_contrasts()["mean"], np.where(X["age"] > 60, 5, 1)
    assert found["zinc"] == pytest.approx(spread("zinc") * np.where(X["sex"] == "m", 1, 3).mean(), abs=0.15)
    for label in ("zinc", "iron"):
        assert found[label] == pytest.approx(np.diff(by_hand(posterior, X, label)).item(), abs=0.01)
    weighted = posterior.single_contrasts("iron", survey_weights=weights)["mean"].item()
    assert weighted == pytest.approx(np.diff(by_hand(posterior, X, "iron", weights)).item(), abs=0.01)
    assert weighted > found["iron"] + 0.1
    few = X[["age", "sex", "bmi"]][:20].assign(w=np.arange(20))
    other = posterior.single_contrasts("iron", over=few, survey_weights="w")["mean"].item()
    assert other == pytest.approx(np.diff(by_hand(posterior, few, "iron", few["w"])).item(), abs=1e-5)
    observed = posterior.contrast({"iron": 0}, {"iron": 1}, rest=None, over=X[:20])["mean"].item()
    rows = X[:20]
    assert observed == pytest.approx(
        np.mean(posterior.predict(rows.assign(iron=1)) - posterior.predict(rows.assign(iron=0))), abs=1e-5
    )


def test_strata_and_their_differences():
    posterior = study()
    found = posterior.single_contrasts("zinc", by="sex")
    assert found["sex"].tolist() == ["=f", "m"]
    assert_allclose(found["mean"], np.array([3, 1]) * spread("zinc"), atol=0.2)
    difference = posterior.single_contrasts("zinc", by="sex", versus="m")
    assert difference["sex"].tolist() == ["=f"] and difference["lower"].item() > 1
    assert difference["mean"].item() == pytest.approx(-np.diff(found["mean"]).item())
    thirds = posterior.joint_contrast("iron", by="age")
    assert_allclose(thirds["mean"], np.array([30, 50, 70]) / 50 * spread("iron"), atol=0.25)
    assert thirds["age"].iloc[0].startswith("20")


def test_tied_quartiles_get_a_step_to_the_rest_of_the_column():
    posterior, rare = study(), cohort()[0]["<rare>"]
    step = rare[rare > 0].median()
    assert_allclose(posterior.contrast_ends("<rare>"), [[0, step]], atol=1e-9)
    for found in (posterior.single_contrasts("<rare>"), posterior.joint_contrast("<rare>", 0.5, [0.25, 0.75])[1:]):
        assert found["mean"].item() == pytest.approx(step, abs=0.25)
    assert_allclose(posterior.contrast_ends("<rare>", 0.1, 0.9), [rare.quantile([0.1, 0.9])], atol=1e-9)


def test_a_binary_outcome_has_the_populations_risk_difference_and_ratio():
    X = cohort()[0]
    sick = np.random.default_rng(1).random(len(X)) < special.expit(2 * X["zinc"] + X["age"] / 10 - 7.5)
    posterior = quick(AddGP(likelihood="bernoulli", always=["age", "sex", "bmi"]), X, sick, draws=15)
    found, (low, high) = posterior.single_contrasts("zinc").iloc[0], by_hand(posterior, X, "zinc")
    assert found["mean"] == found["risk_difference"] == pytest.approx(high - low, abs=0.003)
    assert found["risk_ratio"] == pytest.approx(high / low, rel=0.02)
    assert 1 < found["risk_ratio_lower"] < found["risk_ratio"] < found["risk_ratio_upper"] < found["ratio_upper"]
    assert posterior.single_contrasts("zinc", scale="link")["risk_ratio"].item() == found["risk_ratio"]
    assert "risk ratio" in str(posterior.summary())


def test_representatives_average_as_all_rows_do():
    rng = np.random.default_rng(0)
    level, x, z, weights = rng.integers(3, size=900), rng.lognormal(size=900), rng.normal(size=900), rng.random(900)
    rows, kept = representatives([level], [x, z], weights, [6, 6])
    f = x * z + x**2 + (level == 2) * z
    assert len(rows) < 30 and f[rows] @ kept == pytest.approx(np.average(f, weights=weights))


def test_families():
    found = study().families({"metals": ["lead", "zinc"], "other": "<rare>"}).set_index("predictor")
    assert found["family"].tolist() == ["metals", "metals", "other"] and (found["family_probability"] == 1).all()
    assert found.loc["zinc", "conditional_probability"] == 1 and found.loc["lead", "conditional_probability"] < 0.5


def test_near_copies_share_their_familys_probability():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 1)) * [1, 1, 0] + rng.normal(size=(100, 3)) * [0.01, 0.01, 1]
    posterior = quick(AddGP(), X, 0.25 * X[:, 0] + rng.normal(size=100), draws=100)
    found, whole = posterior.families({"twins": [0, 1]}), posterior.importance({"twins": [0, 1]})["probability"].item()
    assert 0 < whole < 1 and found["conditional_probability"].between(0.1, 0.9).all()
    assert_allclose(found["conditional_probability"] * whole, posterior.importance()["probability"][:2])


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda p, X: p.single_contrasts("zinc", by="bmi"), "'zinc' depend on 'bmi'"),
        (
            lambda p, X: p.contrast(
                {"zinc": 0, "bmi": 30}, {"zinc": 1, "bmi": 30}, minus=({"zinc": 0, "bmi": 20}, {"zinc": 1, "bmi": 20})
            ),
            "depend on 'bmi'",
        ),
        (lambda p, X: p.joint_contrast(by="sex", versus="x"), "stratum 'x' of 'sex' has no rows"),
        (lambda p, X: p.joint_contrast(by="sex", over=X[X["sex"] == "m"]), "stratum '=f' of 'sex' has no rows"),
        (lambda p, X: p.joint_contrast(by="sex", survey_weights=X["sex"] != "m"), "stratum 'm'"),
        (lambda p, X: p.joint_contrast(versus="m"), "needs by"),
        (lambda p, X: p.joint_contrast(by="sx"), "Did you mean 'sex'"),
        (lambda p, X: p.joint_contrast(["zinc", "iron"], by="iron"), "sets 'iron'"),
        (lambda p, X: p.joint_contrast(over=X[["age"]]), "over lacks 'sex'"),
        (lambda p, X: p.joint_contrast(over=X.assign(sex="x")), "level that it did not have in training, 'x'"),
        (lambda p, X: p.joint_contrast(survey_weights=-X["age"]), "zero or more, but row 0"),
        (lambda p, X: p.joint_contrast(survey_weights=[1, 2]), "2 rows"),
        (lambda p, X: p.families({"a": ["zinc", "age"]}), "confounder"),
    ],
)
def test_what_cannot_be_answered_is_refused(ask, message):
    with pytest.raises(ValueError, match=message):
        ask(study(), cohort()[0])


def test_an_additive_model_is_not_asked_about_interactions():
    posterior = quick(AddGP(D0=1, always="sex"), *cohort(), draws=2, warmup=2)
    for ask in (
        lambda: posterior.single_contrasts(rest=(0.25, 0.75)),
        lambda: posterior.joint_contrast(by="sex"),
        lambda: posterior.curve("zinc", "iron", pure=True),
    ):
        with pytest.raises(ValueError, match="does not let"):
            ask()
    assert len(posterior.plot_mixture(figure=Figure())) == 2


@pytest.mark.parametrize(
    ("column", "source"),
    [
        (lambda X: 12 * X["age"] + 3, "'age'"),
        (lambda X: np.log(X["age"]).mask(X.index < 9), "'age'"),
        (lambda X: X["sex"].map({"m": "a", "=f": "b"}), "'sex'"),
        (lambda X: X["age"] - X["bmi"], "'age', 'sex', 'bmi'"),
    ],
)
def test_an_exposure_that_the_confounders_determine_is_named(column, source):
    with pytest.raises(ValueError, match=f"'copy' is collinear .* from {source},"):
        Encoder.fit(cohort()[0].assign(copy=column), always=["age", "sex", "bmi"], smooth_confounders=True)


def test_the_summary_report_and_plots_show_the_contrasts(tmp_path):
    posterior = study()
    single, summary = posterior.single_contrasts(), posterior.summary()
    facts = json.loads(json.dumps(summary.to_dict()))["mixture"]
    assert_allclose([row["mean"] for row in facts["single"]], single["mean"])
    assert facts["overall"][0]["upper"] == posterior.joint_contrast()["upper"].item()
    assert "from their 25th to their 75th percentile" in str(summary)
    posterior.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "<h2>Exposures</h2>" in page and "<rare>" not in page
    overall, forest, levels, _ = posterior.plot_mixture(figure=Figure())
    assert_allclose(
        overall.lines[0].get_ydata()[-2:], posterior.joint_contrast(start=0.5, end=[0.75, 0.8, 0.9])["mean"][1:]
    )
    assert_allclose(forest.lines[0].get_xdata(), single["mean"])
    assert_allclose(levels.lines[2].get_xdata(), posterior.single_contrasts(rest=0.75)["mean"])
    low, _, high, _ = posterior.plot_mixture(["zinc", "iron"], figure=Figure())[3].lines
    assert_allclose([np.polyfit(*line.get_data(), 1)[0] for line in (low, high)], 1.6, atol=0.2)


def test_the_contrast_command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    X = cohort()[0]
    study().save("model")
    X.assign(w=X["age"]).to_csv("rows.csv", index=False)
    flags = "--by SEX --over rows.csv --survey-weights w --family metals=lead,zinc --out out.csv --plot out.svg"
    assert main(f"contrast model {flags}".split()) == 0
    assert "metals" in capsys.readouterr().out and (tmp_path / "out.svg").exists()
    single = pd.read_csv("out.csv").query("contrast == 'single'")
    expected = addgp.load("model").single_contrasts(by="sex", survey_weights=X["age"])
    assert single["sex"].tolist() == ["'=f"] * 4 + ["m"] * 4 and single["exposure"].tolist() == list(expected.index)
    assert_allclose(single["mean"], expected["mean"], atol=0.01)
    for wrong, message in {"--by bmi": "depend on 'bmi'", "--versus m": "--by", "--out model": "overwrite"}.items():
        assert main(f"contrast model {wrong}".split()) == 2 and message in capsys.readouterr().err
