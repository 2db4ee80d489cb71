"""Cells beyond a detection limit, in frames and in files."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import addgp
from addgp import AddGP
from addgp.cli import main
from addgp.data import Encoder
from addgp.data.files import FileTable, ReadOptions
from tests.findings_cases import quick

AMOUNTS = np.random.default_rng(0).lognormal(size=2000)


def censored(values, limit, cell):
    return pd.Series(values, dtype=object).mask(values < limit, cell)


def read(column, **settings):
    encoder, design = Encoder.fit(pd.DataFrame({"lead": column}), **settings)
    return encoder, encoder.floats(design, "lead")


@pytest.mark.parametrize(
    "cell", ["<1.5", "< 1.5", "≤1.5", "<LOD", "< lod", "ND", "n.d.", "BDL", "<LOQ (1.5)", "Not detected"]
)
def test_a_censored_cell_is_the_mean_of_what_it_hides(cell):
    values, hidden = read(censored(AMOUNTS, 1.5, cell))[1], AMOUNTS < 1.5
    assert hidden.mean() > 0.6
    assert_allclose(values[~hidden], AMOUNTS[~hidden])
    assert_allclose(values[hidden], AMOUNTS[hidden].mean(), rtol=0.1)


def test_several_limits_upper_limits_and_negative_values():
    logs = np.log(AMOUNTS)
    limits = np.where(np.arange(2000) % 2, -1, 0)
    values = read(pd.Series(logs, dtype=object).mask(logs < limits, [f"<{c}" for c in limits]).mask(logs > 1, ">1"))[1]
    for hidden in ((logs < limits) & (limits == 0), (logs < limits) & (limits < 0), logs > 1):
        assert_allclose(values[hidden], logs[hidden].mean(), atol=0.07)


def test_a_correlated_column_takes_over_no_effect():
    rng = np.random.default_rng(0)
    x = np.exp(0.5 * rng.multivariate_normal([0, 0], [[1, 0.95], [0.95, 1]], 4000))
    X = pd.DataFrame({"lead": censored(x[:, 0], 0.9, "<0.9"), "one": 1, "twin": censored(x[:, 1], 0.8, "ND")})
    X.loc[0, "twin"] = np.nan
    encoder, design = Encoder.fit(X)
    filled = encoder.decode(design)[["lead", "twin"]].to_numpy()
    slopes = np.linalg.lstsq(np.column_stack([filled, np.ones(4000)])[1:], x[1:, 0])[0]
    assert_allclose(slopes, [1, 0, 0], atol=0.02)
    assert np.isnan(filled[0, 1]) and filled[x[:, 0] < 0.9, 0].max() < 0.9
    assert_allclose(encoder.transform(X[9:0:-1]).unit, design.unit[9:0:-1])


def test_stated_limits_and_new_rows():
    encoder, values = read(censored(AMOUNTS, 1, "ND"), limits={"lead": 0.2})
    assert 0 < values.min() < 0.2
    new = encoder.floats(encoder.transform(pd.DataFrame({"lead": ["<LOD", "<0.2", 3, None]})), "lead")
    assert_allclose(new, [values.min(), values.min(), 3, np.nan])
    encoder = read(AMOUNTS)[0]
    assert_allclose(encoder.read("lead", pd.Series(["<2", "ND"])), np.array([2, AMOUNTS.min()]) / np.sqrt(2))


@pytest.mark.parametrize("levels", [["<18", "18-65", ">65"], ["ND", "SD", "MN"], ["<5", ">=5"], ["<50K", ">50K"]])
def test_bands_and_words_stay_levels(levels, tmp_path):
    assert read(levels * 5)[0].level_counts == [len(levels)]
    pd.DataFrame({"lead": levels * 5, "y": 1}).to_csv(tmp_path / "t.csv", index=False)
    frame = FileTable.read(tmp_path / "t.csv", ReadOptions(), print).typed(["lead"], {})
    assert Encoder.fit(frame)[0].level_counts == [len(levels)]


@pytest.mark.parametrize(
    ("column", "limits", "message"),
    [
        ([1, 2, 3, "ND", "oops"], None, "row 4 has 'oops'"),
        ([1, 2, "ND"], {"leed": 1}, "Did you mean 'lead'"),
        ([1, 2, "ND"], {"lead": "low"}, "finite number"),
        ([1, 2, "ND"], 0.5, "dict"),
        (["ND"] * 3, {"lead": 1}, "constant"),
    ],
)
def test_bad_limits_are_refused(column, limits, message):
    with pytest.raises(ValueError, match=message):
        read(column, limits=limits)


def test_a_file_gives_the_cells_of_a_frame(tmp_path):
    (tmp_path / "t.csv").write_text("a;b\n< 0,05;1,5\n0,25;ND\nNA;>1.200,5\n1,5;-9\n2;3\n")
    table = FileTable.read(tmp_path / "t.csv", ReadOptions(missing=["-9"]), print)
    expected = pd.DataFrame({"a": ["<0.05", 0.25, np.nan, 1.5, 2], "b": [1.5, "<LOD", ">1200.5", np.nan, 3]})
    pd.testing.assert_frame_equal(table.typed(["a", "b"], {}).reset_index(drop=True), expected)
    (tmp_path / "t.csv").write_text("a,b\n<0.05,1\n0.25,2\n0.5,2\nlost,3\n")
    with pytest.raises(ValueError, match="row 5 has 'lost'"):
        FileTable.read(tmp_path / "t.csv", ReadOptions(), print).typed(["a"], {})


def test_censoring_leaves_an_effect_in_place():
    rng, x = np.random.default_rng(1), AMOUNTS[:300]
    y, (middle, high) = 3 * np.log(x) + rng.normal(size=300), np.quantile(x, [0.5, 0.75])
    X = pd.DataFrame({"lead": censored(x, np.quantile(x, 0.3), "ND"), "other": rng.random(300)})
    posterior = quick(AddGP(warp=True), X, y, draws=15)
    assert posterior.single_contrasts("lead", 0.5)["mean"].item() == pytest.approx(3 * np.log(high / middle), rel=0.1)
    assert "detection limit count as their expected value there: lead (90)" in posterior.summary().notes[-1]


@pytest.mark.filterwarnings("ignore::addgp.ConvergenceWarning")
def test_the_command_line_fits_and_predicts_censored_cells(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    x = AMOUNTS[:60].reshape(30, 2).round(3)
    X = pd.DataFrame({"lead": censored(x[:, 0], 1, "ND"), "age": censored(x[:, 1], 0.5, "<0.5"), "z": range(30)})
    X.assign(y=x.sum(1)).to_csv("t.csv", index=False)
    flags = (
        "--limits lead=1 --always age z --linear-only z --prior paper --draws 5 --warmup 5 --chains 1 --seed 0 --quiet"
    )
    assert main(f"fit t.csv --target y --out model {flags}".split()) == 0
    assert "beyond a detection limit: 'lead', 'age'" in capsys.readouterr().err
    assert main(["predict", "model", "t.csv", "--out", "out.csv"]) == 0
    posterior = addgp.load("model")
    assert posterior.encoder.types["lead"].censoring.lowest == 1 and posterior.encoder.predictors == ["lead", "age"]
    assert_allclose(pd.read_csv("out.csv")["mean"], posterior.predict(X))
