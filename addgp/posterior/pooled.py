"""The draws of fits to several imputed tables, as one fit. Rows and f are on the first fit's scales."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from addgp.data import Design
from addgp.data.translation import check_same_columns, translated
from addgp.engines import Conditional, Function
from addgp.posterior.fit import Fit
from addgp.posterior.functions import Functions
from addgp.posterior.thinning import thinned
from addgp.storage.files import Record
from addgp.storage.settings import described


def balanced(records: list[Record]) -> list[Record]:
    """The records, checked, with equally many chains and draws so that each table counts alike."""
    for number, record in enumerate(records[1:], 2):
        _check_alike(records[0], record, number)
    chains, kept = min(len(r.run.chains) for r in records), min(r.run.kept for r in records)

    def cut(record: Record) -> Record:
        run = replace(record.run, chains=record.run.chains[:chains], draws=record.run.draws[:chains])
        run = replace(run, wanted_draws=kept) if run.complete else run
        return thinned(replace(record, run=run), chains * kept)

    # The first sets the rules for what matters, and those for many-way terms are the stricter.
    return sorted(map(cut, records), key=lambda record: not record.problem.priors[0].joint)


def _check_alike(first: Record, other: Record, number: int) -> None:
    ours, theirs = first.problem, other.problem
    settings = described(ours.settings), described(theirs.settings)
    for name in (name for name in settings[0] if repr(settings[0][name]) != repr(settings[1][name])):
        both = " and ".join(repr(each[name]) for each in settings)
        raise ValueError(f"Fits 1 and {number} differ in {name}: {both}. Fit the same model to every table.")
    check_same_columns(ours.domain.encoder, theirs.domain.encoder, number)
    a, b = ours.response, theirs.response
    rows = [len(problem.sources) for problem in (ours, theirs)]
    for what, values in {
        "response": (a.name, b.name),
        "labels": (a.classes, b.classes),
        "number of rows": rows,
    }.items():
        if values[0] != values[1]:
            raise ValueError(
                f"Tables 1 and {number} differ in their {what}: {values[0]!r} and {values[1]!r}. "
                "Pool fits to imputed copies of one table."
            )
    if (a.counts, a.periods) != (b.counts, b.periods):
        raise ValueError(f"Tables 1 and {number} differ in their responses. With this likelihood, impute X alone.")
    if (a.transform or b.transform) and a != b:
        raise ValueError(f"Fits 1 and {number} transformed y differently. Refit them with transform_y=False.")


class PooledFit(Fit):
    """The members' chains, one member after another."""

    def __init__(self, members: list[Fit]) -> None:
        first, runs = members[0], [member.run for member in members]
        chains, draws = [c for run in runs for c in run.chains], [d for run in runs for d in run.draws]
        super().__init__(Record(first.record.problem, replace(first.run, chains=chains, draws=draws)), first.shown)
        self.members = members
        self.sigmas = np.concatenate([m.sigmas * m.response.scale / self.response.scale for m in members])

    @cached_property
    def further(self) -> list[Fit]:
        return [PooledFit(list(fits)) for fits in zip(*(member.further for member in self.members), strict=True)]

    @cached_property
    def functions(self) -> Functions:
        return PooledFunctions(self, [member.functions for member in self.members])

    @cached_property
    def row_by_row(self) -> Functions:
        return PooledFunctions(self, [member.row_by_row for member in self.members])

    def keeping(self, draws: int) -> Fit:
        return PooledFit([member.keeping(-(-draws // len(self.members))) for member in self.members])

    def arrange(self, functions: list[Function], seed: int) -> Functions:
        size = len(self.members[0].draws)
        parts = [m.arrange(functions[k * size : (k + 1) * size], seed + k) for k, m in enumerate(self.members)]
        return PooledFunctions(self, parts)

    def noise_factors(self, design: Design) -> np.ndarray:
        each = [(m, m.noise_factors(translated(design, self.encoder, m.encoder))) for m in self.members]
        return np.vstack([np.broadcast_to(factors, (len(m.draws), len(design.unit))) for m, factors in each])

    @cached_property
    def gross_probabilities(self) -> np.ndarray:
        """At the first member's rows, which the others share unless they merged other copies."""
        return np.mean([m.gross_probabilities for m in self.members if m.problem.n == self.problem.n], axis=0)

    def conditional(self, index: int, rng: np.random.Generator) -> Conditional:
        member, own = divmod(index, len(self.members[0].draws))
        return self.members[member].conditional(own, rng)


class PooledFunctions(Functions):
    """Each member's functions refer to its own training rows, so each evaluates its own."""

    def __init__(self, fit: PooledFit, parts: list[Functions]) -> None:
        self.fit, self.parts, self.functions = fit, parts, [f for part in parts for f in part.functions]

    def chunks(self, design: Design, draws: int | None = None) -> Iterator[tuple[slice, Design]]:
        return self.parts[0].chunks(design, draws or len(self))

    def mean(self, design: Design) -> np.ndarray:
        return np.mean([self._rescaled(part.mean(rows), member) for member, part, rows in self._each(design)], axis=0)

    def means_and_draws(self, design: Design) -> tuple[np.ndarray, np.ndarray]:
        both = [self._rescaled(np.array(part.at(rows)), member) for member, part, rows in self._each(design)]
        means, draws = np.concatenate(both, axis=1)
        return means, draws

    def _each(self, design: Design) -> Iterator[tuple[Fit, Functions, Design]]:
        for member, part in zip(self.fit.members, self.parts, strict=True):
            yield member, part, translated(design, self.fit.encoder, member.encoder)

    def _rescaled(self, f: np.ndarray, member: Fit) -> np.ndarray:
        """The scales differ if y was imputed too."""
        fit = self.fit
        return (member.centre - fit.centre + member.unit * (f + member.baseline)) / fit.unit - fit.baseline
