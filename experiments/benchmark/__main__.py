"""python -m experiments.benchmark [SUITE ...]: measure, append to a CSV, and print the means over seeds."""

import argparse
import os
from pathlib import Path

import pandas as pd
from tqdm import tqdm

from experiments.benchmark.measure import measure
from experiments.benchmark.race import plot_race
from experiments.benchmark.suites import suites

KEYS = ["problem", "method", "seed"]
MEASURES = ["rmse", "seconds", "cpu_seconds", "gb", "coverage", "log_density", "r_hat", "ess_sigma", "ess_f"]
MEASURES += ["ess_f_training", "ess_shares", "probability_error", "many_way", "seed_difference"]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m experiments.benchmark", description=__doc__)
    parser.add_argument("suites", nargs="*", default=["synthetic"], help=f"any of {', '.join(suites(Path()))}")
    parser.add_argument("--data", type=Path, default=Path("data"), help="the folder of the real tables")
    parser.add_argument("--out", type=Path, default=Path("results/benchmark.csv"), help="rows in it are not rerun")
    parser.add_argument("--methods", nargs="+", help="only these methods")
    parser.add_argument("--problems", nargs="+", help="only problems whose names contain one of these")
    parser.add_argument("--seeds", type=int, help="at most this many seeds or splits")
    args = parser.parse_args()
    known = suites(args.data)
    if unknown := set(args.suites) - known.keys():
        parser.error(f"there is no suite {min(unknown)!r}; choose from {', '.join(known)}")
    jobs = {
        (case.problem, method, seed): case.load
        for suite in args.suites
        for case in known[suite]
        if any(part in case.problem for part in args.problems or [""])
        for seed in range(case.seeds)[: args.seeds]
        for method in case.methods
        if method in (args.methods or case.methods)
    }
    os.environ["OMP_NUM_THREADS"] = "1"
    if not args.out.exists():
        args.out.parent.mkdir(parents=True, exist_ok=True)
        pd.DataFrame(columns=KEYS + MEASURES).to_csv(args.out, index=False)
    done = set(pd.read_csv(args.out, index_col=KEYS).index)
    for key in tqdm([key for key in jobs if key not in done], unit="fit", disable=None):
        row = dict(zip(KEYS, key, strict=True)) | measure(jobs[key], *key[1:])
        pd.DataFrame([row], columns=KEYS + MEASURES).to_csv(args.out, mode="a", header=False, index=False)
    results = pd.read_csv(args.out, index_col=KEYS).loc[list(jobs)].groupby(KEYS[:2], sort=False)
    worst = {"gb": "max", "r_hat": "max", "ess_sigma": "min", "ess_f": "min"}
    worst |= {"ess_f_training": "min", "ess_shares": "min", "probability_error": "max"}
    summary = results.agg(dict.fromkeys(MEASURES, "mean") | worst).assign(seeds=results.size())
    print("Means over seeds; the worst seed for gb, r_hat and ess.")
    print(summary.dropna(axis=1, how="all").to_string(float_format="{:.4g}".format, na_rep=""))
    if "race" in args.suites:
        plot_race(summary, args.out.with_name("race.png"))


if __name__ == "__main__":
    main()
