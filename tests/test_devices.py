"""Fits on a second device. It is simulated, so these tests show where tensors are, and say nothing of speed."""

import pickle

import numpy as np
import pytest
import torch

from addgp import AddGP
from tests.device_cases import LIKELIHOODS, PATHS, ROWS, SHORT, likelihood_call, path_call
from tests.other_device import OtherDevice, WrongDevice
from tests.outcome_cases import outcome, rows

pytestmark = pytest.mark.filterwarnings("ignore::addgp.ConvergenceWarning")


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
    model, arguments = path_call(path, monkeypatch)
    posterior = fit_away(model, **arguments)
    assert (posterior.record.problem.cells is not None) == (path == "cells")
    assert "hamiltonian" in posterior.moves().index or model.many_way is not True
    assert np.isfinite(posterior.interval(arguments["X"][:3])).all()


@pytest.mark.parametrize("case", LIKELIHOODS)
def test_each_likelihood_stays_on_the_device(case):
    model, arguments = likelihood_call(case)
    assert np.isfinite(fit_away(model, **arguments).predict(arguments["X"][:3])).all()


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
