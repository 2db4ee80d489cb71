"""`suggest` and its command, on functions whose best rows are known."""

import json
import sys

import numpy as np
import pandas as pd
import pytest
import torch

from addgp import AddGP
from addgp.cli import main
from addgp.posterior.gaussians import Gaussians
from addgp.steering.goals import LogVarianceReduction

pytestmark = [pytest.mark.filterwarnings("error"), pytest.mark.filterwarnings("ignore::addgp.ConvergenceWarning")]

SHORT = {"draws": 4, "warmup": 30, "chains": 1, "seed": 0}
rng = np.random.default_rng(0)
RUNS = pd.DataFrame(
    {
        "heat": rng.uniform(20, 80, 60),
        "passes": rng.integers(1, 10, 60),
        "=tool": rng.choice(["steel", "=brass", "wood"], 60),
        "fixed": 2.5,
    }
)


def finish(runs):
    """Best at 60 degrees, 4 passes and brass. Its units are tiny."""
    return 1e-9 * ((runs["=tool"] == "=brass") - ((runs["heat"] - 60) / 30) ** 2 - ((runs["passes"] - 4) / 4) ** 2)


@pytest.fixture(scope="module")
def mixed():
    return AddGP.adaptive(many_way=False).sample(RUNS, finish(RUNS), **SHORT)


@pytest.fixture(scope="module")
def saved(mixed, tmp_path_factory):
    mixed.save(path := tmp_path_factory.mktemp("suggest") / "runs.addgp")
    return str(path)


def test_a_batch_has_the_users_columns_and_starts_at_the_best_row(mixed):
    state = torch.get_rng_state()
    rows = mixed.suggest(3, seed=0)
    assert list(rows) == list(RUNS) and rows.dtypes.equals(RUNS.dtypes) and not rows.duplicated().any()
    assert rows.loc[0, ["passes", "=tool"]].tolist() == [4, "=brass"] and abs(rows.loc[0, "heat"] - 60) < 3
    assert (rows["fixed"] == 2.5).all()
    assert rows["heat"].between(RUNS["heat"].min(), RUNS["heat"].max()).all()
    assert rows[:1].equals(mixed.suggest(seed=0)) and torch.equal(state, torch.get_rng_state())


def test_minimising_keeps_to_the_box(mixed):
    bounds = {"heat": (30.3, 50), "passes": (2.5, 7.5), "=tool": ["=brass", "wood"], "fixed": 2.5}
    assert mixed.suggest(1, "minimize", bounds, seed=0).loc[0].tolist() == [30.3, 7, "wood", 2.5]


def test_a_small_box_gives_each_of_its_rows_once(mixed):
    bounds = {"heat": 50, "passes": (3, 4), "=tool": ["steel", "wood"]}
    assert len(mixed.suggest(4, bounds=bounds, seed=0).drop_duplicates()) == 4
    with pytest.raises(ValueError, match="holds only 4 different"):
        mixed.suggest(5, bounds=bounds)


def test_a_row_that_was_run_is_not_suggested_again():
    x = np.linspace(0, 1, 12)[:, None]
    rows = AddGP(structure=[(0,)]).sample(x, x[:, 0], **SHORT).suggest(2, seed=0)[0]
    assert rows.between(0.8, 1, "neither").all() and abs(rows[0] - rows[1]) > 1e-3


def test_the_optimum_is_found_among_many_idle_inputs_which_keep_varying():
    X = np.random.default_rng(1).random((60, 100))
    y = np.cos(9 * (X[:, 7] - 0.8)) + X[:, 7] - 4 * (X[:, 61] - 0.3) ** 2
    rows = AddGP(structure=[(7,), (61,)]).sample(X, y, **SHORT).suggest(2, seed=0)
    assert rows.loc[0, [7, 61]].tolist() == pytest.approx([0.812, 0.3], abs=0.01)
    assert np.mean(np.abs(rows.to_numpy()[:, None] - X).min(1) > 1e-6) > 0.3


def test_a_posterior_that_knows_nothing_keeps_near_the_best_run():
    X = np.random.default_rng(1).random((20, 100))
    y = np.sin(50 * X).sum(1)
    rows = AddGP(structure=[]).sample(X, y, **SHORT).suggest(5, "minimize", seed=0)
    assert np.median(np.abs(rows - X[y.argmin()]).max(axis=1)) < 0.25 and not rows.duplicated().any()


@pytest.fixture(scope="module")
def gapped():
    x = np.concatenate([np.linspace(0, 0.2, 8), np.linspace(0.45, 0.55, 5), np.linspace(0.8, 1, 8)])
    y = np.sin(25 * x) + np.random.default_rng(2).normal(0, 0.05, len(x))
    return AddGP(structure=[(0,)], bounds=(0, 1)).sample(x[:, None], y, **SHORT)


