"""Whether a table is fitted by sparse components or by the many-way terms.

The two explain a rough surface in ways that no move joins, and a chain that holds both keeps whichever mixture it
found first. So each is fitted briefly, and the posterior is that of the one with the greater evidence.
"""

from collections.abc import Callable
from dataclasses import replace
from operator import itemgetter

import numpy as np

from addgp.data.cells import Cells
from addgp.engines.plan import Plan, cell_size
from addgp.mcmc.evidence import log_evidence
from addgp.mcmc.pilot import held_out_errors, pilot, pilot_chains
from addgp.mcmc.problem import Problem
from addgp.mcmc.sampler import Sampler, one_thread
from addgp.mcmc.starts import Start, as_component
from addgp.mcmc.tuning import TUNING
from addgp.prior import Settings
from addgp.prior.many_way import MOST_RELEVANCES


def dense_variant(problem: Problem, build: Callable[[Settings], Problem]) -> Problem:
    """The same call with the many-way terms. Components remain only on the columns that may not join them."""
    encoder = problem.domain.encoder
    alone = [(label,) for label, main_only in zip(encoder.predictors, encoder.main_only, strict=True) if main_only]
    # Among many slopes heavy tails gave no lower error, and correlated ones hand an effect on too slowly to converge.
    df = problem.settings.slope_df if problem.domain.p <= min(MOST_RELEVANCES, problem.n / 2) else None
    variant = build(replace(problem.settings, many_way=True, structure=alone, curves=False, slope_df=df))
    return replace(variant, settings=problem.settings)


@one_thread()
def choose_regime(
    problem: Problem, build: Callable[[Settings], Problem], earlier: Callable[[Problem], list[Start]]
) -> tuple[Problem, Sampler | None]:
    """The problem to sample, and its pilot if it needed one. `earlier` gives the states of an earlier fit."""
    chosen, sampler = _compared(problem, build, earlier) if problem.settings.many_way == "auto" else (problem, None)
    if chosen.priors[0].joint and not _fits_densely(chosen):
        sampler = sampler or pilot(chosen)
        chosen = with_cells(chosen, sampler)
    return chosen, sampler


def _compared(
    problem: Problem, build: Callable[[Settings], Problem], earlier: Callable[[Problem], list[Start]]
) -> tuple[Problem, Sampler | None]:
    dense = dense_variant(problem, build)
    has_relevances = any(kind.separate for kind in dense.priors[0].joint)
    # Many rows can tell which of many columns matter. Terms without relevances cannot, and a pilot would not show it.
    if not (has_relevances or (dense.priors[0].joint and _fits_densely(dense))):
        return problem, None
    if problem.likelihood.symmetric:  # the evidence weighs one function alone, and each class has its own
        return dense if has_relevances else problem, None
    many_way = pilot(dense, earlier(dense))
    to_beat = log_evidence(many_way) + max(TUNING.margin, TUNING.margin_per_row * many_way.problem.n)
    starts: list[Start | None] = [next(iter(earlier(problem)), None)]
    if problem.n <= TUNING.cheap_rows and has_relevances and problem.settings.structure is None:
        starts.append(tuple(map(as_component, many_way.states, problem.priors, strict=True)))
    evidence, sparse = max(((log_evidence(each), each) for each in pilot_chains(problem, starts)), key=itemgetter(0))
    sparse_wins = evidence > to_beat
    if sparse_wins and not problem.likelihood.has_latents:  # evidence also rewards fitting most rows exactly
        gross = np.intersect1d(sparse.judge.noise.gross, many_way.judge.noise.gross)
        errors = [np.linalg.norm(held_out_errors(each, gross)) for each in (sparse, many_way)]
        sparse_wins = bool(errors[0] < TUNING.sparse_error * errors[1])
    return (problem, sparse) if sparse_wins else (dense, many_way)


def _fits_densely(problem: Problem) -> bool:
    return Plan.choose(problem.engine, problem.n).dense


def with_cells(problem: Problem, sampler: Sampler) -> Problem:
    """Cells are cut across the columns along which the pilot's terms vary most."""
    terms, is_number = sampler.active.engine.state.joint, problem.domain.encoder.level_counts == 0

    def widths(sds: np.ndarray) -> np.ndarray:
        claims = np.zeros(len(sds))
        for term in terms:
            # Roughness is what inducing rows miss most.
            claims[list(term.B)] += (
                term.L**2 * (term.rates * sds[list(term.B)] ** term.kernel.power) ** term.kernel.power
            )
        return claims * np.where(is_number, 1.0, 1e-9)

    size = cell_size(problem.n, sum(len(term.rates) for term in terms))
    return replace(problem, cells=Cells.fit(problem.design.unit, size, widths))
