"""Fits on a second device. It is simulated, so these tests show where tensors are, and say nothing of speed."""

import pickle

import gpytorch
import numpy as np
import pytest
import torch

from addgp import AddGP
from addgp.engines import plan
from addgp.prior import many_way
from tests.other_device import OtherDevice, WrongDevice
from tests.outcome_cases import SETTINGS, outcome, rows

pytestmark = pytest.mark.filterwarnings("ignore::addgp.ConvergenceWarning")
ROWS = 90
SHORT = {"chains": 1, "warmup": 3, "draws": 2, "seed": 0}
SMALL_LIMITS = {(plan, "ALWAYS_DENSE_ROWS"): 0, (plan, "MOST_DENSE_ROWS"): 50, (plan, "SMALLEST_CELL"): 16}
PATHS = {
    "pilots, then dense": (AddGP.adaptive(always="c", groups="group"), "dense", {}),
    "lowrank": (AddGP.adaptive(many_way=False, curves=True), "lowrank", {}),
    "inducing rows": (AddGP(kernel=["matern12", "se"]), "auto", SMALL_LIMITS),
    "own kernel": (AddGP(kernel=gpytorch.kernels.RQKernel()), "lowrank", {}),
    "many-way": (AddGP.adaptive(many_way=True), "auto", {}),
    "many-way without relevances": (
        AddGP.adaptive(many_way=True, structure=[]),
        "auto",
        {(many_way, "MOST_RELEVANCES"): 2, (many_way, "MOST_SMOOTH_RELEVANCES"): 2},
    ),
    "cells": (AddGP.adaptive(many_way=True, structure=[]), "auto", SMALL_LIMITS),
}


def table():
    X = rows(ROWS, 0)
    extra = {f"x{j}": np.random.default_rng(j).random(ROWS) for j in range(6)}
    return X, X.assign(b=X.b.mask(X.index % 9 == 0), group=X.index % 5, **extra)


def fit_away(model, X, y, device="cuda", **options):
    """The fit must factorise its large matrices on the device, fetch none of them, and keep nothing there."""
    with OtherDevice() as other:
        posterior = model.sample(X, y, device=device, **SHORT | options)
    assert any(is_away for _, is_away in other.factorised)
    assert all(is_away for size, is_away in other.factorised if size >= ROWS)
    assert [shape for shape in other.fetched if len(shape) > 1 and min(shape[-2:]) >= ROWS / 2] == []
    assert b"Away" not in pickle.dumps(posterior)
    return posterior


@pytest.mark.parametrize("path", PATHS)
def test_each_engine_and_term_stays_on_the_device(path, monkeypatch):
    (model, engine, limits), (plain, X) = PATHS[path], table()
    for (module, name), value in limits.items():
        monkeypatch.setattr(module, name, value)
    y = outcome("default", plain, 1)[0]
    posterior = fit_away(model, X, y, engine=engine, weights=1 + plain.c)
    assert (posterior.record.problem.cells is not None) == (path == "cells")
    assert "hamiltonian" in posterior.moves().index or model.many_way is not True
    assert np.isfinite(posterior.interval(X[:3])).all()


@pytest.mark.parametrize("case", [case for case in SETTINGS if case not in ("default", "positive")])
def test_each_likelihood_stays_on_the_device(case):
    X = rows(ROWS, 0)
    model = AddGP.adaptive(many_way=True, structure=[("a",)], **SETTINGS[case])
    assert np.isfinite(fit_away(model, X, outcome(case, X, 1)[0], warmup=1, draws=1).predict(X[:3])).all()


@pytest.mark.parametrize("device", [0, "0", "cuda:0", torch.device("cuda", 0)])
def test_a_device_may_be_a_number_a_name_or_an_object(device):
    X = rows(ROWS, 0)
    posterior = fit_away(AddGP(), X, outcome("default", X, 1)[0], device, warmup=0, draws=1)
    with OtherDevice() as other:
        assert len(posterior.extend(1, device=device).draws) == 2
    assert (ROWS, True) in other.factorised


@pytest.mark.parametrize(
    "misuse",
    [
        lambda away: away + torch.ones(3),
        lambda away: torch.cat([away, torch.ones(3)]),
        lambda away: torch.ones(3)[away > 0],
        lambda away: torch.mul(away, 2, out=torch.ones(3)),
        lambda away: away.exp()[1:].numpy(),
        lambda away: np.sum(away * np.ones(3)),
    ],
)
def test_the_simulated_device_refuses_what_a_gpu_does(misuse):
    with OtherDevice(), pytest.raises(WrongDevice):
        misuse(torch.ones(3, device="cuda"))
