"""Groups of correlated predictors of which at least one matters, as in SuSiE (Wang et al., 2020)."""

import numpy as np
import pandas as pd

from addgp._util.arguments import check_level
from addgp.data.rows import scattered
from addgp.interpret.structure import Structure

LEAST_CORRELATION = 0.5  # among the members; predictors that are less alike do not stand in for each other
CORRELATION_ROWS = 2000


def credible_sets(structure: Structure, level: float = 0.95) -> pd.DataFrame:
    """A row per finding: `predictors`, and the `probability`, at least `level`, that one or more of them matters.

    A predictor that surely matters is a set by itself. Others are joined by correlated ones until the set is sure
    enough. No predictor is in two sets, and mattering is meant as in `importance`.
    """
    check_level(level)
    matters, design = structure.matters, structure.fit.problem.design
    candidates = [j for j in np.argsort(-matters.mean(1), kind="stable").tolist() if matters[j].any()]
    columns = design.unit[np.ix_(scattered(len(design.unit), CORRELATION_ROWS), candidates)]
    columns = np.nan_to_num(columns - np.nanmean(columns, 0))
    # The codes of levels have no order, so a category stands in for nothing.
    columns *= (structure.encoder.level_counts[candidates] == 0) / np.linalg.norm(columns, axis=0).clip(1e-300)
    matters, found = matters[candidates], []
    free = matters.mean(1) < level
    for first in range(len(candidates)):
        members, covered, allowed = [first], matters[first], free.copy()
        if not (free[first] or covered.mean() >= level):
            continue
        while covered.mean() < level:
            allowed &= np.abs(columns[:, members[-1]] @ columns) >= LEAST_CORRELATION
            gains = np.zeros(len(candidates))
            gains[allowed] = (matters[allowed] & ~covered).mean(1)
            if not gains.any():
                break
            members.append(int(gains.argmax()))
            covered = covered | matters[members[-1]]
        else:
            free[members] = False
            labels = tuple(structure.encoder.predictors[j] for j in sorted(candidates[k] for k in members))
            found.append((labels, float(covered.mean())))
    return pd.DataFrame(found, columns=["predictors", "probability"]).astype({"probability": float})
