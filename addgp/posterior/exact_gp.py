"""One draw as a GPyTorch model, in the user's units."""

import math
from collections.abc import Sequence
from typing import Any

import gpytorch
import numpy as np
import torch
from torch import Tensor

from addgp.inputs import Design
from addgp.kernels import NUMERIC, Axis, covariance
from addgp.posterior.record import Record
from addgp.state import BROAD, CONFOUNDERS, CURVES, FIRST_GROUP, MEAN, Component, Linear


class ComponentKernel(gpytorch.kernels.Kernel):
    """k(x, x') = L² exp(−Σ_{j∈B} A_j² (x_j − x'_j)²), on rows of the unit cube."""

    def __init__(self, component: Component, axes: Sequence[Axis] | None = None) -> None:
        super().__init__(active_dims=component.B)
        self.axes = tuple(axes or [NUMERIC] * len(component.B))
        self.log_A = torch.nn.Parameter(torch.tensor(component.A, dtype=torch.float64).log())
        self.log_L = torch.nn.Parameter(torch.tensor(math.log(component.L), dtype=torch.float64))

    def forward(self, x1: Tensor, x2: Tensor, diag: bool = False, **params: Any) -> Tensor:
        if diag:
            correlation = covariance(x1.unsqueeze(-2), x2.unsqueeze(-2), self.log_A.exp(), 1.0, self.axes)[..., 0, 0]
        else:
            correlation = covariance(x1, x2, self.log_A.exp(), 1.0, self.axes)
        return correlation * (2 * self.log_L).exp()


class TableKernel(gpytorch.kernels.Kernel):
    """The covariance of f under one draw, on the rows that `DrawGP.encode` gives."""

    def __init__(self, record: Record, index: int) -> None:
        super().__init__()
        self.space, self.unit_variance = record.problem.space, record.response.scale**2
        encoder, state = self.space.encoder, record.draws[index].state
        where = {label: i for i, label in enumerate(encoder.columns)}
        self.sources = [where[label] for label in encoder.labels]
        self.sets = [list(component.B) for component in state.components]
        self.linear = state.linear
        self.components = torch.nn.ModuleList(
            ComponentKernel(Component(tuple(range(len(c.B))), c.A, c.L), self.space.axes(c.B)) for c in state.components
        )

    def forward(self, x1: Tensor, x2: Tensor, diag: bool = False, **params: Any) -> Tensor:
        total: Any = 0
        for B, kernel in zip(self.sets, self.components, strict=True):
            total = total + kernel.forward(self._cube(x1, B), self._cube(x2, B), diag=diag)
        for term in self.linear:
            total = total + term.L**2 * self._linear_covariance(term, x1, x2, diag)
        return total * self.unit_variance

    def _positions(self, x: Tensor, B: list[int]) -> Tensor:
        encoder = self.space.encoder
        return (x[..., [self.sources[j] for j in B]] - torch.tensor(encoder.low[B])) / torch.tensor(encoder.span[B])

    def _cube(self, x: Tensor, B: list[int]) -> Tensor:
        positions, encoder = self._positions(x, B), self.space.encoder
        if encoder.warp is None:
            return positions
        # The warp is piecewise linear, so its value and a difference quotient give it with its gradient.
        at = positions.detach().numpy()
        value, moved = (
            np.stack(
                [
                    at[..., k] + h if encoder.level_counts[j] else encoder.warp.forward(j, at[..., k] + h)
                    for k, j in enumerate(B)
                ],
                -1,
            )
            for h in (0.0, 1e-7)
        )
        return torch.tensor(value) + (positions - positions.detach()) * torch.tensor((moved - value) / 1e-7)

    def _linear_covariance(self, term: Linear, x1: Tensor, x2: Tensor, diag: bool) -> Tensor:
        (numbers1, codes1), (numbers2, codes2) = self._linear_inputs(term.kind, x1), self._linear_inputs(term.kind, x2)
        if diag:
            total = (numbers1 * numbers2).sum(-1) + (codes1 == codes2).sum(-1)
        else:
            total = numbers1 @ numbers2.mT + (codes1.unsqueeze(-2) == codes2.unsqueeze(-3)).sum(-1)
        return total / len(self.sources) if term.kind in BROAD else total

    def _linear_inputs(self, kind: int, x: Tensor) -> tuple[Tensor, Tensor]:
        """Numbers whose products, and codes whose matches, add up to a linear term's covariance."""
        encoder, nothing = self.space.encoder, x[..., :0]
        first_group = len(encoder.columns) + len(encoder.always_names)
        if kind == MEAN:
            return torch.ones_like(x[..., :1]), nothing
        if kind == CONFOUNDERS:
            return x[..., len(encoder.columns) : first_group], nothing
        if kind >= FIRST_GROUP:
            return nothing, x[..., first_group + kind - FIRST_GROUP, None]
        every, numeric = list(range(len(self.sources))), torch.tensor(encoder.level_counts == 0)
        positions = self._positions(x, every)
        if kind == CURVES:
            return self.space.curves(self._cube(x, every)[..., numeric]).flatten(-2), positions[..., ~numeric]
        standard = (positions - torch.tensor(self.space.slope_centres)) / torch.tensor(self.space.slope_scales)
        return standard[..., numeric].nan_to_num(), positions[..., ~numeric]


