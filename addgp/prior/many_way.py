"""The many-way terms that a table gets."""

from typing import Any

import numpy as np

from addgp.data import Design
from addgp.data.rows import Domain, Rows
from addgp.kernels import KERNELS
from addgp.terms import BetaPrime
from addgp.terms.many_way import ManyWay, typical_distance

# With more columns the data say little about each one's relevance, and the stored distances take too much memory.
MOST_RELEVANCES, MOST_DISTANCES = 50, 2e8
RELEVANCE_SD = 1.4  # a smaller one lends more to idle predictors, and a larger one mixes more slowly
DISTANCES_IN_CELLS = 512  # for each row and column, in the smallest cells
MOST_JOINT_ROWS = 60_000  # they then take about 1 GB
MOST_JOINT_COLUMNS = 2000  # with more, all rows are equally far apart, and the term is noise


def many_way_terms(domain: Domain, design: Design, dense: bool) -> tuple[ManyWay, ...]:
    """A smooth term and a rough one."""
    B, rows = tuple(np.flatnonzero(~domain.encoder.main_only).tolist()), Rows.of(domain, design)
    separate = len(B) <= min(MOST_RELEVANCES, MOST_DISTANCES / rows.n / (rows.n if dense else DISTANCES_IN_CELLS))
    shapes: list[Any] = [("smooth", KERNELS["se"]), ("rough", KERNELS["matern12"])]
    return tuple(
        ManyWay(name, kernel, B, separate, BetaPrime(0.5, 8.0, 2.0), RELEVANCE_SD, typical_distance(rows, B, kernel))
        for name, kernel in shapes
        if 0 < len(B) <= MOST_JOINT_COLUMNS
    )
