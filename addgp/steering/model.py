"""The draws' GPs in the form that BoTorch's acquisitions take."""

import torch
from botorch.acquisition.objective import PosteriorTransform
from botorch.models.model import Model
from botorch.posteriors import Posterior
from botorch.posteriors.fully_bayesian import GaussianMixturePosterior
from gpytorch.distributions import MultivariateNormal
from linear_operator import to_linear_operator
from torch import Tensor

from addgp.posterior.gaussians import Gaussians


class MixtureModel(Model):
    """f on the model's own scale, where BoTorch's absolute tolerances suit any units of y."""

    _is_fully_bayesian = True
    _is_ensemble = True

    def __init__(self, gaussians: Gaussians) -> None:
        super().__init__()
        # Not a submodule: some acquisitions cast the model to the type of X, and this must stay in float64.
        self.gaussians = gaussians

    @property
    def num_outputs(self) -> int:
        """One. Put several models in a `ModelList` for more."""
        return 1

    @property
    def batch_shape(self) -> torch.Size:
        """The number of draws, after the batch of any fantasies."""
        further = self.gaussians.further
        return torch.Size([self.gaussians.count]) if further is None else further.white.shape[:-2]

    def posterior(
        self,
        X: Tensor,
        output_indices: list[int] | None = None,
        observation_noise: bool | Tensor = False,
        posterior_transform: PosteriorTransform | None = None,
    ) -> Posterior:
        """The law of f at batch × q × d points. Its mean is batch × draws × q × 1, and is differentiable in X."""
        if output_indices not in (None, [0]):
            raise ValueError(f"The model has one output, so output_indices must be [0]; got {output_indices}.")
        mean, covariance = self._moments(X, observation_noise)
        # Draws without components do not depend on X, and an optimiser still needs a gradient.
        mixture = as_mixture(mean.to(X.device) + 0 * X[..., None, :, 0].nan_to_num(), covariance.to(X.device))
        return mixture if posterior_transform is None else posterior_transform(posterior=mixture, X=X)

    def _moments(self, X: Tensor, observation_noise: bool | Tensor) -> tuple[Tensor, Tensor]:
        at = self.gaussians.locate(X)
        return at.mean, self.gaussians.between(at, at)


def as_mixture(mean: Tensor, covariance: Tensor) -> GaussianMixturePosterior:
    """As an operator the covariance is factored only when sampled, and may be singular at repeated points."""
    return GaussianMixturePosterior(MultivariateNormal(mean, to_linear_operator(covariance.expand(*mean.shape, -1))))
