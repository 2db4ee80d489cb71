"""The BoTorch model against the posterior that it wraps."""

import importlib
import sys
from functools import cache

import numpy as np
import pandas as pd
import pytest
import torch
from botorch.acquisition import (
    LogExpectedImprovement,
    PosteriorStandardDeviation,
    UpperConfidenceBound,
    qKnowledgeGradient,
    qLogExpectedImprovement,
    qLogNoisyExpectedImprovement,
    qNegIntegratedPosteriorVariance,
)
from botorch.acquisition.analytic import LogConstrainedExpectedImprovement
from botorch.acquisition.multi_objective import (
    qExpectedHypervolumeImprovement,
    qNoisyExpectedHypervolumeImprovement,
)
from botorch.acquisition.multi_objective.parego import qLogNParEGO
from botorch.acquisition.objective import GenericMCObjective, ScalarizedPosteriorTransform
from botorch.models import ModelList
from botorch.optim import optimize_acqf
from botorch.sampling import SobolQMCNormalSampler
from botorch.utils.multi_objective.box_decompositions import FastNondominatedPartitioning
from gpytorch.kernels import RQKernel
from numpy.testing import assert_allclose

from addgp import AddGP, pool
from addgp.botorch import AddGPModel
from addgp.data.rows import Rows
from addgp.kernels import KERNELS, Component
from addgp.kernels.families import product_kernel
from addgp.posterior.covariances import Covariances
from addgp.prior import State
from addgp.prior.binding import encode
from addgp.terms import Fixed, Linear
from addgp.terms.intercept import Intercept

pytestmark = pytest.mark.filterwarnings("ignore::addgp.ConvergenceWarning")

SHORT = {"draws": 8, "warmup": 30, "chains": 2, "seed": 0}
rng = np.random.default_rng(0)
X = torch.tensor(rng.uniform(-2, 2, (40, 4)))
y = 50 - 10 * ((X[:, 0] - 0.5) ** 2 + (X[:, 2] + 1) ** 2) + torch.tensor(rng.normal(0, 0.5, 40))
NEW = torch.tensor(rng.uniform(-2, 2, (3, 2, 4)))


BOX = torch.tensor([[-2.0] * 4, [2.0] * 4], dtype=torch.float64)
PRIORS = {
    "paper": AddGP(bounds=(-2, 2)),
    "components": AddGP.adaptive(many_way=False),
    "many-way": AddGP.adaptive(many_way=True, structure=[]),
}


@cache
def fitted(name):
    return PRIORS[name].sample(X, y, **SHORT)


@pytest.fixture(params=PRIORS)
def posterior(request):
    return fitted(request.param)


@pytest.fixture(scope="module")
def two_outputs():
    """y, which peaks at x0 = 0.5 and x2 = −1, and x0 itself."""
    second = AddGP(structure=[(0,)]).sample(X, X[:, 0] + 0.01 * X[:, 3], **SHORT)
    return ModelList(AddGPModel(fitted("paper"), 3), AddGPModel(second, 3))


def best_point(make, dtype=torch.float64):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        return optimize_acqf(make(), BOX.to(dtype), q=1, num_restarts=2, raw_samples=32, options={"maxiter": 30})[0][0]


def sampler(count):
    return SobolQMCNormalSampler(torch.Size([count]), seed=0)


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
    assert_allclose(added[0, :, :, 0].mean(0), posterior.noise(NEW[0]) ** 2)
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
        lambda model: LogExpectedImprovement(model, best_f=y.max()),
    ],
    ids=["qLogEI", "qLogNEI", "UCB", "LogEI"],
)
@pytest.mark.parametrize(("name", "dtype"), [("components", torch.float32), ("many-way", torch.float64)])
def test_an_acquisition_leads_to_the_optimum(name, acquisition, dtype):
    best = best_point(lambda: acquisition(AddGPModel(fitted(name), draws=3)), dtype)
    assert_allclose(best[[0, 2]], [0.5, -1], atol=0.25)


def test_the_standard_deviation_is_the_mixtures(posterior):
    model, points = AddGPModel(posterior), NEW.reshape(-1, 1, 4)
    expected = model.posterior(points).mixture_variance.sqrt().flatten()
    assert_allclose(PosteriorStandardDeviation(model)(points), expected, rtol=1e-6)
    assert_allclose(PosteriorStandardDeviation(model, maximize=False)(points[0]), -expected[:1], rtol=1e-6)


def test_the_training_data_are_the_users(posterior):
    model = AddGPModel(posterior)
    assert_allclose(model.train_inputs[0], X, atol=1e-12)
    assert_allclose(model.train_targets, y)


