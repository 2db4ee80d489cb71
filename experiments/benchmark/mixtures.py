"""python -m experiments.benchmark.mixtures [STUDY ...]: contrasts of correlated exposures, beside bkmr's."""

import argparse
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special, stats
from tqdm import tqdm

from addgp import AddGP, ConvergenceWarning, Posterior
from experiments.benchmark.measure import measure
from experiments.benchmark.problems import table

LEVEL, CENSORED_SHARE = 0.9, 0.3
# bkmr 0.2.2 with variable selection and 2,000 iterations, over seeds 0 to 19: its interval score and its seconds.
BKMR = pd.DataFrame(
    [(1.91, 45.2), (0.33, 7.7), (1.60, 19.1), (1.38, 19.3), (8.62, 24.1)],
    ["endocrine", "plateau", "weak", "diffuse", "curved"],
    ["score", "seconds"],
)
DART_SECONDS = {"cps_wages": 4.1, "birthwt": 3.7, "meuse": 3.6}  # on the machine that timed bkmr


@dataclass(frozen=True)
class Study:
    exposures: np.ndarray
    confounder: np.ndarray
    y: np.ndarray
    effect: Callable[[np.ndarray], np.ndarray]  # of rows of exposures

    def single_effects(self, start: float, end: float) -> np.ndarray:
        low, middle, high = np.quantile(self.exposures, [start, 0.5, end], axis=0)
        before, after = (middle + np.diag(values - middle) for values in (low, high))
        return self.effect(after) - self.effect(before)

    @property
    def joint_effect(self) -> float:
        return float(np.diff(self.effect(np.quantile(self.exposures, [0.25, 0.75], axis=0)))[0])


def endocrine(rng: np.random.Generator) -> Study:
    """The first data set of the 2015 NIEHS mixtures workshop: two agonists, two antagonists and a booster."""
    correlation = np.identity(7)
    above = [0.9, 0.9, 0.4, 0.1, 0.1, 0.3, 0.9, 0.4, 0.1, 0.1, 0.3, 0.4, 0.1, 0.1, 0.3, -0.1, -0.1, 0, 0.7, 0.2, 0.2]
    correlation[np.triu_indices(7, 1)] = correlation.T[np.triu_indices(7, 1)] = above
    doses = np.exp(np.array([1, 0.5, 1, 0.7, 1, 0.8, 1]) * rng.multivariate_normal([0] * 7, correlation, 1000))
    doses = doses[(doses < 5).all(1)][:500]

    def effect(x: np.ndarray) -> np.ndarray:
        binding, blocking = 0.5 + x[:, 0] / 1.5 + x[:, 1] / 3, x[:, 3] / 4.5 + x[:, 4]
        return 20 * binding / (1 + binding + blocking) * (0.5 + 3 * x[:, 6]) / (0.5 + x[:, 6])

    group = 1.0 * (rng.random(500) < doses[:, 0] ** 2 / (1 + doses[:, 0] ** 2))
    return Study(doses, group, rng.normal(2 + effect(doses) + 10 * group, 2.32), effect)


def plateau(rng: np.random.Generator) -> Study:
    """bkmr's own simulation, in which an idle exposure is nearly a copy of an active one."""
    correlation = np.identity(10)
    for i, j, value in (0, 1, 0.1), (0, 2, 0.95), (1, 2, 0.3):
        correlation[i, j] = correlation[j, i] = value
    doses = rng.multivariate_normal([0] * 10, correlation, 200)

    def effect(x: np.ndarray) -> np.ndarray:
        return 4 * special.expit((x[:, :2].sum(1) + x[:, :2].prod(1) / 2) / 1.2)

    confounder = rng.normal(3 * np.cos(doses[:, 0]), 2)
    return Study(doses, confounder, rng.normal(effect(doses) + 2 * confounder, 0.5**0.5), effect)


def one_source(effect: Callable[[np.ndarray], np.ndarray], rng: np.random.Generator) -> Study:
    """Eighteen exposures, every pair correlated at 0.7."""
    doses = rng.normal(0, 0.7**0.5, (300, 1)) + rng.normal(0, 0.3**0.5, (300, 18))
    confounder = rng.normal(doses.mean(1) / 2)
    return Study(doses, confounder, rng.normal(effect(doses) + confounder / 2), effect)


def curved(rng: np.random.Generator) -> Study:
    """The idle first exposure accumulates along the curve by which age acts."""
    age = rng.uniform(20, 80, 400)
    ageing = (age - 20) ** 3 / 72_000
    doses = np.exp(np.column_stack([rng.normal(0.7 * ageing, 0.3), rng.normal(0, 0.5, (400, 4))]))

    def effect(x: np.ndarray) -> np.ndarray:
        return 3 * np.log(x[:, 1])

    return Study(doses, age, rng.normal(120 + 8 * ageing + effect(doses), 4), effect)


STUDIES: dict[str, Callable[[np.random.Generator], Study]] = {
    "endocrine": endocrine,
    "plateau": plateau,
    "weak": partial(one_source, lambda x: x[:, 0] / 5 + 0.32 * np.tanh(x[:, 1])),
    "diffuse": partial(one_source, lambda x: x[:, :9] @ np.full(9, 0.06)),
    "curved": curved,
}


