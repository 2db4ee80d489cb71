"""The posterior as a fully Bayesian BoTorch model."""

from typing import Any

import numpy as np
import torch
from gpytorch.distributions import MultivariateNormal
from linear_operator import to_linear_operator
from torch import Tensor

from addgp._util.arguments import check_count
from addgp._util.memory import require_memory
from addgp.data.transform import normal_mean
from addgp.posterior.exact_gp import DrawGP
from addgp.result import Posterior

try:
    from botorch.acquisition.objective import PosteriorTransform
    from botorch.models.model import Model
    from botorch.posteriors import Posterior as TorchPosterior
    from botorch.posteriors.fully_bayesian import MCMC_DIM, GaussianMixturePosterior
except ModuleNotFoundError as error:
    raise ModuleNotFoundError('addgp.botorch needs BoTorch. In a clone of addgp: pip install ".[botorch]"') from error


class AddGPModel(Model):
    """A mixture of exact GPs, one for each of `draws` evenly spaced draws of (K, B, A, L, σ).

    Inputs and outputs are in the user's units, and outputs are on the link scale for classes and counts. For a table
    of numbers the input is its rows as a tensor; `encode` gives the input for any table.
    """

    _is_fully_bayesian = True
    _is_ensemble = True

    def __init__(self, posterior: Posterior, draws: int = 16) -> None:
        super().__init__()
        if not isinstance(posterior, Posterior):
            raise TypeError(f"Pass the result of AddGP.sample, or an estimator's posterior_; got {type(posterior)}.")
        check_count("draws", draws, 1)
        fit = posterior.findings.fit
        kept = len(fit.draws)
        chosen = np.unique(((np.arange(draws) + 0.5) * kept / draws).astype(int)).tolist()
        n = fit.problem.n
        require_memory(
            8 * n * n * (len(chosen) + 4), f"A model of {len(chosen)} draws on {n:,} rows", "Use fewer of either."
        )
        gps = [posterior.to_gpytorch(draw) for draw in chosen]
        # Not submodules: some acquisitions cast the model to the type of X, and these must stay in float64.
        self.members = [_Conditioned(gp) for gp in gps]
        self.has_noise = fit.likelihood.has_sigma
        self.noise = torch.tensor(fit.response.scale * fit.sigmas[chosen]).square() / fit.problem.typical_weight
        self.response, self._sigma = fit.response, fit.typical_sigma
        self._encode, self._width = gps[0].encode, gps[0].train_inputs[0].shape[-1]

    @property
    def num_outputs(self) -> int:
        return 1

    @property
    def batch_shape(self) -> torch.Size:
        return torch.Size([len(self.members)])

    def encode(self, X: Any) -> Tensor:
        """A table with categories, dates, confounders or groups, as input for `posterior`."""
        return self._encode(X)

    def posterior(
        self,
        X: Tensor,
        output_indices: list[int] | None = None,
        observation_noise: bool | Tensor = False,
        posterior_transform: PosteriorTransform | None = None,
    ) -> TorchPosterior:
        """The law of f at batch × q × d points. Its mean is batch × draws × q × 1, and is differentiable in X."""
        if X.ndim < 2 or X.shape[-1] != self._width:
            raise ValueError(f"X has shape {tuple(X.shape)}. Pass batch × q × {self._width}, or use model.encode(X).")
        if output_indices not in (None, [0]):
            raise ValueError(f"The model has one output, so output_indices must be [0]; got {output_indices}.")
        means, covariances = zip(*(member(X.to(self.noise)) for member in self.members), strict=True)
        mean, covariance = torch.stack(means, MCMC_DIM + 1), torch.stack(covariances, MCMC_DIM)
        # Draws without components do not depend on X, and an optimiser still needs a gradient.
        mean = mean + 0 * X[..., 0].nan_to_num().to(mean).unsqueeze(MCMC_DIM + 1)
        noise = self.noise[:, None].expand_as(mean)
        if self.response.transform is not None:
            mean, slopes = self._untransformed(mean, covariance.diagonal(dim1=-2, dim2=-1))
            covariance, noise = covariance * slopes[..., None] * slopes[..., None, :], noise * slopes**2
        if isinstance(observation_noise, Tensor):
            variances = observation_noise.to(self.noise).expand(*X.shape[:-1], 1)[..., 0]
            covariance = covariance + torch.diag_embed(variances).unsqueeze(MCMC_DIM)
        elif observation_noise:
            if not self.has_noise:
                raise ValueError("This likelihood has no noise on the link scale. Leave observation_noise out.")
            covariance = covariance + torch.diag_embed(noise)
        # As an operator the covariance is factored only when sampled, and may be singular at repeated points.
        mixture = GaussianMixturePosterior(
            MultivariateNormal(mean.to(X.device), to_linear_operator(covariance.to(X.device)))
        )
        return mixture if posterior_transform is None else posterior_transform(posterior=mixture, X=X)

    def _untransformed(self, mean: Tensor, variance: Tensor) -> tuple[Tensor, Tensor]:
        """The mean of y, and the slope of the line nearest to the inverse transform, which keeps the law Gaussian."""
        response = self.response
        assert response.transform is not None
        eta, sd = (mean - response.centre) / response.scale, (variance / response.scale**2 + self._sigma**2).sqrt()
        return normal_mean(response.decode, eta, sd), normal_mean(response.transform.undo_slope, eta, sd)


class _Conditioned:
    """One draw's GP with its training covariance factored once. GPyTorch would repeat the rows for every batch."""

    def __init__(self, gp: DrawGP) -> None:
        self.gp = gp.requires_grad_(False)
        rows = gp.train_inputs[0]
        covariance = gp.covar_module.forward(rows, rows)
        self.factor = torch.linalg.cholesky(covariance + torch.diag(gp.likelihood.noise.expand(len(rows))))
        self.centre = float(gp.mean_module.constant)
        self.white = torch.linalg.solve_triangular(self.factor, gp.train_targets[:, None] - self.centre, upper=False)

    def __call__(self, X: Tensor) -> tuple[Tensor, Tensor]:
        kernel = self.gp.covar_module.forward
        cross = kernel(self.gp.train_inputs[0], X.flatten(end_dim=-2))
        white = torch.linalg.solve_triangular(self.factor, cross, upper=False).T.unflatten(0, X.shape[:-1])
        return self.centre + (white @ self.white)[..., 0], kernel(X, X) - white @ white.mT
