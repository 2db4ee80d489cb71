"""What is particular to each kind of outcome."""

import math
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from outcome_cases import GRADES, SHORT, events_and_times, fitted, outcome, rows
from scipy import integrate

import addgp
from addgp import AddGP, AddGPClassifier, AddGPSurvival
from addgp.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::addgp.ConvergenceWarning")
BRIEF = {"chains": 1, "warmup": 4, "draws": 4, "seed": 0}
X, NEW = rows(250, 0), rows(100, 2)
FEW, STEPS = X[:12], np.arange(1.0, 13)


def test_bounds_and_written_limits_are_the_same_data():
    y = outcome("default", X, 1)[0]
    lower, upper = np.where(y < -1, -np.inf, y.clip(max=2)), np.where(y > 2, np.inf, y.clip(min=-1))
    bounded = AddGP().sample(X, y, censored=(lower, upper), **SHORT)
    assert_array_equal(bounded.predict(NEW), fitted("censored").predict(NEW))
    assert bounded.draws["sigma"].mean() == pytest.approx(0.5, rel=0.15)
    assert f"{(lower < upper).sum()} of 250 responses are censored" in str(bounded.summary())


def test_a_response_known_only_in_bands_gives_the_noise():
    y = outcome("default", X, 1)[0]
    banded = AddGP().sample(X, None, censored=(np.floor(y / 1.5) * 1.5, np.floor(y / 1.5 + 1) * 1.5), **SHORT)
    assert banded.draws["sigma"].mean() == pytest.approx(0.5, rel=0.2)  # the midpoints' is 0.66


def test_survival_curves_may_cross():
    table, rng, times = rows(500, 3), np.random.default_rng(4), np.array([0.3, 1.0, 1.6])
    shapes = np.where(table["site"] == "north", 0.7, 2.5)
    y = rng.weibull(shapes)
    posterior = AddGP(likelihood="survival").sample(table, events_and_times(y < 2, y.clip(max=2)), **SHORT)
    pair = NEW[:2].assign(site=["north", "south"])
    curves, (lower, upper) = posterior.survival(pair, times), posterior.survival_interval(pair, times)
    assert_allclose(curves, np.exp(-(times ** np.array([[0.7], [2.5]]))), atol=0.07)
    assert upper[0, 0] < lower[1, 0] and upper[1, 2] < lower[0, 2]
    assert posterior.select() == posterior.function("change").select() == ["site"]

    early = posterior.about(time=0.3).contrast(pair[:1], pair[1:])
    assert early["mean"].item() == pytest.approx(curves[1, 0] - curves[0, 0])
    grid = np.linspace(0, 1.5, 600)
    areas = integrate.trapezoid(posterior.survival(pair, grid), grid)
    assert_allclose(posterior.restricted_mean(pair, 1.5), areas, rtol=1e-4)
    assert posterior.about(horizon=1.5).contrast(pair[:1], pair[1:])["mean"].item() == pytest.approx(
        np.diff(areas)[0], abs=1e-4
    )
    assert len(posterior.plot_survival(pair, ax=Figure().subplots()).lines) == 2
    with pytest.warns(addgp.ExtrapolationWarning, match="Follow-up ended at 2"):
        posterior.survival(pair, [3.0])


def test_late_entry_removes_the_bias_of_survivors():
    rng = np.random.default_rng(5)
    times, entry = rng.exponential(size=1000), rng.uniform(-0.3, 1.5, 1000).clip(0)
    seen, model = times > entry, AddGP(likelihood="survival", structure=[])
    table, y = rows(seen.sum(), 6), times[seen]
    assert model.sample(table, y, entry=entry[seen], **SHORT).survival(NEW[:1], 1.0) == pytest.approx(
        math.exp(-1), abs=0.06
    )
    assert model.sample(table, y, **BRIEF).survival(NEW[:1], 1.0) > 0.5


def test_the_survival_estimator_works_with_scikit_survivals_metrics():
    metrics = pytest.importorskip("sksurv.metrics")
    y, new = outcome("survival", X, 1)[0], outcome("survival", NEW, 3)[0]
    estimator = AddGPSurvival("paper", draws=20, warmup=15, chains=1, random_state=0)
    scorer = metrics.as_integrated_brier_score_scorer(estimator, np.linspace(0.2, 2.5, 9)).fit(X, y)
    assert -scorer.score(NEW, new) < 0.18  # the table's own curve has 0.23
    index = metrics.concordance_index_censored(new["event"], new["time"], scorer.predict(NEW))[0]
    assert scorer.estimator_.score(NEW, new) == pytest.approx(index) and index > 0.7


