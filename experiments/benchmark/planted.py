"""python -m experiments.benchmark.planted: known effects planted on the predictors of real tables."""

import argparse
import time
import warnings
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.linear_model import lasso_path
from tqdm import tqdm

from addgp import AddGP
from experiments.benchmark.peers import dart
from experiments.benchmark.problems import Split, as_numbers

TABLES = [
    *("concrete", "ozone", "hitters", "wine_red", "cpu_act", "saratoga", "student_por"),
    *("crime", "wdbc", "ames", "pima", "cps_wages", "fuel_economy"),
]
CASE = ["table", "signal", "noise", "gross"]
ROWS, TEST_ROWS, GROSS_SHARE = 250, 500, 0.01
SIGNALS = {"weak": 0.5, "strong": 4.0}  # Var f over the noise variance
NOISES = ["gaussian", "skewed", "heavy-tailed", "varying"]
SHAPES = [lambda u: u, lambda u: np.tanh(3 * u), lambda u: u**2 + 0.3 * u, lambda u: np.sin(3 * u)]


class Planted(NamedTuple):
    split: Split  # its target is f
    clean_y: np.ndarray
    test_y: np.ndarray
    test_sd: np.ndarray
    predictors: set[str]
    pairs: set[frozenset[str]]


def plant(X: pd.DataFrame, signal: float, noise: str, seed: int) -> Planted:
    """Three main effects and one pair on five columns, or fewer if the table has few numbers."""
    rng = np.random.default_rng(seed)
    X = X.drop_duplicates()
    X = X.iloc[rng.permutation(len(X))[: ROWS + TEST_ROWS]]
    n = min(ROWS, int(0.7 * len(X)))
    numbers = [c for c in X.select_dtypes("number") if X[c].nunique() > 4 and X[c].value_counts().max() < 0.7 * len(X)]
    chosen = rng.permutation(numbers)[:5].tolist()
    u = {c: 2 * stats.rankdata(X[c].fillna(X[c].median())) / len(X) - 1 for c in numbers}
    terms = [SHAPES[rng.integers(len(SHAPES))](u[c]) for c in chosen[2:]] + [u[chosen[0]] * u[chosen[1]]]
    f = np.sum([term / term.std() * rng.choice([-1, 1]) * rng.uniform(0.7, 1.3) for term in terms], 0)
    f *= np.sqrt(signal) / f.std()
    sd = np.exp(0.9 * u[rng.choice(numbers)]) if noise == "varying" else np.ones(len(X))
    sd /= np.sqrt(np.square(sd).mean())
    laws = {"skewed": stats.lognorm(0.7), "heavy-tailed": stats.t(4)}
    law = laws.get(noise, stats.norm())
    y = f + sd * (law.rvs(len(X), random_state=rng) - law.mean()) / law.std()
    dirty, rows = y[:n].copy(), rng.permutation(n)[: round(GROSS_SHARE * n + 0.01)]
    dirty[rows] += y.std() * rng.uniform(6, 20, len(rows)) * rng.choice([-1, 1], len(rows))
    return Planted(Split(X[:n], dirty, X[n:], f[n:]), y[:n], y[n:], sd[n:], set(chosen), {frozenset(chosen[:2])})


