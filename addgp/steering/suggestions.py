"""A batch of rows to run next."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
import torch
from linear_operator.utils.warnings import NumericalWarning

from addgp._util.arguments import check_count
from addgp.interpret.findings import PLAIN_VIEW, Findings
from addgp.posterior.gaussians import Gaussians
from addgp.steering.box import Box
from addgp.steering.goals import Improve, Learn
from addgp.steering.search import Search

SIGNS = {"maximize": 1, "minimize": -1, "learn": 0}
# In ranges. Nearer than the first a row repeats one that was run, and nearer than the second one of its own batch.
SAME_AS_RUN, SAME_IN_BATCH = 1e-5, 2e-3


@torch.no_grad()
def suggest(findings: Findings, n: int, goal: str, bounds: Any, seed: Any) -> pd.DataFrame:
    """`Posterior.suggest` documents it."""
    check_count("n", n, 1)
    if not isinstance(goal, str) or goal not in SIGNS:
        raise ValueError(f'goal must be "maximize", "minimize" or "learn"; got {goal!r}.')
    _check_outcome(findings)
    rng, gaussians = np.random.default_rng(seed), Gaussians([member.whole for member in findings.members])
    box = Box.of(findings.encoder, gaussians.inputs.numpy(), findings.whole.settings.bounds, bounds)
    if box.size < n:
        raise ValueError(f"The box holds only {box.size} different row(s), and n is {n}. Widen bounds, or lower n.")
    wanted = Improve(gaussians, box, SIGNS[goal], rng) if SIGNS[goal] else Learn(gaussians, box, rng)
    run, relevances = box.placed(gaussians.inputs.numpy()), gaussians.relevances()
    batch = run[:0]
    with warnings.catch_warnings(action="ignore", category=NumericalWarning):  # of variances that are as good as 0
        while len(batch) < n:
            region, starts = wanted.region()
            ranked = Search(region, relevances, rng).ranked(wanted.acquisition(box.inputs(batch)), starts)
            batch = np.vstack([batch, _first_new(box, ranked, batch, run)])
    return box.frame(batch)


def _first_new(box: Box, ranked: np.ndarray, batch: np.ndarray, run: np.ndarray) -> np.ndarray:
    """A row that was run is repeated only when the box has no other."""
    if box.size != np.inf:
        ranked = np.vstack([ranked, box.first_rows(len(batch) + len(run) + 1)])

    def differs(row: np.ndarray, others: np.ndarray, tolerance: float) -> bool:
        least = np.where(box.is_discrete, 0.5, tolerance * np.where(box.span > 0, box.span, np.abs(box.low)))
        return bool((np.abs(others - row) > least).any(1).all())

    for row in ranked:
        if differs(row, batch, SAME_IN_BATCH) and differs(row, run, SAME_AS_RUN):
            return row
    return next(row for row in ranked if differs(row, batch, 0.0))


def _check_outcome(findings: Findings) -> None:
    law = findings.whole.likelihood
    if len(law.functions) > 1:
        raise ValueError(
            f"suggest steers by one function, and this {law.name!r} model has {len(law.functions)}. "
            "Fit the number that you want to improve, or one class against the rest with likelihood='bernoulli'."
        )
    if findings.view != PLAIN_VIEW:
        raise ValueError("suggest steers by E[y | x]. Call it on the posterior itself, without about() or function().")
