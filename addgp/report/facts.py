"""What a summary says, as plain values that JSON can hold."""

import math
from typing import Any

import numpy as np
import pandas as pd

from addgp.data.rows import Rows, scattered, subset
from addgp.interpret.credible_sets import credible_sets
from addgp.interpret.estimates import estimate
from addgp.interpret.findings import Findings
from addgp.interpret.structure import LISTED_PROBABILITY, VARIANCE_ROWS
from addgp.posterior.diagnostics import notes
from addgp.terms import LinearTerm

LEVEL, FDR = 0.95, 0.1
# The least part of a main effect's variance that a straight line must explain.
STRAIGHT_SHAPES = {"linear": 0.98, "nearly linear": 0.9}


def gather(findings: Findings) -> dict[str, Any]:
    fit, diagnostics = findings.fit, findings.convergence.diagnostics()
    r_hats = diagnostics["r_hat"].drop("K").dropna()
    optional = findings.structure.fit.prior.optional
    parameters = findings.tables.draws().drop(columns=["chain", "draw", *(k.heading or k.name for k in optional)])
    left_out = findings.encoder.left_out
    facts = {
        "response": findings.response.name,
        "effects_on": findings.link_name,
        "likelihood": fit.likelihood.name,
        "ratio": fit.likelihood.ratio,
        "rows": fit.problem.n,
        "predictors": fit.domain.p,
        "chains": len(fit.run.chains),
        "draws_per_chain": fit.run.kept,
        "complete": fit.run.complete,
        "level": LEVEL,
        "min_share": findings.structure.min_share,
        "effect_draws": len(findings.structure.anova.draws),
        "effects": _effects(findings),
        "total_share": findings.structure.mean_shares.sum(),
        "credible_sets": [
            {"columns": labels, "names": list(map(findings.name_of, labels)), "probability": probability}
            for labels, probability in credible_sets(findings.structure, LEVEL).itertuples(index=False)
        ],
        "unnamed_share": _unnamed_share(findings),
        "fdr": FDR,
        "selected": [{"column": label, "name": findings.name_of(label)} for label in findings.structure.select(FDR)],
        **{f"{kind.name}_term": _optional_term(findings, kind) for kind in optional},
        "coefficients": _records(findings.contrasts.coefficients(level=LEVEL)),
        "parameters": _records(pd.DataFrame(estimate(parameters.to_numpy(float), LEVEL), parameters.columns)),
        "diagnostics": _records(diagnostics),
        "converged": not findings.convergence.disagreements if len(r_hats) else None,
        "left_out": [
            {"column": label, "name": findings.name_of(label), "reason": left_out[label]} for label in left_out
        ],
        "notes": notes(fit),
    }
    return _plain(facts)


def _effects(findings: Findings) -> list[dict[str, Any]]:
    effects = findings.structure.effects(level=LEVEL)
    listed = effects[effects["probability"] >= LISTED_PROBABILITY].to_dict("records")
    mains = [effect["term"][0] for effect in listed if len(effect["term"]) == 1]
    trends = (
        {trend.pop("name"): trend for trend in _records(findings.structure.trends(mains, level=LEVEL))} if mains else {}
    )
    for effect in listed:
        term = effect["term"]
        trend = trends.get(term[0]) if len(term) == 1 else None
        if trend is None:
            shape = "interaction" if len(term) > 1 else "by level"
        else:
            shape = next((name for name, least in STRAIGHT_SHAPES.items() if trend["linearity"] >= least), "nonlinear")
        effect |= {"name": findings.name_of(*term), "shape": shape, "trend": trend}
    return listed


def _unnamed_share(findings: Findings) -> float | None:
    """That of the interactions within many-way terms which `effects` does not list. None if it was not computed."""
    structure = findings.structure
    if not all(kind.separate for kind in structure.fit.prior.joint):
        return None
    return float(np.mean(structure.anova.whole_rest / structure.response_variances[structure.anova.draws]))


def _optional_term(findings: Findings, kind: LinearTerm) -> dict[str, Any]:
    """Its share is taken over the training rows, since many correlated columns may each carry a little of it."""
    fit, problem, share = findings.structure.fit, findings.problem, 0.0
    if kind in fit.functions.linear:
        rows = Rows.of(problem.domain, subset(problem.design, scattered(problem.n, VARIANCE_ROWS)))
        variances = (fit.functions.linear[kind][1] @ kind.on(rows)).numpy().var(1)
        share = float(np.mean(variances / findings.structure.response_variances))
    description = kind.description or f"The term {kind.name!r}"
    return {"description": description, "probability": float((fit.amplitudes(kind) > 0).mean()), "share": share}


def _records(frame: pd.DataFrame) -> list[dict[str, Any]]:
    return [{"name": name, **row} for name, row in zip(frame.index, frame.to_dict("records"), strict=True)]


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    value = value.item() if isinstance(value, np.generic) else value
    return None if isinstance(value, float) and not math.isfinite(value) else value