def ours(case: Planted, seed: int, **settings: Any) -> dict[str, Any]:
    start = time.process_time()
    X, y, test_X, f = case.split
    posterior = AddGP.adaptive(**settings).sample(X, y, seed=seed, progress=False)
    seconds, errors = time.process_time() - start, posterior.predict(test_X) - f
    lower, upper = posterior.interval(test_X, 0.9)
    covered = pd.Series((lower <= case.test_y) & (case.test_y <= upper))
    effects = posterior.effects()
    return {
        "seconds": seconds,
        "many_way": "rough" in posterior.draws,
        "rmse": np.sqrt(np.square(errors).mean()),
        "bias": errors.mean(),
        "coverage": covered.groupby(stats.rankdata(case.test_sd, "ordinal") * 5 // (len(f) + 1)).mean().tolist(),
        "selected": posterior.select(0.1),
        "scores": posterior.importance()["probability"].to_dict(),
        "sets": posterior.credible_sets()["predictors"].tolist(),
        "interactions": [
            (probability, frozenset(term) in case.pairs)
            for term, probability in zip(effects["term"], effects["probability"], strict=True)
            if len(term) > 1 and probability > 0.5
        ],
    }


def peer(case: Planted, seed: int, name: str) -> dict[str, Any]:
    """DART's inclusion, or the penalty at which the lasso admits a column. A category has its best level's score."""
    X, y, test_X, _ = as_numbers(case.split)
    if name == "DART":
        counts = np.asarray(dart(X, y, test_X[:1], seed).varcount)
        scores = (counts > 0).mean(0) + 1e-4 * counts.mean(0)
    else:
        penalties, coefficients, _ = lasso_path((X - X.mean(0)) / X.std(0).clip(1e-12), (y - y.mean()) / y.std())
        scores = (penalties * (coefficients != 0)).max(1)
    coded = pd.get_dummies(pd.concat([case.split.X, case.split.test_X]), prefix_sep="\0")
    return {"scores": pd.Series(scores, [c.split("\0")[0] for c in coded]).groupby(level=0).max().to_dict()}


def summarise(rows: pd.DataFrame) -> dict[str, Any]:
    fits = rows[rows["method"] == "adaptive"]

    def claims(frame: pd.DataFrame) -> pd.DataFrame:
        found = [(score, c in row.truth) for row in frame.itertuples() for c, score in row.scores.items()]
        return pd.DataFrame(found, columns=["score", "true"]).sort_values("score", ascending=False, kind="stable")

    selected = [c in row.truth for row in fits.itertuples() for c in row.selected]
    interactions = pd.DataFrame([each for row in fits["interactions"] for each in row], columns=["score", "true"])
    sets = [bool(set(members) & set(row.truth)) for row in fits.itertuples() for members in row.sets]
    found = sum(len(set(row.truth) & set(row.selected).union(*row.sets)) for row in fits.itertuples())
    false_share, paired = 1 - np.mean(selected), fits.pivot_table("rmse", ["table", "signal", "noise"], "gross")
    result = {
        "fits": len(fits),
        "false share of select": false_share,
        "false share of interactions": 1 - interactions["true"].mean(),
        "recall of interactions": interactions["true"].sum() / len(fits),
        "true among claims at 0.9": pd.concat([claims(fits), interactions]).query("score >= 0.9")["true"].mean(),
        "true among credible sets": np.mean(sets),
        "recall": found / fits["truth"].map(len).sum(),
        "bias under skewed noise": fits.query("noise == 'skewed'")["bias"].mean(),
        "RMSE with gross errors over without": np.exp(np.log(paired.dropna()).diff(axis=1).iloc[:, -1].mean()),
        "seconds": fits["seconds"].mean(),
        "many-way": fits["many_way"].mean(),
    }
    result |= {f"coverage, {k}": np.mean(each.tolist(), 0).round(3) for k, each in fits.groupby("noise")["coverage"]}
    for name, frame in rows[rows["method"].isin(["DART", "lasso"])].groupby("method"):
        hits = claims(frame)["true"].cumsum()
        allowed = hits[1 - hits / np.arange(1, len(hits) + 1) <= false_share]
        result[f"recall of {name} at that false share"] = max(allowed, default=0) / frame["truth"].map(len).sum()
        # Scores need not be comparable between tables, so each peer also gets to make as many claims as we do.
        both = frame.merge(fits[[*CASE, "selected"]], on=CASE, suffixes=("_peer", ""))
        tops = [(sorted(r.scores, key=r.scores.get)[::-1][: len(r.selected)], r.truth) for r in both.itertuples()]
        result[f"false share of {name}'s top as many"] = np.mean([c not in truth for top, truth in tops for c in top])
    plain = rows[~rows["gross"]].pivot_table("rmse", ["table", "signal", "noise"], "method")
    if "gaussian" in plain:
        ratios = (plain["adaptive"] / plain["gaussian"]).xs("gaussian", level="noise")
        result["RMSE on clean data over Gaussian's"] = np.exp(np.log(ratios).mean())
    return result


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m experiments.benchmark.planted", description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("data"), help="the folder of the real tables")
    parser.add_argument("--out", type=Path, default=Path("results/planted.jsonl"), help="rows in it are not rerun")
    parser.add_argument("--methods", nargs="+", default=["adaptive", "gaussian", "DART", "lasso"])
    parser.add_argument("--tables", nargs="+", default=TABLES)
    parser.add_argument("--seed", type=int, default=0, help="another seed plants other truths")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    keys = [*CASE, "method"]
    args.out.parent.mkdir(parents=True, exist_ok=True)
    done = set(pd.read_json(args.out, lines=True).set_index(keys).index) if args.out.exists() else set()
    for key in tqdm(list(product(args.tables, SIGNALS, NOISES, [False, True], args.methods)), disable=None):
        table, signal, noise, gross, method = key
        if key in done or (method == "gaussian" and (gross or noise != "gaussian")):
            continue
        seed = 1000 * args.seed + 8 * TABLES.index(table) + 4 * (signal == "weak") + NOISES.index(noise)
        case = plant(pd.read_csv(args.data / f"{table}.csv").iloc[:, :-1], SIGNALS[signal], noise, seed)
        case = case if gross else case._replace(split=case.split._replace(y=case.clean_y))
        if method in ("DART", "lasso"):
            found = peer(case, seed, method)
        else:
            found = ours(case, seed, likelihood=None if method == "adaptive" else method)
        row = dict(zip(keys, key, strict=True)) | {"truth": sorted(case.predictors)} | found
        pd.DataFrame([row]).to_json(args.out, orient="records", lines=True, mode="a")
    for name, value in summarise(pd.read_json(args.out, lines=True)).items():
        print(f"{name}: {np.round(value, 3)}")


if __name__ == "__main__":
    main()
