"""The memory that a run takes. `experiments/benchmark/memory.py` sets these figures beside measured peaks."""

from addgp._util.memory import require_memory
from addgp.engines.plan import Plan, working_bytes
from addgp.kernels import ProductKernel
from addgp.mcmc.problem import Problem
from addgp.mcmc.run import Run

START_BYTES, WORKER_BYTES = 1.5e8, 3e8  # small caches; a further process with torch in it
# The many-way terms' matrices and factors, of a state and of a proposal. Dense ones are partly in `working_bytes`.
PAIR_BYTES, DENSE_PAIR_BYTES = 100, 40
# Of a usual state. The prior allows far more, so large matrices are also checked as they come.
SMOOTH_FEATURES, ROUGH_COMPONENTS = 300, 6
COPIES = 2  # of the features: a state's and a proposal's


def check_run_memory(problem: Problem, run: Run, jobs: int) -> None:
    """For the terms that the pilots chose, and the draws that the run may still take."""
    draws, workers = len(run.chains) * (run.most_draws - run.kept), min(len(run.chains), jobs)
    remedy = "Use fewer rows, draws or jobs" + ", or many_way=False" * bool(problem.priors[0].joint) + "."
    require_memory(needed_bytes(problem, draws, workers), f"Fitting these {problem.n:,} rows", remedy)


def needed_bytes(problem: Problem, draws: int, workers: int) -> float:
    n, plan, cells = problem.n, Plan.choose(problem.engine, problem.n), problem.cells
    pairs = n * n if cells is None else n * (cells.members.shape[1] + len(cells.inducing))
    table, algebra = working_bytes(problem.engine, n, problem.domain.p, linear_features(problem))
    each, kept = START_BYTES + table + algebra * len(problem.priors), 4.0 * len(problem.share_rows)
    for prior in problem.priors:
        if prior.joint:
            each, kept = each + (PAIR_BYTES if cells else DENSE_PAIR_BYTES) * pairs, kept + 16 * n
        if prior.components.structure == ():
            continue
        if any(_is_smooth(kernel) for kernel in prior.components.kernels):
            each += 8 * n * COPIES * min(plan.cap, SMOOTH_FEATURES)
        else:
            size = n if plan.dense else COPIES * plan.cap
            each, kept = each + 8 * ROUGH_COMPONENTS * n * size, kept + 16 * (n if plan.dense else 6 * plan.cap)
    for kind in problem.priors[0].joint:  # a dense smooth term needs no stored distances
        count = len(kind.B) if kind.separate else 1
        each += pairs * count * (7 if kind.kernel.power == 1 else 8 if cells else 16 * (not kind.separate))
    return workers * each + WORKER_BYTES * workers * (workers > 1) + draws * kept


def linear_features(problem: Problem) -> int:
    """Those of confounders and groups, which are in every state."""
    return sum(sum(kind.adjustments(problem.domain).values()) for kind in problem.priors[0].linear)


def _is_smooth(kernel: ProductKernel) -> bool:
    return kernel.bandwidth(1e-6) < 20
