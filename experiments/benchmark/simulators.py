"""Five test functions of sensitivity analysis, each with the ranges of its uniform inputs."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Simulator(NamedTuple):
    formula: Callable[..., np.ndarray]
    bounds: list[tuple[float, float]]

    def at(self, unit: np.ndarray) -> np.ndarray:
        """At rows of the unit cube."""
        low, high = np.transpose(self.bounds)
        return self.formula(*(low + (high - low) * unit).T)


def borehole(*inputs: np.ndarray) -> np.ndarray:
    rw, r, tu, hu, tl, hl, length, kw = inputs
    log = np.log(r / rw)
    return 2 * np.pi * tu * (hu - hl) / (log * (1 + 2 * length * tu / (log * rw**2 * kw) + tu / tl))


def wing_weight(*inputs: np.ndarray) -> np.ndarray:
    area, fuel, aspect, sweep, pressure, taper, thickness, load, gross, paint = inputs
    cosine = np.cos(np.radians(sweep))
    shape = (aspect / cosine**2) ** 0.6 * taper**0.04 * (100 * thickness / cosine) ** -0.3
    return 0.036 * area**0.758 * fuel**0.0035 * pressure**0.006 * shape * (load * gross) ** 0.49 + area * paint


def piston(*inputs: np.ndarray) -> np.ndarray:
    mass, area, volume, spring, pressure, ambient, filling = inputs
    force, gas = pressure * area + 19.62 * mass - spring * volume / area, pressure * volume * ambient / filling
    final = area / (2 * spring) * (np.sqrt(force**2 + 4 * spring * gas) - force)
    return 2 * np.pi * np.sqrt(mass / (spring + area**2 * gas / final**2))


def ishigami(a: np.ndarray, b: np.ndarray, c: np.ndarray) -> np.ndarray:
    return np.sin(a) * (1 + 0.1 * c**4) + 7 * np.sin(b) ** 2


def g_function(*inputs: np.ndarray) -> np.ndarray:
    a = np.array([0, 1, 4.5, 9, 99, 99, 99, 99])[:, None]
    return ((np.abs(4 * np.array(inputs) - 2) + a) / (1 + a)).prod(0)


SIMULATORS = {
    "borehole": Simulator(
        borehole,
        [
            (0.05, 0.15),
            (100, 50000),
            (63070, 115600),
            (990, 1110),
            (63.1, 116),
            (700, 820),
            (1120, 1680),
            (9855, 12045),
        ],
    ),
    "wing": Simulator(
        wing_weight,
        [(150, 200), (220, 300), (6, 10), (-10, 10), (16, 45), (0.5, 1), (0.08, 0.18), (2.5, 6), (1700, 2500)]
        + [(0.025, 0.08)],
    ),
    "piston": Simulator(
        piston, [(30, 60), (0.005, 0.02), (0.002, 0.01), (1000, 5000), (90000, 110000), (290, 296), (340, 360)]
    ),
    "ishigami": Simulator(ishigami, [(-np.pi, np.pi)] * 3),
    "g": Simulator(g_function, [(0, 1)] * 8),
}
