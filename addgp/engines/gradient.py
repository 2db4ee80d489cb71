"""The gradient of the log marginal likelihood in the logarithms of the scales."""

import math

import numpy as np
import torch
from torch import Tensor

from addgp.engines.conditional import Conditional
from addgp.engines.engine import Engine
from addgp.kernels import log2_correlation
from addgp.memory import empty
from addgp.state import Component


def gradient(engine: Engine) -> tuple[dict[Component, np.ndarray], float]:
    """For a dense engine: the derivatives in each component's log A's and log L, and the one in log σ."""
    conditional, rows = Conditional(engine), engine.rows
    residual = conditional.scaled_residual
    # The derivative in θ is −½ Σ (Cov⁻¹ − r rᵀ) ∘ ∂Cov/∂θ.
    slack = conditional.precision_matrix().addr_(residual, residual, alpha=-1)
    by_component, weighted = {}, empty(slack, *slack.shape)
    for component in engine.state.components:
        torch.mul(slack, engine.fit.dense[component], out=weighted)
        log_A = torch.tensor(component.A, dtype=torch.float64, device=rows.device).log_().requires_grad_()
        x = rows.take(component.B)
        with torch.enable_grad():
            exponent = log2_correlation(x, x, log_A.exp(), rows.space.axes(component.B))
            # A scalar output spares the half second that torch takes to import SymPy for checking shapes.
            (by_log_A,) = torch.autograd.grad(exponent.ravel() @ weighted.ravel(), log_A)
        by_component[component] = -np.append(math.log(2) / 2 * by_log_A.cpu().numpy(), float(weighted.sum()))
    by_log_sigma: Tensor = slack.diagonal() * engine.noise_variances(engine.state.sigma)
    return by_component, -float(by_log_sigma.sum())
