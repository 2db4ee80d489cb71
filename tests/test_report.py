"""The summary and the HTML report."""

import base64
import json
import subprocess
import sys
from dataclasses import replace
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import addgp
from addgp import AddGP, Posterior
from tests.findings_cases import LIKELIHOODS, fitted, noise_fit, quick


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
        assert ("odds ratio" in text) == (likelihood == "bernoulli")
        assert ("rate ratio" in text) == (likelihood == "negative_binomial")


@pytest.mark.parametrize("likelihood", LIKELIHOODS)
def test_the_report_is_one_file_of_plain_text_and_pictures(likelihood, tmp_path):
    page = report_of(fitted(likelihood), tmp_path, title="<script>Größe</script>")
    assert [path.name for path in tmp_path.iterdir()] == ["report.html"]
    assert not page.tags & {"script", "b", "u", "i"}
    assert {"<script>Größe</script>", "<b>", "a:b × Größe", "Mean log predictive density"} <= set(page.texts)
    order = [page.texts.index(heading) for heading in ("Findings", "Exposures", "Curves", "Fit", "Convergence")]
    assert order == sorted(order)
    assert len(page.links) == 6 and all(link.startswith("data:image/svg+xml;base64,") for link in page.links)
    pictures = [ElementTree.fromstring(base64.b64decode(link.partition(",")[2])) for link in page.links]
    assert {"<b>", "$x$", "Größe", r"$\red$"} <= {text for picture in pictures for text in picture.itertext()}


def test_a_loaded_model_writes_the_same_report(tmp_path):
    fitted("bernoulli").save(tmp_path / "model")
    again = report_of(addgp.load(tmp_path / "model"), tmp_path)
    first = report_of(fitted("bernoulli"), tmp_path)
    assert (again.texts, again.links) == (first.texts, first.links)


def test_nothing_found_is_said_plainly(tmp_path):
    assert "No predictor is selected at a false discovery rate of 10%." in report_of(noise_fit(), tmp_path).texts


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
    assert any("DISAGREE" in text for text in texts[: texts.index("Curves")])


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
