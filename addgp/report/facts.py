"""What a summary says, as plain values that JSON can hold."""

import math
from collections import Counter
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from addgp._util.text import number, printable
from addgp.data.rows import Rows, scattered, subset
from addgp.interpret.credible_sets import credible_sets
from addgp.interpret.estimates import estimate
from addgp.interpret.findings import Findings
from addgp.interpret.outliers import outliers
from addgp.interpret.scenarios import may_interact
from addgp.interpret.structure import LISTED_PROBABILITY, VARIANCE_ROWS
from addgp.mcmc.convergence import FEWEST_DRAWS
from addgp.posterior.diagnostics import notes
from addgp.report.mixture import mixture_facts
from addgp.report.scores import score_facts
from addgp.report.sizes import size_facts
from addgp.report.words import listed

LEVEL, FDR, VARYING_PROBABILITY = 0.95, 0.1, 0.9
# The least part of a main effect's variance that a straight line must explain.
STRAIGHT_SHAPES = {"linear": 0.98, "nearly linear": 0.9}
LEADING_PREDICTORS = 12

_GATHERED: WeakKeyDictionary[Findings, dict[str, Any]] = WeakKeyDictionary()


def gather(findings: Findings) -> dict[str, Any]:
    """They are kept, since a report often follows a summary."""
    if findings not in _GATHERED:
        _GATHERED[findings] = plain_values(_facts(findings))
    return _GATHERED[findings]


def _facts(findings: Findings) -> dict[str, Any]:
    fit, diagnostics = findings.fit, findings.convergence.diagnostics()
    optional = findings.structure.fit.prior.optional
    described = [] if findings.fit.is_several else optional  # each class has its own
    parameters = findings.tables.draws().drop(columns=["chain", "draw", *(k.heading or k.name for k in optional)])
    left_out = findings.encoder.left_out
    importance, effects = findings.structure.importance(level=LEVEL), _effects(findings)
    selected = findings.structure.select(FDR)
    shares, chances = importance["share"].to_dict(), importance["probability"].to_dict()
    probable = sorted((effect for effect in effects if effect["probability"] > 0.5), key=lambda each: -each["share"])
    pairs = [effect["term"] for effect in probable if len(effect["term"]) == 2]
    leading = importance.sort_values(["probability", "share"], ascending=False).iloc[:LEADING_PREDICTORS]
    return {
        "response": findings.response.name,
        "event": findings.event,
        "classes": findings.response.labels or None,
        "censored_rows": findings.problem.data.censored.sum(),
        "effects_on": findings.link_name,
        "likelihood": fit.likelihood.name,
        "ratio": fit.likelihood.ratio,
        "rows": fit.problem.n,
        "table_rows": len(findings.problem.sources),
        "predictors": (~findings.encoder.is_confounder).sum(),
        "chains": len(fit.run.chains),
        "draws_per_chain": fit.run.kept,
        "complete": all(member.fit.run.complete for member in findings.members),
        "level": LEVEL,
        "min_share": findings.structure.min_share,
        "effect_draws": len(findings.structure.anova.draws),
        "effects": effects,
        "importance": [
            row | {"column": row["name"], "name": findings.name_of(row["name"])}
            for row in _records(leading)
            if row["name"] not in left_out
        ],
        **_measure(findings),
        "sizes": size_facts(findings, LEVEL, sorted(selected, key=lambda label: -shares[label]), pairs),
        "prediction": score_facts(findings),
        "adjusted_for": [findings.name_of(c.label) for c in findings.encoder.confounders if not c.is_exposure],
        "groups": list(map(findings.name_of, findings.encoder.groups)),
        "total_share": findings.structure.mean_shares.sum(),
        "total_own_share": findings.structure.shares(findings.structure.anova.observed).mean(1)
        @ findings.structure.reported,
        "outliers": _records(outliers(findings.whole)),
        "noise": _noise(findings),
        "credible_sets": [
            {"columns": labels, "names": list(map(findings.name_of, labels)), "probability": probability}
            for labels, probability in credible_sets(findings.structure, LEVEL).itertuples(index=False)
        ],
        "may_interact": _may_interact(findings),
        "unnamed_share": _unnamed_share(findings),
        "fdr": FDR,
        "selected": [
            {"column": label, "name": findings.name_of(label), "probability": chances[label]} for label in selected
        ],
        **{f"{kind.name}_term": _optional_term(findings, kind.name) for kind in described},
        "coefficients": _records(findings.contrasts.coefficients(level=LEVEL)),
        "imputations": len(findings.members),
        "mixture": mixture_facts(findings, LEVEL),
        "parameters": _records(pd.DataFrame(estimate(parameters.to_numpy(float), LEVEL), parameters.columns)),
        "diagnostics": _records(diagnostics),
        "converged": not findings.convergence.disagreements if fit.run.kept >= FEWEST_DRAWS else None,
        "left_out": [
            {"column": label, "name": findings.name_of(label), "reason": left_out[label]} for label in left_out
        ],
        "notes": [
            *dict.fromkeys(note for member in findings.members for note in notes(member.whole)),
            *_limits(findings),
            *_outcome_notes(findings),
        ],
    }


