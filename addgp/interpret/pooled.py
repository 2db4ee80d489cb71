"""The parts that answer for a pool. Those that look inside the draws ask each member, and join what they get."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from addgp._util.arguments import check_count
from addgp.data.rows import evenly_spaced
from addgp.data.translation import translated, translated_axis
from addgp.interpret.anova import Anova
from addgp.interpret.checks import Checks
from addgp.interpret.convergence import Convergence
from addgp.interpret.estimates import label_index
from addgp.interpret.findings import PLAIN_VIEW, Findings, View
from addgp.interpret.scenarios import stacked
from addgp.interpret.shapes import Grid, Shapes
from addgp.interpret.strata import Sample
from addgp.interpret.structure import Structure
from addgp.interpret.whole import WholeStructure
from addgp.posterior.fit import Fit
from addgp.posterior.pooled import PooledFit, balanced
from addgp.storage.files import Record


class PooledFindings(Findings):
    def __init__(self, records: list[Record], view: View = PLAIN_VIEW) -> None:
        self._members = members = [Findings(record) for record in balanced(records)]
        self.whole = whole = PooledFit([member.fit for member in members])
        starts = np.cumsum([0, *(member.problem.n for member in members)])
        self.sample = Sample(
            whole.encoder,
            stacked([translated(m.problem.design, m.encoder, whole.encoder) for m in members]),
            np.vstack([m.sample.sources + start for m, start in zip(members, starts, strict=False)]),
        )
        self.checks = PooledChecks(whole, [member.checks for member in members])
        self._take(view)

    def _take(self, view: View, before: Findings | None = None) -> None:
        self._members = [member.about(view) for member in self._members]
        super()._take(view, before)

    def _describe(self, described: Fit, is_whole: bool) -> None:
        members, kind = self._members, PooledWholeStructure if is_whole else PooledStructure
        self.structure = kind(described, [member.structure for member in members])
        self.shapes = PooledShapes(self.structure, [member.shapes for member in members])
        self.convergence = PooledConvergence(self.structure, [member.convergence for member in members])

    @property
    def members(self) -> list[Findings]:
        return self._members


class PooledStructure(Structure):
    def __init__(self, fit: Fit, members: list[Structure]) -> None:
        super().__init__(fit)
        self.members = members

    @cached_property
    def response_variances(self) -> np.ndarray:
        return np.concatenate([member.response_variances for member in self.members])

    def _decompose(self, inputs: Any, draws: int | None, with_rest: bool = False, observe: bool = False) -> Anova:
        if inputs is None and draws is None and not with_rest:
            return self._joined([member.anova for member in self.members])
        if draws is not None:
            check_count("draws", draws, 1)
        share = draws and -(-draws // len(self.members))
        return self._joined([member._decompose(inputs, share, with_rest, observe) for member in self.members])

    def _joined(self, anovas: list[Any]) -> Anova:
        """As many draws from each. Variances stay on their member's scale, as do those that they are shares of."""
        count, p = min(len(anova.draws) for anova in anovas), self.fit.domain.p
        terms = sorted({term for anova in anovas for term in anova.terms}, key=lambda term: (len(term), term))
        rows, size = {term: row for row, term in enumerate(terms)}, count * len(anovas)
        variances, (rest, uncertain) = np.zeros((len(terms), size)), np.zeros((2, p * bool(self.fit.prior.joint), size))
        chosen, whole_rest = np.zeros(size, dtype=int), np.zeros(size)
        trends = {j: np.zeros(size) for anova in anovas for j in anova.trends}
        for k, (member, anova) in enumerate(zip(self.members, anovas, strict=True)):
            kept, own = evenly_spaced(len(anova.draws), count), slice(k * count, (k + 1) * count)
            chosen[own], whole_rest[own] = anova.draws[kept] + k * len(member.fit.draws), anova.whole_rest[kept]
            variances[[rows[term] for term in anova.terms], own] = anova.variances[:, kept]
            if len(anova.rest):
                rest[:, own], uncertain[:, own] = anova.rest[:, kept], anova.uncertain[:, kept]
            factors = member.fit.unit / member.encoder.span * self.encoder.span / self.fit.unit
            for j, slopes in anova.trends.items():
                trends[j][own] = slopes[kept] * factors[j]
        nested = {
            name: self._joined([getattr(anova, name) for anova in anovas])
            for name in ("observed", "parts")
            if getattr(anovas[0], name)
        }
        return Anova(chosen, terms, variances, trends, rest, whole_rest, uncertain, **nested)


class PooledWholeStructure(PooledStructure, WholeStructure):
    """The members have summed their functions."""


class PooledShapes(Shapes):
    def __init__(self, structure: Structure, members: list[Shapes]) -> None:
        super().__init__(structure)
        self.members = members

    def effect_draws(self, grids: list[Grid]) -> list[np.ndarray]:
        def own(grid: Grid, member: Shapes) -> Grid:
            axes = {j: translated_axis(j, values, self.encoder, member.encoder) for j, values in grid.axes.items()}
            return Grid(axes, grid.pure)

        each = [member.effect_draws([own(grid, member) for grid in grids]) for member in self.members]
        return list(map(np.concatenate, zip(*each, strict=True)))

    def contributions(self, X: Any, **keywords: Any) -> pd.DataFrame:
        """A term that is too small in one member lies in its "other"."""
        frames = [member.contributions(X, **keywords) for member in self.members]
        totals: dict[Any, np.ndarray] = {}
        for name, column in (item for frame in frames for item in frame.items()):
            totals[name] = totals.get(name, 0.0) + column.to_numpy() / len(frames)
        if self.fit.is_several:
            return pd.DataFrame(totals, frames[0].index).rename_axis(columns=["class", None])
        totals["other"] = totals.pop("other")
        return pd.DataFrame(np.column_stack(list(totals.values())), frames[0].index, label_index(totals))

    def shap_values(self, X: Any, **keywords: Any) -> pd.DataFrame:
        frames = [member.shap_values(X, **keywords) for member in self.members]
        mean = pd.DataFrame(np.mean([frame.to_numpy() for frame in frames], 0), frames[0].index, frames[0].columns)
        baseline = np.mean([frame.attrs["baseline"] for frame in frames], 0).tolist()
        mean.attrs["baseline"] = tuple(baseline) if self.fit.is_several else baseline
        return mean


class PooledChecks(Checks):
    def __init__(self, fit: Fit, members: list[Checks]) -> None:
        super().__init__(fit)
        self.members = members

    def leave_one_out(self, *, draws: int | None = None, rows: int | None = None) -> pd.DataFrame:
        tables = [member.leave_one_out(draws=draws, rows=rows) for member in self.members]
        by_row = pd.concat(tables).groupby("row")
        densities = special.logsumexp([table["log_density"] for table in tables], axis=0) - np.log(len(tables))
        flags = {"censored": by_row["censored"].any()} if "censored" in tables[0] else {}
        return by_row.mean().assign(
            **flags, log_density=densities, pareto_k=by_row["pareto_k"].max(), reliable=by_row["reliable"].all()
        )


@dataclass(frozen=True)
class PooledConvergence(Convergence):
    """The worst member's figures. Chains on different tables are meant to differ."""

    members: list[Convergence]

    @cached_property
    def _table(self) -> pd.DataFrame:
        by_name = pd.concat([member.diagnostics() for member in self.members]).groupby(level=0, sort=False)
        return by_name.max().assign(ess=by_name["ess"].min())
