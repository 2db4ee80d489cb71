"""AddGP: settings in, Posterior out."""

import os
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from joblib import effective_n_jobs

from addgp.arguments import check_count
from addgp.engines.plan import ENGINES, check_memory
from addgp.inputs import Response, check_offset, check_weights
from addgp.kernels import Waves
from addgp.likelihoods import LIKELIHOODS, Observations
from addgp.mcmc import Problem, Run, advance
from addgp.mcmc.pilot import learn_transform
from addgp.posterior.diagnostics import warn_of_disagreement
from addgp.posterior.record import Record
from addgp.posterior.storage import Checkpoint
from addgp.prior import Prior
from addgp.result import Posterior
from addgp.rows import Rows
from addgp.settings import Settings
from addgp.state import FIRST_GROUP, State

ADAPTIVE: dict[str, Any] = {
    "D0": 8,
    "scale_per_predictor": True,
    "size_ratio": 0.6,
    "log_a": (0.2, 1.0),
    "log_l": (-0.7, 1.2),
    "sigma_power": 3.0,
    "warp": True,
    "transform_y": True,
    "linear": True,
    "curves": True,
}
# Giving one of these keywords turns off the parts of the preset that would override or reinterpret it.
REPLACED = {"a1": ["log_a"], "a2": ["log_a"], "l_scale": ["log_l"], "sigma_range": ["sigma_power", "transform_y"]}


@dataclass(frozen=True, kw_only=True)
class AddGP(Settings):
    """The additive Gaussian process prior of Yang and Tokdar (2015): f = μ + Σ_s L_s·W_s(A_s·x_{B_s}).

    The prior is stated on scaled data: each column in [0, 1], and y with mean 0 and sd 1.

    Attributes:
        D0: The most predictors in a component. B ~ Be(1/p)^p given 1 ≤ |B| ≤ D0.
        K0: The most components.
        k_ratio: P(K = k) ∝ k_ratio^k for k = 0 … K0.
        a1: A^|B| ~ Gamma(shape a1, rate a2).
        a2: See `a1`.
        l_scale: L ~ |N(0, l_scale²)|. The sd of a group's intercepts has this prior too.
        mu_scale: μ ~ N(0, mu_scale²).
        sigma_range: log σ is uniform between these. Equal ends fix σ. By default 1e-4 to 1e9, for a row of
            median weight.
        bounds: Known column ranges: one (low, high), a pair per column, or a dict from column to pair.
        standardize: False leaves y unscaled. With `bounds` too, the prior does not depend on the data.
        likelihood: "gaussian", "student", "bernoulli" (logit link) or "negative_binomial" (log link).
        always: Confounders. They enter linearly with a vague prior, and join no B.
        groups: Columns such as subject or site, each a random intercept.
        main_only: Columns that may not interact.
        structure: Fixes the components' sets, as in [(0,), (1, 2)]. A, L and σ are still sampled.
        scale_per_predictor: Each predictor of a component has its own A, with the prior of a one-column component.
        size_ratio: If given, P(|B| = d) ∝ size_ratio^d, in place of the paper's law.
        log_a: If given, log A ~ N(mean, sd²), in place of `a1` and `a2`.
        log_l: If given, log L ~ N(mean, sd²), in place of `l_scale`.
        warp: Map each column to the mean of its range position and its rank position. Tables in which most
            columns have a near copy, such as spectra, are left unwarped.
        linear: With prior probability one half, add a linear term over all predictors.
        curves: With prior probability one half, add a term that gives every predictor a small, rough main effect.
            It applies to tables of 10 to 2,000 predictors and at most 800 rows.
        sigma_power: The density of log σ is proportional to σ^sigma_power. Above 0 it discourages explaining the
            noise by rough components. With n rows the power is at most (n − 10) / 10.
        transform_y: Fit a skewed y on a shifted log scale, if two pilot chains decisively favour that. It applies
            to a standardised Gaussian response without weights, an offset or confounders.
    """

    @classmethod
    def adaptive(cls, **overrides: Any) -> "AddGP":
        """The preset for real tables. It takes the keywords of `AddGP` as overrides."""
        off = {name for given, names in REPLACED.items() if overrides.get(given) is not None for name in names}
        return cls(**({name: value for name, value in ADAPTIVE.items() if name not in off} | overrides))

    def sample(
        self,
        X: Any,
        y: Any,
        *,
        draws: int | None = None,
        warmup: int | None = None,
        chains: int | None = None,
        seed: Any = None,
        n_jobs: int | None = None,
        progress: bool | None = None,
        engine: str = "auto",
        device: Any = "cpu",
        weights: Any = None,
        offset: Any = None,
        checkpoint: str | os.PathLike[str] | None = None,
        start: Posterior | None = None,
    ) -> Posterior:
        """Sample the posterior.

        Args:
            X: An array, tensor or data frame, in the user's units.
            y: One response per row.
            draws: Kept sweeps per chain. By default 100, and up to 400 while σ or f has not converged.
            warmup: Discarded sweeps per chain. By default 50, or 100 from 1,500 rows.
            chains: By default 4, or 2 from 1,500 rows.
            seed: An integer or a NumPy generator. It gives the same draws for any `n_jobs`.
            n_jobs: Processes, as in joblib. None leaves the choice to `joblib.parallel_config`.
            progress: Whether to show a bar on stderr. By default it is shown in a terminal or notebook.
            engine: "auto", "dense" or "lowrank".
            device: The torch device for the linear algebra.
            weights: Precisions: row i has noise variance σ² / weights[i].
            offset: A known term of each row on the link scale, such as the log of an exposure.
            checkpoint: A file for the run's progress. The same call resumes from it.
            start: A posterior on the same columns whose last states the chains start from, after a short warm-up.
        """
        _check_options(engine, device, n_jobs)
        response, values = Response.fit(y, X, self.likelihood, self.standardize)
        lengths = _run_lengths(len(values), start is not None, chains=chains, warmup=warmup, draws=draws)
        workers = min(lengths["chains"], effective_n_jobs(n_jobs))
        check_memory(engine, len(values), 0, 0, workers)  # before any work on a table that cannot be fitted
        offset = check_offset(offset, X)
        known = np.zeros(len(values)) if offset is None else offset / response.scale
        data = Observations(values, known, check_weights(weights, X, self.likelihood))
        baseline = LIKELIHOODS[self.likelihood].baseline(data) if self.standardize else 0.0
        space, design, prior = self.bind(X, engine, data)
        problem = Problem(
            space, design, replace(data, offset=known + baseline), prior, self.likelihood, engine, str(device)
        )
        levels = sum(space.linear_size(FIRST_GROUP + g) for g in range(prior.group_count))
        check_memory(engine, problem.n, prior.p, levels + design.always.shape[1], workers)

        number, states = _seed_number(seed), None if start is None else _last_states(start, problem)
        if self.transform_y and self._may_transform(data, prior) and (transform := learn_transform(problem)):
            response = replace(response, transform=transform)
            problem = replace(problem, data=replace(problem.data, y=transform.apply(values)))
        call = (response, lengths, seed is None or number, start and start.record.run.seed)
        saver = None if checkpoint is None else Checkpoint(checkpoint, problem, call)
        run = (saver and saver.resume()) or Run.begin(problem, seed=number, states=states, **lengths)
        run = advance(problem, run, n_jobs, progress, response.scale, saver.write if saver else None)
        # A copy of the problem leaves its caches, such as the screen, behind.
        posterior = Posterior(Record(self.snapshot(), response, baseline, replace(problem), run))
        warn_of_disagreement(posterior.diagnostics(), run.kept, run.warmup_sweeps)
        return posterior

    def _may_transform(self, data: Observations, prior: Prior) -> bool:
        """Offsets, weights and confounders' coefficients are stated in the units of y, which a transform changes."""
        plain = data.weights is None and not data.offset.any() and not prior.has_confounders
        return plain and self.standardize and self.likelihood == "gaussian"

    def sample_prior(self, X: Any, draws: int = 100, seed: Any = None) -> np.ndarray:
        """Draw f from the prior at the rows of X: draws × rows, on the scale of the scaled y (or of the link)."""
        check_count("draws", draws, 1)
        space, design, prior = self.bind(X)
        rows, rng = Rows(space, design), np.random.default_rng(_seed_number(seed))
        values = np.zeros((draws, rows.n))
        for f in values:
            state = prior.draw(rng)
            for term in state.linear:
                f += rng.normal(0, term.L, space.linear_size(term.kind)) @ rows.linear(term.kind).numpy()
            for component in state.components:
                waves = Waves.draw(component, space.axes(component.B), int(rng.integers(2**62)), count=1024)
                f += torch.cat([waves(chunk) for chunk in rows.take(component.B).split(4096)]).numpy()
        return values


