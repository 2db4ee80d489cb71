"""Bayesian additive Gaussian process regression."""

from typing import TYPE_CHECKING, Any

from addgp._util.lazy import imported

if TYPE_CHECKING:
    from addgp.estimators import AddGPClassifier, AddGPRegressor, AddGPSurvival
    from addgp.model import AddGP
    from addgp.posterior import ConvergenceWarning, ExtrapolationWarning
    from addgp.result import Posterior, load, pool

__version__ = "0.1.0"
__all__ = [
    "AddGP",
    "AddGPClassifier",
    "AddGPRegressor",
    "AddGPSurvival",
    "ConvergenceWarning",
    "ExtrapolationWarning",
    "Posterior",
    "load",
    "pool",
]

# Imported on first use, so that `addgp --help` does not wait for torch.
_HOMES = {
    "AddGP": "model",
    "AddGPClassifier": "estimators",
    "AddGPRegressor": "estimators",
    "AddGPSurvival": "estimators",
    "ConvergenceWarning": "posterior",
    "ExtrapolationWarning": "posterior",
    "Posterior": "result",
    "load": "result",
    "pool": "result",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'addgp' has no attribute {name!r}")
    return getattr(imported(f"addgp.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
