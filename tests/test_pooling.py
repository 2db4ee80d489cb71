"""Fits to multiply imputed tables, as one posterior."""

import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import addgp
from addgp import AddGP
from tests.findings_cases import quick


def tables(count):
    """Two fifths of the confounder are lost, and drawn again given the idle exposure that follows it, and y."""
    rng, n = np.random.default_rng(0), 200
    z, active = rng.normal(size=(2, n))
    X = pd.DataFrame({"idle": z + rng.normal(size=n), "active": active, "z": z, "kind": rng.choice(list("abc"), n)})
    y, lost = 2 * z + active + (X["kind"] == "a") + rng.normal(size=n), rng.random(n) < 0.4
    known = np.column_stack([np.ones(n), X["idle"], active, X["kind"] == "a", y])
    imputed = []
    for _ in range(count):
        rows = rng.choice(np.flatnonzero(~lost), (~lost).sum())
        slopes, (squares,), *_ = np.linalg.lstsq(known[rows], z[rows])
        imputed.append(X.assign(z=np.where(lost, rng.normal(known @ slopes, np.sqrt(squares / len(rows))), z)))
    return imputed, y, X.assign(z=X["z"].mask(lost))


def test_a_confounder_with_gaps_leaves_no_false_effect():
    (imputed, y, gappy), model = tables(5), AddGP(always="z", linear=True)
    assert quick(model, gappy, y, draws=15).single_contrasts("idle")["lower"].item() > 0
    pooled = addgp.pool([quick(model, X, y, draws=15, seed=k) for k, X in enumerate(imputed)])
    idle = pooled.single_contrasts("idle").iloc[0]
    assert idle["lower"] < 0 < idle["upper"] and "idle" not in pooled.select() and "active" in pooled.select()


@cache
def members():
    """They differ in their ranges, the order of their levels, the scale of y and their regime's draws."""
    (first, second), y, _ = tables(2)
    second = second.assign(kind=second["kind"].mask(second.index < 2, first["kind"].unique()[-1]))
    second.loc[5, "active"] = 6.0
    model = AddGP.adaptive(always=["z", "kind"], many_way=True)
    return quick(model, first, y, draws=15), quick(model, second, y.mask(y.index == 5, 9.0) + 1, draws=15, seed=1)


ROWS = tables(1)[0][0][:6]
MEANS = {
    "predict": lambda p: p.predict(ROWS),
    "density": lambda p: np.exp(p.log_predictive_density(ROWS, np.zeros(6))) / 100,
    "contrast": lambda p: p.contrast(ROWS[:1], ROWS)["mean"],
    "curve": lambda p: p.curve("active", at=[-1, 1])["mean"],
    "levels": lambda p: p.curve("kind", at=["a", "b"])["mean"],
    "importance": lambda p: p.importance()[["probability", "share"]],
    "inclusion": lambda p: p.inclusion(),
    "trends": lambda p: p.trends("active")["slope"],
    "contributions": lambda p: p.contributions(ROWS).sum(axis=1),
    "sigma": lambda p: p.draws["sigma"].mean(),
    "loo": lambda p: p.leave_one_out(draws=25, rows=5)["mean"],
}


@pytest.mark.parametrize("question", MEANS)
def test_a_pools_mean_is_that_of_its_members(question):
    expected = np.mean([MEANS[question](member) for member in members()], axis=0)
    assert_allclose(MEANS[question](addgp.pool(members())), expected, atol=1e-4)


def test_intervals_span_the_members():
    pooled, each = addgp.pool(members()), [member.sample_functions()(ROWS) for member in members()]
    assert_allclose(pooled.sample_functions()(ROWS), np.vstack(each), atol=1e-4)
    assert_allclose(pooled.predict(ROWS, return_std=True)[1], np.vstack(each).std(0), rtol=0.2)
    assert_allclose(pooled.sample_functions(seed=0)(ROWS).mean(0), np.vstack(each).mean(0), atol=0.3)
    assert pooled.diagnostics().loc["f", "r_hat"] == max(m.diagnostics().loc["f", "r_hat"] for m in members())


def test_each_table_counts_alike_however_long_its_run():
    first, second = members()
    assert len(addgp.pool([first, second.extend(5)]).draws) == 2 * len(first.draws)
    assert len(addgp.pool(members()).extend(1).draws) == 2 * len(first.draws) + 4


def test_a_pool_is_saved_and_answers_every_question(tmp_path):
    pooled = addgp.pool(members())
    pooled.save(tmp_path / "pool")
    for copy in (addgp.load(tmp_path / "pool"), pickle.loads(pickle.dumps(pooled))):
        pd.testing.assert_frame_equal(copy.joint_contrast(by="kind"), pooled.joint_contrast(by="kind"))
    assert pooled.coefficients().loc["z", "mean"] == pytest.approx(2, abs=0.3)
    assert pooled.sobol(draws=4).loc["active", "total"] > 0.5 * pooled.sobol(draws=4)["total"].max()
    assert pooled.to_arviz(draws=2).log_likelihood["y"].shape == (4, 2, 200)
    assert_allclose(pooled.to_gpytorch(-1).train_targets, members()[1].to_gpytorch(-1).train_targets)
    pooled.report(tmp_path / "report.html")
    assert "pooled from 2 imputed tables" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("change", "settings", "message"),
    [
        (lambda X: X.rename(columns={"idle": "other"}), {}, "only one of them has the columns 'idle', 'other'"),
        (lambda X: X.iloc[:, ::-1], {}, "'idle' where the other has 'kind'"),
        (lambda X: X.assign(kind=X["kind"].replace("c", "b")), {}, "'kind', only one of them has the level 'c'"),
        (lambda X: X.assign(idle=X["idle"] > 0), {}, "'idle' is a number in one and a category"),
        (lambda X: X.assign(idle=0), {}, "leaves out 'idle'"),
        (lambda X: X[:50], {}, "number of rows: 200 and 50"),
        (lambda X: X, {"always": "z"}, "differ in always"),
    ],
)
def test_fits_that_differ_are_refused(change, settings, message):
    ((X,), y, _), short = tables(1), {"draws": 1, "warmup": 0, "chains": 1}
    other = change(X)
    with pytest.raises(ValueError, match=message):
        addgp.pool([quick(AddGP(), X, y, **short), quick(AddGP(**settings), other, y[: len(other)], **short)])


@pytest.mark.parametrize("given", [[], None, [1, 2]])
def test_only_posteriors_are_pooled(given):
    with pytest.raises(ValueError, match="list of posteriors"):
        addgp.pool(given)