def test_no_result_depends_on_the_labels_of_unordered_classes():
    y, names = outcome("categorical", X, 1)[0], {"<x>": "c", "y": "a", "z": "b"}
    renamed = AddGP(likelihood="categorical").sample(X, pd.Series(y).map(names), **SHORT)
    pd.testing.assert_frame_equal(
        renamed.predict_proba(NEW), fitted("categorical").predict_proba(NEW).rename(columns=names)[list("abc")]
    )
    pd.testing.assert_frame_equal(renamed.effects(), fitted("categorical").effects())


def test_each_class_has_findings_and_they_add_up_to_the_whole():
    posterior = fitted("categorical")
    each = [posterior.about(label=label) for label in ("<x>", "y", "z")]
    assert_allclose(np.transpose([one.predict(NEW) for one in each]), posterior.predict_proba(NEW))
    assert_allclose(posterior.predict(NEW, scale="link").sum(1), 0, atol=1e-9)
    assert each[1].select()[0] == "b" and "y = y" in str(each[1].summary())
    assert_allclose(each[1].curve("b")["mean"], posterior.curve("b").query("`class` == 'y'")["mean"], atol=1e-6)
    anovas = [one.findings.structure.anova for one in (posterior, *each)]
    whole, *parts = (anova.variances[anova.terms.index((1,))].mean() for anova in anovas)
    assert whole == pytest.approx(sum(parts), rel=0.01)


def test_ordered_classes_keep_their_order_and_their_numbers():
    posterior = fitted("ordinal")
    chances = posterior.predict_proba(NEW)
    assert list(chances) == GRADES
    assert_allclose(posterior.about(label="good").predict(NEW), chances["good"])
    scores = np.array([2, 3, 5, 10])
    numbered = AddGP(likelihood="ordinal").sample(X, scores[outcome("ordinal", X, 1)[0].codes], **SHORT)
    assert_allclose(numbered.predict(NEW), chances @ scores)


@pytest.mark.parametrize("event", [None, "case"])
def test_the_classifier_gives_the_same_columns_for_any_event(event):
    y, truth = outcome("bernoulli", X, 1)
    classifier = AddGPClassifier("paper", event=event, draws=10, warmup=10, chains=1, random_state=0).fit(X, y)
    assert classifier.classes_.tolist() == ["case", "control"] and classifier.posterior_.event == (event or "control")
    assert np.abs(classifier.predict_proba(X)[:, 0] - truth).mean() < 0.1


def test_the_preset_stays_above_zero_only_where_y_stops_there():
    y = (outcome("default", X, 1)[0] - 0.5).clip(0)
    floored, plain = (AddGP.adaptive(many_way=False, floor_at_zero=on).sample(X, y, **SHORT) for on in (True, False))
    means, free = floored.predict(NEW), plain.predict(NEW)
    assert free.min() < 0 < means.min() and (means == free)[free > 0.01].all()
    assert (
        floored.interval(NEW)[0].min() == floored.quantile(NEW, 0.01).min() == floored.sample_predictive(NEW).min() == 0
    )
    for other in (y - 0.1, y + 10):
        assert AddGP.adaptive(many_way=False).sample(X, other, **BRIEF).response.floors is None


@pytest.mark.parametrize("settings", [{"D0": 3}, {"many_way": True, "linear": True, "structure": []}])
def test_shap_values_are_those_of_the_definition(settings):
    rng = np.random.default_rng(7)
    table = pd.DataFrame(rng.integers(0, 3, (90, 3)), columns=list("abc")).assign(age=rng.random(90))
    y = table["a"] * table["b"] * table["c"] + table["age"] + rng.normal(0, 0.2, 90)
    posterior = AddGP(linear_only="age", **settings).sample(table, y, **SHORT | {"draws": 5})
    grid = (
        pd.MultiIndex.from_product([range(3)] * 3, names=list("abc"))
        .to_frame(index=False)
        .assign(age=table["age"].mean())
    )
    weights = np.prod([grid[name].map(table[name].value_counts(normalize=True)) for name in "abc"], 0)
    row = {"a": 2, "b": 0, "c": 1}

    def worth(names):
        return weights @ posterior.predict(grid.assign(**{name: row[name] for name in names}))

    found = posterior.shap_values(grid[:1].assign(**row))
    assert found.attrs["baseline"] == pytest.approx(worth([]), abs=1e-6)
    for name in "abc":
        others = [subset for size in range(3) for subset in combinations(set("abc") - {name}, size)]
        expected = sum((worth([*some, name]) - worth(some)) / 3 / math.comb(2, len(some)) for some in others)
        assert found[name].item() == pytest.approx(expected, abs=1e-6)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("case", ["default", "categorical"])
