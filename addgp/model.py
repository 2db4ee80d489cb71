"""AddGP: settings in, Posterior out."""

import os
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from joblib import effective_n_jobs

from addgp._util.arguments import check_count
from addgp._util.devices import device_name
from addgp.data.rows import Rows
from addgp.engines.plan import ENGINES, check_memory
from addgp.kernels import FourierDraw
from addgp.mcmc.footprint import check_run_memory, linear_features
from addgp.mcmc.noise_pilot import learn_weighting
from addgp.mcmc.pilot import pilot_starts
from addgp.mcmc.problem import Problem
from addgp.mcmc.regime import choose_regime
from addgp.mcmc.run import Run, advance, default_lengths
from addgp.mcmc.starts import Start, carried_over
from addgp.mcmc.transform_pilot import learn_transform
from addgp.prior import Settings
from addgp.prior.binding import encode, priors_for
from addgp.prior.settings import ADAPTIVE, REPLACED
from addgp.storage.checkpoint import Checkpoint, is_same_call
from addgp.storage.files import Record

if TYPE_CHECKING:
    from addgp.result import Posterior


@dataclass(frozen=True, kw_only=True)
class AddGP(Settings):
    """The additive Gaussian process prior of Yang and Tokdar (2015): f = μ + Σ_s L_s·W_s(A_s·x_{B_s}).

    The prior is stated on scaled data: each column in [0, 1], and y with mean 0 and sd 1.

    Attributes:
        D0: The most predictors in a component. B ~ Be(1/p)^p given 1 ≤ |B| ≤ D0.
        kernel: "se", "matern52", "matern32", "matern12", or a stationary GPyTorch kernel. It is applied to each column
            of B, with length scale 1 / (√2·A), and multiplied. "step" is constant between one cut in each column.
            From a list, each component chooses its own.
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
        likelihood: Unset, normal noise with a rare gross error allowed for. Otherwise "gaussian" (the paper's noise),
            "student", "bernoulli" (logit link), "negative_binomial" (log link), "positive" (zeros allowed),
            "ordinal", "categorical", "survival", or your own `addgp.likelihoods.Likelihood`.
        event: The label whose probability "bernoulli" gives. By default it is the one that sorts last, unless that
            is evidently no event, as "control" is beside "case".
        floor_at_zero: With `likelihood` unset, keep predictions and intervals above zero where y stops there.
        varying_noise: With `likelihood` unset, the noise's sd has a sparse additive model of its own.
        always: Confounders. Each has a vague straight line and a smooth curve, and may modify other effects unless it
            is `main_only`.
        smooth_confounders: False makes every confounder a straight line.
        linear_only: Columns whose effect is a straight line.
        limits: A dict from column to detection limit, for cells such as "ND" that state none. By default it is the
            smallest measured value.
        groups: Columns such as subject or site, each a random intercept.
        main_only: Columns that may not interact.
        structure: Fixes the components' sets, as in [(0,), (1, 2)]. A, L and σ are still sampled.
        scale_per_predictor: Each predictor of a component has its own A, with the prior of a one-column component.
        size_ratio: If given, P(|B| = d) ∝ size_ratio^d, in place of the paper's law.
        log_a: If given, log A ~ N(mean, sd²), in place of `a1` and `a2`.
        log_l: If given, log L ~ N(mean, sd²), in place of `l_scale`.
        warp: Map each column to the mean of its range position and its rank position. Tables in which most
            columns have a near copy, such as spectra, are left unwarped. "auto" also spares columns with `bounds`.
        linear: With prior probability one half, add a linear term over all predictors.
        slope_df: If given, the slopes of the linear term are Student variables with these degrees of freedom.
        many_way: True adds a smooth and a rough term on all predictors at once, up to 60,000 rows. "auto" fits
            either those or the components and curves, whichever two short pilot runs favour.
        merge_copies: Count rows once that repeat another in every column and in y, unless chance explains that.
        find_wild_cells: Name the cells that lie over 20 ranges beyond the rest of their column. Without `warp` they
            are taken as missing.
        as_is: Columns to take as they are, or True for all. In the others, a code such as 999 that stands apart is
            missing, levels that differ only by case are one, and numbers that name the rows are left out.
        curves: With prior probability one half, add a term that gives every predictor a small, rough main effect.
            It applies to tables of 10 to 2,000 predictors and at most 800 rows.
        terms: Further terms with fixed features, as a list of your own `addgp.terms.LinearTerm` objects.
        sigma_power: The density of log σ is proportional to σ^sigma_power. Above 0 it discourages explaining the
            noise by rough components. With n rows the power is at most (n − 10) / 10. "auto" rises from 0 at 60
            rows to 10 at 360.
        transform_y: Fit a skewed y on a shifted log scale, if two pilot chains decisively favour that. It applies
            to a standardised Gaussian response without weights, an offset or confounders.
    """

    @classmethod
    def adaptive(cls, **overrides: Any) -> AddGP:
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
        censored: Any = None,
        entry: Any = None,
        checkpoint: str | os.PathLike[str] | None = None,
        start: Posterior | None = None,
    ) -> Posterior:
        """Sample the posterior.

        Args:
            X: An array, tensor or data frame, in the user's units.
            y: One response per row. A censored one is written as "<0.05" or ">200". For "survival" it is
                scikit-survival's array of (event, time), or a frame of the same.
            draws: Kept sweeps per chain. By default at least 100, and more until the findings have converged.
            warmup: Discarded sweeps per chain. By default 50, or 100 from 1,500 rows, or 20 with many-way terms.
            chains: By default 4, or 2 from 1,500 rows, and with many-way terms from 400.
            seed: An integer or a NumPy generator. It gives the same draws for any `n_jobs`.
            n_jobs: Processes, as in joblib. None leaves the choice to `joblib.parallel_config`.
            progress: Whether to show a bar on stderr. By default it is shown in a terminal or notebook.
            engine: "auto", "dense" or "lowrank".
            device: The torch device for the linear algebra, or the number of a GPU.
            weights: Precisions: row i has noise variance σ² / weights[i].
            offset: A known term of each row on the link scale, such as the log of an exposure.
            censored: `(lower, upper)`, the bounds of each response: infinite where open, and equal where it is exact.
            entry: For "survival", the time at which each row came under observation.
            checkpoint: A file for the run's progress. The same call resumes from it.
            start: A posterior on the same columns whose last states the chains start from, after a short warm-up.
        """
        from addgp.result import Posterior  # here, so that importing the model does not wait for every question

        _check_options(engine, n_jobs)
        device = device_name(device)
        lengths, number = _given_lengths(chains=chains, warmup=warmup, draws=draws), _seed_number(seed)

        def build(settings: Settings) -> Problem:
            return replace(Problem.of(settings, X, y, weights, offset, engine, censored, entry), device=device)

        problem = build(self)
        jobs = effective_n_jobs(n_jobs)
        check_memory(engine, problem.n, problem.domain.p, linear_features(problem), min(chains or 4, jobs))

        options = lengths | {
            "engine": engine,
            "seed": None if seed is None else number,
            "start": start and start.record.run.seed,
        }
        saver = None if checkpoint is None else Checkpoint(checkpoint, problem, build, options)
        if resumed := saver and saver.resume():
            problem, run = resumed.problem, resumed.run
        else:
            earlier = partial(_last_states, start)
            problem, pilot = choose_regime(problem, build, earlier)
            problem = problem.transformed(learn_transform(problem))
            problem = replace(problem, weighting=learn_weighting(problem, pilot))
            plan = default_lengths(problem, start is not None) | {k: v for k, v in lengths.items() if v is not None}
            states = pilot_starts(pilot, problem)[:1] + earlier(problem) if start else pilot_starts(pilot, problem)
            run = Run.begin(problem, plan["chains"], plan["warmup"], lengths["draws"], number, states)
        check_run_memory(problem, run, jobs)
        judged: list[Posterior] = []

        def posterior_of(run: Run) -> Posterior:
            """The last one is kept, with the shares that it has computed."""
            if not (judged and judged[0].record.run.draws is run.draws and judged[0].complete == run.complete):
                # A copy of the problem leaves its caches, such as the screen, behind.
                judged[:] = [Posterior(Record(replace(problem), run))]
            return judged[0]

        save = (lambda run: saver.write(Record(problem, run))) if saver else None
        run = advance(
            problem, run, n_jobs, progress, save, lambda run: posterior_of(run).findings.convergence.shortfall
        )
        posterior = posterior_of(run)
        posterior.findings.convergence.warn()
        return posterior

    def sample_prior(self, X: Any, draws: int = 100, seed: Any = None) -> np.ndarray:
        """Draw f from the prior at the rows of X: draws × rows, on the scale of the scaled y (or of the link)."""
        check_count("draws", draws, 1)
        domain, design = encode(self, X)
        prior = priors_for(self, domain, design)[0]
        rows, rng = Rows.of(domain, design), np.random.default_rng(_seed_number(seed))
        values = np.zeros((draws, rows.n))
        for f in values:
            state = prior.draw(domain, rng)
            for term in state.linear:
                f += rng.normal(0, term.sds, term.kind.size(domain)) @ term.kind.on(rows).numpy()
            for component in state.components + state.joint:
                drawn = FourierDraw.of(component, domain.axes(component.B), int(rng.integers(2**62)), count=1024)
                f += torch.cat([drawn(chunk) for chunk in rows.take(component.B).split(4096)]).numpy()
        return values


