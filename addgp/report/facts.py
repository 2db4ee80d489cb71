"""What a summary says, as plain values that JSON can hold."""

import math
from typing import Any

import numpy as np
import pandas as pd

from addgp.interpret.estimates import estimate
from addgp.interpret.findings import Findings
from addgp.interpret.structure import MIN_SHARE, VARIANCE_ROWS
from addgp.posterior.diagnostics import LARGEST_R_HAT, notes
from addgp.rows import Rows, evenly_spaced, subset
from addgp.state import BROAD

LEVEL, FDR = 0.95, 0.1
LISTED_PROBABILITY = 0.1
# The least part of a main effect's variance that a straight line must explain.
STRAIGHT_SHAPES = {"linear": 0.98, "nearly linear": 0.9}


def gather(fit: Findings) -> dict[str, Any]:
    record, diagnostics = fit.record, fit.diagnostics()
    r_hats = diagnostics["r_hat"].drop("K").dropna()
    parameters = fit.draws.drop(columns=["chain", "draw", *BROAD.values()], errors="ignore")
    left_out = fit.encoder.left_out
    facts = {
        "response": fit.response.name,
        "effects_on": fit.link_name,
        "likelihood": fit.settings.likelihood,
        "rows": record.problem.n,
        "predictors": record.problem.prior.p,
        "chains": len(record.run.chains),
        "draws_per_chain": record.run.kept,
        "complete": fit.complete,
        "level": LEVEL,
        "min_share": MIN_SHARE,
        "effect_draws": len(fit.anova.draws),
        "effects": _effects(fit),
        "total_share": fit.mean_shares.sum(),
        "fdr": FDR,
        "selected": [{"column": label, "name": fit.name_of(label)} for label in fit.select(FDR)],
        **{f"{name}_term": _broad_term(fit, kind) for kind, name in BROAD.items()},
        "coefficients": _records(fit.coefficients(level=LEVEL)),
        "parameters": _records(pd.DataFrame(estimate(parameters.to_numpy(float), LEVEL), parameters.columns)),
        "diagnostics": _records(diagnostics),
        "converged": bool((r_hats <= LARGEST_R_HAT).all()) if len(r_hats) else None,
        "left_out": [{"column": label, "name": fit.name_of(label), "reason": left_out[label]} for label in left_out],
        "notes": notes(record),
    }
    return _plain(facts)


def _effects(fit: Findings) -> list[dict[str, Any]]:
    effects = fit.effects(level=LEVEL)
    listed = effects[effects["probability"] >= LISTED_PROBABILITY].to_dict("records")
    mains = [effect["term"][0] for effect in listed if len(effect["term"]) == 1]
    trends = {trend.pop("name"): trend for trend in _records(fit.trends(mains, level=LEVEL))} if mains else {}
    for effect in listed:
        term = effect["term"]
        trend = trends.get(term[0]) if len(term) == 1 else None
        if trend is None:
            shape = "interaction" if len(term) > 1 else "by level"
        else:
            shape = next((name for name, least in STRAIGHT_SHAPES.items() if trend["linearity"] >= least), "nonlinear")
        effect |= {"name": fit.name_of(*term), "shape": shape, "trend": trend}
    return listed


def _broad_term(fit: Findings, kind: int) -> dict[str, float] | None:
    """Its share is taken over the training rows, since many correlated columns may each carry a little of it."""
    record, problem = fit.record, fit.record.problem
    if kind not in problem.prior.broad_kinds:
        return None
    shares = np.zeros(1)
    if kind in record.functions.linear:
        rows = Rows(problem.space, subset(problem.design, evenly_spaced(problem.n, VARIANCE_ROWS)))
        shares = (record.functions.linear[kind][1] @ rows.linear(kind)).numpy().var(1) / fit.response_variances
    return {"probability": float((fit.draws[BROAD[kind]] > 0).mean()), "share": float(shares.mean())}


def _records(frame: pd.DataFrame) -> list[dict[str, Any]]:
    return [{"name": name, **row} for name, row in zip(frame.index, frame.to_dict("records"), strict=True)]


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    value = value.item() if isinstance(value, np.generic) else value
    return None if isinstance(value, float) and not math.isfinite(value) else value
