"""The contrasts that a study of a mixture reports, and the words for them."""

from typing import Any

import numpy as np
import pandas as pd

from addgp.data.tables import Label
from addgp.interpret.estimates import named_columns
from addgp.interpret.findings import Findings
from addgp.interpret.scenarios import may_interact, quantiles_of


def is_mixture_study(findings: Findings) -> bool:
    """Whether the fit has exposures, and something that marks a study: confounders or detection limits."""
    encoder = findings.encoder
    censored = any(column.censoring for column in encoder.types.values())
    return bool(encoder.exposures and (encoder.confounders or censored)) and not findings.view.function


def shown_exposures(findings: Findings, columns: Any, by: Label, most: int | None) -> list[Label]:
    """The named ones, or the leading ones in the table's order."""
    if columns is not None:
        return named_columns(findings.encoder, columns)
    leading = set([label for label in findings.contrasts.leading_exposures() if by is None or label != by][:most])
    if not leading:
        raise ValueError("The model has no numeric exposure. Compare the levels of a category with contrast().")
    return [label for label in findings.encoder.exposures if label in leading]


def modifiable(findings: Findings, labels: list[Label], others: list[Label]) -> list[Label]:
    """Those whose effect the model lets depend on the others."""
    return [label for label in labels if may_interact(findings.fit, [label], others)]


def tied(findings: Findings, labels: list[Label], start: float, end: float) -> list[Label]:
    """Those that have one value at both quantiles."""
    rows = findings.sample.design
    return [label for label in labels if not np.ptp(quantiles_of(findings.encoder, rows, label, [start, end]))]


def mixture_contrasts(
    findings: Findings, columns: Any, most: int | None, start: float = 0.25, end: float = 0.75, **scope: Any
) -> dict[str, pd.DataFrame]:
    """The frames "overall", "single" and, if the exposures may interact, "interaction"."""
    contrasts, by = findings.contrasts, scope.get("by")
    found = {"overall": contrasts.joint_contrast(columns, start, end, **scope)}
    labels = shown_exposures(findings, columns, by, most)
    if by is not None and columns is None:
        labels = modifiable(findings, labels, [by]) or labels
    found["single"] = contrasts.single_contrasts(labels, start, end, **scope)
    if labels := modifiable(findings, labels, [label for label in findings.encoder.exposures if label != by]):
        found["interaction"] = contrasts.single_contrasts(labels, start, end, rest=(start, end), **scope)
    return found


def measure_name(findings: Findings, scale: str = "response") -> str:
    """What a contrast's `mean` is."""
    if scale == "link":
        return f"difference in {findings.link_name}"
    if findings.fit.likelihood.mean_is_risk:
        return f"risk difference for {findings.outcome_name[2:-1]}"  # without the P( ) around it
    is_probability = findings.fit.is_several or findings.view.time is not None
    return f"difference in {'mean ' * (not is_probability)}{findings.outcome_name}"


def percentile(quantile: float) -> str:
    """As in "25th"."""
    text = f"{100 * quantile:.6g}"
    return text + ("th" if text[-2:-1] == "1" else {"1": "st", "2": "nd", "3": "rd"}.get(text[-1], "th"))
