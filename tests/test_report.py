"""The summary and the HTML report."""

import base64
import json
import re
import subprocess
import sys
from dataclasses import replace
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import addgp
from addgp import AddGP, Posterior
from addgp._util.width import width
from addgp.report.words import Table, alike, value_texts
from tests import outcome_cases
from tests.findings_cases import FLAG_EFFECT, LIKELIHOODS, fitted, noise_fit, quick, table

QUESTIONS = ["What matters?", "What interacts?", "How well does it predict?", "Can it be trusted?"]
JARGON = ["R-hat", "ESS", "chain", "posterior", "Gaussian", "likelihood", "component", "false discovery", "log odds"]


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.texts = set(), [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data.strip())


def words(posterior):
    return " ".join(posterior.summary().findings)


def report_of(posterior, folder, **options):
    posterior.report(folder / "report.html", **options)
    return Page((folder / "report.html").read_text(encoding="utf-8"))


@pytest.mark.parametrize("likelihood", LIKELIHOODS)
def test_the_summary_has_the_findings_in_every_form(likelihood):
    posterior = fitted(likelihood)
    summary = posterior.summary()
    facts = summary.to_dict()
    assert json.loads(json.dumps(facts, allow_nan=False)) == facts
    assert facts["effects"][0]["share"] == posterior.effects()["share"][0]
    assert [entry["column"] for entry in facts["selected"]] == posterior.select()
    assert facts["coefficients"][0]["lower"] == posterior.coefficients().loc["age", "lower"]
    page = Page(summary._repr_html_())
    assert not page.tags & {"b", "u", "i"}
    for text in (" ".join(str(summary).split()), " ".join(page.texts)):
        for phrase in ("a:b × Größe", "<b>", "R-hat", "sd[site]", "Left out because it is constant: fixed."):
            assert phrase in text
        places = [text.index(phrase) for phrase in (*QUESTIONS, "Effects on", "Notes", "R-hat")]
        assert places == sorted(places)
        assert not [word for word in JARGON if word in text[: text.index("need not be causes")]]
        assert ("odds ratio" in text) == (likelihood == "bernoulli")
        assert ("rate ratio" in text) == (likelihood == "negative_binomial")


@pytest.mark.parametrize("likelihood", LIKELIHOODS)
def test_the_report_is_one_file_of_plain_text_and_pictures(likelihood, tmp_path):
    page = report_of(fitted(likelihood), tmp_path, title="<script>Größe</script>")
    assert [path.name for path in tmp_path.iterdir()] == ["report.html"]
    assert not page.tags & {"script", "b", "u", "i"}
    assert {"<script>Größe</script>", "<b>", "a:b × Größe", "Mean log predictive density"} <= set(page.texts)
    order = [page.texts.index(heading) for heading in (*QUESTIONS, "Curves", "Exposures", "Checks")]
    assert order == sorted(order)
    assert not [word for word in JARGON for text in page.texts[order[0] : order[4]] if word in text]
    assert all(link.startswith("data:image/svg+xml;base64,") for link in page.links)
    pictures = [ElementTree.fromstring(base64.b64decode(link.partition(",")[2])) for link in page.links]
    assert {"<b>", "Größe", r"$\red$"} <= {text for picture in pictures for text in picture.itertext()}


def test_a_loaded_model_writes_the_same_report(tmp_path):
    outcome_cases.fitted("bernoulli").save(tmp_path / "model")
    again = report_of(addgp.load(tmp_path / "model"), tmp_path)
    first = report_of(outcome_cases.fitted("bernoulli"), tmp_path)
    assert (again.texts, again.links) == (first.texts, first.links)


def test_nothing_found_is_said_plainly(tmp_path):
    verdicts = {"No single predictor clearly does.", "Nothing clearly does.", "Not clearly better than a plain guess."}
    assert verdicts <= set(report_of(noise_fit(), tmp_path).texts)