class Intervals(NamedTuple):
    lower: np.ndarray
    upper: np.ndarray

    @classmethod
    def of(cls, frame: pd.DataFrame) -> Intervals:
        return cls(frame["lower"].to_numpy(), frame["upper"].to_numpy())

    def misses(self, truth: Any) -> np.ndarray:
        return np.abs(truth - np.clip(truth, self.lower, self.upper))

    def score(self, truth: np.ndarray) -> float:
        """Gneiting and Raftery's interval score."""
        return float(np.mean(self.upper - self.lower + 2 / (1 - LEVEL) * self.misses(truth)))


def least_squares(study: Study) -> Intervals:
    design = np.column_stack([study.exposures, study.confounder, np.ones(len(study.y))])
    slopes, (squares,), *_ = np.linalg.lstsq(design, study.y)
    df = len(design) - design.shape[1]
    reach = stats.t.ppf((1 + LEVEL) / 2, df) * np.sqrt(squares / df * np.linalg.inv(design.T @ design).diagonal())
    return Intervals(*((slopes + sign * reach)[:-2] * stats.iqr(study.exposures, axis=0) for sign in (-1, 1)))


def fit(study: Study, seed: int, censored: bool = False) -> Posterior:
    X = pd.DataFrame(study.exposures).add_prefix("x")
    for name, limit in X.quantile(CENSORED_SHARE).items() if censored else ():
        X[name] = X[name].astype(object).mask(X[name] < limit, f"<{limit}")
    return AddGP.adaptive(always="z").sample(X.assign(z=study.confounder), study.y, seed=seed, progress=False)


def replicate(name: str, seed: int, censor: bool) -> dict[str, Any]:
    study = STUDIES[name](np.random.default_rng(seed))
    truth, start = study.single_effects(0.25, 0.75), time.process_time()
    posterior = fit(study, seed)
    fitted = time.process_time()
    single, joint = (Intervals.of(ask(level=LEVEL)) for ask in (posterior.single_contrasts, posterior.joint_contrast))
    seconds, active = time.process_time() - start, truth != 0
    row = {
        "study": name,
        "seed": seed,
        "active": active.sum(),
        "active_cover": np.mean(single.misses(truth)[active] == 0),
        "joint_cover": float(joint.misses(study.joint_effect)[0] == 0),
        "score": single.score(truth),
        "least_squares": least_squares(study).score(truth),
        "seconds": seconds,
        "contrast_seconds": seconds - (fitted - start),
        "x0_selected": float("x0" in posterior.select()),
    }
    if censor:
        whole, cut = (
            each.single_contrasts(start=0.5)["mean"].to_numpy()[active] * np.sign(truth[active])
            for each in (posterior, fit(study, seed, censored=True))
        )
        row |= {"whole": whole.mean(), "censored": cut.mean(), "apart": np.abs(cut - whole).mean()}
    return row


def machine_factor(folder: Path) -> float:
    """How many times as long DART takes here as where bkmr was timed."""
    seconds = [measure(partial(table, folder, name), "DART", 0)["seconds"] for name in DART_SECONDS]
    return float(stats.gmean(np.divide(seconds, list(DART_SECONDS.values()))))


def summarise(rows: pd.DataFrame, factor: float) -> str:
    means = rows.drop(columns=["seed", "active"]).groupby("study", sort=False).mean()
    bkmr = BKMR.loc[means.index]
    means["score/best_peer"] = means["score"] / np.minimum(bkmr["score"], means["least_squares"])
    means["score/bkmr"], means["time/bkmr"] = (
        means["score"] / bkmr["score"],
        means["seconds"] / bkmr["seconds"] / factor,
    )
    if "censored" in means:  # the change in the mean active contrast, and the mean size of each one's change
        whole = means.pop("whole")
        means["censored_shift"], means["censored_apart"] = means.pop("censored") / whole - 1, means.pop("apart") / whole
    return (
        f"{means.T.to_string(float_format='{:.3f}'.format)}\n\n"
        f"Pooled coverage: active {np.average(rows['active_cover'], weights=rows['active']):.3f}, "
        f"joint {rows['joint_cover'].mean():.3f}. Geometric means beside bkmr: "
        f"score {stats.gmean(means['score/bkmr']):.3f}, time {stats.gmean(means['time/bkmr']):.3f} "
        f"(its recorded seconds times {factor:.2f}). In curved, x0 is idle."
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m experiments.benchmark.mixtures", description=__doc__)
    parser.add_argument("studies", nargs="*", default=list(STUDIES), help=f"any of {', '.join(STUDIES)}")
    parser.add_argument("--seeds", type=int, default=40, help="replicates of each study")
    parser.add_argument("--censored", type=int, default=40, metavar="N", help="of those, refit this many with limits")
    parser.add_argument("--data", type=Path, help="the folder of the real tables, to scale bkmr's time by DART's")
    parser.add_argument("--out", type=Path, help="also write each replicate's row to this CSV file")
    args = parser.parse_args()
    if unknown := set(args.studies) - STUDIES.keys():
        parser.error(f"there is no study {min(unknown)!r}; choose from {', '.join(STUDIES)}")
    if args.seeds < 1:
        parser.error("--seeds must be at least 1")
    warnings.simplefilter("ignore", ConvergenceWarning)  # every fit is scored, converged or not
    factor = machine_factor(args.data) if args.data else 1.0
    jobs = [(name, seed, seed < args.censored) for name in args.studies for seed in range(args.seeds)]
    rows = pd.DataFrame([replicate(*job) for job in tqdm(jobs, unit="study", disable=None)])
    if args.out:
        rows.to_csv(args.out, index=False)
    print(summarise(rows, factor))


if __name__ == "__main__":
    main()