def test_the_shap_package_plots_them(case):
    shap = pytest.importorskip("shap")
    explanation = fitted(case).shap_explanation(NEW[:20], draws=5)
    one = explanation[:, :, "z"] if case == "categorical" else explanation
    ax = shap.plots.bar(one, ax=Figure().subplots(), show=False)
    assert ax.get_yticklabels()[0].get_text() in ("a", "b") and one.data[0, 3] == NEW["site"][0]


@pytest.mark.parametrize(
    ("settings", "y", "extras", "message"),
    [
        ({"likelihood": "survival"}, events_and_times(STEPS > 3, STEPS - 2), {}, "negative time, but row 0 has -1"),
        ({"likelihood": "survival"}, events_and_times(STEPS < 0, STEPS), {}, "no events: all 12 rows"),
        ({"likelihood": "survival"}, STEPS, {"entry": np.full(12, 1.5)}, "entry must come before .* row 0"),
        ({"likelihood": "survival"}, pd.DataFrame({"e": STEPS, "t": STEPS}), {}, "True or False, but row 1"),
        ({}, events_and_times(STEPS > 3, STEPS), {}, "likelihood='survival'"),
        ({}, STEPS, {"censored": (STEPS, STEPS - (STEPS == 5))}, r"above its upper bound, but row 4 has \(5, 4\)"),
        ({}, STEPS, {"censored": (STEPS, STEPS + np.inf)}, "one side in every row"),
        ({}, STEPS, {"censored": (STEPS + 1, STEPS + 1)}, "must equal its bounds .* row 0"),
        ({}, STEPS, {"censored": (0, 5)}, "one bound per row"),
        ({}, list("abc") * 4, {}, "likelihood='categorical'"),
        ({"likelihood": "negative_binomial"}, STEPS, {"censored": (STEPS, STEPS)}, "takes no censored"),
        ({"likelihood": "positive"}, STEPS - 2, {}, "zero or more .* row 0"),
        ({"likelihood": "ordinal"}, STEPS / 2, {}, "whole numbers .* row 0"),
        ({"likelihood": "ordinal"}, list("abc") * 4, {}, "ordered=True"),
        ({"likelihood": "categorical"}, list("abc") * 4, {"offset": STEPS}, "favour one of the classes"),
        ({"likelihood": "bernoulli"}, ["case", "control"] * 6, {}, "event='case' or event='control'"),
        ({"likelihood": "bernoulli"}, ["Yes", "no"] * 6, {}, "event='Yes'"),
        ({"likelihood": "bernoulli"}, ["exposed", "unexposed"] * 6, {}, "event='exposed'"),
        ({"likelihood": "bernoulli", "event": "ill"}, ["a", "b"] * 6, {}, "one of the labels 'a', 'b'"),
        ({"event": "a"}, ["a", "b"] * 6, {}, "needs likelihood='bernoulli'"),
    ],
)
def test_bad_outcomes_are_refused(settings, y, extras, message):
    with pytest.raises(ValueError, match=message):
        AddGP(**settings).sample(FEW, y, **extras)


@pytest.mark.parametrize("likelihood", ["ordinal", "categorical"])
def test_fifty_classes_are_the_most(likelihood):
    with pytest.raises(ValueError, match="60 classes, and may have at most 50, but row 50 has 50"):
        AddGP(likelihood=likelihood).sample(X, np.arange(250) % 60)


@pytest.mark.parametrize(
    ("case", "ask", "message"),
    [
        ("default", lambda posterior: posterior.predict_proba(NEW), "is for classes"),
        ("default", lambda posterior: posterior.survival(NEW, [1]), "need likelihood='survival'"),
        ("default", lambda posterior: posterior.quantile(NEW, [50]), "between 0 and 1"),
        ("survival", lambda posterior: posterior.survival(NEW, [-1]), "finite times from 0"),
        ("survival", lambda posterior: posterior.about(time=1, horizon=2), "one of"),
        ("categorical", lambda posterior: posterior.about(label="w"), "one of the labels"),
        ("categorical", lambda posterior: posterior.trends(), "Each class"),
        ("categorical", lambda posterior: posterior.noise(NEW), "no noise"),
        ("categorical", lambda posterior: posterior.to_gpytorch(), "not one GP"),
    ],
)
def test_questions_without_an_answer_are_refused(case, ask, message):
    with pytest.raises(ValueError, match=message):
        ask(fitted(case))


