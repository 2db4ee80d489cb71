"""Which terms are computed densely and which in low rank, and whether the job fits in memory."""

import math
from dataclasses import dataclass

import numpy as np

from addgp._util.memory import require_memory
from addgp.data.cells import Cells

ENGINES = ("auto", "dense", "lowrank")
ALWAYS_DENSE_ROWS = 150
MOST_DENSE_ROWS = 2500
MOST_FEATURES = 1000
FEATURE_CELLS = 1.2e8
CELL_WORK, CELL_DISTANCES, SMALLEST_CELL = 6e8, 9e7, 128


@dataclass(frozen=True)
class Plan:
    """A term with at most `cap` features is low-rank. A larger one is dense, or else uses `cap` inducing rows."""

    cap: int
    dense: bool
    low_rank_only: bool = False  # for components; a proposal of a larger one is refused
    cells: Cells | None = None  # for many-way terms where there are too many rows for dense ones
    single: bool = False  # whether dense work may be done in float32, where the state is well enough conditioned

    @classmethod
    def choose(cls, engine: str, n: int) -> Plan:
        if engine == "dense" or (engine == "auto" and n <= ALWAYS_DENSE_ROWS):
            return cls(0, True)
        if n <= MOST_DENSE_ROWS:
            return cls(MOST_FEATURES if engine == "lowrank" else n // 4, True)
        return cls(max(50, min(MOST_FEATURES, n // 4, int(FEATURE_CELLS / n))), False)


def cell_size(n: int, distances: int) -> int:
    """About the same work as the largest dense table, if there is room for so many stored distances per pair."""
    return int(np.clip(min(math.sqrt(CELL_WORK / n), CELL_DISTANCES / (2 * distances * n)), SMALLEST_CELL, n // 4))


def working_bytes(engine: str, n: int, p: int, linear_features: int) -> tuple[float, float]:
    """The least that one job needs, for the table and for the algebra."""
    is_dense = Plan.choose(engine, n).dense
    return 3.5 * 8 * n * p, 8 * (6 * n * n if is_dense else n * (120 + 5 * linear_features) + 4 * linear_features**2)


def check_memory(engine: str, n: int, p: int, linear_features: int, workers: int) -> None:
    """Refuse a job whose smallest working set exceeds the memory that this process may use."""
    plan, (table, algebra) = Plan.choose(engine, n), working_bytes(engine, n, p, linear_features)
    if table > algebra:
        remedy = "Use fewer rows, predictors or jobs."
    elif plan.dense and n > MOST_DENSE_ROWS:
        remedy = 'Use engine="auto", which needs no n × n matrix, or fewer rows.'
    else:
        remedy = "Use fewer rows or jobs, or fewer levels in `groups` and `always`."
    require_memory(workers * (table + algebra), f"Fitting these {n:,} rows with engine={engine!r}", remedy)
