"""Means over replicates, and the slope of the line through them on log-log axes."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import stats

from experiments.harness.design import Experiment


def means(table: pd.DataFrame, x: str, y: str) -> pd.DataFrame:
    """The `mean`, its standard error `sem` and the `count` of replicates, indexed by x."""
    return table.groupby(x)[y].agg(["mean", "sem", "count"])


def fit_slope(curve: pd.DataFrame) -> tuple[float, float, float]:
    """The least-squares slope of log mean on log x, and the ends of its 95% interval.

    The interval covers the Monte Carlo error of independent points, by the delta method and Satterthwaite's degrees of
    freedom. It says nothing of whether the curve is straight.
    """
    if len(curve) < 2:
        return np.nan, np.nan, np.nan
    weights = _slope_weights(curve.index)
    slope = float(weights @ np.log(curve["mean"]))
    variances = ((weights * curve["sem"] / curve["mean"]) ** 2).to_numpy()
    if not variances.sum() > 0:
        return slope, np.nan, np.nan
    freedom = variances.sum() ** 2 / np.sum(variances**2 / (curve["count"] - 1))
    half = float(stats.t.ppf(0.975, freedom) * np.sqrt(variances.sum()))
    return slope, slope - half, slope + half


def theory_curves(experiment: Experiment, panel: str) -> pd.DataFrame:
    """A column per theoretical curve, indexed by x."""
    rows = {point.x: point.theory for point in experiment.points if point.panel == panel and point.theory}
    return pd.DataFrame(rows.values(), index=list(rows)).sort_index()


def slope_table(experiment: Experiment, table: pd.DataFrame) -> pd.DataFrame:
    """A row per curve, measured or theoretical, with the exponent that theory gives for its panel."""
    rows = []
    for panel, part in table.groupby("panel", sort=False):
        exponent = experiment.exponents.get(str(panel), np.nan)
        for series, curve in part.groupby("series", sort=False):
            rows.append((panel, series, *fit_slope(means(curve, experiment.x, experiment.y)), exponent))
        for name, heights in theory_curves(experiment, str(panel)).items():
            if len(heights) > 1:
                rows.append((panel, name, _slope_weights(heights.index) @ np.log(heights), np.nan, np.nan, exponent))
    return pd.DataFrame(rows, columns=["panel", "series", "slope", "lower", "upper", "exponent"])


def _slope_weights(x: ArrayLike) -> NDArray:
    logs = np.log(np.asarray(x, dtype=float))
    return (logs - logs.mean()) / np.sum((logs - logs.mean()) ** 2)
