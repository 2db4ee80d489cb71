"""The best row of a box for one acquisition.

Gradients cannot cross a valley, change a level or see a step, and random rows are all poor in many dimensions. So
generations of mutants, which change a few columns of the best rows so far, alternate with gradient ascent.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from botorch.generation import gen_candidates_scipy
from torch import Tensor

from addgp.steering.box import Box

MUTANTS, GENERATIONS, CLIMBERS, ITERATIONS = 128, 3, 4, 16
NUDGES = (0.003, 0.3)  # the least and the greatest sd of a small change, in ranges
# A row may give up this much of its log value to vary the inputs that the model has found no use for.
INDIFFERENCE, VARIED_SHARE, VARIATIONS = 0.05, 0.5, 32


@dataclass(frozen=True)
class Search:
    box: Box
    relevances: np.ndarray  # of the columns
    rng: np.random.Generator

    def ranked(self, acquisition: Callable[[Tensor], Tensor], starts: np.ndarray) -> np.ndarray:
        """Rows, the best first. `starts` are worth searching near, and may be none."""
        box, value = self.box, lambda rows: acquisition(self.box.inputs(rows))
        # Mutants of the promising rows and of random ones evolve apart, or the first kind would crowd out the second.
        pools = [_Pool(value, box.random(MUTANTS, self.rng))]
        pools += [_Pool(value, self._mutants(starts))] if len(starts) else []
        for pool in pools * (GENERATIONS - 1):
            pool.add(self._mutants(pool.best(CLIMBERS), MUTANTS // len(pools)))
        leaders = np.vstack([pool.best(CLIMBERS // len(pools)) for pool in pools])
        pool = _Pool(value, self._climbed(value, leaders, ~box.is_category), pools)
        summit = pool.values.max()
        pool.add(self._mutants(pool.best(1)))
        if pool.values.max() > summit + INDIFFERENCE or box.span[box.is_discrete].any():
            pool.add(self._climbed(value, pool.best(1), ~box.is_discrete))
        variations = self._variations(pool.best(1)[0])
        harmless = _values(value, variations) >= pool.values.max() - INDIFFERENCE
        return np.vstack([variations[harmless], pool.best(len(pool.rows))])

    def _mutants(self, parents: np.ndarray, count: int = MUTANTS) -> np.ndarray:
        """Half have a column or two drawn afresh. The others are nudged in many."""
        box, rng, free = self.box, self.rng, self.box.span > 0
        rows, chances = parents[rng.integers(len(parents), size=count)], np.sqrt(self.relevances) * free
        chances = free / max(int(free.sum()), 1) / 3 + chances / (chances.sum() or 1.0)
        is_jump, draws = np.arange(count)[:, None] % 2 == 0, rng.random(rows.shape)
        changed = np.where(is_jump, draws < chances, draws < 10 * chances)
        changed[np.arange(count), (draws / chances.clip(1e-300)).argmin(1)] = True
        sds = NUDGES[0] * (NUDGES[1] / NUDGES[0]) ** rng.random((count, 1)) * box.span * ~box.is_category
        moved = np.where(is_jump, box.random(count, rng), rows + sds * rng.standard_normal(rows.shape))
        return box.nearest(np.where(changed, moved, rows))

    def _climbed(self, value: Callable[[Tensor], Tensor], rows: np.ndarray, movable: np.ndarray) -> np.ndarray:
        box = self.box
        if not (movable := movable & (box.span > 0)).any():
            return rows
        low, span, mask = (torch.from_numpy(each) for each in (box.low, box.span, movable))
        shares = (torch.from_numpy(rows) - low) / span.where(span > 0, 1.0)
        # BoTorch warns of a line search that stops at a kink or a step, whatever the filters. Its row still serves.
        with torch.enable_grad(), warnings.catch_warnings(record=True):
            found, _ = gen_candidates_scipy(
                shares[:, None],
                lambda u: value(low + span * u.where(mask, u.detach())),  # type: ignore[arg-type]
                0.0,
                1.0,
                options={"maxiter": ITERATIONS, "maxls": 5},
            )
        return box.nearest((low + span * found[:, 0].detach()).numpy())

    def _variations(self, row: np.ndarray) -> np.ndarray:
        """With ever fewer of the least relevant columns drawn afresh.

        Rows that all kept an input's value could never show that it matters, and rows that all changed it would lose
        a good value that had been found by luck. So each changes some.
        """
        order = self.rng.permutation(len(row))
        ranks = np.empty(len(row))
        ranks[order[np.argsort(self.relevances[order], kind="stable")]] = np.arange(len(row))
        counts = np.unique(np.linspace(1, len(row), VARIATIONS).round())[::-1, None]
        return np.where(
            (ranks < counts) & (self.rng.random(len(row)) < VARIED_SHARE), self.box.random(1, self.rng), row
        )


class _Pool:
    """Rows and their values."""

    def __init__(self, value: Callable[[Tensor], Tensor], rows: np.ndarray, others: list[_Pool] | None = None) -> None:
        self.value = value
        self.rows: np.ndarray = np.vstack([rows, *(pool.rows for pool in others or [])])
        self.values: np.ndarray = np.concatenate([_values(value, rows), *(pool.values for pool in others or [])])

    def add(self, rows: np.ndarray) -> None:
        self.rows, self.values = np.vstack([self.rows, rows]), np.append(self.values, _values(self.value, rows))

    def best(self, count: int) -> np.ndarray:
        return self.rows[np.argsort(-self.values, kind="stable")[:count]]


def _values(value: Callable[[Tensor], Tensor], rows: np.ndarray) -> np.ndarray:
    return value(torch.from_numpy(rows)[:, None]).numpy()
