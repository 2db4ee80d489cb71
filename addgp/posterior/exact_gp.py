"""One draw as a GPyTorch model, in the user's units."""

import math
from collections.abc import Sequence
from typing import Any

import gpytorch
import numpy as np
import torch
from torch import Tensor

from addgp.data.rows import NUMERIC, Axis, Domain
from addgp.kernels import Component
from addgp.posterior.fit import Fit
from addgp.posterior.inputs import InputReader, as_inputs
from addgp.prior import State


class ComponentKernel(gpytorch.kernels.Kernel):
    """A component's kernel with its scales as parameters, on rows of the unit cube."""

    def __init__(self, component: Component, axes: Sequence[Axis] | None = None) -> None:
        super().__init__(active_dims=component.B)
        self.base_kernel, self.axes = component.kernel, tuple(axes or [NUMERIC] * len(component.B))
        self.log_A = torch.nn.Parameter(torch.tensor(component.A, dtype=torch.float64).log())
        self.log_L = torch.nn.Parameter(torch.tensor(math.log(component.L), dtype=torch.float64))

    def forward(self, x1: Tensor, x2: Tensor, diag: bool = False, **params: Any) -> Tensor:
        return self.base_kernel.forward(x1, x2, diag, A=self.log_A.exp(), axes=self.axes) * (2 * self.log_L).exp()


class TableKernel(gpytorch.kernels.Kernel):
    """The covariance of f under one state, on the rows that `DrawGP.encode` gives."""

    def __init__(self, domain: Domain, state: State, unit: float) -> None:
        super().__init__()
        self.domain, self.state, self.unit = domain, state, unit
        self._rows = InputReader(domain)
        self.components = torch.nn.ModuleList(
            ComponentKernel(c, domain.axes(c.B)) for c in state.components + state.joint
        )

    def forward(self, x1: Tensor, x2: Tensor, diag: bool = False, **params: Any) -> Tensor:
        left = self._rows(x1)
        sides = (left, x1.shape[:-1]), (left if x2 is x1 else self._rows(x2), x2.shape[:-1])
        total: Any = 0
        for component, kernel in zip(self.state.components + self.state.joint, self.components, strict=True):
            total = total + kernel.forward(*(rows.take(component.B).unflatten(0, shape) for rows, shape in sides), diag)
        for term in self.state.linear:
            u, v = (term.features(rows).T.unflatten(0, shape) for rows, shape in sides)
            total = total + ((u * v).sum(-1) if diag else u @ v.mT)
            if term.kind.new_levels(left) is not None:
                a, b = (term.kind.new_levels(rows).view(shape) for rows, shape in sides)  # type: ignore[union-attr]
                a, b = (a, b) if diag else (a[..., None], b[..., None, :])
                total = total + term.L**2 * ((a == b) & (a > 0)).double()
        return total * self.unit**2


class DrawGP(gpytorch.models.ExactGP):
    """The GP given one draw's (K, B, A, L, σ), conditioned on the training rows, in evaluation mode.

    Inputs are in the user's units, and outputs on the link scale. For a table of numbers the input is the table as a
    float64 tensor; `encode` gives it for any table. Binary outcomes and counts become Gaussian pseudo-responses.
    """

    def __init__(self, fit: Fit, index: int) -> None:
        check_one_function(fit)
        pseudo = fit.pseudo_data(index, np.random.default_rng([fit.run.seed, index]))
        centre = fit.centre + fit.unit * fit.baseline
        variance = torch.tensor((fit.unit * fit.sigmas[index]) ** 2, dtype=torch.float64)
        if pseudo.precision is None:
            positive = gpytorch.constraints.Positive(transform=torch.exp, inv_transform=torch.log)
            likelihood = gpytorch.likelihoods.GaussianLikelihood(noise_constraint=positive).double()
            likelihood.noise = variance
        else:
            with gpytorch.settings.min_fixed_noise(double_value=math.ulp(0.0)):
                likelihood = gpytorch.likelihoods.FixedNoiseGaussianLikelihood(
                    variance / torch.tensor(pseudo.precision)
                )
        kernel = TableKernel(fit.domain, fit.states[index], fit.unit)
        super().__init__(
            as_inputs(fit.encoder, fit.problem.design), torch.tensor(centre + fit.unit * pseudo.target), likelihood
        )
        self.covar_module = kernel
        self.mean_module = gpytorch.means.ConstantMean().double()
        self.mean_module.constant = torch.tensor(centre, dtype=torch.float64)
        self.eval()

    def encode(self, X: Any) -> Tensor:
        """A table as input: a number for each column, with levels and groups as codes and dates in days."""
        encoder = self.covar_module.domain.encoder
        return as_inputs(encoder, encoder.transform(X))

    def forward(self, x: Tensor) -> gpytorch.distributions.MultivariateNormal:
        return gpytorch.distributions.MultivariateNormal(self.mean_module(x), self.covar_module(x))

    def __call__(self, *args: Any, **kwargs: Any) -> gpytorch.distributions.MultivariateNormal:
        # Above 800 rows GPyTorch would switch to an iterative solver with a loose tolerance.
        with gpytorch.settings.fast_computations(False, False, False), gpytorch.settings.debug(False):
            return super().__call__(*args, **kwargs)


def check_one_function(fit: Fit) -> None:
    if fit.likelihood.symmetric:
        raise ValueError(
            "Several classes have a function each, so a draw is not one GP. Fit one class against the rest."
        )