class DrawGP(gpytorch.models.ExactGP):
    """The GP given one draw's (K, B, A, L, σ), conditioned on the training rows, in evaluation mode.

    Inputs are in the user's units, and outputs on the link scale. For a table of numbers the input is the table as a
    float64 tensor; `encode` gives it for any table. Labels and counts are replaced by Gaussian pseudo-responses.
    """

    def __init__(self, record: Record, index: int) -> None:
        response, problem = record.response, record.problem
        working = record.working(index, np.random.default_rng([record.run.seed, index]))
        centre = response.centre + response.scale * record.baseline
        variance = torch.tensor((response.scale * record.draws[index].state.sigma) ** 2, dtype=torch.float64)
        if working.precision is None:
            positive = gpytorch.constraints.Positive(transform=torch.exp, inv_transform=torch.log)
            likelihood = gpytorch.likelihoods.GaussianLikelihood(noise_constraint=positive).double()
            likelihood.noise = variance
        else:
            with gpytorch.settings.min_fixed_noise(double_value=math.ulp(0.0)):
                likelihood = gpytorch.likelihoods.FixedNoiseGaussianLikelihood(
                    variance / torch.tensor(working.precision)
                )
        kernel = TableKernel(record, index)
        targets = torch.tensor(centre + response.scale * working.target)
        super().__init__(_inputs(kernel, problem.design), targets, likelihood)
        self.covar_module = kernel
        self.mean_module = gpytorch.means.ConstantMean().double()
        self.mean_module.constant = torch.tensor(centre, dtype=torch.float64)
        self.eval()

    def encode(self, X: Any) -> Tensor:
        """A table as input: its columns (levels as codes, dates in days), then confounder terms and group codes."""
        return _inputs(self.covar_module, self.covar_module.space.encoder.transform(X))

    def forward(self, x: Tensor) -> gpytorch.distributions.MultivariateNormal:
        return gpytorch.distributions.MultivariateNormal(self.mean_module(x), self.covar_module(x))

    def __call__(self, *args: Any, **kwargs: Any) -> gpytorch.distributions.MultivariateNormal:
        # Above 800 rows GPyTorch would switch to an iterative solver with a loose tolerance.
        with gpytorch.settings.fast_computations(False, False, False), gpytorch.settings.debug(False):
            return super().__call__(*args, **kwargs)


def _inputs(kernel: TableKernel, design: Design) -> Tensor:
    encoder = kernel.space.encoder
    columns = np.zeros((len(design.unit), len(encoder.columns)))
    columns[:, kernel.sources] = encoder.unwarped(design.unit) * encoder.span + encoder.low
    return torch.tensor(np.hstack([columns, design.always, design.groups]))
