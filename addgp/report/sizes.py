"""How much the leading predictors and pairs move the outcome, in its own units, as plain values.

A first look, with few draws, finds the two usual values of a predictor between which the outcome differs most. That
contrast is then computed with more.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from addgp._util.text import printable
from addgp.data.rows import scattered, subset
from addgp.data.tables import Label, plain
from addgp.interpret.averages import Setting, average
from addgp.interpret.estimates import estimate
from addgp.interpret.findings import Findings
from addgp.interpret.pooled import PooledFindings
from addgp.interpret.scenarios import spread_quantiles
from addgp.interpret.shapes import Grid
from addgp.interpret.strata import Sample
from addgp.posterior.combined import class_fits
from addgp.posterior.fit import Fit
from addgp.posterior.thinning import thinned
from addgp.report.words import value_texts

MOST_PREDICTORS, MOST_PAIRS = 8, 2
FIRST_DRAWS, AVERAGED_DRAWS, AVERAGED_ROWS = 12, 100, 3000
ALONE, PAIRED = ([0.1, 0.3, 0.5, 0.7, 0.9], 15), ([0.1, 0.5, 0.9], 4)  # a number's quantiles, and the most levels
USUAL_SHARE = 0.2  # of the rows; a rarer level, or a missing value, must differ more to be the one that is told
SURE_SDS = 3.0


@dataclass(frozen=True)
class Points:
    """Values of a column as `Encoder.read` gives them, and how usual each is, up to 1."""

    label: Label
    values: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, findings: Findings, label: Label, quantiles: list[float], most_levels: int) -> Points:
        encoder, rows = findings.encoder, findings.sample.design
        column = encoder.floats(rows, label)
        seen, counts = np.unique(column[~np.isnan(column)], return_counts=True)
        if encoder.column(label).levels:
            commonest = np.argsort(-counts, kind="stable")[:most_levels]
            values, shares = seen[commonest].round(), counts[commonest] / len(column)
        else:
            wanted = spread_quantiles(encoder, rows, label, quantiles, alone=False)
            values = np.unique(seen[np.abs(seen[:, None] - wanted).argmin(0)])
            shares = np.ones(len(values))
            if missing := np.isnan(column).mean():
                values, shares = np.append(values, np.nan), np.append(shares, missing)
        return cls(label, values, np.sqrt((shares / USUAL_SHARE).clip(max=1)))

    def ends(self, first: int, second: int) -> Points:
        return replace(self, values=self.values[[first, second]], weights=self.weights[[first, second]])

    @property
    def pair_weights(self) -> np.ndarray:
        """Each pair of points counts once, in their order."""
        return np.triu(np.outer(self.weights, self.weights), 1)


Term = tuple[Points, ...]


@dataclass(frozen=True)
class Plan:
    """Two values of each of a term's columns, and of several classes the one to tell of."""

    term: Term
    about: int
    course: list[str] | None  # None where there is no shape to tell


def size_facts(findings: Findings, level: float, selected: list[Label], pairs: list[Any]) -> dict[str, Any]:
    """`selected` and `pairs` have the largest first."""
    encoder, is_link = findings.encoder, bool(findings.view.function)
    lines = [] if is_link else [each.label for each in encoder.confounders if each.is_exposure]
    terms: list[Term] = [
        (Points.of(findings, label, *ALONE),) for label in selected[:MOST_PREDICTORS] + lines[:MOST_PREDICTORS]
    ]
    for pair in pairs[:MOST_PAIRS]:
        # The first is the one that moves: a number if there is one, and no confounder.
        ordered = sorted(pair, key=lambda label: (label not in encoder.exposures, _rank(selected, label)))
        terms.append(tuple(Points.of(findings, label, *PAIRED) for label in ordered))
    # Curves are exact and cheap, and are contrasts wherever effects add up in the outcome's units.
    is_linear = is_link or findings.fit.is_linear("response")
    on_curves = is_linear and not lines
    plans = list(_plans(_thinned(findings, FIRST_DRAWS), terms, on_curves)) if terms else []
    if on_curves:
        draws = findings.shapes.effect_draws([_grid(findings, plan.term) for plan in plans]) if plans else []
    else:
        draws = _planned_averages(_thinned(findings, AVERAGED_DRAWS), plans)
    entries = [_entry(findings, plan, each, level, not is_linear) for plan, each in zip(plans, draws, strict=True)]
    alone = [entry for entry in entries if "given" not in entry and (entry["clear"] or entry["column"] in selected)]
    return {
        "predictors": sorted(alone, key=lambda entry: not entry["clear"]),
        "pairs": [entry for entry in entries if "given" in entry and entry["clear"]],
    }


def _rank(labels: list[Label], label: Label) -> int:
    return labels.index(label) if label in labels else len(labels)


