"""The BoTorch model against the posterior that it wraps."""

import importlib
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from botorch.acquisition import UpperConfidenceBound, qLogExpectedImprovement, qLogNoisyExpectedImprovement
from botorch.acquisition.objective import ScalarizedPosteriorTransform
from botorch.optim import optimize_acqf
from numpy.testing import assert_allclose

from addgp import AddGP
from addgp.botorch import AddGPModel

pytestmark = pytest.mark.filterwarnings("ignore::addgp.ConvergenceWarning")

SHORT = {"draws": 8, "warmup": 30, "chains": 2, "seed": 0}
rng = np.random.default_rng(0)
X = torch.tensor(rng.uniform(-2, 2, (40, 4)))
y = 50 - 10 * ((X[:, 0] - 0.5) ** 2 + (X[:, 2] + 1) ** 2) + torch.tensor(rng.normal(0, 0.5, 40))
NEW = torch.tensor(rng.uniform(-2, 2, (3, 2, 4)))


@pytest.fixture(scope="module", params=[AddGP(bounds=(-2, 2)), AddGP.adaptive()], ids=["paper", "adaptive"])
def posterior(request):
    return request.param.sample(X, y, **SHORT)


def test_each_member_is_a_draws_exact_gp(posterior):
    model = AddGPModel(posterior, draws=100)
    mixture = model.posterior(NEW)
    assert model.batch_shape == (16,) and mixture.mean.shape == (3, 16, 2, 1)
    with torch.no_grad():
        exact = posterior.to_gpytorch(5)(NEW[1])
        assert_allclose(mixture.mean[1, 5, :, 0], exact.mean, rtol=1e-6)
        assert_allclose(mixture.distribution.covariance_matrix[1, 5], exact.covariance_matrix, rtol=1e-4, atol=1e-6)
    assert_allclose(mixture.mixture_mean.flatten(), posterior.predict(NEW.reshape(-1, 4)), atol=0.1)


def test_noise_and_transforms(posterior):
    model = AddGPModel(posterior, draws=16)
    plain = model.posterior(NEW)
    added = model.posterior(NEW, observation_noise=True).variance - plain.variance
    assert_allclose(added[0, :, 0, 0], posterior.draws["sigma"] ** 2)
    assert_allclose(model.posterior(NEW, observation_noise=torch.full((3, 2, 1), 4.0)).variance - plain.variance, 4)
    negate = ScalarizedPosteriorTransform(torch.tensor([-1.0], dtype=torch.float64))
    assert_allclose(model.posterior(NEW, posterior_transform=negate).mean, -plain.mean)


def test_gradients_match_differences(posterior):
    model = AddGPModel(posterior, draws=2)
    moments = lambda x: (model.posterior(x).mean, model.posterior(x).variance)  # noqa: E731
    assert torch.autograd.gradcheck(moments, NEW[:1].clone().requires_grad_(), eps=1e-4, atol=1e-3)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "acquisition",
    [
        lambda model: qLogExpectedImprovement(model, best_f=y.max()),
        lambda model: qLogNoisyExpectedImprovement(model, X),
        lambda model: UpperConfidenceBound(model, beta=0.1),
    ],
    ids=["qLogEI", "qLogNEI", "UCB"],
)
@pytest.mark.parametrize("dtype", [torch.float64, torch.float32])
def test_an_acquisition_leads_to_the_optimum(posterior, acquisition, dtype):
    box = torch.tensor([[-2.0] * 4, [2.0] * 4], dtype=dtype)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        function = acquisition(AddGPModel(posterior, draws=3))
        best, _ = optimize_acqf(function, box, q=1, num_restarts=2, raw_samples=32, options={"maxiter": 30})
    assert_allclose(best[0, [0, 2]], [0.5, -1], atol=0.25)


def test_a_posterior_that_found_nothing_has_a_zero_gradient():
    model = AddGPModel(AddGP(structure=[]).sample(X, y, **SHORT))
    points = NEW.clone().requires_grad_()
    qLogExpectedImprovement(model, best_f=y.max())(points).sum().backward()
    assert not points.grad.any()


def test_a_table_with_categories_and_weights():
    table = pd.DataFrame({"x": X[:, 0], "kind": ["a", "b"] * 20})
    response = np.sin(table["x"]) + (table["kind"] == "b") + np.random.default_rng(1).normal(0, 0.05, 40)
    posterior = AddGP().sample(table, response, weights=np.linspace(1, 3, 40), **SHORT)
    model = AddGPModel(posterior)
    assert_allclose(model.posterior(model.encode(table)).mixture_mean[:, 0], posterior.predict(table), atol=0.01)
    with pytest.raises(ValueError, match="batch × q × 2"):
        model.posterior(NEW)


def test_a_model_that_cannot_fit_in_memory_is_refused(posterior, monkeypatch):
    monkeypatch.setattr("addgp._util.memory._memory_limit", lambda: 1e4)
    with pytest.raises(ValueError, match=r"16 draws on \d+ rows needs about"):
        AddGPModel(posterior)


def test_a_missing_extra_names_its_install_line(monkeypatch):
    monkeypatch.delitem(sys.modules, "addgp.botorch")
    monkeypatch.setitem(sys.modules, "botorch.models.model", None)
    with pytest.raises(ModuleNotFoundError, match=r"pip install .*\[botorch\]"):
        importlib.import_module("addgp.botorch")
