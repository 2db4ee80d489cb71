"""Several chains, advanced in step through joblib."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from joblib import Parallel, delayed
from tqdm.auto import tqdm

from addgp.mcmc.chain import Chain, Draw
from addgp.mcmc.convergence import has_converged
from addgp.mcmc.noise import Noise
from addgp.mcmc.problem import Problem
from addgp.mcmc.sampler import sample_round, stride
from addgp.mcmc.shortlist import Shortlist
from addgp.mcmc.starts import Start
from addgp.mcmc.tuning import TUNING
from addgp.mcmc.warmup.rounds import Round, plan_rounds, rescue, start_chain, warm_round


@dataclass(frozen=True)
class Run:
    """All that is needed to carry on: the chains, their tuning, and the draws that each has kept."""

    seed: int
    warmup: list[Round]  # the rounds still to do
    warmup_sweeps: int
    wanted_draws: int
    chains: list[Chain]
    shortlists: list[Shortlist]  # one for each function
    draws: list[list[Draw]]
    most_draws: int  # `wanted_draws` grows up to this while the chains have not converged

    @classmethod
    def begin(
        cls,
        problem: Problem,
        chains: int,
        warmup: int,
        draws: int | None,
        seed: int,
        states: Sequence[Start | None] = (),
    ) -> Run:
        """A new run, from scratch or from `states`. Without `draws` it runs until it converges, within a budget."""
        generators = np.random.default_rng(seed).spawn(chains)
        started = [
            start_chain(problem, rng, states[i % len(states)] if states else None) for i, rng in enumerate(generators)
        ]
        # Many-way terms need a metric, and wild rows a verdict.
        warmup = max(warmup, bool(problem.priors[0].joint) or not problem.likelihood.bulk(problem.data).all())
        rounds = plan_rounds(problem.n, warmup, subsample=not (states or problem.priors[0].joint))
        shortlists, most = (
            [Shortlist() for _ in problem.priors],
            draws or max(TUNING.most_draws // chains, TUNING.fewest_draws),
        )
        fewest = TUNING.fewest_draws // (1 + (problem.n >= TUNING.large_rows and bool(problem.priors[0].joint)))
        return cls(seed, rounds, warmup, draws or fewest, started, shortlists, [[] for _ in started], most)

    @property
    def kept(self) -> int:
        return len(self.draws[0])

    @property
    def complete(self) -> bool:
        return self.kept >= self.wanted_draws and not self.warmup


def default_lengths(problem: Problem, warm_start: bool) -> dict[str, int]:
    large, joint = problem.n >= TUNING.large_rows, bool(problem.priors[0].joint)
    warmup = TUNING.many_way_warmup if joint else TUNING.warmup[large]
    return {
        "chains": TUNING.chains[large or (joint and problem.n >= TUNING.costly_rows)],
        "warmup": TUNING.warm_start_warmup if warm_start else warmup,
    }


def advance(
    problem: Problem,
    run: Run,
    n_jobs: int | None,
    progress: bool | None,
    after_round: Callable[[Run], None] | None = None,
    shortfall: Callable[[Run], float] = lambda run: 0.0,
) -> Run:
    """Finish a run. Ctrl-C after the first kept draws returns it incomplete. `shortfall` judges its findings."""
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
                        TUNING.sampling_round - run.kept % TUNING.sampling_round if run.kept else 5,
                        run.wanted_draws - run.kept,
                    )
                    run = _sample(problem, run, sweeps, parallel)
                    run = _prolonged(problem, run, shortfall)
                states = [chain.positions[0].state for chain in run.chains]
                K, sigma = np.mean([(len(state.components), state.sigma) for state in states], 0)
                bar.set_description("sampling" if run.kept else "warm-up", refresh=False)
                bar.set_postfix_str(
                    f"K={K:.1f}" + f", σ={problem.response.scale * sigma:.3g}" * problem.likelihood.has_sigma,
                    refresh=False,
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
        delayed(warm_round)(problem, chain, run.shortlists, now, i, count) for i, chain in enumerate(run.chains)
    )
    chains = [chain for chain, _ in results]
    shortlists = [
        Shortlist.pool([found[k] for _, found in results], before, len(chains[0].positions[k].state.components))
        for k, before in enumerate(run.shortlists)
    ]
    # Latent precisions differ between chains, so their scores cannot be compared.
    if 0.35 < now.progress < 0.85 and not problem.likelihood.has_latents:
        chains = rescue(chains)
    if len(run.warmup) > 1 and run.warmup[1].has_new_rows:
        chains = [replace(chain, noise=Noise(curves=chain.noise.curves)) for chain in chains]
    if len(run.warmup) == 1:
        shortlists = [
            shortlist.settled([state for chain in chains for state in chain.positions[k].recent])
            for k, shortlist in enumerate(shortlists)
        ]
        # A row near the limit moves σ by more than its posterior sd, so chains that chose freely would disagree.
        gross = np.flatnonzero(np.bincount(np.concatenate([c.noise.gross for c in chains])) >= len(chains) / 2)
        chains = [replace(chain, noise=replace(chain.noise, gross=gross)) for chain in chains]
        chains = [replace(c, positions=tuple(replace(p, recent=()) for p in c.positions)) for c in chains]
    return replace(run, warmup=run.warmup[1:], chains=chains, shortlists=shortlists)


def _sample(problem: Problem, run: Run, sweeps: int, parallel: Parallel) -> Run:
    results = parallel(delayed(sample_round)(problem, chain, run.shortlists, run.kept, sweeps) for chain in run.chains)
    draws = [old + new for old, (_, new) in zip(run.draws, results, strict=True)]
    return replace(run, chains=[chain for chain, _ in results], draws=draws)


def _prolonged(problem: Problem, run: Run, shortfall: Callable[[Run], float]) -> Run:
    """Findings are costly to judge, so they wait for σ and f, and the run then grows by what they lack."""
    spent = sum(chain.work for chain in run.chains) / np.clip(problem.n / 10, *TUNING.extension_work)
    if not (run.wanted_draws == run.kept < run.most_draws and spent < 1):
        return run
    if run.kept * len(run.chains) < TUNING.judged_draws or not has_converged(problem, run.draws):
        more = TUNING.sampling_round
    elif (ratio := shortfall(run)) > 1:
        growth = min(np.clip(1.25 * ratio - 1, *TUNING.growth), 1 / max(spent, 1e-9) - 1)
        more = math.ceil(sum(stride(problem, k) for k in range(run.kept)) * growth / stride(problem, run.kept))
    else:
        more = 0
    return replace(run, wanted_draws=min(run.kept + more, run.most_draws))
