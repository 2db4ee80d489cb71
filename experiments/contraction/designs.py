"""The experiments. Each takes `full`; a default run's measurements are a subset of a full run's."""

import math
from dataclasses import replace

from addgp.rates import K0_range, contraction_rate, selection_terms
from experiments.contraction.measure import ADD_GP, ORACLE, SINGLE
from experiments.contraction.setting import Setting
from experiments.harness.design import Experiment

DOMINANCE = 5


def sample_sizes(full: bool, largest: int = 12_800) -> list[tuple[int, int]]:
    """Each n with its number of replicates. Small samples are noisier and cheaper, and get more."""
    sizes = [(200, 16), (400, 16), (800, 12), (1600, 8), (3200, 4), (6400, 4), (12_800, 4)]
    return [(n, count if full else count // 2) for n, count in sizes if n <= (largest if full else min(largest, 3200))]


def dominated_by_estimation(alpha: float, d: int) -> Setting:
    """One component, p = 10. σ makes the estimation term `DOMINANCE` times the selection term at n = 200."""
    n, p = 200, 10
    dimension = DOMINANCE * n * selection_terms(n, p, d).upper
    return Setting.of(n, p, alpha, d, sigma=float(f"{math.sqrt(n / dimension ** (1 + 2 * alpha / d)):.2g}"))


def against_n(name: str, title: str, panels: dict[str, Setting], sizes: list[tuple[int, int]]) -> Experiment:
    points = [
        point
        for panel, setting in panels.items()
        for n, replicates in sizes
        for point in setting.at(n).points(panel, n, replicates)
    ]
    return Experiment(name, title, "n", points, {panel: setting.exponent for panel, setting in panels.items()})


def _smoothness_panels(*pairs: tuple[float, int]) -> dict[str, Setting]:
    return {f"α = {alpha:g}, d = {d}": dominated_by_estimation(alpha, d) for alpha, d in pairs}


def adaptation(full: bool) -> Experiment:
    panels = _smoothness_panels((0.75, 1), (1, 1), (2, 1), (1, 2), (2, 2), (2, 3))
    return against_n("adaptation", "One prior, six kinds of function (p = 10)", panels, sample_sizes(full))


def predictors(full: bool) -> Experiment:
    panels = {
        "weak: λ = 0.25": (1, 0.25),
        "detectable: λ = 0.5": (1, 0.5),
        "d = 1, 1, 2, each λ = 0.7": ([1, 1, 2], 0.7),
    }
    points = [
        point
        for panel, (d, lam) in panels.items()
        for p in (10, 100, 1000, 10_000)
        for point in Setting.of(400, p, 1, d, lam).points(panel, p, 16 if full else 6)
    ]
    return Experiment("predictors", "The cost of selection (n = 400, α = 1, σ = 1)", "p", points)


def components(full: bool) -> Experiment:
    """With α = d = 1, Remark 3.4's series Σ λ_s^(2/3) converges for λ_s = 2/s²."""
    equal, decaying = (lambda s: 0.7), (lambda s: 2 / s**2)
    panels = {
        "balanced: λ = 0.7, n = 400": (400, equal, 8 if full else 3),
        "balanced: λ = 0.7, n = 3,200": (3200, equal, 4 if full else 2),
        "decaying: λ = 2/s², n = 400": (400, decaying, 8 if full else 3),
    }
    points = [
        point
        for panel, (n, magnitude, replicates) in panels.items()
        for k in (1, 2, 4, 8, 16)
        for point in Setting.of(n, 100, 1, 1, [magnitude(s + 1) for s in range(k)], sigma=0.5).points(
            panel, k, replicates
        )
    ]
    title = "Many components (p = 100, α = d = 1, σ = 0.5)"
    return Experiment("components", title, "k", points, {panel: 1.0 for panel in panels if "balanced" in panel})


def hardest(full: bool) -> Experiment:
    alone = dominated_by_estimation(1, 2)
    together = Setting.of(alone.n, alone.p, [1, 3, 3, 3], [2, 1, 1, 1], sigma=alone.sigma)
    panels = {"α = 1, d = 2 alone": alone, "with three of α = 3, d = 1": together}
    return against_n("hardest", "The hardest component sets the rate (p = 10)", panels, sample_sizes(full, 6400))


def additivity(full: bool) -> Experiment:
    single = dominated_by_estimation(2, 3)
    additive = Setting.of(single.n, single.p, 2, [1, 1, 1], 3**-0.5, sigma=single.sigma)
    panels = {"M3: three components of d = 1": additive, "M2: one component of d = 3": single}
    title = "The same three predictors, additive or not (α = 2, p = 10)"
    experiment = against_n("additivity", title, panels, sample_sizes(full, 6400))
    rivals = [additive.at(n).point(next(iter(panels)), n, SINGLE, count) for n, count in sample_sizes(full, 3200)]
    return replace(experiment, points=experiment.points + rivals)


def growing_p(full: bool) -> Experiment:
    """A fixed signal is soon found whatever p is. The selection term shows at one that fades with the threshold."""
    beta, points = 0.3, []
    fixed, fading = "fixed: λ = 1", "near the threshold: λ² = 4 log(p)/n"
    for n in (100, 200, 400, 800, 1600) if full else (100, 200, 400, 800):
        p = round(math.exp(n**beta))
        for panel, lam in ((fixed, 1.0), (fading, math.sqrt(4 * math.log(p) / n))):
            points += Setting.of(n, p, 2, 1, lam).points(panel, n, 8 if full else 4)
    title = f"log p = n^{beta} (α = 2, d = 1, σ = 1)"
    return Experiment("growing_p", title, "n", points, {fixed: beta - 1, fading: beta - 1})


def radius(full: bool) -> Experiment:
    """The fits of `adaptation` whose K0 meets Theorem 4.1's condition at every n."""
    panels, points = _smoothness_panels((0.75, 1), (1, 1), (1, 2), (2, 3)), []
    for panel, setting in panels.items():
        for n, replicates in sample_sizes(full):
            problem = (n, setting.p, setting.alpha, setting.d, setting.lam, setting.sigma)
            theory = {
                name: contraction_rate(*problem, D0=setting.prior["D0"], log_factors=logs)
                for name, logs in (("Theorem 4.1", True), ("Theorem 4.1 without log factors", False))
            }
            least, most = K0_range(*problem)
            notes = {"K0_most": most, "K0_meets_condition": least <= setting.prior["K0"] <= most}
            points += [
                replace(point, theory=theory, notes=notes) for point in setting.at(n).points(panel, n, replicates)
            ]
    exponents = {panel: setting.exponent / 2 for panel, setting in panels.items()}
    return Experiment("radius", "The posterior's own radius (p = 10)", "n", points, exponents, y="radius")


def causes(full: bool) -> Experiment:
    """Refits of `adaptation`'s data sets, to tell the sampler's and the truncation's share in a slope."""
    panels, points = _smoothness_panels((0.75, 1), (2, 1), (1, 2)), []
    for panel, setting in panels.items():
        for n, _ in sample_sizes(full, 3200)[::2]:
            variants = {"add-GP": (ADD_GP, 1, "auto"), "add-GP, chain 5 times as long": (ADD_GP, 5, "auto")}
            variants |= {"oracle GP": (ORACLE, 1, "auto")}
            # A sweep is a fixed amount of work, so a dense one holds fewer proposals and the chain needs more of them.
            variants |= {"oracle GP, dense engine": (ORACLE, 4, "dense")} if n <= 800 else {}
            for series, (method, effort, engine) in variants.items():
                point = setting.at(n).point(panel, n, method, 4 if full else 2, effort, engine)
                points.append(replace(point, series=series))
    exponents = {panel: setting.exponent for panel, setting in panels.items()}
    return Experiment("causes", "Longer chains and no truncation, on the same data", "n", points, exponents)


DESIGNS = {
    design.__name__: design
    for design in (adaptation, predictors, components, hardest, additivity, growing_p, radius, causes)
}
