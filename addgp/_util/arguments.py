"""Checks of numeric arguments, with errors that name them."""

from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray


def check_count(name: str, value: object, least: int) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number, at least {least}; got {value!r}.")


def check_level(level: float) -> None:
    if not (isinstance(level, Real) and 0 < level < 1):
        raise ValueError(f"level must lie strictly between 0 and 1, as in 0.95; got {level!r}.")


def check_fraction(name: str, value: Any) -> None:
    if isinstance(value, bool) or not (isinstance(value, Real) and 0 <= float(value) <= 1):
        raise ValueError(f"{name} must be a number from 0 to 1, as in 0.25; got {value!r}.")


def positive(name: str, value: ArrayLike) -> NDArray:
    """`value` as floats, all positive and finite, or an error that names the argument."""
    numbers = np.asarray(value)
    if numbers.dtype.kind == "O" and all(isinstance(item, int) for item in numbers.flat):
        numbers = numbers.astype(float)  # p = exp(n^β) soon outgrows a 64-bit integer.
    if numbers.dtype.kind not in "iuf" or not np.all(np.isfinite(numbers) & (numbers > 0)):
        raise ValueError(f"{name} must be positive and finite, not {value!r}.")
    return numbers.astype(float)


def whole(name: str, value: ArrayLike) -> NDArray:
    """`value` as floats, all positive whole numbers, or an error that names the argument."""
    numbers = positive(name, value)
    if np.any(numbers % 1):
        raise ValueError(f"{name} must be a whole number, not {value!r}.")
    return numbers