def test_conditioning_matches_gpytorch(posterior):
    model, seen = AddGPModel(posterior), torch.tensor([[20.0], [31.0]], dtype=torch.float64)
    before = model.posterior(NEW[1]).mean
    at_once = model.condition_on_observations(NEW[0], seen)
    in_turn = model.condition_on_observations(NEW[0, :1], seen[:1]).condition_on_observations(
        NEW[0, 1:].expand(16, 1, 4), seen[1:].expand(16, 1, 1)
    )
    # GPyTorch's model has one noise level for all rows.
    even = max(s for s, draw in enumerate(posterior.findings.fit.draws) if not draw.noise.curves)
    gp = posterior.to_gpytorch(even)
    gp.set_train_data(torch.cat([X, NEW[0]]), torch.cat([y, seen[:, 0]]), strict=False)
    with torch.no_grad():
        exact = gp(NEW[1])
        for law in (at_once.posterior(NEW[1]), in_turn.posterior(NEW[1])):
            assert_allclose(law.mean[even, :, 0], exact.mean, rtol=1e-6)
            assert_allclose(law.distribution.covariance_matrix[even], exact.covariance_matrix, rtol=1e-4, atol=1e-6)
    assert_allclose(at_once.train_inputs[0][-2:], NEW[0])
    assert_allclose(at_once.train_targets[-2:], seen[:, 0])
    assert torch.equal(model.posterior(NEW[1]).mean, before) and at_once.batch_shape == (16,)
    exactly = model.condition_on_observations(NEW[0], seen, noise=torch.full((2, 1), 1e-10))
    assert_allclose(exactly.posterior(NEW[0]).mixture_mean, seen, rtol=1e-5)
    with pytest.raises(ValueError, match="Pass q × d and q × 1"):
        model.condition_on_observations(NEW[0], seen[:, 0])


def test_fantasies_obey_the_law_of_total_variance(posterior):
    model = AddGPModel(posterior, draws=4)
    fantasy = model.fantasize(NEW, sampler(512))
    before, after = model.posterior(NEW + 0.1), fantasy.posterior(NEW + 0.1)
    assert fantasy.batch_shape == (512, 3, 4) and (after.variance < before.variance).all()
    assert ((after.mean.mean(0) - before.mean).abs() < 0.02 * before.variance.sqrt()).all()
    assert_allclose(after.variance[0] + after.mean.var(0), before.variance, rtol=0.02)


def test_the_knowledge_gradient_values_each_batch_by_itself(posterior):
    model = AddGPModel(posterior, draws=3)
    points = torch.cat([NEW, NEW.flip(0), -NEW], 1)[:, :5].clone().requires_grad_()
    values = qKnowledgeGradient(model, 4, sampler(4))(points)
    for own, value in zip(points.detach(), values.detach(), strict=True):
        means = model.fantasize(own[:1], sampler(4)).posterior(own[1:, None]).mixture_mean
        assert_allclose(value, means.mean())
    assert torch.autograd.grad(values.sum(), points)[0][:, 0].any()


@pytest.mark.filterwarnings("ignore")
def test_look_ahead_acquisitions_can_be_optimised():
    model = AddGPModel(fitted("paper"), draws=3)
    gradient = qKnowledgeGradient(model, 4, sampler(4))
    with torch.random.fork_rng():
        torch.manual_seed(0)
        options = {"maxiter": 30, "num_inner_restarts": 2, "raw_inner_samples": 32}
        best, value = optimize_acqf(gradient, BOX, q=1, num_restarts=2, raw_samples=16, options=options)
    assert best.shape == (1, 4) and float(value) == pytest.approx(50, abs=1)
    variance = qNegIntegratedPosteriorVariance(model, X[:20], sampler(1))
    assert variance(best_point(lambda: variance)[None]) > variance(X[:8, None]).max()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "acquisition",
    [
        lambda models: LogConstrainedExpectedImprovement(models, 30.0, 0, {1: (None, -0.5)}),
        lambda models: qLogExpectedImprovement(
            models,
            30.0,
            objective=GenericMCObjective(lambda samples, X: samples[..., 0]),
            constraints=[lambda samples: samples[..., 1] + 0.5],
        ),
    ],
    ids=["analytic", "Monte Carlo"],
)
def test_a_constraint_moves_the_optimum(two_outputs, acquisition):
    assert_allclose(best_point(lambda: acquisition(two_outputs))[[0, 2]], [-0.5, -1], atol=0.25)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["qEHVI", "qNEHVI", "qLogNParEGO"])
