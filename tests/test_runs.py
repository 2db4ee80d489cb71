"""Interrupting, resuming and distributing a run."""

import os
import signal
import subprocess
import sys
import time

import joblib
import numpy as np
import pandas as pd
import pytest

import addgp
from addgp import AddGP
from addgp.mcmc import run as runs

pytestmark = pytest.mark.filterwarnings("ignore::addgp.ConvergenceWarning")
RNG = np.random.default_rng(0)
X = RNG.uniform(size=(200, 5))
Y = np.sin(5 * X[:, 0]) + X[:, 1] * X[:, 2] + 0.1 * RNG.normal(size=200)
OPTIONS = {"draws": 60, "warmup": 30, "chains": 2, "seed": 3}


@pytest.fixture(scope="module")
def serial():
    return AddGP().sample(X, Y, **OPTIONS)


def assert_same(first, second, rows=X[:9]):
    pd.testing.assert_frame_equal(first.draws, second.draws, check_exact=True)
    pd.testing.assert_frame_equal(first.components, second.components, check_exact=True)
    assert np.array_equal(first.sample_predictive(rows, 20, seed=0), second.sample_predictive(rows, 20, seed=0))


def test_a_seed_gives_the_same_draws_for_any_number_of_jobs(serial):
    assert_same(serial, AddGP().sample(X, Y, n_jobs=2, **OPTIONS))
    assert not serial.draws.equals(AddGP().sample(X, Y, **OPTIONS | {"seed": 4}).draws)
    assert serial.draws.sigma[0] != serial.draws.sigma[60]


def test_a_cluster_gives_the_same_draws_even_if_a_worker_dies(serial, monkeypatch):
    from distributed import Client, LocalCluster

    with (
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster,
        Client(cluster) as client,
        joblib.parallel_config(backend="dask"),
    ):
        assert_same(serial, AddGP().sample(X, Y, **OPTIONS))
        victims, sample = list(client.run(os.getpid).values())[:1], runs._sample

        def kill_then_sample(*arguments):
            while victims:
                os.kill(victims.pop(), signal.SIGKILL)
            return sample(*arguments)

        monkeypatch.setattr(runs, "_sample", kill_then_sample)
        assert_same(serial, AddGP().sample(X, Y, **OPTIONS))
        assert not victims and any(client.run(lambda: "addgp.mcmc.sampler" in sys.modules).values())


def interrupt_when(monkeypatch, name, condition):
    original = getattr(runs, name)

    def interrupted(problem, run, *rest):
        if condition(run):
            raise KeyboardInterrupt
        return original(problem, run, *rest)

    monkeypatch.setattr(runs, name, interrupted)


def test_ctrl_c_after_warm_up_returns_the_draws_so_far(serial, monkeypatch):
    interrupt_when(monkeypatch, "_sample", lambda run: run.kept >= 25)
    partial = AddGP().sample(X, Y, **OPTIONS)
    assert serial.complete and not partial.complete and "incomplete" in str(partial.summary()).lower()
    assert partial.draws.equals(serial.draws.query("draw < 25").reset_index(drop=True))


def test_ctrl_c_during_warm_up_stops(monkeypatch):
    interrupt_when(monkeypatch, "_warm", lambda run: True)
    with pytest.raises(KeyboardInterrupt):
        AddGP().sample(X, Y, **OPTIONS)


def test_a_killed_run_resumes_to_the_draws_of_an_unbroken_one(serial, tmp_path):
    np.savez(tmp_path / "data.npz", X=X, y=Y)
    path = tmp_path / "run.checkpoint"
    call = f"addgp.AddGP().sample(**numpy.load('data.npz'), checkpoint='run.checkpoint', **{OPTIONS})"
    with subprocess.Popen([sys.executable, "-c", f"import addgp, numpy; {call}"], cwd=tmp_path) as process:
        while not path.exists() and process.poll() is None:
            time.sleep(0.01)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    assert_same(serial, AddGP().sample(X, Y, checkpoint=path, **OPTIONS))


@pytest.mark.parametrize("likelihood", ["gaussian", "student"])
def test_a_run_resumes_from_the_middle_of_sampling(likelihood, tmp_path, monkeypatch):
    model, path = AddGP.adaptive(likelihood=likelihood), tmp_path / "run"
    unbroken = model.sample(X, Y, **OPTIONS)
    with monkeypatch.context() as patch:
        patch.setattr("addgp.storage.checkpoint.WRITING_SHARE", np.inf)
        interrupt_when(patch, "_sample", lambda run: run.kept >= 25)
        assert not model.sample(X, Y, checkpoint=path, **OPTIONS).complete
    monkeypatch.setattr(runs, "_warm", None)
    assert_same(unbroken, model.sample(X, Y, checkpoint=path, **OPTIONS))


def test_a_checkpoint_of_another_call_is_refused_and_kept(tmp_path):
    path, short = tmp_path / "run", OPTIONS | {"draws": 2, "warmup": 2}
    AddGP().sample(X, Y, checkpoint=path, **short)
    before = path.read_bytes()
    others = [(AddGP(D0=2), Y, short), (AddGP(), Y[::-1], short), (AddGP(), 2 * Y, short)]
    for model, y, options in [*others, (AddGP(), Y, short | {"seed": 1})]:
        with pytest.raises(ValueError, match="other data or settings"):
            model.sample(X, y, checkpoint=path, **options)
    assert path.read_bytes() == before


def test_a_saved_posterior_can_be_extended_like_a_longer_run(serial, tmp_path):
    AddGP().sample(X, Y, **OPTIONS | {"draws": 25}).save(tmp_path / "model")
    assert_same(serial, addgp.load(tmp_path / "model").extend(35))


def test_a_warm_start_continues_from_the_last_states(serial):
    started = AddGP().sample(X[:180], Y[:180], start=serial, warmup=0, draws=3, chains=2, seed=0)
    assert started.draws.sigma.max() < 0.15
    with pytest.raises(ValueError, match="start must be"):
        AddGP().sample(X[:, :3], Y, start=serial)
