"""How well each row is predicted from the others, against a guess that uses no predictor, as plain values."""

from typing import Any

import numpy as np
import pandas as pd

from addgp.data.response import bulk
from addgp.interpret.findings import Findings
from addgp.likelihoods import Observations, Student
from addgp.posterior.fit import Fit

MEASURES = (
    *("rmse", "rmse_of_all", "baseline_rmse", "r_squared"),
    *("accuracy", "baseline_accuracy", "expected_accuracy", "concordance", "coverage"),
)
COVERAGE = 0.9
BETTER_ERRORS = 2.0  # a gain counts from so many standard errors
# Stated uncertainty is off if it misses by so many standard errors, and by enough to matter.
OFF_ERRORS, OFF_SHARE = 3.0, 0.03
WIDEST_MARGIN = 0.15


def score_facts(findings: Findings) -> dict[str, Any] | None:
    """None if there are too few draws. Measures that do not suit the outcome are None."""
    if not findings.checks.has_enough_draws:
        return None
    every, fit = findings.checks.quick, findings.whole
    rows = findings.problem.sources[every.index]
    usual = fit.gross_probabilities[rows] == 0
    if isinstance(fit.likelihood, Student):
        usual &= bulk((every["observed"] - every["mean"]).to_numpy())
    table, data = every[usual], findings.problem.data.subset(rows[usual])
    if "correct" in table:
        scores = _class_scores(table)
        if not fit.is_several:
            scores = _order_scores(table, data) | scores
    elif data.bounds is not None or findings.response.periods:
        scores = _order_scores(table, data)
    else:
        scores = _number_scores(table, data, fit)
        scores["rmse_of_all"] = _number_scores(every, findings.problem.data.subset(rows), fit)["rmse"]
    if "correct" in table:
        hits, expected = table["correct"], table["top_probability"]
    else:
        hits, expected = (table["pit"] - 0.5).abs() <= COVERAGE / 2, pd.Series(COVERAGE, table.index)
        scores["coverage"] = hits.mean()
    return dict.fromkeys(MEASURES) | {
        "rows": len(every),
        "wild_rows": (~usual).sum(),
        "unreliable_rows": (~table["reliable"]).sum(),
        "by_lot": "coverage" in scores and (fit.likelihood.discrete or data.bounds is not None),
        "weighted": data.weights is not None,
        "log_density": table["log_density"].mean(),
        "log_density_error": table["log_density"].sem(),
        "uncertainty": _uncertainty(hits, expected),
        **scores,
    }


def _uncertainty(hits: pd.Series, expected: pd.Series) -> str:
    """From how often the model was right, and how often it expected to be."""
    gap, margin = (hits - expected).mean(), OFF_ERRORS * np.sqrt((expected * (1 - expected)).mean() / len(hits))
    if abs(gap) > max(margin, OFF_SHARE):
        return "too small" if gap < 0 else "too large"
    return "about right" if margin <= WIDEST_MARGIN else "hard to check on so few rows"


def _number_scores(table: pd.DataFrame, data: Observations, fit: Fit) -> dict[str, Any]:
    """The guess is the other rows' mean. Offsets are known, and multiply it behind a link or else add to it."""
    offsets = fit.unit * (data.offset - data.offset.max())
    y, weights = table["observed"].to_numpy(), np.ones(len(table)) if data.weights is None else data.weights

    def others(values: np.ndarray) -> np.ndarray:
        return (weights @ values - weights * values) / (weights.sum() - weights)

    if fit.likelihood.link:
        guess = np.exp(offsets) * others(y) / others(np.exp(offsets))
    else:
        guess = offsets + others(y - offsets)
    errors = np.array([y - table["mean"], y - guess])
    reach = np.abs(errors).max() or 1.0  # squares in the user's units could overflow
    own, plain = np.square(errors / reach) * weights / weights.mean()
    ranks = pd.Series(np.abs(plain - own)).rank().to_numpy()
    return {
        "rmse": reach * np.sqrt(own.mean()),
        "baseline_rmse": reach * np.sqrt(plain.mean()),
        "r_squared": 1 - own.mean() / plain.mean(),
        "baseline_uses_offset": offsets.any(),
        # By ranks, since one huge row would swell the standard error as much as the gain.
        "beats_baseline": own.sum() < plain.sum() and _is_sure(np.sign(plain - own) * ranks),
    }


def _class_scores(table: pd.DataFrame) -> dict[str, Any]:
    """The verdict goes by the probabilities, since a model of a rare event may help without ever predicting one."""
    counts = table.groupby("observed")["observed"].transform("size").to_numpy()
    return {
        "accuracy": table["correct"].mean(),
        "baseline_accuracy": counts.max() / len(table),
        "expected_accuracy": table["top_probability"].mean(),
        "beats_baseline": _is_sure(table["log_density"].to_numpy() - np.log(counts / len(table))),
    }


def _order_scores(table: pd.DataFrame, data: Observations) -> dict[str, Any]:
    """Harrell's concordance, over the pairs whose order is known. For two classes it is the AUC."""
    lower, upper = (data.y, data.y) if data.bounds is None else data.bounds.T
    below = (upper[:, None] < lower) | ((upper[:, None] == lower) & (data.censored[:, None] | data.censored))
    if data.entry is not None:
        below &= upper[:, None] > data.entry
    means = table["mean"].to_numpy()
    agreement = below * np.sign(means - means[:, None])
    return {
        "concordance": (1 + agreement.sum() / below.sum()) / 2 if below.any() else None,
        # Each pair counts in two rows, which doubles the standard error.
        "beats_baseline": _is_sure(agreement.sum(0) + agreement.sum(1), 2 * BETTER_ERRORS),
    }


def _is_sure(gains: np.ndarray, errors: float = BETTER_ERRORS) -> bool:
    return bool(gains.mean() > errors * gains.std() / np.sqrt(len(gains)))
