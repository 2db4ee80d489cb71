"""Censored cells, such as "<0.05" and "ND", and the numbers that stand in for them."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from scipy import special

from addgp.data.tables import Label, plain, suggestion

_LIMIT = r"(?:l?l\.?o\.?[dq]\.?|m?dl|lor|rl|(?:the )?(?:detection limit|limit of (?:detection|quanti\w+)))"
_UNDETECTED = (
    rf"(?:(?:<=?|≤|below|less than) ?{_LIMIT}|<? ?n[./]? ?d\.?|b(?:dl|lq|ql|lo[dq])|(?:not |non-? ?|un)detect\w*)"
)
_AMOUNT = r"[-+\u2212]?[.,]?\d[\d.,' ]*?(?:e[-+]?\d+)?"
_CENSORED = re.compile(
    rf"(?:{_UNDETECTED}(?: ?\((?:<=?|≤)? ?(?P<stated>{_AMOUNT})\))?"
    rf"|(?P<above>>=? ?u(?:loq|ql|l))|(?P<sign>[<>]=?|[≤≥]) ?(?P<amount>{_AMOUNT}))",
    re.IGNORECASE,
)
_EM_STEPS = 200


def split_censored(cell: Any) -> tuple[int, str] | None:
    """-1 for a cell below a limit or 1 above one, and the limit as it is written, if it is. None for other cells."""
    found = _CENSORED.fullmatch(" ".join(cell.split())) if isinstance(cell, str) else None
    if found is None:
        return None
    above = found["above"] or (found["sign"] or "<")[0] in ">≥"
    return 1 if above else -1, (found["amount"] or found["stated"] or "").replace("\u2212", "-")


def with_signs(values: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """Numbers as cells again, with the sign of each censored one."""
    cells = values.astype(object)
    for row in np.flatnonzero(sides):
        sign, unstated = ("<", "LOD") if sides[row] < 0 else (">", "ULOQ")
        cells[row] = f"{sign}{unstated if np.isnan(values[row]) else cells[row]}"
    return cells


def stated_limits(limits: Any, columns: list[Label]) -> dict[Label, float]:
    """The `limits` setting, checked."""
    if limits is None:
        return {}
    if not isinstance(limits, Mapping):
        raise ValueError(
            f'limits must be a dict from column to detection limit, as in {{"lead": 0.05}}; got {limits!r}.'
        )
    for label, limit in limits.items():
        if plain(label) not in columns:
            raise ValueError(f"limits names {label!r}, which is not a column of X. {suggestion(label, columns)}")
        if isinstance(limit, bool) or not (isinstance(limit, Real) and math.isfinite(limit)):
            raise ValueError(f"limits gives {limit!r} for column {label!r}. A detection limit is a finite number.")
    return {plain(label): float(limit) for label, limit in limits.items()}


@dataclass(frozen=True)
class Censoring:
    """A column's lognormal law, or its normal one if it is not positive. A censored cell takes its mean under that law.

    Unlike half the limit, that mean leaves a straight line's slope unbiased.
    """

    lowest: float = math.nan  # the limit of a cell that states none
    highest: float = math.nan
    count: int = 0  # of the censored training cells
    logarithmic: bool = True
    mean: float = math.nan  # NaN if too few values were measured to fit the law
    sd: float = math.nan

    @classmethod
    def fit(cls, values: np.ndarray, sides: np.ndarray, limit: float | None) -> Censoring:
        """`values` has the limits of the censored cells, which `sides` marks, and NaN where they state none."""
        measured = values[(sides == 0) & np.isfinite(values)]
        known = measured if len(measured) else values[np.isfinite(values)]
        lowest, highest = (float(known.min()), float(known.max())) if len(known) else (math.nan, math.nan)
        bare = cls(lowest if limit is None else limit, highest, int(np.count_nonzero(sides)))
        if len(np.unique(measured)) < 2:
            return bare
        limits, sides = bare.limits(values, sides)[sides != 0], sides[sides != 0]
        logarithmic = bool(measured.min() > 0 and (limits > 0).all() and bare.lowest > 0)
        scaled = np.log if logarithmic else np.asarray
        law = _censored_normal(scaled(measured), scaled(limits), sides)
        return cls(bare.lowest, highest, bare.count, logarithmic, *law)

    def filled(self, values: np.ndarray, sides: np.ndarray) -> np.ndarray:
        values, censored = self.limits(values, sides), sides != 0
        limits, sides = values[censored], sides[censored]
        means = np.where((sides < 0) & (limits > 0), limits / math.sqrt(2), limits)  # the custom, where there is no law
        if self.sd > 0 and self.logarithmic:
            z = (self.mean - np.log(limits.clip(1e-300))) / self.sd
            tails = special.log_ndtr(sides * (z + self.sd)) - special.log_ndtr(sides * z)
            means = np.where(limits > 0, np.exp(self.mean + self.sd**2 / 2 + tails), means)
        elif self.sd > 0:
            means = _tail_moments(self.mean, self.sd, limits, sides)[0]
            # Measured zeros rule out the lognormal law, and show that an amount is still never negative.
            means = np.where((limits > 0) & (self.lowest >= 0) & (sides < 0), np.maximum(means, limits / 2), means)
        values[censored] = means
        return values

    def limits(self, values: np.ndarray, sides: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(values) & (sides != 0), np.where(sides < 0, self.lowest, self.highest), values)


def _censored_normal(measured: np.ndarray, limits: np.ndarray, sides: np.ndarray) -> tuple[float, float]:
    """The most likely mean and sd, by EM."""
    (limits, sides), counts = np.unique([limits, sides], axis=1, return_counts=True)
    centre, spread, n = measured.mean(), measured.var(), len(measured) + counts.sum()
    mean, sd = centre, math.sqrt(spread)
    for _ in range(_EM_STEPS):
        means, variances = _tail_moments(mean, sd, limits, sides)
        mean = (len(measured) * centre + counts @ means) / n
        sd = math.sqrt(
            (len(measured) * (spread + (centre - mean) ** 2) + counts @ (variances + (means - mean) ** 2)) / n
        )
    return float(mean), sd


def _tail_moments(mean: float, sd: float, limits: np.ndarray, sides: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and variance of a normal variable beyond each limit."""
    z = sides * (limits - mean) / sd
    hazard = math.sqrt(2 / math.pi) / special.erfcx(z / math.sqrt(2))
    return mean + sides * sd * hazard, sd**2 * (1 + z * hazard - hazard**2).clip(0)
