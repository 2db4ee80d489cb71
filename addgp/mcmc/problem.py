"""The data and model that chains sample, with the tensors derived from them."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch

from addgp.data import Design, Response, check_offset
from addgp.data.cells import Cells
from addgp.data.copies import distinct_rows
from addgp.data.rows import Domain, Rows, evenly_spaced, scattered, subset
from addgp.data.tables import Label, as_frame, plain
from addgp.data.transform import Transform
from addgp.engines import Engine, Plan
from addgp.engines.plan import check_memory
from addgp.likelihoods import Likelihood, Observations, PseudoData, likelihood_of
from addgp.likelihoods.censored import observing
from addgp.likelihoods.reading import check_takes_offset, training_observations
from addgp.likelihoods.spread import Curves, Spread
from addgp.mcmc.proposals import Lookalikes
from addgp.mcmc.screening import Screen
from addgp.mcmc.tuning import TUNING
from addgp.prior import Prior, Settings, State
from addgp.prior.binding import encode, priors_for

PROBE_ROWS, SHARE_ROWS = 25, 2000


@dataclass(frozen=True, eq=False)
class Problem:
    """On the model's scale, η = f + `data.offset`. The user's link scale is `response.centre` + `response.scale`·η."""

    settings: Settings
    response: Response
    baseline: float  # the part of `data.offset` that centres η
    domain: Domain
    design: Design
    data: Observations
    priors: tuple[Prior, ...]  # one for each of the likelihood's functions
    engine: str = "auto"
    device: str = "cpu"
    source_rows: np.ndarray | None = None  # if copies were merged, the row here of each row of the user's table
    row_labels: list[Label] | None = None  # of the user's table, unless they are the rows' positions
    typical_weight: float = 1.0  # that of a new row which is given none
    weighting: Curves = field(default_factory=dict)  # of the noise, by which the rows are weighed in fitting f
    cells: Cells | None = None  # where there are too many rows for dense many-way terms
    low_rank_only: bool = False  # a pilot may do without costly components

    @classmethod
    def of(
        cls,
        settings: Settings,
        X: Any,
        y: Any,
        weights: Any = None,
        offset: Any = None,
        engine: str = "auto",
        censored: Any = None,
        entry: Any = None,
    ) -> Problem:
        settings = settings.snapshot()
        likelihood = likelihood_of(settings.likelihood)
        outcome = likelihood.outcome(y, X, censored, entry)
        response, data = training_observations(likelihood, outcome, settings.standardize, settings.event)
        likelihood = likelihood.suited_to(response)
        check_takes_offset(likelihood, offset)
        check_memory(engine, len(data.y), 0, 0, 1)  # before any work on a table that cannot be fitted
        offset = check_offset(offset, X)
        known = data.offset if offset is None else offset / response.scale
        data = replace(data, offset=known, weights=likelihood.read_weights(weights, X))
        open_below = data.bounds is not None and np.isinf(data.bounds[:, 0]).any()  # it may hide negative values
        if settings.floor_at_zero and settings.likelihood is None and not open_below:
            response = response.floored(data.y)
        domain, design = encode(settings, X)
        source_rows = None
        if (
            settings.merge_copies
            and likelihood.has_sigma
            and (found := distinct_rows(design, _compared(data), known, data.weights))
        ):
            kept, source_rows = found
            design, data = subset(design, kept), data.subset(kept)
        usual = data.subset(likelihood.bulk(data))
        baseline = likelihood.baseline(usual) if settings.standardize else 0.0
        priors = priors_for(settings, domain, design, usual, Plan.choose(engine, len(data.y)).dense, likelihood)
        data = replace(data, offset=data.offset + baseline)
        weight = 1.0 if data.weights is None else float(np.median(data.weights))
        index = as_frame(X)[0].index
        return cls(
            settings,
            response,
            baseline,
            domain,
            design,
            data,
            priors,
            engine,
            source_rows=source_rows,
            row_labels=None if index.equals(pd.RangeIndex(len(index))) else list(map(plain, index.tolist())),
            typical_weight=weight,
        )

    def __getstate__(self) -> dict[str, Any]:
        """Workers rebuild the cached tensors, which is cheaper than sending them."""
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @property
    def n(self) -> int:
        return len(self.data.y)

    @property
    def sources(self) -> np.ndarray:
        """The row here of each row of the user's table."""
        return np.arange(self.n) if self.source_rows is None else self.source_rows

    @cached_property
    def law(self) -> Likelihood:
        """That of a new response."""
        return likelihood_of(self.settings.likelihood).suited_to(self.response)

    @cached_property
    def likelihood(self) -> Likelihood:
        """That of the training responses, which knows their bounds."""
        return observing(self.law, self.data)

    @property
    def noise_varies(self) -> bool:
        """A transformed y has its own way to widen, and its mean needs one σ. A censored y has no residual."""
        settings, exact = self.settings, self.data.bounds is None
        return settings.varying_noise and settings.likelihood is None and self.response.transform is None and exact

    @cached_property
    def spread(self) -> Spread:
        return Spread(self.domain, self.design.unit)

    @cached_property
    def weighted(self) -> Observations:
        if not self.weighting:
            return self.data
        return replace(self.data, weights=(self.spread.factors(self.weighting) * self.data.row_sigma(1.0)) ** -2)

    @cached_property
    def rows(self) -> Rows:
        return Rows.of(self.domain, self.design, self.device)

    @cached_property
    def screened_rows(self) -> np.ndarray | slice:
        return slice(None) if self.n <= TUNING.most_screened_rows else scattered(self.n, TUNING.most_screened_rows)

    @property
    def probe_rows(self) -> np.ndarray:
        """The training rows at which the convergence of f is followed."""
        return evenly_spaced(self.n, PROBE_ROWS)

    @cached_property
    def share_rows(self) -> np.ndarray:
        """The training rows over which shares of variance are taken."""
        return scattered(self.n, SHARE_ROWS)

    @cached_property
    def screen(self) -> Screen:
        columns = self.rows.columns[:, self.screened_rows]
        categories = np.flatnonzero(self.domain.encoder.level_counts)
        if len(categories):
            # Levels have no order, so each stands at its mean response.
            usual = self.data.y[self.likelihood.bulk(self.data)]
            columns, y = columns.clone(), self.data.y[self.screened_rows].clip(usual.min(), usual.max())
            for j in categories:
                codes = self.design.unit[self.screened_rows, j].astype(int)
                means = np.bincount(codes, y - y.mean()) / (np.bincount(codes) + 5) / (y.std() or 1)
                columns[j] = torch.as_tensor(means[codes])
        return Screen(columns, int(np.clip(TUNING.screen_cells // columns.numel(), 3, 14)))

    @cached_property
    def lookalikes(self) -> Lookalikes:
        return Lookalikes(Screen(self.rows.columns[:, :: -(-self.n // 1000)], degree=1))

    def transformed(self, transform: Transform | None) -> Problem:
        if transform is None:
            return self
        data = replace(self.data, y=transform.apply(self.data.y))
        return replace(self, response=replace(self.response, transform=transform), data=data)

    def subsample(self, size: int, seed: int) -> Problem:
        """The same model on `size` rows. For one seed, larger subsamples contain the smaller ones."""
        if size == self.n:
            return self
        return self.on_rows(np.sort(np.random.default_rng(seed).permutation(self.n)[:size]))

    def on_rows(self, rows: np.ndarray) -> Problem:
        engine = "auto" if self.engine == "lowrank" else self.engine
        return replace(
            self,
            design=subset(self.design, rows),
            data=self.data.subset(rows),
            engine=engine,
            cells=None,
            row_labels=None,
        )

    def start_engine(self, pseudo: PseudoData, state: State, noise_floor: float) -> Engine:
        plan = Plan(TUNING.pilot_features, True, True) if self.low_rank_only else Plan.choose(self.engine, self.n)
        plan = replace(plan, cells=self.cells, dense=plan.dense and not self.cells)
        if state.joint and self.engine == "auto" and noise_floor > TUNING.single_precision_noise:
            plan = replace(plan, single=True)
        return Engine(self.rows, plan, pseudo, state, noise_floor)


def _compared(data: Observations) -> np.ndarray:
    """Censored rows agree by their limit, which makes them no copies. Each gets a value of its own."""
    return np.where(data.censored, data.y.max() + 1 + np.arange(len(data.y)), data.y)
