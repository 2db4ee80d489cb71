"""The model's settings."""

import copy
import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from numbers import Real
from typing import Any

import gpytorch
import numpy as np

from addgp._util.arguments import check_count
from addgp.data.tables import plain
from addgp.kernels import product_kernels
from addgp.likelihoods import Bernoulli, Likelihood, likelihood_of
from addgp.terms import LinearTerm
from addgp.terms.components import ComponentSettings

ADAPTIVE: dict[str, Any] = {
    "D0": 8,
    "scale_per_predictor": True,
    "size_ratio": 0.6,
    "log_a": (0.2, 1.0),
    "log_l": (-0.7, 1.2),
    "sigma_power": "auto",
    "varying_noise": True,
    "floor_at_zero": True,
    "warp": "auto",
    "linear": True,
    "slope_df": 3.0,
    "many_way": "auto",
    "kernel": ("se", "matern32", "matern12", "step"),
}
# Giving one of these keywords turns off the parts of the preset that would override or reinterpret it.
REPLACED = {
    "a1": ["log_a"],
    "a2": ["log_a"],
    "l_scale": ["log_l"],
    "sigma_range": ["sigma_power"],
    "D0": ["many_way"],
    "structure": ["many_way"],
}
CODE = (gpytorch.kernels.Kernel, Likelihood, LinearTerm)  # what a setting may hold besides plain values


@dataclass(frozen=True, kw_only=True)
class Settings(ComponentSettings):
    """Every keyword of `AddGP`, which documents them."""

    kernel: Any = "se"
    mu_scale: float = 1.0
    sigma_range: tuple[float, float] | None = None
    sigma_power: float | str = 0.0
    linear: bool = False
    slope_df: float | None = None
    curves: bool = False
    many_way: bool | str = False
    terms: Any = None
    bounds: Any = None
    standardize: bool = True
    likelihood: Any = None
    event: Any = None
    varying_noise: bool = False
    floor_at_zero: bool = False
    always: Any = None
    smooth_confounders: bool = True
    linear_only: Any = None
    limits: Any = None
    groups: Any = None
    main_only: Any = None
    warp: bool | str = False
    merge_copies: bool = True
    find_wild_cells: bool = True
    as_is: Any = None
    transform_y: bool = False
    structure: Any = None

    def __post_init__(self) -> None:
        for name in ("D0", "K0"):
            check_count(name, getattr(self, name), 1)
        for name in ("k_ratio", "a1", "a2", "l_scale", "mu_scale", "size_ratio", "slope_df"):
            value = getattr(self, name)
            if not (_is_finite(value) and value > 0) and not (value is None and name in ("size_ratio", "slope_df")):
                raise ValueError(f"{name} must be a positive, finite number; got {value!r}.")
        limits = self.sigma_range
        if limits is not None and not (_is_pair(limits) and 0 < limits[0] <= limits[1]):
            raise ValueError(f"sigma_range must be (low, high) with 0 < low <= high; got {self.sigma_range!r}.")
        if self.sigma_power != "auto" and not (_is_finite(self.sigma_power) and 0 <= float(self.sigma_power) <= 5):
            raise ValueError(f'sigma_power must be a number from 0 to 5, or "auto"; got {self.sigma_power!r}.')
        for name in ("log_a", "log_l"):
            value = getattr(self, name)
            if value is not None and not (_is_pair(value) and value[1] > 0):
                raise ValueError(f"{name} must be None or (mean, sd) with sd > 0; got {value!r}.")
        for name in (field.name for field in fields(self) if field.type is bool):
            if not isinstance(getattr(self, name), bool | np.bool_):
                raise ValueError(f"{name} must be True or False; got {getattr(self, name)!r}.")
        for name in ("many_way", "warp"):
            if not isinstance(value := getattr(self, name), bool | np.bool_) and value != "auto":
                raise ValueError(f'{name} must be True, False or "auto"; got {value!r}.')
        terms = self.terms or ()
        if not isinstance(terms, list | tuple) or not all(isinstance(term, LinearTerm) for term in terms):
            raise ValueError(f"terms must be a list of addgp.terms.LinearTerm objects; got {self.terms!r}.")
        if not isinstance(likelihood_of(self.likelihood), Bernoulli) and self.event is not None:
            raise ValueError(f"event={self.event!r} names one of two labels, and needs likelihood='bernoulli'.")
        product_kernels(self.kernel)

    def values(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(Settings)}

    def snapshot(self) -> Settings:
        """A copy in plain Python values, which can be saved and which later changes to the arguments cannot reach."""
        return Settings(**{name: _plain(value) for name, value in self.values().items()})


def defaults() -> list[dict[str, Any]]:
    """The settings of `AddGP()` and of `AddGP.adaptive()`."""
    return [Settings().values(), Settings(**ADAPTIVE).values()]


def _is_finite(value: object) -> bool:
    return isinstance(value, Real) and math.isfinite(value)


def _is_pair(value: object) -> bool:
    return isinstance(value, tuple | list | np.ndarray) and len(value) == 2 and all(map(_is_finite, value))


def _plain(value: Any) -> Any:
    if isinstance(value, CODE):
        return copy.deepcopy(value)
    if isinstance(value, Mapping):
        return {plain(key): _plain(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return tuple(map(_plain, value))
    if hasattr(value, "__array__") and np.ndim(value):
        return _plain(np.asarray(value).tolist())
    if np.iterable(value) and not isinstance(value, str):
        return list(map(_plain, value))
    return value if isinstance(value, float) else plain(value)
