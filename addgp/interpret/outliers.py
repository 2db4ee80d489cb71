"""Training rows that are probably gross errors."""

import numpy as np
import pandas as pd

from addgp.data.rows import subset
from addgp.posterior.fit import Fit


def outliers(fit: Fit) -> pd.DataFrame:
    """The training rows that were set aside, the surest first, with the `probability` that each is a gross error.

    The index has the table's row labels. `observed` is the response, and `expected` its mean given the other rows.
    """
    problem = fit.problem
    sources = problem.sources
    chances = fit.gross_probabilities[sources]
    rows = np.flatnonzero(chances)
    rows = rows[np.argsort(-chances[rows], kind="stable")]
    expected = np.empty(0)
    if len(rows):
        at = fit.at(subset(problem.design, sources[rows]))
        expected = fit.to_user(at.eta + problem.data.offset[sources[rows]] - fit.baseline, at.given).mean(0)
    columns = {"probability": chances[rows], "observed": fit.response.decode(problem.data.y[sources[rows]])}
    labels = rows.tolist() if problem.row_labels is None else [problem.row_labels[row] for row in rows]
    return pd.DataFrame(columns | {"expected": expected}, pd.Index(labels, name="row", tupleize_cols=False))