def test_learning_fills_each_gap(gapped):
    low, high = sorted(gapped.suggest(2, "learn", seed=0)[0])
    assert 0.25 < low < 0.4 and 0.6 < high < 0.75


def test_the_value_of_learning_is_the_fall_in_variance(gapped):
    gaussians, grid = Gaussians([gapped.findings.whole], draws=1), torch.linspace(0, 1, 30).double()[:, None]
    pending, new = torch.tensor([[[0.3]], [[0.36]]], dtype=torch.float64)

    def variance(seen):
        at = gaussians.locate(seen)
        after = gaussians.given(seen, at.mean, gaussians.noise(at))
        return float(after.between(after.locate(grid), after.locate(grid))[0].diagonal().mean())

    fall = variance(pending) - variance(torch.cat([pending, new]))
    assert float(LogVarianceReduction(gaussians, grid, pending)(new[None]).exp()) == pytest.approx(fall, rel=1e-6)


def test_confounders_and_groups_are_held_and_lines_and_dates_are_chosen():
    rng = np.random.default_rng(3)
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 100, 41), unit="D")
    table = pd.DataFrame({"day": days, "dose": rng.random(41), "age": rng.uniform(20, 60, 41), "site": "a"})
    table.loc[:9, "site"] = "b"
    chance = (days.day_of_year - 50) / 10 - 12 * (table["dose"] - 0.5)
    model = AddGP(likelihood="bernoulli", always=["age"], linear_only=["dose"], groups=["site"], structure=[("day",)])
    posterior = model.sample(table, rng.logistic(chance) > 0, **SHORT)
    row = posterior.suggest(bounds={"day": ("2024-02-01", "2024-02-20")}, seed=0).loc[0]
    assert row.tolist() == [
        pd.Timestamp("2024-02-20"),
        pytest.approx(table["dose"].min()),
        pytest.approx(table["age"].median()),
        "a",
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"n": 0}, "n must be a whole number"),
        ({"goal": "best"}, 'goal must be "maximize"'),
        ({"bounds": {"heat": (50, 40)}}, "box is empty.*'heat'"),
        ({"bounds": {"passes": (2.2, 2.8)}}, "box is empty.*whole numbers"),
        ({"bounds": {"=tool": []}}, "box is empty.*no level"),
        ({"bounds": {"=tool": ["iron"]}}, "'iron'.*Its levels are"),
        ({"bounds": {"haet": (0, 1)}}, "Did you mean 'heat'"),
        ({"bounds": {"heat": (0, np.inf)}}, "two finite numbers"),
        ({"bounds": {"fixed": (1, 3)}}, "left out because it is constant"),
        ({"bounds": np.zeros((2, 4))}, r"a pair per column with shape \(4, 2\)"),
    ],
)
def test_bad_arguments_are_named(mixed, arguments, message):
    with pytest.raises(ValueError, match=message):
        mixed.suggest(**arguments)


def test_several_classes_are_refused():
    posterior = AddGP(likelihood="categorical").sample(RUNS[["heat"]], RUNS["=tool"], draws=2, warmup=0, chains=1)
    with pytest.raises(ValueError, match="one class against the rest"):
        posterior.suggest()


def test_the_command_prints_and_writes_the_rows(mixed, saved, tmp_path, capsys):
    out, flags = tmp_path / "next.csv", ["--seed", "1", "--bounds", "heat=30:50", "--bounds", "=tool==brass"]
    assert main(["suggest", saved, *flags, "--n", "2", "--out", str(out), "--json"]) == 0
    expected = mixed.suggest(2, bounds={"heat": (30, 50), "=tool": "=brass"}, seed=1)
    shown, written = json.loads(capsys.readouterr().out)["rows"], pd.read_csv(out)
    assert [row["heat"] for row in shown] == pytest.approx(expected["heat"].tolist()) == written["heat"].tolist()
    assert written["'=tool"].tolist() == ["'=brass"] * 2 and (written["fixed"] == 2.5).all()
    assert main(["suggest", saved, *flags]) == 0 and "run 1" in capsys.readouterr().out
    assert main(["suggest", saved, "--bounds", "heat=9:1"]) == 2 and "box is empty" in capsys.readouterr().err


def test_without_botorch_the_error_names_the_install_line(mixed, saved, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "botorch", None)
    with pytest.raises(ModuleNotFoundError, match=r"suggest needs BoTorch.*pip install"):
        mixed.suggest()
    assert main(["suggest", saved]) == 3 and "pip install" in capsys.readouterr().err
