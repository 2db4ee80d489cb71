from dataclasses import replace

import joblib
import numpy as np
import pandas as pd
import pytest
from pytest import approx

from experiments.compound.__main__ import main as compound
from experiments.compound.designs import DESIGNS as COMPOUND
from experiments.contraction.__main__ import main as contraction
from experiments.contraction.designs import DESIGNS as CONTRACTION
from experiments.harness.design import Experiment, Point, digest, stream
from experiments.harness.runner import run
from experiments.harness.slopes import fit_slope, means


def toy(log, fail_after=None):
    def measure(*, seed, replicate, n):
        if len(log) == fail_after:
            raise KeyboardInterrupt
        log.append((n, replicate))
        return {"risk": stream(seed, replicate, n).chisquare(8) / n**0.5}

    return Experiment("toy", "Toy", "n", [Point("a", "b", n, measure, {"n": n}, 4) for n in (10, 100, 1000)])


def test_a_stopped_run_resumes_and_matches_an_unbroken_parallel_one(tmp_path):
    log = []
    with pytest.raises(KeyboardInterrupt):
        run(toy(log, fail_after=5), tmp_path / "a", 0, 1)
    resumed = run(toy(log), tmp_path / "a", 0, 1)
    assert len(log) == len(set(log)) == 12
    with joblib.parallel_config(backend="threading"):
        assert run(toy([]), tmp_path / "b", 0, 2)["risk"].tolist() == resumed["risk"].tolist()
    assert not set(run(toy([]), tmp_path / "a", 1, 1)["risk"]) & set(resumed["risk"])


def test_the_slopes_interval_covers_the_true_slope():
    rng, n = np.random.default_rng(0), np.repeat([100, 400, 1600, 6400], 6)
    tables = (pd.DataFrame({"n": n, "risk": rng.chisquare(10, len(n)) * n**-0.6}) for _ in range(400))
    slope, lower, upper = np.array([fit_slope(means(table, "n", "risk")) for table in tables]).T
    assert slope.mean() == approx(-0.6, abs=0.01)
    assert 0.91 < np.mean((lower < -0.6) & (upper > -0.6)) < 0.98


@pytest.mark.parametrize("design", [*CONTRACTION.values(), *COMPOUND.values()])
def test_a_default_run_is_part_of_a_full_run(design):
    def tasks(full):
        return {digest(point.settings, r) for point in design(full).points for r in range(point.replicates)}

    assert tasks(False) < tasks(True)


def test_adaptation_has_one_prior_and_the_radius_meets_its_condition():
    assert len({(point.settings["D0"], point.settings["K0"]) for point in CONTRACTION["adaptation"](True).points}) == 1
    assert all(point.notes["K0_meets_condition"] for point in CONTRACTION["radius"](True).points)


def test_a_users_own_contraction_experiment(tmp_path, capsys):
    arguments = "--alpha 2 --d 1 --lam 2 --n 20 160 --p 4 --sigma 0.5 --replicates 2 --jobs 1"
    contraction([*arguments.split(), "--out", str(tmp_path)])
    table = pd.read_csv(tmp_path / "own.csv")
    risk = table.groupby(["series", "n"])["risk"].mean()
    assert len(table) == 12
    assert risk["add-GP", 160] < min(0.1, risk["add-GP", 20], risk["GP on all predictors", 160])
    assert table["estimation term"].max() == approx(4 * (20**0.5 * 2 / 0.5) ** -1.6)
    assert (tmp_path / "own.png").read_bytes().startswith(b"\x89PNG")
    assert "-0.80" in capsys.readouterr().out


def test_the_aggregate_meets_theorem_2_from_the_command_line(tmp_path, monkeypatch):
    experiment = COMPOUND["tensor_product"](False)
    fewer = [replace(point, replicates=2) for point in experiment.points[::2]]
    monkeypatch.setitem(COMPOUND, "tensor_product", lambda full: replace(experiment, points=fewer))
    compound(["--only", "tensor_product", "--jobs", "1", "--out", str(tmp_path)])
    table, slopes = (pd.read_csv(tmp_path / f"tensor_product{suffix}.csv") for suffix in ("", "-slopes"))
    assert (table["risk"] < table["Theorem 2's bound"]).all()
    assert slopes[slopes["series"] == "aggregate"]["slope"].tolist() == approx([2, 2], rel=0.1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--alpha -1", "alpha must be positive"),
        ("--alpha 1 2 --d 1 1 1", "one entry per component"),
        ("--d 2 2 --p 3", "Raise p"),
        ("--sigma 0", "sigma must be positive"),
        ("--n 5", "at least 10"),
        ("--only radius --n 100", "cannot be combined"),
    ],
)
def test_bad_options_are_refused_before_any_work(arguments, message, tmp_path, capsys):
    with pytest.raises(SystemExit):
        contraction([*arguments.split(), "--out", str(tmp_path / "out")])
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()
