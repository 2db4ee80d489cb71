"""Several chains, advanced in step through joblib."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from joblib import Parallel, delayed
from tqdm.auto import tqdm

from addgp.mcmc.chain import Chain, Draw, sample_round
from addgp.mcmc.convergence import has_converged
from addgp.mcmc.guide import Guide
from addgp.mcmc.problem import Problem
from addgp.mcmc.warmup import Round, plan_rounds, rescue, start_chain, warm_round
from addgp.state import State

SAMPLING_ROUND_SWEEPS = 25
FEWEST_DRAWS, MOST_DRAWS = 100, 400
EXTENSION_WORK = (5.0, 14.0)  # nominal seconds of sampling over all chains, for small and for large tables


@dataclass(frozen=True)
class Run:
    """All that is needed to carry on: the chains, their tuning, and the draws that each has kept."""

    seed: int
    warmup: list[Round]  # the rounds still to do
    warmup_sweeps: int
    wanted_draws: int
    chains: list[Chain]
    guide: Guide
    draws: list[list[Draw]]
    most_draws: int  # `wanted_draws` grows up to this while the chains have not converged

    @classmethod
    def begin(
        cls, problem: Problem, chains: int, warmup: int, draws: int | None, seed: int, states: list[State] | None = None
    ) -> "Run":
        """A new run, from scratch or from `states`. Without `draws` it runs until it converges, within a budget."""
        generators = np.random.default_rng(seed).spawn(chains)
        started = [
            start_chain(problem, rng, states[i % len(states)] if states else None) for i, rng in enumerate(generators)
        ]
        rounds = plan_rounds(problem.n, warmup, subsample=not states)
        return cls(
            seed, rounds, warmup, draws or FEWEST_DRAWS, started, Guide(), [[] for _ in started], draws or MOST_DRAWS
        )

    @property
    def kept(self) -> int:
        return len(self.draws[0])

    @property
    def complete(self) -> bool:
        return self.kept >= self.wanted_draws


def advance(
    problem: Problem,
    run: Run,
    n_jobs: int | None,
    progress: bool | None,
    unit: float,
    after_round: Callable[[Run], None] | None = None,
) -> Run:
    """Finish a run. Ctrl-C after the first kept draws returns it incomplete. σ is shown times `unit`."""
    done = run.warmup_sweeps - sum(now.sweeps for now in run.warmup) + run.kept
    total = run.warmup_sweeps + run.wanted_draws
    bar = tqdm(total=total, initial=done, unit="sweep", disable=None if progress is None else not progress)
    stage = problem
    try:
        with bar, Parallel(n_jobs=n_jobs) as parallel:
            while not run.complete:
                if run.warmup:
                    now = run.warmup[0]
                    stage = stage if stage.n == now.rows else problem.subsample(now.rows, run.seed)
                    sweeps, run = now.sweeps, _warm(stage, run, parallel)
                else:
                    # The first round is short, so that an early Ctrl-C has something to return.
                    sweeps = min(
                        SAMPLING_ROUND_SWEEPS - run.kept % SAMPLING_ROUND_SWEEPS if run.kept else 5,
                        run.wanted_draws - run.kept,
                    )
                    run = _sample(problem, run, sweeps, parallel)
                states = [chain.state for chain in run.chains]
                K, sigma = np.mean([(len(state.components), state.sigma) for state in states], 0)
                bar.set_description("sampling" if run.kept else "warm-up", refresh=False)
                bar.set_postfix_str(
                    f"K={K:.1f}" + f", σ={unit * sigma:.3g}" * problem.likelihood.has_sigma, refresh=False
                )
                bar.total = run.warmup_sweeps + run.wanted_draws
                bar.update(sweeps)
                if after_round:
                    after_round(run)
    except KeyboardInterrupt:
        if not run.kept:
            raise
    return run


def _warm(problem: Problem, run: Run, parallel: Parallel) -> Run:
    now, count = run.warmup[0], len(run.chains)
    results = parallel(
        delayed(warm_round)(problem, chain, run.guide, now, i, count) for i, chain in enumerate(run.chains)
    )
    chains = [chain for chain, _ in results]
    guide = Guide.pool([guide for _, guide in results], run.guide, len(chains[0].state.components))
    # Latent precisions differ between chains, so their scores cannot be compared.
    if 0.35 < now.progress < 0.85 and not problem.likelihood.has_latents:
        chains = rescue(chains)
    if len(run.warmup) == 1:
        guide = guide.settled([state for chain in chains for state in chain.recent])
        chains = [replace(chain, recent=()) for chain in chains]
    return replace(run, warmup=run.warmup[1:], chains=chains, guide=guide)


def _sample(problem: Problem, run: Run, sweeps: int, parallel: Parallel) -> Run:
    results = parallel(delayed(sample_round)(problem, chain, run.guide, sweeps) for chain in run.chains)
    draws = [old + new for old, (_, new) in zip(run.draws, results, strict=True)]
    run = replace(run, chains=[chain for chain, _ in results], draws=draws)
    affordable = sum(chain.work for chain in run.chains) < np.clip(problem.n / 60, *EXTENSION_WORK)
    if run.wanted_draws == run.kept < run.most_draws and affordable and not has_converged(draws):
        run = replace(run, wanted_draws=run.kept + SAMPLING_ROUND_SWEEPS)
    return run
