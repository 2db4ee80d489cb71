"""The posterior as a fully Bayesian BoTorch model."""

from copy import copy
from functools import wraps
from typing import Any, Self

import torch
from torch import Tensor

from addgp._util.arguments import check_count
from addgp.data.transform import normal_mean
from addgp.posterior.gaussians import Gaussians, Located
from addgp.posterior.inputs import as_inputs
from addgp.result import Posterior
from addgp.steering import needing_botorch

with needing_botorch("addgp.botorch"):
    from botorch.acquisition import PosteriorStandardDeviation
    from botorch.models.model import FantasizeMixin
    from botorch.sampling import MCSampler
    from botorch.utils.transforms import is_ensemble

    from addgp.steering.model import MixtureModel, as_mixture


class AddGPModel(MixtureModel, FantasizeMixin):  # type: ignore[misc]
    """A mixture of exact GPs, one for each of `draws` evenly spaced draws of (K, B, A, L, σ).

    By default there are 16, and fewer above 2,000 rows. Inputs and outputs are in the user's units, and outputs are on
    the link scale for classes and counts. For a table of numbers the input is its rows as a tensor; `encode` gives the
    input for any table.
    """

    def __init__(self, posterior: Posterior, draws: int | None = None) -> None:
        if not isinstance(posterior, Posterior):
            raise TypeError(f"Pass the result of AddGP.sample, or an estimator's posterior_; got {type(posterior)}.")
        if draws is not None:
            check_count("draws", draws, 1)
        super().__init__(Gaussians([member.whole for member in posterior.findings.members], draws))
        self._fit = self.gaussians.fit

    @property
    def train_inputs(self) -> tuple[Tensor]:
        """The n × d training rows, then any that the model was conditioned on, with their batch."""
        inputs, further = self.gaussians.inputs, self.gaussians.further
        return (
            inputs if further is None else torch.cat([inputs.expand(*further.x.shape[:-2], -1, -1), further.x], -2),
        )

    @property
    def train_targets(self) -> Tensor:
        """The responses at `train_inputs`. Those of fantasies have the model's batch shape."""
        response, further = self._fit.response, self.gaussians.further
        targets = torch.tensor(response.decode(self._fit.problem.data.y), dtype=torch.float64)
        if further is None:
            return targets
        added = self._to_user(further.y[0] if further.y.shape[:-1] == (1,) else further.y)[0]
        return torch.cat([targets.expand(*added.shape[:-1], -1), added], -1)

    def encode(self, X: Any) -> Tensor:
        """A table as input for `posterior`: a number for each column, with levels as codes and dates in days."""
        return as_inputs(self._fit.encoder, self._fit.encoder.transform(X))

    def condition_on_observations(self, X: Tensor, Y: Tensor, noise: Tensor | None = None, **kwargs: Any) -> Self:
        """A new model that has also seen `Y` at `X`. The draws keep their states and their equal weights.

        Args:
            X: q × d, or batch × q × d.
            Y: q × 1, or batch × draws × q × 1 as a sampler gives it.
            noise: The variances of `Y`, in its shape. By default they are each draw's own.
        """
        x, count = self._checked(X), self.gaussians.count
        if x.ndim == Y.ndim > 2 and (x == x[..., :1, :, :]).all():  # BoTorch repeats the rows for each draw
            x = x[..., 0, :, :]
        if Y.shape[-2:] != (x.shape[-2], 1) or (Y.ndim > 2 and (Y.shape[-3] not in (1, count) or x.ndim >= Y.ndim)):
            raise ValueError(
                f"X has shape {tuple(X.shape)} and Y {tuple(Y.shape)}. Pass q × d and q × 1, "
                f"or batch × q × d and batch × {count} × q × 1 for a Y that differs between the draws."
            )
        if not Y.isfinite().all():
            raise ValueError("Y has missing or infinite values. Leave those rows out.")
        y = self._to_model(torch.atleast_2d(Y[..., 0]).to(x))
        if noise is None:
            return self._given(x, y, self._own_noise(self.gaussians.locate(x)))
        return self._given(x, y, torch.atleast_2d(noise[..., 0]).to(x) / self._to_user(y)[1] ** 2)

    def fantasize(self, X: Tensor, sampler: MCSampler, observation_noise: Tensor | None = None, **kwargs: Any) -> Self:
        """A model of batch shape samples × batch × draws, in which each draw has seen its own samples at `X`.

        An acquisition on it gives a value for each draw. BoTorch's look-ahead acquisitions average those themselves.
        """
        x = self._checked(X)
        at = self.gaussians.locate(x)
        if observation_noise is None:
            noise = self._own_noise(at)
        else:
            noise = _stated_noise(observation_noise, x) / self._to_user(at.mean)[1] ** 2
        if x.shape[-2]:
            y = sampler(as_mixture(at.mean, self.gaussians.between(at, at) + torch.diag_embed(noise)))[..., 0]
        else:  # as for an output that a decoupled evaluation leaves out
            y = at.mean.expand(*sampler.sample_shape, *at.mean.shape)
        fantasy = self._given(x, y, noise)
        fantasy._is_ensemble = False
        return fantasy

    def _given(self, x: Tensor, y: Tensor, noise: Tensor) -> Self:
        other = copy(self)
        other.gaussians = self.gaussians.given(x, y, noise)
        return other

    def _moments(self, X: Tensor, observation_noise: bool | Tensor) -> tuple[Tensor, Tensor]:
        gaussians, x = self.gaussians, self._checked(X)
        at = gaussians.locate(x)
        covariance = gaussians.between(at, at)
        if self._fit.response.transform is None:
            mean, slopes = self._to_user(at.mean)
        else:  # the mean of y, and the slope of the line nearest to the inverse transform, which keeps the law Gaussian
            sd = (covariance.diagonal(0, -2, -1) + self._fit.typical_sigma**2).sqrt()
            mean, slopes = normal_mean(lambda f: torch.stack(self._to_user(f)), at.mean, sd)
        covariance = covariance * slopes[..., None] * slopes[..., None, :]
        if isinstance(observation_noise, Tensor):
            return mean, covariance + torch.diag_embed(_stated_noise(observation_noise, x))
        return mean, covariance + torch.diag_embed(self._own_noise(at) * slopes**2) if observation_noise else covariance

    def _to_user(self, f: Tensor) -> tuple[Tensor, Tensor]:
        """Values of f in the user's units, and their derivatives."""
        centre, unit, transform = self.gaussians.centre, self.gaussians.unit, self._fit.response.transform
        if transform is None:
            return centre + unit * f, f.new_full([1], unit)
        eta = f + self._fit.baseline
        return self._fit.centre + unit * transform.undo(eta), unit * transform.undo_slope(eta)

    def _to_model(self, y: Tensor) -> Tensor:
        """The inverse of `_to_user`. Newton's step from the exact answer moves nothing, and carries the gradient."""
        f = torch.from_numpy(self._fit.response.scaled(y.detach().numpy()) - self._fit.baseline)
        value, slope = self._to_user(f)
        return f + (y - value) / slope

    def _own_noise(self, at: Located) -> Tensor:
        if not self._fit.likelihood.has_sigma:
            raise ValueError(
                "This likelihood has no noise on the link scale. Leave observation_noise out of posterior, "
                "and give fantasize and condition_on_observations a tensor of variances."
            )
        return self.gaussians.noise(at)

    def _checked(self, X: Tensor) -> Tensor:
        inputs = self.gaussians.inputs
        if X.ndim < 2 or X.shape[-1] != inputs.shape[-1]:
            width = inputs.shape[-1]
            raise ValueError(f"X has shape {tuple(X.shape)}. Pass batch × q × {width}, or use model.encode(X).")
        return X.to(inputs)


def _stated_noise(variances: Tensor, x: Tensor) -> Tensor:
    """Batch × q × 1 variances, the same for every draw."""
    return variances.to(x).expand(*x.shape[:-1], 1).mT


def _serve_mixtures(forward: Any) -> Any:
    """BoTorch's `PosteriorStandardDeviation` has no room for the draws, and fails for every mixture, its own too."""

    @wraps(forward)
    def standard_deviation(self: PosteriorStandardDeviation, X: Tensor) -> Tensor:
        if not is_ensemble(self.model):
            return forward(self, X)
        if X.shape[-2] != 1:
            raise ValueError(f"PosteriorStandardDeviation takes batch × 1 × d points; got shape {tuple(X.shape)}.")
        means, sds = self._mean_and_sigma(X if X.ndim > 2 else X[None])
        assert sds is not None
        sd = (sds.square().mean(-2) + means.var(-2, correction=0)).sqrt()[..., 0]
        return sd if self.maximize else -sd

    return standard_deviation


PosteriorStandardDeviation.forward = _serve_mixtures(PosteriorStandardDeviation.forward)  # type: ignore[method-assign]
