"""What an experiment is: points on curves, each the mean of seeded replicates of one measurement."""

import hashlib
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

Measure = Callable[..., dict[str, float]]
"""Takes `seed`, `replicate` and a point's settings by keyword, and returns named numbers."""


@dataclass(frozen=True)
class Point:
    """One point of the curve `series` in `panel`. Points with equal settings share their measurements."""

    panel: str
    series: str
    x: float
    measure: Measure
    settings: Mapping[str, Any]
    replicates: int
    theory: Mapping[str, float] = field(default_factory=dict)
    """The height at x of each theoretical curve."""
    notes: Mapping[str, Any] = field(default_factory=dict)
    """Further columns for the table."""


@dataclass(frozen=True)
class Experiment:
    """One table and one figure: the measured column `y` against `x`."""

    name: str
    title: str
    x: str
    points: list[Point]
    exponents: Mapping[str, float] = field(default_factory=dict)
    """The slope that theory gives in each panel."""
    y: str = "risk"


def digest(*parts: Any) -> str:
    """A name for plain values that is the same in every process and run."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:24]


def stream(*parts: Any) -> np.random.Generator:
    """Random numbers that depend on these values alone, and not on the order or place in which tasks run."""
    return np.random.default_rng(int(digest(*parts), 16))