def test_the_command_line_finds_the_same_in_any_units_and_flags_unfamiliar_rows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    counts, found = outcome("negative_binomial", X, 1)[0], []
    command = "fit in.csv --target y --out model --prior paper --chains 1 --warmup 8 --draws 8 --seed 0"
    for y in (counts, counts / 10):
        X.assign(y=y).to_csv("in.csv", index=False)
        assert main(command.split()) == 0
        found.append(addgp.load("model").effects())
    pd.testing.assert_frame_equal(*found, atol=1e-5)
    NEW[:3].assign(a=[0.5, 9, 0.5], site=["north", "north", "east"]).to_csv("new.csv", index=False)
    assert main(["predict", "model", "new.csv", "--out", "out.csv", "--quantiles", "0.025"]) == 0
    predicted = pd.read_csv("out.csv")
    assert predicted["unfamiliar"].tolist() == [False, True, True]
    assert_allclose(predicted["quantile(0.025)"], predicted["lower"])


def test_the_command_line_reads_a_status_an_entry_and_upper_bounds(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    y, fit = (
        outcome("survival", X, 1)[0],
        "fit in.csv --target t --out model --prior paper --chains 1 --warmup 4 --draws 4 --seed 0",
    )
    table = X.assign(t=y["time"], state=np.where(y["event"], "dead", "alive"), start=y["time"] / 4)
    table.assign(end=table["t"].where(y["event"])).to_csv("in.csv", index=False)
    assert main(f"{fit} --status state --entry start --drop end".split()) == 2 and "--event" in capsys.readouterr().err
    expected = AddGP(likelihood="survival").sample(X, y, entry=table["start"], **BRIEF)
    for flags in ("--status state --event dead --drop end", "--upper end --drop state"):
        assert main(f"{fit} --entry start {flags}".split()) == 0
        assert main(["predict", "model", "in.csv", "--out", "out.csv", "--time", "1", "--times", "1"]) == 0
        assert_allclose(pd.read_csv("out.csv")[["mean", "survival(1)"]], expected.survival(X, [1, 1]), atol=1e-4)


@pytest.mark.parametrize(
    ("likelihood", "y"),
    [
        ("survival", events_and_times(STEPS == 4, STEPS - 1)),
        ("survival", np.where(STEPS < 4, "<4", STEPS.astype(object))),
        ("survival", events_and_times(STEPS > 2, np.full(12, 5.0))),
        ("ordinal", STEPS > 4),
        ("ordinal", pd.Categorical(["b", "d"] * 6, list("abcde"), ordered=True)),
        ("categorical", [1, 2] * 6),
        ("categorical", [*"aaaaaabbbbb", "once"]),
        ("positive", np.where(STEPS < 4, "ND", STEPS.astype(object))),
        ("positive", (STEPS - 10).clip(0)),
    ],
)
def test_thin_tables_are_fitted(likelihood, y):
    posterior = AddGP.adaptive(likelihood=likelihood, many_way=False).sample(FEW, y, **BRIEF)
    lower, upper = posterior.interval(NEW[:3], noise=False)
    assert (lower >= 0).all() and (lower < upper).all() and np.isfinite(posterior.log_predictive_density(FEW, y)).all()


def test_classes_with_many_way_terms_are_pooled_saved_and_resumed(tmp_path):
    model, y = AddGP.adaptive(likelihood="categorical", many_way=True, groups="site"), outcome("categorical", X, 1)[0]
    first = model.sample(X[:80], y[:80], checkpoint=tmp_path / "run", **BRIEF)
    assert_array_equal(
        model.sample(X[:80], y[:80], checkpoint=tmp_path / "run", **BRIEF).predict(NEW), first.predict(NEW)
    )
    second = model.sample(X[:80].assign(c=X["c"] * 1.1), y[:80], **BRIEF)
    addgp.pool([first, second]).save(tmp_path / "pool")
    pooled = addgp.load(tmp_path / "pool")
    mean = (first.predict(NEW) + second.predict(NEW))[:, 2] / 2
    assert_allclose(pooled.about(label="z").predict(NEW), mean, atol=1e-6)  # rough distances are in single precision
    assert pooled.about(label="z").importance()["share"].idxmax() == "a"
    assert pooled.curve("a", at=[0.9]).set_index("class")["mean"].idxmax() == "z"
    assert_allclose(pooled.contributions(NEW[:3])["z"].sum(axis=1), pooled.predict(NEW[:3], scale="link")[:, 2])
