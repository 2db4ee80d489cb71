"""The model's settings, and their application to a table."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from addgp.engines.plan import Plan
from addgp.inputs import Design, Encoder
from addgp.inputs.tables import plain
from addgp.likelihoods import LIKELIHOODS, Observations
from addgp.prior import Prior, PriorSettings
from addgp.rows import Space
from addgp.state import SLOPES, ColumnSet

MOST_SLOPE_FEATURES = 1000  # where there are too many rows for dense terms
# With fewer predictors or more rows each predictor can afford its own component, and the broad curves' shared
# amplitude would lend effects to idle ones.
FEWEST_CURVES, MOST_CURVES, MOST_CURVE_ROWS = 10, 2000, 800
SIGMA_RANGE = (1e-4, 1e9)


@dataclass(frozen=True, kw_only=True)
class Settings(PriorSettings):
    """Every keyword of `AddGP`, which documents them."""

    bounds: Any = None
    standardize: bool = True
    likelihood: str = "gaussian"
    always: Any = None
    groups: Any = None
    main_only: Any = None
    warp: bool = False
    transform_y: bool = False
    structure: Any = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.likelihood, str) or self.likelihood not in LIKELIHOODS:
            raise ValueError(f"likelihood must be one of {', '.join(map(repr, LIKELIHOODS))}; got {self.likelihood!r}.")
        for name in ("standardize", "warp", "transform_y", "linear", "curves", "scale_per_predictor"):
            if not isinstance(getattr(self, name), bool | np.bool_):
                raise ValueError(f"{name} must be True or False; got {getattr(self, name)!r}.")

    def snapshot(self) -> "Settings":
        """A copy in plain Python values, which can be saved and which later changes to the arguments cannot reach."""
        return Settings(**{field.name: _plain(getattr(self, field.name)) for field in fields(Settings)})

    def bind(self, X: Any, engine: str = "auto", data: Observations | None = None) -> tuple[Space, Design, Prior]:
        """Encode a table, and state the prior for it."""
        encoder, design = Encoder.fit(
            X, bounds=self.bounds, warp=self.warp, always=self.always, groups=self.groups, main_only=self.main_only
        )
        if self.warp and _mostly_near_copies(design.unit):
            encoder, design = replace(encoder, warp=None), replace(design, unit=encoder.unwarped(design.unit))
        space = Space.fit(encoder, design, self.linear)
        n, p = design.unit.shape
        dense = Plan.choose(engine, n).dense
        prior = Prior(
            self.snapshot(),
            encoder.main_only,
            self._sigma_limits(data),
            has_confounders=bool(encoder.always_names),
            group_count=len(encoder.group_labels),
            has_slopes=self.linear and (dense or space.linear_size(SLOPES) <= MOST_SLOPE_FEATURES),
            has_curves=self.curves and FEWEST_CURVES <= p <= MOST_CURVES and n <= MOST_CURVE_ROWS,
            # At full strength it would outweigh a dozen rows without noise.
            sigma_power=min(self.sigma_power, max(n - 10, 0) / 10),
            structure=self._fixed_sets(encoder),
        )
        return space, design, prior

    def _sigma_limits(self, data: Observations | None) -> tuple[float, float]:
        if not LIKELIHOODS[self.likelihood].has_sigma:
            return 1.0, 1.0
        low, high = map(float, SIGMA_RANGE if self.sigma_range is None else self.sigma_range)
        if self.sigma_range is not None or data is None:
            return low, high
        # The default is meant for the noise of a typical row, whatever the units of the weights.
        unit = 1 / float(np.median(data.row_sigma(1.0)))
        if self.standardize and (self.likelihood == "student" or np.ptp(data.offset) > 0):
            # Outliers or an offset can make up nearly all of the sd that y was divided by.
            first, third = np.quantile(data.y - data.offset, [0.25, 0.75])
            low *= float(np.clip(third - first, 1e-6, 1)) if third > first else 1.0
        return low * unit, high * unit

    def _fixed_sets(self, encoder: Encoder) -> tuple[ColumnSet, ...] | None:
        if self.structure is None:
            return None
        if not np.iterable(self.structure) or any(isinstance(B, str) or not np.iterable(B) for B in self.structure):
            raise ValueError(f"structure must list tuples of columns, as in [(0,), (1, 2)]; got {self.structure!r}.")
        sets = tuple(tuple(sorted({encoder.position(label) for label in B})) for B in self.structure)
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


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {plain(key): _plain(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return tuple(map(_plain, value))
    if hasattr(value, "__array__") and np.ndim(value):
        return _plain(np.asarray(value).tolist())
    if np.iterable(value) and not isinstance(value, str):
        return list(map(_plain, value))
    return value if isinstance(value, float) else plain(value)
