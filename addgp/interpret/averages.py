"""Settings of some columns, as draws of f and of E[y | x] averaged over a population's other columns."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from addgp.data import Design
from addgp.data.population import EXACT_ROWS, representatives
from addgp.data.rows import subset
from addgp.data.tables import Label
from addgp.interpret.scenarios import stacked, typical_row
from addgp.interpret.strata import Population, Sample, Strata
from addgp.posterior.fit import Fit

# Quantile bins for all numeric columns together, and for one. Many-way terms cost each row far more than components.
BINS, FINEST_BINS, FINEST_MANY_WAY_BINS = 48, 24, 6
PATTERNS = 30
CHUNK_CELLS = 4_000_000


@dataclass(frozen=True)
class Setting:
    """Blocks of rows, in each of which some columns have given values. The other exposures are at the quantile `rest`,
    or as the population has them if that is None."""

    blocks: list[dict[Label, np.ndarray]]
    rest: float | None

    @property
    def count(self) -> int:
        return sum(map(_count, self.blocks))


@dataclass(frozen=True)
class Averages:
    """For each setting, draws × strata × its rows. `means` is None where `links` are all that is asked for."""

    links: list[np.ndarray]
    means: list[np.ndarray] | None


def average(
    fit: Fit,
    sample: Sample,
    settings: list[Setting],
    strata: Strata | None,
    over: Any,
    survey_weights: Any,
    linear: bool,
) -> Averages:
    encoder = fit.encoder
    typical = {rest: typical_row(encoder, sample.design, rest) for rest in {_quantile(s.rest) for s in settings}}
    base = next(iter(typical.values()))
    population = sample.population(_open_columns(fit, settings, strata, linear), over, survey_weights)
    masses = [population.weights] if strata is None else strata.weights(population)
    rows, weights = _thinned(fit, base, population, masses, linear)

    people = {rest: _populated(fit, row, population, rows) for rest, row in typical.items()}

    def crossed(block: dict[Label, np.ndarray], rest: float | None) -> Design:
        design = subset(people[_quantile(rest)], np.tile(np.arange(len(rows)), _count(block)))
        for label, values in block.items():
            encoder.put(design, label, np.repeat(values, len(rows)))
        return design

    design = stacked([crossed(block, setting.rest) for setting in settings for block in setting.blocks])
    step, found = len(rows) * max(1, CHUNK_CELLS // len(fit.draws) // len(rows)), []
    for start in range(0, len(design.unit), step):
        at = fit.at(subset(design, slice(start, start + step)))
        scales = [at.eta] if linear else [at.eta, fit.to_user(at.eta, at.given)]
        found.append(np.array([values.reshape(len(values), -1, len(rows)) @ weights for values in scales]))
    cuts = np.cumsum([setting.count for setting in settings[:-1]])
    links, *means = (np.split(values.swapaxes(1, 2), cuts, axis=2) for values in np.concatenate(found, axis=2))
    return Averages(links, means[0] if means else None)


def _populated(fit: Fit, row: Design, population: Population, rows: np.ndarray) -> Design:
    """Copies of a row, with the population's columns as these of its rows have them."""
    design = subset(row, np.zeros(len(rows), dtype=int))
    for label, values in population.values.items():
        fit.encoder.put(design, label, values[rows])
    return design


def _count(block: dict[Label, np.ndarray]) -> int:
    return max(map(len, block.values()), default=1)


def _quantile(rest: float | None) -> float:
    return 0.5 if rest is None else rest


def _open_columns(fit: Fit, settings: list[Setting], strata: Strata | None, linear: bool) -> list[Label]:
    """Those that the population supplies."""
    encoder, blocks = fit.encoder, [block for setting in settings for block in setting.blocks]
    held = set(encoder.groups).union(() if settings[0].rest is None else encoder.exposures)
    held |= set(blocks[0]).intersection(*blocks)
    if linear:  # what is only added to f cancels from a difference
        held |= {confounder.label for confounder in encoder.confounders}.difference(encoder.predictors, *blocks)
    return [label for label in encoder.needed if label not in held or (strata and label == strata.label)]


def _thinned(
    fit: Fit, base: Design, population: Population, masses: list[np.ndarray], linear: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Rows that stand for the strata, and their weights: rows × strata."""
    encoder, columns = fit.encoder, population.values
    # Where there are too many columns to match them all, those that the draws hold come first.
    held = {encoder.predictors[j] for state in fit.states for component in state.components for j in component.B}
    labels = sorted(columns, key=lambda label: label not in held)
    categories = [columns[label] for label in labels if encoder.column(label).levels]
    numbers = [columns[label] for label in labels if not encoder.column(label).levels]
    finest = FINEST_MANY_WAY_BINS if fit.prior.joint else FINEST_BINS
    bins = [min(finest, max(1, BINS // len(numbers))) for _ in numbers]
    if not linear and len(columns) > 1 and len(masses[0]) > EXACT_ROWS:
        patterns = list(_patterns(fit, _populated(fit, base, population, np.arange(len(masses[0])))))
        numbers, bins = patterns + numbers, [1] * len(patterns) + bins
    found = [representatives(categories, numbers, mass, bins) for mass in masses]
    return np.concatenate([rows for rows, _ in found]), block_diag(*(weights[:, None] for _, weights in found))


def _patterns(fit: Fit, design: Design) -> np.ndarray:
    """The main ways in which E[y | x] varies over the rows. Through a link, effects depend on the level of f."""
    few, n, pieces = fit.keeping(PATTERNS), len(design.unit), []
    for _, at in few.evaluate(design, np.zeros(n), np.ones(n), few.functions):
        given = at.given.map(lambda values: values[: len(few.draws)])
        pieces.append(np.vstack([fit.to_user(at.draws + shift, given) for shift in (-1, 0, 1)]))
    values = np.hstack(pieces)
    values -= values.mean(1, keepdims=True)
    sizes, directions = np.linalg.eigh(values @ values.T)
    leading = np.flatnonzero(sizes > 1e-10 * sizes[-1])[-PATTERNS:]
    # Rounded, so that equal rows stay equal.
    return ((directions[:, leading] / np.sqrt(sizes[leading])).T @ values).round(7)
