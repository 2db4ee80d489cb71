"""The data and model that chains sample, with the tensors derived from them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch

from addgp.engines import Engine, Plan
from addgp.inputs import Design
from addgp.likelihoods import LIKELIHOODS, Likelihood, Observations, Working
from addgp.mcmc.proposals import Lookalikes
from addgp.prior import Prior
from addgp.rows import Rows, Space, evenly_spaced, subset
from addgp.screening import Screen
from addgp.state import State

MOST_SCREENED_ROWS = 50_000
SCREEN_CELLS = 15_000_000
PROBE_ROWS = 25


@dataclass(frozen=True, eq=False)
class Problem:
    space: Space
    design: Design
    data: Observations
    prior: Prior
    likelihood_name: str
    engine: str = "auto"
    device: str = "cpu"

    def __getstate__(self) -> dict[str, Any]:
        """Workers rebuild the cached tensors, which is cheaper than sending them."""
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @property
    def n(self) -> int:
        return len(self.data.y)

    @property
    def likelihood(self) -> Likelihood:
        return LIKELIHOODS[self.likelihood_name]

    @cached_property
    def rows(self) -> Rows:
        return Rows(self.space, self.design, self.device)

    @property
    def screened_rows(self) -> slice:
        return slice(None, None, -(-self.n // MOST_SCREENED_ROWS))

    @property
    def probe_rows(self) -> np.ndarray:
        """The training rows at which the convergence of f is followed."""
        return evenly_spaced(self.n, PROBE_ROWS)

    @cached_property
    def screen(self) -> Screen:
        columns = self.rows.columns[:, self.screened_rows]
        categories = np.flatnonzero(self.space.encoder.level_counts)
        if len(categories):
            # Levels have no order, so each stands at its mean response.
            columns, y = columns.clone(), self.data.y[self.screened_rows]
            for j in categories:
                codes = self.design.unit[self.screened_rows, j].astype(int)
                means = np.bincount(codes, y - y.mean()) / (np.bincount(codes) + 5) / (y.std() or 1)
                columns[j] = torch.as_tensor(means[codes])
        # Higher degrees see effects that oscillate, where the table is small enough to afford them.
        return Screen(columns, int(np.clip(SCREEN_CELLS // columns.numel(), 3, 14)))

    @cached_property
    def lookalikes(self) -> Lookalikes:
        return Lookalikes(Screen(self.rows.columns[:, :: -(-self.n // 1000)], degree=1))

    def subsample(self, size: int, seed: int) -> "Problem":
        """The same model on `size` rows. For one seed, larger subsamples contain the smaller ones."""
        if size == self.n:
            return self
        return self.on_rows(np.sort(np.random.default_rng(seed).permutation(self.n)[:size]))

    def on_rows(self, rows: np.ndarray) -> "Problem":
        engine = "auto" if self.engine == "lowrank" else self.engine
        return replace(self, design=subset(self.design, rows), data=self.data.subset(rows), engine=engine)

    def start_engine(self, working: Working, state: State, noise_floor: float) -> Engine:
        return Engine(self.rows, Plan.choose(self.engine, self.n), working, state, noise_floor)