@pytest.mark.parametrize("case", ["default", "bernoulli", "zeros", "categorical", "survival"])
def test_sizes_are_contrasts_near_the_truth_and_are_worded_so(case):
    posterior, X = outcome_cases.fitted(case), outcome_cases.rows(250, 0)
    sizes = posterior.summary().to_dict()["sizes"]["predictors"]
    assert {size["column"] for size in sizes} == {"a", "b"}
    for size in sizes:
        start, end = ({size["column"]: size[key]} for key in ("start", "end"))
        asked = posterior if size["class"] is None else posterior.about(label=size["class"])
        contrast = asked.contrast(start, end, rest=None).iloc[0]
        reach = size["upper"] - size["lower"]
        # Contrasts also use each draw's mirror image, so the two differ by the Monte Carlo error of 40 draws.
        assert size["mean"] == pytest.approx(contrast["mean"], abs=0.1 * reach)
        assert reach == pytest.approx(contrast["upper"] - contrast["lower"], rel=0.3)
        before, after = (outcome_cases.outcome(case, X.assign(**setting), 0)[1].mean(0) for setting in (start, end))
        truth = after - before if size["class"] is None else (after - before)[["<x>", "y", "z"].index(size["class"])]
        assert size["mean"] == pytest.approx(truth, abs=reach)
        said = re.search(rf"\b{size['name']} from (\S+) to (\S+): .*?(up|down) by (\S+) (points)?", words(posterior))
        change = float(said[4]) * (1 if said[3] == "up" else -1) / (100 if said[5] else 1)
        assert [float(said[1]), float(said[2]), change] == pytest.approx(
            [size["start"], size["end"], size["mean"]], rel=0.02
        )


def test_levels_dates_turns_and_pairs_are_told_in_the_users_terms():
    sizes, text = fitted("gaussian").summary().to_dict()["sizes"], words(fitted("gaussian"))
    (flag,) = (size for size in sizes["predictors"] if size["column"] == "flag")
    assert (flag["start"], flag["end"], flag["mean"]) == (False, True, pytest.approx(FLAG_EFFECT, abs=0.1))
    assert re.search(r"when from 2020-\d\d-\d\d to 202\d-\d\d-\d\d: down by [^;]*; it falls, then rises", text)
    (pair,) = sizes["pairs"]
    slopes = [1 / 8 if pair["given"][end] == "_green" else -1 / 16 for end in ("start", "end")]
    assert pair["changes"] == pytest.approx(np.multiply(slopes, pair["end"] - pair["start"]), abs=0.25)
    assert re.search(r"Größe from \d+ to \d+: up by \S+ where a:b is _green, but down by", text)


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_a_pure_interaction_a_gap_and_a_straight_line_are_told_in_any_units(unit):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.uniform(-1, 1, (150, 4)), columns=["u", "v", "gappy", "dose"])
    X.loc[::3, "gappy"] = np.nan
    y = 3 * X["u"] * X["v"] + 2 * X["gappy"].isna() - X["dose"] + 0.3 * rng.normal(size=150)
    posterior = quick(AddGP(linear_only="dose"), X, unit * y, chains=1)
    facts = posterior.summary().to_dict()
    sizes = {size["column"]: size for size in facts["sizes"]["predictors"]}
    assert (sizes["gappy"]["end"], sizes["gappy"]["mean"] / unit) == (None, pytest.approx(2, abs=0.3))
    assert sizes["dose"]["mean"] / unit == pytest.approx(sizes["dose"]["start"] - sizes["dose"]["end"], rel=0.15)
    assert facts["prediction"]["rmse"] / unit == pytest.approx(0.3, rel=0.2)
    assert words(posterior).count("it interacts") == 2 and "to (missing): up by" in words(posterior)


def test_scores_match_other_libraries():
    def scored(case):
        posterior = outcome_cases.fitted(case)
        return posterior.summary().to_dict()["prediction"], posterior.findings.checks.quick

    scores, rows = scored("default")
    assert scores["rmse"] == pytest.approx(np.sqrt(np.mean((rows["observed"] - rows["mean"]) ** 2)))
    assert scores["baseline_rmse"] == pytest.approx(rows["observed"].std(ddof=0) * 250 / 249)
    scores, rows = scored("bernoulli")
    assert scores["concordance"] == pytest.approx(roc_auc_score(rows["observed"], rows["mean"]))
    assert scores["accuracy"] == ((rows["mean"] > 0.5) == rows["observed"]).mean()
    scores, rows = scored("categorical")
    assert (rows["mean"] > 0.5).mean() <= scores["accuracy"] <= (rows["mean"] > 1 / 3).mean()
    assert rows["mean"][rows["correct"]].to_numpy() == pytest.approx(rows["top_probability"][rows["correct"]], abs=0.02)
    scores, rows = scored("survival")
    metrics = pytest.importorskip("sksurv.metrics")
    harrell = metrics.concordance_index_censored(~rows["censored"], rows["observed"], -rows["mean"])[0]
    assert scores["concordance"] == pytest.approx(harrell)


