"""Every kernel against GPyTorch's own, and what is derived from it against the kernel."""

import math

import gpytorch
import numpy as np
import pytest
import torch
from gpytorch import kernels
from scipy import stats

from addgp import AddGP
from addgp.data.rows import Axis
from addgp.kernels import KERNELS, Component, FourierDraw, product_kernel

REFERENCES = {"se": kernels.RBFKernel, **{f"matern{k}2": lambda k=k: kernels.MaternKernel(k / 2) for k in (1, 3, 5)}}
OTHERS = {"rq": kernels.RQKernel, "periodic": kernels.PeriodicKernel, "compact": kernels.PiecewisePolynomialKernel}
AXES = (Axis(), Axis(0, 0.4), Axis(3))
ROWS = torch.tensor([[0.1, 0.2, 0], [0.15, 0.2, 0], [0.5, np.nan, 0], [0.1, 0.7, 2], [1.4, np.nan, -1]]).double()


@pytest.mark.parametrize("name", REFERENCES)
def test_a_component_is_the_product_of_gpytorch_kernels_on_its_columns(name):
    x, A, expected = torch.tensor(np.random.default_rng(0).random((30, 2))), (0.7, 4.0), 1.5**2
    for column, scale in zip(x.T, A, strict=True):
        reference = REFERENCES[name]().double()
        reference.lengthscale = torch.tensor(1 / (math.sqrt(2) * scale), dtype=torch.float64)
        expected = expected * reference(column).to_dense()
    scaled = kernels.ScaleKernel(REFERENCES[name]())
    scaled.base_kernel.lengthscale = 7.0
    for kernel in map(product_kernel, (name, REFERENCES[name](), scaled)):
        assert isinstance(kernel, gpytorch.kernels.Kernel)
        assert torch.allclose(Component((0, 1), A, 1.5, kernel).covariance(x, x, (Axis(),) * 2), expected, atol=1e-6)


@pytest.mark.parametrize("name", [*KERNELS, *OTHERS])
def test_fourier_draws_have_the_covariance_of_their_kernel(name):
    component = Component((0, 1, 2), (1.5, 0.8, 0.4), 0.7, product_kernel(name if name in KERNELS else OTHERS[name]()))
    draws = np.array([FourierDraw.of(component, AXES, seed)(ROWS).numpy() for seed in range(4000)])
    covariance = component.covariance(ROWS, ROWS, AXES).numpy()
    # Differences between rows show the kernel's behaviour at short distances, which products hide.
    squares = np.square(draws[:, :, None] - np.pad(draws, ((0, 0), (0, 1)))[:, None])
    expected = np.pad(0.49 - 2 * covariance, ((0, 0), (0, 1))) + 0.49
    assert (np.abs(squares.mean(0) - expected) <= 4.5 * stats.sem(squares) + 1e-9).all()


@pytest.mark.parametrize(("name", "law"), [("se", stats.norm), *((f"matern{k}2", stats.t(k)) for k in (3, 5))])
def test_the_computed_spectrum_is_the_known_one(name, law):
    kernel = product_kernel(REFERENCES[name]())
    for tail in (0.1, 1e-3, 1e-5):
        assert kernel.bandwidth(tail) == pytest.approx(math.sqrt(2) * law.isf(tail / 2), rel=0.02)
    assert product_kernel(REFERENCES["matern12"]()).bandwidth(1e-6) == math.inf


@pytest.mark.parametrize("name", REFERENCES)
def test_gradients_flow_through_rows_and_scales(name):
    x, A = ROWS[[0, 3]].clone(), torch.tensor([1.0, 2.0, 0.5], dtype=torch.float64, requires_grad=True)

    def covariance(numbers, A):
        return KERNELS[name].forward(torch.cat([numbers, x[:, 2:]], 1), ROWS[[1, 2, 4]] + 0, A=A, axes=AXES)

    assert torch.autograd.gradcheck(covariance, ((x[:, :2] + 0.01).requires_grad_(), A))


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (kernels.LinearKernel(), "stationary.*LinearKernel"),
        (kernels.PolynomialKernel(2), "stationary"),
        (kernels.RBFKernel() + kernels.LinearKernel(), "stationary"),
        (kernels.ScaleKernel(kernels.RBFKernel(ard_num_dims=3)), "ard_num_dims"),
        ("matern", "one of 'se', 'matern52'"),
        (kernels.RBFKernel, "one of"),
    ],
    ids=range(6),
)
def test_a_kernel_that_cannot_serve_is_refused(kernel, message):
    with pytest.raises(ValueError, match=message):
        AddGP(kernel=kernel)
