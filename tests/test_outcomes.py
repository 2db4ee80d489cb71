"""Every likelihood answers every question."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from outcome_cases import GRADES, SETTINGS, fitted, outcome, rows
from scipy import stats

import addgp
from addgp.cli import main
from addgp.likelihoods import LIKELIHOODS

pytestmark = [pytest.mark.filterwarnings("ignore::addgp.ConvergenceWarning"), pytest.mark.parametrize("case", SETTINGS)]
NEW = rows(200, 2)


def last(values):
    """The last class's, if there is one for each."""
    return values[:, -1] if values.ndim > 1 else values


def test_it_predicts_with_honest_intervals(case):
    assert {settings.get("likelihood") for settings in SETTINGS.values()} >= LIKELIHOODS.keys()
    posterior, (y, truth) = fitted(case), outcome(case, NEW, 3)
    mean, (lower, upper) = posterior.predict(NEW), posterior.interval(NEW, noise=False)
    assert mean.shape == truth.shape and np.sqrt(np.mean((mean - truth) ** 2)) < 0.35 * truth.std()
    assert np.mean((lower <= truth) & (truth <= upper)) > 0.75 and np.mean(upper - lower) < 1.3 * truth.std()
    assert posterior.log_predictive_density(NEW, y).sum() > posterior.log_predictive_density(NEW[::-1], y).sum() + 30

    drawn = posterior.sample_predictive(NEW[:20], 4000, seed=0)
    if posterior.response.classes:
        chances = posterior.predict_proba(NEW[:20])
        assert_allclose(chances.sum(axis=1), 1)
        assert_allclose((drawn == drawn.max()).mean(0), chances[posterior.event or chances.columns[-1]], atol=0.04)
    if case == "categorical":
        with pytest.raises(ValueError, match="no quantiles"):
            posterior.quantile(NEW, 0.5)
    else:
        levels = np.array([0.1, 0.5, 0.9])
        quantiles = posterior.quantile(NEW[:20], levels)
        assert ((drawn[..., None] < quantiles).mean(0) < levels + 0.04).all()
        assert ((drawn[..., None] <= quantiles).mean(0) > levels - 0.04).all()
        assert_allclose(posterior.interval(NEW[:20], 0.8), quantiles[:, ::2].T, atol=1e-6)


def test_it_finds_what_matters_and_how(case):
    posterior = fitted(case)
    assert sorted(posterior.select()) == ["a", "b"]
    assert set(posterior.effects().query("probability > 0.5")["term"]) == {("a",), ("b",)}
    sign = -1 if case == "survival" else 1  # a hazard
    assert sign * np.diff(posterior.curve("a", at=[0.1, 0.9])["mean"])[-1] > 1

    start, end = NEW[:3].assign(a=0.2), NEW[:3].assign(a=0.8)
    found, truth = posterior.contrast(start, end)[-3:], last(outcome(case, end, 0)[1] - outcome(case, start, 0)[1])
    assert_allclose(found["mean"], last(posterior.predict(end) - posterior.predict(start)), rtol=0.01)
    assert (np.abs(found["mean"] - truth) < found["upper"] - found["lower"]).all() and (found["lower"] > 0).all()

    values, links = posterior.shap_values(NEW[:20]), posterior.predict(NEW[:20], scale="link")
    own = values["z"] if case == "categorical" else values
    assert list(own) == list(NEW) and own["a"].abs().mean() > 5 * own["c"].abs().mean()
    assert_allclose(own.sum(axis=1) + np.ravel(values.attrs["baseline"])[-1], last(links), atol=1e-8)
    parts = posterior.contributions(NEW[:20])
    assert_allclose((parts["z"] if case == "categorical" else parts).sum(axis=1), last(links))


def test_left_out_rows_are_calibrated(case):
    posterior = fitted(case)
    table = posterior.leave_one_out()
    assert stats.kstest(table["pit"], "uniform").pvalue > 0.01 / len(SETTINGS)
    held_out = posterior.log_predictive_density(NEW, outcome(case, NEW, 3)[0])
    assert abs(table["log_density"].mean() - held_out.mean()) < 4 * stats.sem(held_out)


def test_it_is_drawn_reported_saved_and_pooled(case, tmp_path):
    posterior = fitted(case)
    for plot in (posterior.plot_predictive, posterior.plot_single_contrasts):
        assert plot(ax=Figure().subplots()).lines
    posterior.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "2 of 4 predictors selected" in page and "<x>" not in page
    assert json.loads(json.dumps(posterior.summary().to_dict()))["event"] == SETTINGS[case].get("event")

    posterior.save(tmp_path / "model")
    loaded = addgp.load(tmp_path / "model")
    assert_array_equal(loaded.interval(NEW[:5]), posterior.interval(NEW[:5]))
    pd.testing.assert_frame_equal(loaded.extend(1).draws, pickle.loads(pickle.dumps(posterior)).extend(1).draws)
    pooled = addgp.pool([posterior, loaded])
    assert_allclose(pooled.predict(NEW[:5]), posterior.predict(NEW[:5]))
    assert_allclose(pooled.shap_values(NEW[:5], draws=3), posterior.shap_values(NEW[:5], draws=3), atol=1e-9)
    assert sorted(pooled.select()) == ["a", "b"]


def test_the_command_line_fits_and_asks_it(case, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X = rows(250, 0)
    y, truth = outcome(case, X, 1)
    X.assign(**{"y": y["time"], "died": y["event"]} if case == "survival" else {"y": y}).to_csv("in.csv", index=False)
    flags = {
        "categorical": [],
        "ordinal": ["--order", *GRADES],
        "survival": ["--status", "died"],
    }.get(case, [word for name, value in SETTINGS[case].items() for word in (f"--{name}", value)])
    run = ["--prior=paper", "--chains=1", "--warmup=8", "--draws=8", "--seed=0", "--quiet"]
    assert main(["fit", "in.csv", "--target", "y", "--out", "model", *run, *flags]) == 0
    assert addgp.load("model").settings.likelihood == SETTINGS[case].get("likelihood")
    assert main(["predict", "model", "in.csv", "--out", "out.csv"]) == 0
    predicted = pd.read_csv("out.csv")
    assert np.corrcoef(predicted["P(z)" if case == "categorical" else "mean"], last(truth))[0, 1] > 0.8
    assert "unfamiliar" not in predicted and ("P(case)" in predicted) == (case == "bernoulli")
    assert main(["contrast", "model", "--exposures", "a", "--out", "contrasts.csv"]) == 0
    assert pd.read_csv("contrasts.csv").query("contrast == 'single'")["mean"].iloc[-1] > 0
