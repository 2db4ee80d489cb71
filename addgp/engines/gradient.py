"""The gradient of the log marginal likelihood in the logarithms of the scales."""

import numpy as np
import torch
from torch import Tensor

from addgp._util.memory import empty
from addgp.engines.conditional import Conditional
from addgp.engines.engine import Engine
from addgp.kernels import Component


def gradient(engine: Engine) -> tuple[dict[Component, np.ndarray], float]:
    """For a dense engine: the derivatives in each component's log A's and log L, and the one in log σ."""
    conditional, rows = Conditional(engine), engine.rows
    residual = conditional.scaled_residual
    # The derivative in θ is −½ Σ (Cov⁻¹ − r rᵀ) ∘ ∂Cov/∂θ.
    slack = conditional.precision_matrix().addr_(residual, residual, alpha=-1)
    by_component, weighted = {}, empty(slack, *slack.shape)
    for c in engine.state.components:
        torch.mul(slack, engine.fit.dense[c], out=weighted)
        by_log_A = c.kernel.log_gradient(rows.take(c.B), c.A, rows.domain.axes(c.B), weighted)
        by_component[c] = -np.append(by_log_A / 2, float(weighted.sum()))
    by_log_sigma: Tensor = slack.diagonal() * engine.noise_variances(engine.state.sigma)
    return by_component, -float(by_log_sigma.sum())