def _check_options(engine: str, device: Any, n_jobs: int | None) -> None:
    if engine not in ENGINES:
        raise ValueError(f"engine must be one of {', '.join(map(repr, ENGINES))}; got {engine!r}.")
    if n_jobs is not None and (not isinstance(n_jobs, int | np.integer) or n_jobs == 0):
        raise ValueError(f"n_jobs must be None, a number of processes, or -1 for all cores; got {n_jobs!r}.")
    try:
        torch.zeros(1, dtype=torch.float64, device=device).item()
    except (RuntimeError, AssertionError, TypeError) as error:
        raise ValueError(f'device={device!r} cannot do float64 work here ({error}). Use device="cpu".') from error


def _run_lengths(n: int, warm_start: bool, chains: int | None, warmup: int | None, draws: int | None) -> dict[str, Any]:
    for name, value, least in (("chains", chains, 1), ("warmup", warmup, 0), ("draws", draws, 1)):
        if value is not None:
            check_count(name, value, least)
    small = n < 1500
    return {
        "chains": int(chains or (4 if small else 2)),
        "warmup": int((20 if warm_start else 50 if small else 100) if warmup is None else warmup),
        "draws": draws and int(draws),
    }


def _seed_number(seed: Any) -> int:
    try:
        return int(np.random.default_rng(seed).integers(2**62))
    except (TypeError, ValueError) as error:
        raise ValueError(f"seed must be None, a whole number from 0 or a NumPy generator; got {seed!r}.") from error


def _last_states(start: Posterior, problem: Problem) -> list[State]:
    before, prior = start.record.problem, problem.prior
    if before.space.encoder.columns != problem.space.encoder.columns or before.prior.settings != prior.settings:
        raise ValueError("start must be a posterior of the same settings on the same columns. Leave it out to refit.")
    states = [chain.state for chain in start.record.run.chains]
    same_terms = before.prior.has_confounders == prior.has_confounders and before.prior.broad_kinds == prior.broad_kinds
    # New rows can make a constant column usable, which renumbers the predictors.
    return states if same_terms and before.space.encoder.labels == problem.space.encoder.labels else []
