"""The command line, from files to files."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from numpy.testing import assert_allclose

import addgp
from addgp.cli import main
from addgp.cli.demo import hidden_diabetes
from addgp.cli.target import choose_likelihood
from addgp.mcmc import run as runs

pytestmark = pytest.mark.filterwarnings("ignore::addgp.ConvergenceWarning")

SHORT = "--draws 10 --warmup 20 --chains 1 --seed 0 --quiet"
SAME_RUN = {"draws": 10, "warmup": 20, "chains": 1, "seed": 0}
FIT = f"fit data.csv --target y --out model {SHORT}"


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"dose": rng.random(50).round(4), "other": rng.random(50).round(4)})
    frame["site"] = rng.choice(["None", "New York"], 50)
    frame["y"] = (np.sin(5 * frame["dose"]) + (frame["site"] == "None") + rng.normal(0, 0.1, 50)).round(4)
    frame.to_csv("data.csv", index=False)
    return frame


@pytest.fixture
def run(capsys):
    def run(command, code=0):
        assert main(command.split()) == code
        return capsys.readouterr()

    return run


@pytest.mark.parametrize(("flag", "model"), [("", addgp.AddGP.adaptive()), ("--prior paper", addgp.AddGP())])
def test_fit_and_predict_give_the_librarys_numbers(table, run, flag, model):
    table.to_csv("data.csv", index=False, sep=";", decimal=",")
    assert "the default, because it is a measurement" in run(f"{FIT} {flag}").err
    table[["site", "other", "dose"]].rename(columns=str.upper).to_excel("new.xlsx", index=False)
    run("predict model new.xlsx --out out.csv --level 0.8")
    X = table.drop(columns="y")
    posterior = model.sample(X, table["y"], **SAME_RUN)
    written = pd.read_csv("out.csv")
    assert list(written) == ["mean", "lower", "upper"]
    assert_allclose(written.T, [posterior.predict(X), *posterior.interval(X, 0.8)])


def test_an_interrupted_fit_replaces_no_file(table, run, tmp_path, monkeypatch):
    run(f"{FIT} --report report.html")
    finished, sample = {name: (tmp_path / name).read_bytes() for name in ("model", "report.html")}, runs._sample

    def interrupted(problem, so_far, *rest):
        if so_far.kept:
            raise KeyboardInterrupt
        return sample(problem, so_far, *rest)

    monkeypatch.setattr(runs, "_sample", interrupted)
    for name in ("model.incomplete", "model.incomplete2"):
        assert name in run(f"{FIT} --report report.html", 130).err
        assert len(addgp.load(name).draws) == 5
    assert all((tmp_path / name).read_bytes() == content for name, content in finished.items())
    assert (tmp_path / "report.incomplete.html").exists()


def test_summary_report_and_json(table, run, tmp_path):
    fitted = run(f"{FIT} --report report.html")
    assert "dose" in fitted.out and "dose" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert run("summary model").out == fitted.out
    assert json.loads(run("summary model --json").out) == addgp.load("model").summary().to_dict()
    assert json.loads(run("predict model data.csv --out out.csv --json").out)["rows"] == 50


def test_rows_without_a_target_are_counted_and_still_predicted(table, run):
    table.assign(y=table["y"].mask(table.index < 3), dose=table["dose"].mask(table.index == 9)).to_csv("data.csv")
    assert "Left out 3 of 50 rows that have no 'y': row 2, 3, 4." in run(FIT).err
    run("predict model data.csv --out out.csv")
    assert pd.read_csv("out.csv").notna().sum().tolist() == [50] * 3


def test_kept_text_cannot_become_a_formula(table, run):
    run(FIT)
    table[:4].assign(**{"@id": ["=cmd()", "+1", " -x", "-2.5"]}).to_csv("new.csv", index=False)
    run("predict model new.csv --out out.csv --keep @id")
    assert pd.read_csv("out.csv")["'@id"].tolist() == ["'=cmd()", "'+1", "'-x", "-2.5"]


def test_column_flags_reach_the_model(table, run):
    table.assign(ward=[1, 2] * 25, code=[7, 8] * 25, w=2.0, junk="x", smoker=table["other"] > 0.5).to_csv("data.csv")
    run(f"{FIT} --drop junk,other --force smoker --groups ward --categorical code --main-only dose --weights w")
    posterior = addgp.load("model")
    encoder = posterior.encoder
    assert (encoder.predictors, encoder.level_counts.tolist()) == (["dose", "site", "code", "smoker"], [0, 2, 2, 0])
    assert encoder.always_names == ["smoker"] and encoder.group_labels == ["ward"] and encoder.main_only[0]
    assert (posterior.record.problem.data.weights == 2).all()
    assert "unseen" not in run("predict model data.csv --out out.csv").err
    run(f"{FIT} --only dose")
    assert addgp.load("model").encoder.columns == ["dose"]


def test_a_model_from_python_reads_its_levels_from_a_file(table, run):
    X = table[["dose"]].assign(on=table["site"] == "None", kind=pd.Categorical([1.0, 2.5] * 25), z=table["other"] > 0.5)
    posterior = addgp.AddGP(always="z").sample(X, table["y"], **SAME_RUN)
    posterior.save("model")
    X.to_csv("new.csv", index=False)
    run("predict model new.csv --out out.csv")
    assert_allclose(pd.read_csv("out.csv")["mean"], posterior.predict(X))


def test_labels_give_probabilities(table, run):
    table.assign(y=np.where(table["y"] > 0.5, "yes", "no")).to_csv("data.csv", index=False)
    assert "bernoulli" in run(FIT).err
    assert "probability of 'yes'" in run("predict model data.csv --out out.csv").err
    written = pd.read_csv("out.csv")
    assert ((written >= 0) & (written <= 1)).all(axis=None) and written["mean"].between(0, 1, "neither").all()
    assert ((written["mean"] > 0.5) == (table["y"] > 0.5)).mean() > 0.8


def test_the_exposure_and_missing_codes_are_remembered(table, run):
    counts = table.assign(y=np.random.default_rng(0).poisson(3, 50), days=2.0)
    counts.assign(dose=table["dose"].mask(table.index < 5, -999)).to_csv("data.csv", index=False)
    run(f"{FIT} --exposure days --missing -999")
    pd.DataFrame({"dose": [-999, None], "other": 0.5, "site": "None", "days": [1, 10]}).to_csv("new.csv", index=False)
    run("predict model new.csv --out out.csv")
    short, long = pd.read_csv("out.csv")["mean"]
    assert long == pytest.approx(10 * short)


def test_a_dirty_file_is_fitted_and_predicted_as_the_clean_one(table, run):
    rng = np.random.default_rng(1)
    clean = table.sort_values("y", ignore_index=True).assign(age=rng.integers(18, 90, 50), pain=rng.integers(0, 99, 50))
    clean["born"] = pd.Timestamp("1940-02-01") + pd.to_timedelta(400 * np.arange(50), unit="D")
    clean.loc[[0, 7, 9], ["age", "pain"]] = clean.loc[5, "y"] = np.nan
    dirty = clean.fillna({"age": 999, "pain": 99, "y": -999}).assign(born=clean["born"].dt.strftime("%d/%m/%y"))
    dirty.loc[dirty.index % 5 == 0, "site"] = dirty["site"].str.upper()
    dirty.assign(Lfd=range(1, 51), SEQN=83732 + 3 * dirty.index).to_csv("data.csv.gz", index=False)
    said = run(f"{FIT.replace('.csv', '.csv.gz')} --missing pain=99").err
    assert all(f"--as-is {name} to keep" in said for name in ("Lfd", "SEQN", "age", "site", "y"))
    dirty[:1].to_csv("new.csv", index=False)  # whose one date, 01/02/40, leaves the order and the century open
    assert "unseen" not in run("predict model new.csv --out out.csv").err
    X = clean.dropna(subset="y")
    posterior = addgp.AddGP.adaptive().sample(X.drop(columns="y"), X["y"], **SAME_RUN)
    assert_allclose(pd.read_csv("out.csv")["mean"], posterior.predict(clean[:1]))

    run(f"{FIT.replace('.csv', '.csv.gz')} --as-is Lfd SEQN age site --prior paper")
    encoder = addgp.load("model").encoder
    assert not encoder.left_out and encoder.ends("age")[1] == 999 and len(encoder.column("site").levels) == 4


def test_a_mark_for_missing_can_name_its_column(table, run):
    first = table.index == 0
    marked = table.assign(dose=table["dose"].mask(first, 0.5), other=table["other"].mask(first, 0.5))
    marked.to_csv("data.csv", index=False)
    run(f"{FIT} --missing DOSE=0.5 site=None --prior paper")
    marked.rename(columns=str.title).to_csv("new.csv", index=False)
    run("predict model new.csv --out out.csv")
    posterior, X = addgp.load("model"), marked.assign(dose=marked["dose"].mask(first)).replace({"site": {"None": None}})
    assert set(posterior.encoder.column("site").levels) == {None, "New York"}
    assert_allclose(pd.read_csv("out.csv")["mean"], posterior.predict(X))


def test_a_transposed_file_predicts_files_of_either_shape(table, run):
    table.rename(index="s{}".format).T.to_csv("data.csv")
    assert "use --transpose" in run(FIT, code=2).err
    run(f"{FIT} --transpose")
    table.to_csv("new.csv", index=False)
    expected = addgp.load("model").predict(table)
    for rest in ("new.csv", "data.csv --transpose", "data.csv --keep sample"):
        run(f"predict model {rest} --out out.csv")
        assert_allclose(pd.read_csv("out.csv")["mean"], expected)
    assert pd.read_csv("out.csv")["sample"][3] == "s3"


def test_value_labels_are_remembered_for_a_file_of_bare_codes(table, run):
    coded = table.assign(site=1 + (table["site"] == "None"), y=np.digitize(table["y"], [0, 1]))
    labels = {"site": {1: "New York", 2: "None"}, "y": {0: "low", 1: "medium", 2: "high"}}
    coded.loc[:2, "dose"], table.loc[:2, "dose"] = 0.5, np.nan
    table.to_csv("data.csv", index=False)
    pyreadstat.write_sav(coded, "data.sav", variable_value_labels=labels, missing_ranges={"dose": [0.5]})
    run(f"{FIT.replace('.csv', '.sav')} --likelihood ordinal --prior paper")
    posterior = addgp.load("model")
    assert posterior.response.labels == ["low", "medium", "high"]
    coded.to_csv("coded.csv", index=False)
    for name in ("data.sav", "coded.csv", "data.csv"):
        run(f"predict model {name} --out out.csv")
        assert_allclose(pd.read_csv("out.csv")["mean"], posterior.predict(table))


def test_a_targets_labels_have_one_spelling(table, run):
    table.assign(y=["Yes", "Yes", "yes", "no", "NO"] * 10).to_csv("data.csv", index=False)
    assert "bernoulli" in run(f"{FIT} --event YES --prior paper").err
    assert addgp.load("model").response.classes == ("no", "Yes")


def test_thousands_points_in_training_are_not_read_as_decimals_later(table, run, tmp_path):
    table.assign(other=[f"{i + 1}.000" for i in range(50)]).to_csv("data.csv", index=False, sep=";", decimal=",")
    run(f"{FIT} --decimal comma")
    (tmp_path / "new.csv").write_text("dose;other;site\n1;2.500;None\n")
    assert "'other' is ambiguous" in run("predict model new.csv --out out.csv", code=2).err


def test_gaps_and_levels_that_training_lacked_are_predicted_and_reported(table, run, tmp_path):
    run(FIT)
    (tmp_path / "new.csv").write_text("dose,other,site\n0.5,0.5,\n,0.5,None\n0.5,0.5,Paris\n")
    said = run("predict model new.csv --out out.csv").err
    assert "unseen in training: 'Paris'" in said and "Missing values: 2" in said
    assert np.isfinite(pd.read_csv("out.csv")).sum().tolist() == [3] * 4  # the last flags the unseen level


def test_a_checkpoint_resumes_the_same_run(table, run):
    unseeded = FIT.replace("--seed 0", "--checkpoint progress")
    assert run(f"{unseeded} --json").out == run(f"{unseeded} --json").out


@pytest.mark.parametrize(
    ("values", "likelihood"),
    [
        ([0, 1] * 5, "bernoulli"),
        ([0, 0, 0, 1, 1, 2, 3, 9], None),
        ([1, 2, 3, 3, 3, 4, 5], None),
        ([100, 120, 130, 900], None),
        ([0, 0, 0.5, 1, 9], None),
    ],
)
def test_the_likelihood_follows_the_target(values, likelihood):
    assert choose_likelihood(pd.Series(values, dtype=float))[0] == likelihood


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit none.csv --target y --out model", "no file none.csv"),
        ("fit data.csv --target doze --out model", "Did you mean 'dose'"),
        ("fit data.csv --target y --out ./data.csv", "would overwrite an input"),
        ("fit data.csv --target y --out link", "would overwrite an input"),
        ("fit data.csv --target y --out model --report model", "would overwrite the file of --out"),
        ("fit data.csv --target y --out none/model", "folder that does not exist"),
        ("fit data.csv --target y --out .", "is a folder"),
        (f"{FIT} --drop y", "in both --target and --drop"),
        (f"{FIT} --drop dose other site", "No column is left"),
        (f"{FIT} --likelihood negative_binomial", "use --likelihood gaussian"),
        (f"{FIT} --categorical y", "not numbers"),
        (f"{FIT} --weights site", "'site' holds numbers"),
        (f"{FIT} --missing doze=9", "--missing names 'doze'"),
        (f"{FIT} --encoding klingon", "unknown"),
        ("summary data.csv", "not a whole addgp model"),
        ("predict none data.csv --out out.csv", "no model file"),
        ("predict none data.csv --out data.csv", "would overwrite an input"),
    ],
)
def test_a_mistake_gets_a_message_and_changes_no_file(table, run, tmp_path, command, message):
    (tmp_path / "link").hardlink_to("data.csv")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    result = run(command, code=2)
    assert message in result.err and not result.out
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_file_that_reads_as_one_column_names_the_separator(table, run):
    table.to_csv("data.csv", index=False, sep=":")
    assert "--separator" in run(FIT, code=2).err
    run(f"{FIT} --separator :")


def test_a_refused_file_does_not_wait_for_torch(table, run):
    run(FIT)
    table[:5].to_csv("few.csv", index=False)
    table.assign(dose=np.inf).to_csv("infinite.csv", index=False)
    table.drop(columns="dose").to_csv("lacking.csv", index=False)
    commands = [FIT.replace("data", name) for name in ("none", "few", "infinite")]
    commands += [f"predict {model} lacking.csv --out out.csv" for model in ("model", "data.csv")]
    commands += ["summary data.csv", "contrast data.csv"]
    script = f"import sys; from addgp.cli import main; print([main(c.split()) for c in {commands}], end=' ')"
    script += "; print('torch' in sys.modules)"
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert result.stdout.strip() == "[2, 2, 2, 2, 2, 2, 2] False"


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "addgp", "fit", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--target" in result.stdout and "addgp.cli" in result.stderr and "numpy" not in result.stderr


def test_the_demo_hides_real_columns_and_finds_them(table, run, tmp_path):
    X, _ = hidden_diabetes(0)
    assert X.shape == (442, 1000) and sorted(X["decoy3"]) == sorted(X["bmi"]) and X["decoy3"].corr(X["bmi"]) < 0.2
    held_out = json.loads(run(f"demo {SHORT} --json").out)["held_out"]
    assert held_out["rmse"] < 0.85 * held_out["rmse_of_mean"]
    assert (tmp_path / "addgp-demo.png").read_bytes().startswith(b"\x89PNG")
