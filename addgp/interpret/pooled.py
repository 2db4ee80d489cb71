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
from addgp.interpret.contrasts import Contrasts
from addgp.interpret.convergence import Convergence
from addgp.interpret.estimates import label_index
from addgp.interpret.findings import Findings
from addgp.interpret.scenarios import stacked
from addgp.interpret.shapes import Grid, Shapes
from addgp.interpret.strata import Sample
from addgp.interpret.structure import Structure
from addgp.posterior.fit import Fit
from addgp.posterior.pooled import PooledFit, balanced
from addgp.posterior.prediction import Predictor
from addgp.posterior.tables import Tables
from addgp.storage.files import Record


class PooledFindings(Findings):
    def __init__(self, records: list[Record], shown: int = 0) -> None:
        self._members = members = [Findings(record, shown) for record in balanced(records)]
        self.fit = first = PooledFit([member.fit for member in members])
        described = first.further[shown - 1] if shown else first
        self.encoder, self.response, self.problem = first.encoder, first.response, first.problem
        self.tables, self.structure = Tables(described), PooledStructure(described, [m.structure for m in members])
        starts = np.cumsum([0, *(member.problem.n for member in members)])
        self.sample = Sample(
            self.encoder,
            stacked([translated(m.problem.design, m.encoder, self.encoder) for m in members]),
            np.vstack([m.sample.sources + start for m, start in zip(members, starts, strict=False)]),
        )
        self.shapes = PooledShapes(self.structure, [member.shapes for member in members])
        self.contrasts = Contrasts(first, self.structure, self.tables, self.sample)
        self.predictor, self.checks = Predictor(first), PooledChecks(first, [member.checks for member in members])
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
        totals["other"] = totals.pop("other")
        return pd.DataFrame(np.column_stack(list(totals.values())), frames[0].index, label_index(totals))


class PooledChecks(Checks):
    def __init__(self, fit: Fit, members: list[Checks]) -> None:
        super().__init__(fit)
        self.members = members

    def leave_one_out(self, *, draws: int | None = None, rows: int | None = None) -> pd.DataFrame:
        tables = [member.leave_one_out(draws=draws, rows=rows) for member in self.members]
        by_row = pd.concat(tables).groupby("row")
        densities = special.logsumexp([table["log_density"] for table in tables], axis=0) - np.log(len(tables))
        return by_row.mean().assign(
            log_density=densities, pareto_k=by_row["pareto_k"].max(), reliable=by_row["reliable"].all()
        )

    def _held_out(self, draws: np.ndarray, rows: np.ndarray) -> np.ndarray:
        owners, own = np.divmod(draws, len(self.members[0].fit.draws))
        in_table, result = np.unique(self._sources, return_index=True)[1][rows], np.empty((3, len(draws), len(rows)))
        for k, member in enumerate(self.members):
            result[:, owners == k] = member._held_out(own[owners == k], member._sources[in_table])
            result[2, owners == k] += np.log(self.response.scale / member.response.scale)
        return result


@dataclass(frozen=True)
class PooledConvergence(Convergence):
    """The worst member's figures. Chains on different tables are meant to differ."""

    members: list[Convergence]

    @cached_property
    def _table(self) -> pd.DataFrame:
        by_name = pd.concat([member.diagnostics() for member in self.members]).groupby(level=0, sort=False)
        return by_name.max().assign(ess=by_name["ess"].min())