def test_two_objectives_lead_to_the_pareto_set(two_outputs, name):
    """The logarithmic forms of the first two ask the same of a model, and take a minute to compile."""
    corner, known = torch.tensor([20.0, -1.0], dtype=torch.float64), torch.stack([y, X[:, 0]], 1)
    make = {
        "qEHVI": lambda: qExpectedHypervolumeImprovement(
            two_outputs, corner, FastNondominatedPartitioning(corner, known)
        ),
        "qNEHVI": lambda: qNoisyExpectedHypervolumeImprovement(two_outputs, corner, X, prune_baseline=True),
        "qLogNParEGO": lambda: qLogNParEGO(two_outputs, X, torch.tensor([0.5, 0.5]).double(), prune_baseline=True),
    }
    best = best_point(make[name])
    assert best[0] > 0.4 and best[2] == pytest.approx(-1, abs=0.25)


@pytest.mark.filterwarnings("ignore::addgp.ExtrapolationWarning")
def test_every_kind_of_term_and_column_matches_gpytorch():
    """Two fits whose levels have other codes, in one pool."""
    rng = np.random.default_rng(2)
    table = pd.DataFrame(
        {
            "skewed": rng.exponential(size=40) ** 2,
            "gappy": np.where(rng.random(40) < 0.2, np.nan, rng.random(40)),
            "kind": ["p", "q", "r", "q"] * 10,
            "age": rng.uniform(20, 60, 40),
            "site": ["u", "v"] * 20,
        }
    )
    response = np.log1p(table["skewed"]) + (table["kind"] == "q") + table["age"] / 20 + rng.normal(0, 0.2, 40)
    prior = AddGP.adaptive(many_way=True, structure=[("skewed", "kind"), ("gappy",)], always=["age"], groups=["site"])
    members = [prior.sample(table[::k], response[::k], draws=2, warmup=2, chains=1, seed=0) for k in (1, -1)]
    model, new = AddGPModel(pool(members)), table[:6].assign(skewed=[0, 0.1, 1, 2, 5, 99], site=list("uvwwxu"))
    law = model.posterior(model.encode(new))
    for draw in range(4):
        gp = members[draw // 2].to_gpytorch(draw % 2)
        with torch.no_grad():
            exact = gp(gp.encode(new))
        assert_allclose(law.mean[draw, :, 0], exact.mean, rtol=1e-6)
        assert_allclose(law.distribution.covariance_matrix[draw], exact.covariance_matrix, rtol=1e-5, atol=1e-7)
    assert_allclose(law.mixture_mean[:, 0], pool(members).predict(new), atol=1e-3)


@pytest.mark.parametrize("kernel", [*KERNELS.values(), product_kernel(RQKernel())], ids=lambda kernel: kernel.name)
def test_many_states_have_the_covariances_of_their_terms(kernel):
    rng = np.random.default_rng(3)
    table = pd.DataFrame({"a": rng.random(12), "b": [np.nan, 0.2, 0.9] * 4, "c": list("pqrr") * 3, "d": rng.random(12)})
    rows = Rows.of(*encode(AddGP(), table))
    sets = [[(0,), (0, 1, 2)], [], [(1, 3), (2,)]]
    terms = [tuple(Component(B, tuple(rng.uniform(0.5, 2, len(B))), 1.3, kernel) for B in own) for own in sets]
    prior = Covariances([State(own, (Linear(Intercept(Fixed(1.0)), 1.0),), 1.0) for own in terms], rows)
    for found, own in zip(prior.between(prior.points(rows), prior.points(rows)), terms, strict=True):
        assert_allclose(found, 1 + sum(c.covariance(rows.take(c.B), rows.take(c.B), rows.axes(c.B)) for c in own))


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


def test_a_transformed_response_is_conditioned_in_its_own_units():
    rng = np.random.default_rng(0)
    x = rng.random((150, 1))
    posterior = AddGP(transform_y=True, structure=[(0,)]).sample(
        x, np.exp(3 * x[:, 0] + rng.normal(0, 0.3, 150)), **SHORT
    )
    model, point, seen = AddGPModel(posterior, draws=2), torch.tensor([[0.5]]), torch.tensor([[9.0]])
    after = model.condition_on_observations(point, seen, noise=torch.tensor([[1e-10]]))
    assert posterior.response.transform is not None and float(after.train_targets[-1]) == pytest.approx(9)
    # The mean of y lies above its median, by about the factor exp(0.3² / 2).
    assert float(after.posterior(point).mixture_mean) == pytest.approx(9 * np.exp(0.045), rel=0.03)
