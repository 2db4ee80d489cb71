"""The experiments. Each takes `full`; a default run's measurements are a subset of a full run's."""

import math
from dataclasses import replace
from typing import Any

from addgp.compound import Prior, WhiteNoise, oracle_bound
from addgp.rates import compound_rate, sobolev_bound, tensor_product_bound
from experiments.compound.measure import make_signal, measure
from experiments.contraction.designs import sample_sizes
from experiments.contraction.measure import ADD_GP, AGGREGATE
from experiments.contraction.setting import Setting
from experiments.harness.design import Experiment, Point


def _disjoint(s: int, m: int) -> list[list[int]]:
    return [list(range(start, start + s)) for start in range(0, s * m, s)]


def _sobolev_theory(eps: float, d: int, s: int, m: int, beta: float) -> dict[str, float]:
    problem = (eps, d, s, m, beta, 1.0)
    return {"rate (10)": compound_rate(*problem), "Theorem 1's bound": sobolev_bound(*problem)}


def _sobolev_point(panel: str, x: float, full: bool, eps: float, d: int, s: int, m: int, beta: float) -> Point:
    settings = {"eps": eps, "d": d, "atoms": _disjoint(s, m), "beta": beta}
    return Point(panel, AGGREGATE, x, measure, settings, 12 if full else 4, _sobolev_theory(eps, d, s, m, beta))


def noise(full: bool) -> Experiment:
    panels = {f"β = {beta}, s = {s}": (s, beta) for beta, s in ((1, 1), (2, 1), (1, 2), (2, 2), (3, 2), (2, 3))}
    points = [
        _sobolev_point(panel, 2.0**-power, full, 2.0**-power, 20, s, 2, beta)
        for panel, (s, beta) in panels.items()
        for power in range(10, 15)
    ]
    exponents = {panel: 4 * beta / (2 * beta + s) for panel, (s, beta) in panels.items()}
    return Experiment("noise", "Risk against the noise level (d = 20, m = 2, L = 1)", "eps", points, exponents)


def variables(full: bool) -> Experiment:
    """The selection term is the risk at a signal whose expected gain in log weight just pays for its prior."""
    eps, m, beta, points = 0.01, 3, 8, []
    for s, counts in ((1, (10, 100, 1000, 10_000)), (2, (10, 30, 100, 300))):
        atoms = _disjoint(s, m)
        for d in counts:
            cost = -Prior(d, round(eps**-2)).log_probability({tuple(atom): 1 for atom in atoms})
            threshold = eps * math.sqrt(1 + 4 * cost / (m * (3**s - 1)))
            for series, amplitude in (("at the threshold", threshold), ("three times as strong", 3 * threshold)):
                settings = {"eps": eps, "d": d, "atoms": atoms, "amplitude": amplitude}
                theory = {"rate (10)": compound_rate(eps, d, s, m, beta, 1.0)}
                points.append(Point(f"s = {s}", series, d, measure, settings, 24 if full else 8, theory))
    return Experiment(
        "variables", f"Risk against the number of variables (ε = {eps}, m = {m}, β = {beta})", "d", points
    )


def atoms(full: bool) -> Experiment:
    points = [_sobolev_point(f"s = {s}", m, full, 0.001, 100, s, m, 2) for s in (1, 2) for m in (1, 2, 4, 8, 16)]
    title = "Risk against the number of atoms (ε = 0.001, d = 100, β = 2)"
    return Experiment("atoms", title, "m", points, {point.panel: 1.0 for point in points})


def atom_size(full: bool) -> Experiment:
    points = [_sobolev_point(f"β = {beta}", s, full, 0.001, 20, s, 1, beta) for beta in (1.5, 2) for s in (1, 2, 3, 4)]
    return Experiment("atom_size", "Risk against the size of an atom (ε = 0.001, d = 20, m = 1)", "s", points)


def tensor_product(full: bool) -> Experiment:
    d, s, m, points = 100, 2, 3, []
    for panel, basis in (("multilinear", "legendre"), ("Volterra", "volterra")):
        for eps in (0.03, 0.01, 0.003, 0.001, 0.0003):
            settings = {"eps": eps, "d": d, "atoms": _disjoint(s, m), "basis": basis, "amplitude": 0.3}
            theory = {"Theorem 2's bound": tensor_product_bound(eps, d, s, m, 1)}
            points.append(Point(panel, AGGREGATE, eps, measure, settings, 16 if full else 6, theory))
    title = f"Tensor-product classes (d = {d}, s = {s}, m = {m}, k = 1)"
    return Experiment("tensor_product", title, "eps", points, {point.panel: 2.0 for point in points})


def inequality(full: bool) -> Experiment:
    """Problems small enough to enumerate, so that the minimum in (16) is exact."""
    cases: dict[str, tuple[dict[str, Any], dict[str, int] | None, tuple[float, ...]]] = {
        "the paper's prior, d = 2": ({"d": 2, "atoms": [[0]], "beta": 1, "L": 20}, None, (0.7, 0.5, 0.35, 0.25)),
        "overlapping atoms {0, 1} and {1, 2}": (
            {"d": 3, "atoms": [[0, 1], [1, 2]], "beta": 1},
            {"max_cutoff": 3, "max_size": 2},
            (0.2, 0.1, 0.05, 0.025, 0.0125),
        ),
    }
    points = []
    for panel, (shape, family, levels) in cases.items():
        signal = make_signal(**shape)
        for eps in levels:
            prior = WhiteNoise(signal, eps).prior() if family is None else Prior(signal.d, **family)
            theory = {"right side of (16)": oracle_bound(signal, eps, prior)}
            for series, exact in (("exact sum", True), ("Metropolis chain", False)):
                settings = {"eps": eps, **shape, "exact": exact, "family": family}
                points.append(Point(panel, series, eps, measure, settings, 100 if full else 25, theory))
    return Experiment("inequality", "The oracle inequality, by Monte Carlo", "eps", points)


def rival_risk(full: bool) -> Experiment:
    panels = {
        "α = 1; d = 1, 1, 1": Setting.of(200, 100, 1, [1, 1, 1]),
        "α = 2; d = 1, 2": Setting.of(200, 100, 2, [1, 2]),
    }
    points = [
        setting.at(n).point(panel, n, method, replicates // 2)
        for panel, setting in panels.items()
        for n, replicates in sample_sizes(full, 3200)
        for method in (ADD_GP, AGGREGATE)
    ]
    exponents = {panel: setting.exponent for panel, setting in panels.items()}
    return Experiment("rival_risk", "The aggregate and the add-GP on the same data (p = 100)", "n", points, exponents)


def rival_time(full: bool) -> Experiment:
    experiment = rival_risk(full)
    points = [replace(point, theory={}) for point in experiment.points]
    return replace(experiment, name="rival_time", points=points, exponents={}, y="cpu_seconds")


DESIGNS = {
    design.__name__: design
    for design in (noise, variables, atoms, atom_size, tensor_product, inequality, rival_risk, rival_time)
}
