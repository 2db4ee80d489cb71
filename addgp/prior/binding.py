"""Settings applied to a table."""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from addgp.data import Design, Encoder
from addgp.data.encoder import TABLE_SETTINGS
from addgp.data.rows import ColumnSet, Domain
from addgp.kernels import product_kernels
from addgp.likelihoods import Likelihood, Observations, likelihood_of
from addgp.prior.many_way import MOST_JOINT_ROWS, many_way_terms
from addgp.prior.prior import Prior
from addgp.prior.settings import Settings
from addgp.terms import Fixed, HalfNormal, LinearTerm
from addgp.terms.components import ComponentPrior
from addgp.terms.confounders import confounder_terms
from addgp.terms.curves import Curves
from addgp.terms.groups import RandomIntercepts
from addgp.terms.intercept import Intercept
from addgp.terms.slopes import Slopes

MOST_SLOPE_FEATURES = 1000  # where there are too many rows for dense terms
# With fewer predictors or more rows each predictor can afford its own component, and the curves' shared amplitude
# would lend effects to idle ones.
FEWEST_CURVES, MOST_CURVES, MOST_CURVE_ROWS = 10, 2000, 800
SIGMA_RANGE = (1e-4, 1e9)
SLOPES_LEFT_OUT = "The linear term was left out, because the table has both too many rows and too many columns."
MANY_WAY_LEFT_OUT = "The many-way terms were left out, because the table has too many rows for them."


def encode(settings: Settings, X: Any) -> tuple[Domain, Design]:
    encoder, design = Encoder.fit(X, **{name: getattr(settings, name) for name in TABLE_SETTINGS})
    if settings.warp and settings.many_way is not True and _mostly_near_copies(design.unit):
        encoder, design = replace(encoder, warp=None), replace(design, unit=encoder.unwarped(design.unit))
    return Domain.fit(encoder, design), design


def priors_for(
    settings: Settings,
    domain: Domain,
    design: Design,
    data: Observations | None = None,
    dense: bool = True,
    likelihood: Likelihood | None = None,
) -> tuple[Prior, ...]:
    """A prior for each of the likelihood's functions. `dense` says whether terms may be n × n matrices."""
    encoder, n, likelihood = domain.encoder, len(design.unit), likelihood or likelihood_of(settings.likelihood)
    slopes = (
        Slopes.fit(domain, design, settings.slope_df, settings.many_way is not True, likelihood.separable)
        if settings.linear
        else None
    )
    affordable = slopes is None or dense or slopes.size(domain) <= MOST_SLOPE_FEATURES
    first = Prior(
        ComponentPrior(settings, product_kernels(settings.kernel), encoder.main_only, _fixed_sets(settings, encoder)),
        _linear_terms(settings, likelihood, domain, n, slopes if affordable else None),
        _sigma_range(settings, data),
        _sigma_power(settings, n),
        (SLOPES_LEFT_OUT,) * (not affordable) + (MANY_WAY_LEFT_OUT,) * bool(settings.many_way and n > MOST_JOINT_ROWS),
        many_way_terms(domain, design, dense, likelihood.separable)
        if settings.many_way is True and n <= MOST_JOINT_ROWS
        else (),
    )
    further = replace(first, sigma_range=(1.0, 1.0))
    flexible, count = likelihood.flexible_functions, len(likelihood.functions)
    return first, *[further] * (flexible - 1), *[replace(further, joint=())] * (count - flexible)


def _linear_terms(
    settings: Settings, likelihood: Likelihood, domain: Domain, n: int, slopes: Slopes | None
) -> tuple[LinearTerm, ...]:
    encoder = domain.encoder
    terms: list[LinearTerm] = [Intercept(Fixed(settings.mu_scale))]
    terms += confounder_terms(domain, max(1.0, settings.mu_scale, settings.l_scale))
    if slopes is not None:
        terms.append(slopes)
    if settings.curves and FEWEST_CURVES <= domain.p <= MOST_CURVES and n <= MOST_CURVE_ROWS:
        terms.append(Curves.fit(domain))
    for index, label in enumerate(encoder.group_labels):
        terms.append(RandomIntercepts(HalfNormal(settings.l_scale), index, f"sd[{label}]"))
    terms += settings.terms or []
    taken = Counter(["chain", "draw", "K", "sigma", "smooth", "rough", *likelihood.parameters])
    if repeated := [
        name for name, count in (taken + Counter(term.heading or term.name for term in terms)).items() if count > 1
    ]:
        raise ValueError(f"The model would have two terms or parameters named {repeated[0]!r}. Rename one.")
    return tuple(terms)


def _sigma_power(settings: Settings, n: int) -> float:
    """At full strength it would outweigh a dozen exact rows, or take a simulator's first runs for noise."""
    if isinstance(settings.sigma_power, str):
        return min(10.0, max(n - 60, 0) / 30)
    return min(settings.sigma_power, max(n - 10, 0) / 10)


def _sigma_range(settings: Settings, data: Observations | None) -> tuple[float, float]:
    likelihood = likelihood_of(settings.likelihood)
    if not likelihood.has_sigma:
        return 1.0, 1.0
    low, high = map(float, SIGMA_RANGE if settings.sigma_range is None else settings.sigma_range)
    if settings.sigma_range is not None or data is None:
        return low, high
    # The default is meant for the noise of a typical row, whatever the units of the weights.
    unit = 1 / float(np.median(data.row_sigma(1.0)))
    return low * (likelihood.bulk_spread(data) if settings.standardize else 1.0) * unit, high * unit


def _fixed_sets(settings: Settings, encoder: Encoder) -> tuple[ColumnSet, ...] | None:
    if (structure := settings.structure) is None:
        return None
    if not np.iterable(structure) or any(isinstance(B, str) or not np.iterable(B) for B in structure):
        raise ValueError(f"structure must list tuples of columns, as in [(0,), (1, 2)]; got {structure!r}.")
    sets = tuple(tuple(sorted({encoder.position(label) for label in B})) for B in structure)
    if not all(sets):
        raise ValueError("structure has an empty tuple. Give each component at least one column.")
    return sets


def _mostly_near_copies(unit: np.ndarray) -> bool:
    """Whether most columns have a near copy, as in spectra. Warping would distort their small differences."""
    sample = unit[:: -(-len(unit) // 500), :: -(-unit.shape[1] // 500)]
    if sample.shape[1] < 10:
        return False
    centred = np.nan_to_num(sample - sample.mean(0))
    centred /= np.linalg.norm(centred, axis=0).clip(1e-300)
    return bool(np.median(np.abs(np.triu(centred.T @ centred, 1)).max(1)) > 0.99)