def test_an_offset_and_a_wild_row_earn_no_credit_and_no_blame():
    _, y, extras = table("student")
    scores = fitted("student").summary().to_dict()["prediction"]
    assert scores["baseline_rmse"] == pytest.approx((y - extras["offset"]).std(), rel=0.03)
    X = outcome_cases.rows(100, 0)
    y = outcome_cases.outcome("default", X, 1)[0] + 1e4 * (np.arange(100) == 7)
    scores = quick(AddGP(), X, y, chains=1).summary().to_dict()["prediction"]
    assert (scores["wild_rows"], scores["rmse"], scores["beats_baseline"]) == (1, pytest.approx(0.5, rel=0.2), True)
    assert scores["rmse_of_all"] == pytest.approx(1e3, rel=0.01)


def test_intervals_that_are_too_narrow_are_flagged_and_a_ban_on_interactions_is_no_finding():
    rng = np.random.default_rng(0)
    model = AddGP(D0=1, likelihood="gaussian", sigma_range=(0.4, 0.4), structure=[])
    text = words(quick(model, rng.uniform(size=(100, 2)), rng.normal(size=100)))
    assert "uncertainty is too small" in text and "Yes" not in text
    assert "What interacts? Not examined." in text


def test_numbers_and_wide_characters_are_laid_out():
    assert alike(104087.6, 85547.3, -2.0) == ["104,000", "86,000", "0"]
    assert value_texts([1987, 1990]) == ["1987", "1990"] and value_texts([1000.1, 1000.9]) == ["1000.1", "1000.9"]
    assert value_texts([-1e-15, 52300.0]) == ["0", "52,300"]
    assert value_texts(["2020-01-01 08:00:00", "2020-01-01 17:30:00"])[1] == "2020-01-01 17:30:00"
    assert value_texts(["0 days 21:36:00.000001", "2 days 00:00:00"]) == ["0 days 21:36:00", "2 days"]
    _, *lines = str(Table("", ["name", "n"], "<>", [["气温", "1"], ["토양 종류", "22"]])).splitlines()
    assert list(map(width, lines)) == [15] * 3


def test_an_incomplete_run_and_a_binding_limit_show(tmp_path):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.uniform(size=(60, 2)), columns=["日本語", "two\nlines\x1b[31m"])
    record = quick(AddGP(K0=1), X, X.sum(axis=1) + 0.1 * rng.normal(size=60), chains=1, draws=3).record
    posterior = Posterior(replace(record, run=replace(record.run, wanted_draws=100)))
    for text in (" ".join(str(posterior.summary()).split()), " ".join(report_of(posterior, tmp_path).texts)):
        for phrase in ("interrupted after 3 of 100", "K0 = 1", "too few draws", "日本語", r"two lines\x1b[31m"):
            assert phrase in text
    assert posterior.summary().to_dict()["converged"] is None


def test_chains_that_disagree_are_flagged(tmp_path):
    record = noise_fit().record
    first, second = record.run.draws
    shifted = [replace(draw, states=(replace(draw.states[0], sigma=2 * draw.sigma),)) for draw in second]
    posterior = Posterior(replace(record, run=replace(record.run, draws=[first, shifted])))
    assert posterior.summary().to_dict()["converged"] is False
    texts = report_of(posterior, tmp_path).texts
    assert "Not yet." in texts[: texts.index("Curves")] and any("DISAGREE" in text for text in texts)


def test_effects_that_cancel_are_flagged():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(80, 1)) + 0.05 * rng.normal(size=(80, 2))
    y = X[:, 0] - X[:, 1] + 0.01 * rng.normal(size=80)
    assert "effects cancel" in " ".join(quick(AddGP.adaptive(), X, y).summary().findings)
    assert "cancel" not in str(fitted("gaussian").summary())


def test_fitting_and_summarising_import_no_plotting():
    script = (
        "import sys, numpy as np; from addgp import AddGP; x = np.arange(20.0); "
        "str(AddGP().sample(x[:, None], np.sin(x), chains=1, warmup=2, draws=2).summary()); "
        "print(sorted({'matplotlib', 'arviz'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout.strip() == "[]"