def _measure(findings: Findings) -> dict[str, Any]:
    """What the sizes are changes in."""
    view, response, name = findings.view, findings.response, printable(findings.response.name)
    is_chance = findings.event is not None or findings.fit.is_several or view.time is not None
    if view.function:
        return {"measure": f"the {findings.link_name}", "measure_is_chance": False}
    if findings.event is not None:
        measure = f"the chance that {name} is {printable(findings.event)}"
    elif is_chance:
        measure = f"the chance of a class of {name}" if view.time is None else f"the chance that {name} > {view.time:g}"
    elif response.periods:
        horizon = response.periods.end if view.horizon is None else view.horizon
        measure = f"the average {name} without the event (counted up to {number(horizon)})"
    elif response.classes not in (None, response.values):
        first, *_, last = map(printable, response.labels)
        measure = f"the average position of {name} ({first} is 0, {last} is {len(response.labels) - 1})"
    else:
        measure = f"average {name}"
    has_offset = findings.fit.likelihood.link and np.ptp(findings.problem.data.offset) > 0
    return {"measure": measure + " at offset 0" * bool(has_offset), "measure_is_chance": is_chance}


def _effects(findings: Findings) -> list[dict[str, Any]]:
    effects = findings.structure.effects(level=LEVEL)
    listed = effects[effects["probability"] >= LISTED_PROBABILITY].to_dict("records")
    mains = [effect["term"][0] for effect in listed if len(effect["term"]) == 1 and not findings.fit.is_several]
    trends = (
        {trend.pop("name"): trend for trend in _records(findings.structure.trends(mains, level=LEVEL))} if mains else {}
    )
    for effect in listed:
        term = effect["term"]
        trend = trends.get(term[0]) if len(term) == 1 else None
        if trend is None:
            shape = "interaction" if len(term) > 1 else "by class" if findings.fit.is_several else "by level"
        else:
            shape = next((name for name, least in STRAIGHT_SHAPES.items() if trend["linearity"] >= least), "nonlinear")
        effect |= {"name": findings.name_of(*term), "shape": shape, "trend": trend}
    return listed


def _may_interact(findings: Findings) -> bool:
    predictors = findings.encoder.predictors
    seen = any(len(term) > 1 for term in findings.structure.anova.terms)
    return seen or may_interact(findings.fit, [predictors[findings.encoder.main_only.argmin()]], predictors)


def _unnamed_share(findings: Findings) -> float | None:
    """That of the interactions within many-way terms which `effects` does not list. None if it was not computed."""
    structure = findings.structure
    if not all(kind.separate for kind in structure.fit.prior.joint[:1]):
        return None
    return float(
        np.mean(
            (structure.anova.parts or structure.anova).whole_rest / structure.response_variances[structure.anova.draws]
        )
    )


def _optional_term(findings: Findings, name: str) -> dict[str, Any]:
    """Its share is taken over the training rows, since many correlated columns may each carry a little of it."""
    shares, fit = np.zeros(len(findings.members)), findings.structure.fit
    for k, member in enumerate(findings.members):
        problem, linear = member.problem, member.structure.fit.functions.linear
        for kind in (kind for kind in linear if kind.name == name):
            rows = Rows.of(problem.domain, subset(problem.design, scattered(problem.n, VARIANCE_ROWS)))
            shares[k] = np.mean((linear[kind][1] @ kind.on(rows)).numpy().var(1) / member.structure.response_variances)
    kind = fit.prior.kinds[name]
    description = kind.description or f"The term {name!r}"
    return {"description": description, "probability": (fit.amplitudes(kind) > 0).mean(), "share": shares.mean()}


def _noise(findings: Findings) -> dict[str, Any] | None:
    """How it varies, if it probably does: its sd in the quietest and noisiest tenth of the rows, and with what."""
    fit, problem = findings.fit, findings.problem
    counts = Counter(j for draw in fit.draws for j in draw.noise.curves)
    if np.mean([bool(draw.noise.curves) for draw in fit.draws]) < VARYING_PROBABILITY:
        return None
    factors = fit.noise_factors(subset(problem.design, scattered(problem.n, VARIANCE_ROWS))).mean(0)
    low, high = np.quantile(factors, [0.05, 0.95]) * fit.unit * fit.typical_sigma / math.sqrt(problem.typical_weight)
    columns = [findings.encoder.predictors[j] for j, count in counts.most_common() if count > len(fit.draws) / 2]
    return {"low": low, "high": high, "columns": columns, "names": list(map(findings.name_of, columns))}


def _limits(findings: Findings) -> list[str]:
    encoder = findings.encoder
    counts = {label: found.count for label in encoder.needed if (found := encoder.column(label).censoring)}
    names = [f"{findings.name_of(label)} ({count:,})" for label, count in counts.items() if count]
    note = f"Cells beyond a detection limit count as their expected value there: {listed(names)}."
    return [note] * bool(names)


def _outcome_notes(findings: Findings) -> list[str]:
    response, data, law, found = findings.response, findings.problem.data, findings.whole.likelihood, []
    if data.bounds is not None:
        found.append(f"{data.censored.sum():,} of {len(data.y):,} responses are censored, and count by their bounds.")
    if response.floors:
        found.append(
            "y stops at zero, so predictions and intervals are cut off there. Effects and contrasts are those of the "
            "uncut fit. For effects that multiply, use likelihood='positive'."
        )
    if counts_both_functions(findings):
        first, second = law.functions
        found.append(
            f"Shares and probabilities count both of the model's functions, {first!r} and {second!r}. Shapes and "
            f"slopes are those of {first!r}, and function({second!r}) has the other's."
        )
    return found


def counts_both_functions(findings: Findings) -> bool:
    law = findings.whole.likelihood
    return bool(law.function_weights) and not law.symmetric and findings.view.function is None


def _records(frame: pd.DataFrame) -> list[dict[str, Any]]:
    return [{"name": name, **row} for name, row in zip(frame.index, frame.to_dict("records"), strict=True)]


def plain_values(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: plain_values(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain_values(item) for item in value]
    value = value.item() if isinstance(value, np.generic) else value
    return None if isinstance(value, float) and not math.isfinite(value) else value