def _thinned(findings: Findings, draws: int) -> Findings:
    members = findings.members
    records = [thinned(member.whole.record, -(-draws // len(members))) for member in members]
    return PooledFindings(records, findings.view) if len(records) > 1 else Findings(records[0], findings.view)


def _plans(findings: Findings, terms: list[Term], on_curves: bool) -> Iterator[Plan]:
    for term, draws in zip(terms, _first_look(findings, terms, on_curves), strict=True):
        mean = draws.mean(0)
        changes = mean[None] - mean[:, None]  # from × to × the other's values, if any, × classes
        if len(term) == 1:
            sizes = np.abs(changes) * term[0].pair_weights[..., None]
        else:
            near = findings.shapes.supported(_grid(findings, term))
            both = near[None] & near[:, None]
            weights = np.multiply.outer(*(points.pair_weights for points in term)) * both[..., None] * both[:, :, None]
            sizes = np.abs(changes[:, :, None] - changes[:, :, :, None]) * weights[..., None]
        if sizes.any():
            *ends, about = map(int, np.unravel_index(sizes.argmax(), sizes.shape))
            known = ~np.isnan(term[0].values)
            is_curve = len(term) == mean.shape[-1] == 1 and known.sum() > 2 and known[ends].all()
            course = _course(draws[:, known, 0]) if is_curve and term[0].label in findings.encoder.exposures else None
            yield Plan(tuple(points.ends(*ends[2 * k : 2 * k + 2]) for k, points in enumerate(term)), about, course)


def _first_look(findings: Findings, terms: list[Term], on_curves: bool) -> list[np.ndarray]:
    """For each term, draws × its values × classes."""
    fit, predictors = findings.fit, findings.encoder.predictors
    if not (on_curves or (fit.is_several and all(term[0].label in predictors for term in terms))):
        each = [_averages(findings, one, terms) for one in class_fits(fit).values() or [fit]]
        return [np.stack(draws, -1) for draws in zip(*each, strict=True)]
    curves = findings.shapes.effect_draws([_grid(findings, term) for term in terms])
    if not fit.is_several:
        return [draws[..., None] for draws in curves]
    # Each class's average costs all the functions, so an average row stands in for the table.
    levels = [one.baseline for one in class_fits(fit).values()]
    return [special.softmax(draws + levels, -1) for draws in curves]


def _course(draws: np.ndarray) -> list[str]:
    """The sure steps along a predictor, as in ["rises", "falls"]."""
    steps = np.diff(draws) / np.ptp(draws)
    sure = steps.mean(0)[np.abs(steps.mean(0)) > SURE_SDS * steps.std(0)]
    return ["rises" if rises else "falls" for rises, _ in groupby(sure > 0)]


def _grid(findings: Findings, term: Term) -> Grid:
    encoder = findings.encoder
    return Grid({(j := encoder.position(points.label)): encoder.on_cube(j, points.values) for points in term})


def _planned_averages(findings: Findings, plans: list[Plan]) -> list[np.ndarray]:
    fits = list(class_fits(findings.fit).values()) or [findings.fit]
    found: dict[int, np.ndarray] = {}
    for about in {plan.about for plan in plans}:
        own = [k for k, plan in enumerate(plans) if plan.about == about]
        found |= dict(zip(own, _averages(findings, fits[about], [plans[k].term for k in own]), strict=True))
    return [found[k] for k in range(len(plans))]


def _averages(findings: Findings, fit: Fit, terms: list[Term]) -> list[np.ndarray]:
    """E[y | x] over the training rows, with a term's columns set to each combination: draws × its values."""
    meshes = [np.meshgrid(*(points.values for points in term), indexing="ij") for term in terms]
    settings = [
        Setting([{points.label: values.ravel() for points, values in zip(term, mesh, strict=True)}], None)
        for term, mesh in zip(terms, meshes, strict=True)
    ]
    sources = findings.sample.sources.ravel()
    rows, own = np.unique(sources[scattered(len(sources), AVERAGED_ROWS)], return_inverse=True)
    sample = Sample(findings.encoder, subset(findings.sample.design, rows), own[None])
    found = average(fit, sample, settings, None, None, None, fit.is_linear("response"))
    means = found.means or [fit.unit * links for links in found.links]  # the latter up to a constant
    return [draws.reshape(-1, *mesh[0].shape) for draws, mesh in zip(means, meshes, strict=True)]


def _entry(findings: Findings, plan: Plan, draws: np.ndarray, level: float, has_levels: bool) -> dict[str, Any]:
    term = plan.term
    if len(term) == 1 and findings.encoder.column(term[0].label).levels and np.diff(draws).mean() < 0:
        term, draws = (term[0].ends(1, 0),), draws[:, ::-1]  # levels have no order, and a rise reads more easily
    changes = draws[:, 1] - draws[:, 0]
    told = changes if len(term) == 1 else np.diff(changes)[:, 0]
    entry = _span(findings, term[0]) | estimate(told, level)
    entry["sign_probability"] = (np.sign(told) * np.sign(entry["mean"]) > 0).mean()
    entry["clear"] = entry["lower"] > 0 or entry["upper"] < 0
    entry["class"] = findings.response.labels[plan.about] if findings.fit.is_several else None
    if len(term) > 1:
        return entry | {"given": _span(findings, term[1]), "changes": changes.mean(0).tolist()}
    return entry | {"course": plan.course, "outcomes": draws.mean(0).tolist() if has_levels else None}


def _span(findings: Findings, points: Points) -> dict[str, Any]:
    column = findings.encoder.column(points.label)
    ends = [None if pd.isna(value) else plain(value) for value in pd.Series(column.restore(points.values)).tolist()]
    name, texts = findings.name_of(points.label), list(map(printable, ends)) if column.levels else value_texts(ends)
    return {"column": points.label, "name": name, "start": ends[0], "end": ends[1], "texts": texts}