def _check_options(engine: str, n_jobs: int | None) -> None:
    if engine not in ENGINES:
        raise ValueError(f"engine must be one of {', '.join(map(repr, ENGINES))}; got {engine!r}.")
    if n_jobs is not None and (not isinstance(n_jobs, int | np.integer) or n_jobs == 0):
        raise ValueError(f"n_jobs must be None, a number of processes, or -1 for all cores; got {n_jobs!r}.")


def _given_lengths(**lengths: int | None) -> dict[str, Any]:
    for name, value in lengths.items():
        if value is not None:
            check_count(name, value, 0 if name == "warmup" else 1)
    return {name: None if value is None else int(value) for name, value in lengths.items()}


def _seed_number(seed: Any) -> int:
    try:
        return int(np.random.default_rng(seed).integers(2**62))
    except (TypeError, ValueError) as error:
        raise ValueError(f"seed must be None, a whole number from 0 or a NumPy generator; got {seed!r}.") from error


def _last_states(start: Posterior | None, problem: Problem) -> list[Start]:
    if start is None:
        return []
    before = start.record.problem
    same_columns = before.domain.encoder.columns == problem.domain.encoder.columns
    if not (same_columns and is_same_call(before.settings, problem.settings)):
        raise ValueError("start must be a posterior of the same settings on the same columns. Leave it out to refit.")
    return carried_over(start.record.run.chains, before, problem)
