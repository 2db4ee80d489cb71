"""The many-way terms that a table gets."""

from typing import Any

import numpy as np

from addgp.data import Design
from addgp.data.rows import Domain, Rows
from addgp.kernels import KERNELS
from addgp.terms import BetaPrime
from addgp.terms.many_way import ManyWay, typical_distance

# The most columns with a relevance each. The rough term stores each one's distances, which take time and memory.
MOST_SMOOTH_RELEVANCES, MOST_RELEVANCES, MOST_DISTANCES = 300, 50, 2e8
DISTANCES_IN_CELLS = 512  # for each row and column, in the smallest cells
MOST_JOINT_ROWS = 60_000  # they then take about 1 GB
MOST_JOINT_COLUMNS = 2000  # with more, all rows are equally far apart, and the term is noise
AMPLITUDE, LOG_ODDS_AMPLITUDE = BetaPrime(0.5, 8.0, 2.0), BetaPrime(0.5, 1.0, 3.0)
RELEVANCE_SD = 1.4  # a smaller one lends more to idle predictors, and a larger one mixes more slowly
CROWDED_SD = 0.7  # for more than MOST_RELEVANCES columns, which would otherwise take too long to converge
FARTHEST = 2.25  # of the distance between typical rows; rows that are all far apart are noise
# With no more rows than columns, only a function of a few columns can be learned. The relevances then have this tail,
# and may be this far apart. Both mix slowly, and fade as rows become plentiful.
SCARCE_TAIL, SCARCE_FARTHEST = 0.4, 20.0


def many_way_terms(domain: Domain, design: Design, dense: bool, separable: bool) -> tuple[ManyWay, ...]:
    """A smooth term and a rough one."""
    B, rows = tuple(np.flatnonzero(~domain.encoder.main_only).tolist()), Rows.of(domain, design)
    if not 0 < len(B) <= MOST_JOINT_COLUMNS:
        return ()
    stored = min(MOST_RELEVANCES, MOST_DISTANCES / rows.n / (rows.n if dense else DISTANCES_IN_CELLS))
    amplitude = LOG_ODDS_AMPLITUDE if separable else AMPLITUDE

    def term(name: str, kernel: Any, most: float, scarcity: float) -> ManyWay:
        separate = len(B) <= most
        sd = RELEVANCE_SD if len(B) <= MOST_RELEVANCES else CROWDED_SD + (RELEVANCE_SD - CROWDED_SD) * scarcity
        farthest = FARTHEST + (SCARCE_FARTHEST - FARTHEST) * scarcity * separate
        typical = typical_distance(rows, B, kernel)
        return ManyWay(name, kernel, B, separate, amplitude, sd, typical, SCARCE_TAIL * scarcity, farthest)

    return (
        term("smooth", KERNELS["se"], MOST_SMOOTH_RELEVANCES if dense else stored, min(1.0, len(B) / rows.n) ** 2),
        term("rough", KERNELS["matern12"], stored, 0.0),
    )
