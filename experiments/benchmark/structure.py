"""python -m experiments.benchmark.structure [STUDY ...]: how well predictors, interactions and contrasts are found."""

import argparse
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from addgp import AddGP, ConvergenceWarning
from experiments.benchmark.peers import dart
from experiments.benchmark.problems import synthetic

ROWS, PREDICTORS, LEVEL = 500, 1000, 0.9
TRUE_TERMS: dict[str, set[tuple[int, ...]]] = {
    "friedman": {(0,), (1,), (2,), (3,), (4,), (0, 1)},
    "pure": {(0, 1), (2, 3), (4,)},
}
CURVES: list[Callable[[Any], Any]] = [
    lambda x: 2 * np.sin(5 * x),
    lambda x: 4 * x**2,
    lambda x: 3 * np.exp(-12 * (x - 0.4) ** 2),
    lambda x: 2 * x,
]
EXPOSURES, CORRELATION, SUBJECTS = 18, 0.7, 300

Rows = Iterator[dict[str, Any]]


def terms(model: AddGP, seed: int) -> Rows:
    """Terms with probability above one half, predictors at an FDR of 0.1, and the cost of saying so."""
    for name, truth in TRUE_TERMS.items():
        X, y, _, _ = synthetic(name, ROWS, PREDICTORS, seed)
        start = time.process_time()
        posterior = model.sample(X, y, seed=seed, progress=False)
        fitted = time.process_time()
        effects = posterior.effects()
        row = {"case": name, "fit_seconds": fitted - start, "effects_seconds": time.process_time() - fitted}
        if seed == 0:
            with TemporaryDirectory() as folder:
                posterior.report(Path(folder, "report.html"))
            row["report_seconds"] = time.process_time() - fitted
        row |= _scores("term", set(effects.query("probability > 0.5")["term"]), truth)
        row |= _scores("predictor", set(posterior.select()), _predictors(truth))
        yield row | _ranking([term for term in effects["term"] if len(term) > 1], truth)


def dart_inclusion(_: AddGP, seed: int) -> Rows:
    """Predictors that some tree splits on in more than half of the draws."""
    for name, truth in TRUE_TERMS.items():
        X, y, test_X, _target = synthetic(name, ROWS, PREDICTORS, seed)
        inclusion = (np.asarray(dart(X, y, test_X[:1], seed=seed).varcount) > 0).mean(0)
        yield {"case": name} | _scores("predictor", set(np.flatnonzero(inclusion > 0.5).tolist()), _predictors(truth))


def ebm_ranking(_: AddGP, seed: int) -> Rows:
    """EBM's ranking of all pairs on the residuals of its main effects. One bag stands in for the default fourteen."""
    from interpret.glassbox import ExplainableBoostingRegressor
    from interpret.utils import measure_interactions

    for name, truth in TRUE_TERMS.items():
        X, y, _test_X, _target = synthetic(name, ROWS, PREDICTORS, seed)
        mains = ExplainableBoostingRegressor(interactions=0, outer_bags=1, n_jobs=1, random_state=seed).fit(X, y)
        ranked = measure_interactions(X, y, init_score=mains.predict(X), max_interaction_bins=8)
        yield {"case": name} | _ranking([pair for pair, _strength in ranked], truth)


def noise(model: AddGP, seed: int) -> Rows:
    rng = np.random.default_rng(seed)
    posterior = model.sample(rng.uniform(size=(ROWS, PREDICTORS)), rng.normal(size=ROWS), seed=seed, progress=False)
    yield {"case": "noise", "any_term": (posterior.effects()["probability"] > 0.5).any()}


def additive(model: AddGP, seed: int) -> Rows:
    """Four smooth main effects among 50 predictors."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(size=(ROWS, 50))
    y = sum(curve(x) for curve, x in zip(CURVES, X.T, strict=False)) + rng.normal(size=ROWS)
    posterior, covered = model.sample(X, y, seed=seed, progress=False), []
    for j, curve in enumerate(CURVES):
        band = posterior.curve(j, level=LEVEL)
        covered.append(_covered(band, curve(band[j]) - curve(X[:, j]).mean()).mean())
    sizes = posterior.effects().query("probability > 0.5")["term"].map(len)
    yield {"case": "additive", "any_interaction": (sizes > 1).any(), "band_coverage": np.mean(covered)}


def mixture(model: AddGP, seed: int) -> Rows:
    """Correlated exposures, of which two each explain about 3.5% of the variance. Contrasts span the quartiles."""

    def truth(z: np.ndarray) -> np.ndarray:
        return np.column_stack([0.2 * z[:, 0], 0.32 * np.tanh(z[:, 1]), np.zeros((len(z), EXPOSURES - 2))])

    rng = np.random.default_rng(seed)
    shared, own = rng.normal(size=(SUBJECTS, 1)), rng.normal(size=(SUBJECTS, EXPOSURES))
    Z = np.sqrt(CORRELATION) * shared + np.sqrt(1 - CORRELATION) * own
    posterior = model.sample(Z, truth(Z).sum(1) + rng.normal(size=SUBJECTS), seed=seed, progress=False)
    changes = np.diff(truth(np.quantile(Z, [0.25, 0.75], axis=0)), axis=0)[0]
    singles, group = _covered(posterior.single_contrasts(level=LEVEL), changes), {"all": range(EXPOSURES)}
    yield {
        "case": "mixture",
        "joint_coverage": _covered(posterior.joint_contrast(level=LEVEL), changes.sum()).mean(),
        "active_coverage": singles[:2].mean(),
        "idle_coverage": singles[2:].mean(),
        "active_inclusion": posterior.inclusion()[[0, 1]].mean(),
        "group_inclusion": posterior.inclusion(group)["all"],
        "group_importance": posterior.importance(group).loc["all", "probability"],
    }


# Each study with its default number of seeds.
STUDIES: dict[str, tuple[Callable[[AddGP, int], Rows], int]] = {
    "terms": (terms, 20),
    "noise": (noise, 10),
    "additive": (additive, 10),
    "mixture": (mixture, 50),
    "dart": (dart_inclusion, 3),
    "ebm": (ebm_ranking, 2),
}


def _predictors(truth: set[tuple[int, ...]]) -> set[int]:
    return {j for term in truth for j in term}


def _scores(kind: str, found: set[Any], truth: set[Any]) -> dict[str, float]:
    hits = len(found & truth)
    return {f"{kind}_precision": hits / len(found) if found else np.nan, f"{kind}_recall": hits / len(truth)}


def _ranking(ranked: list[tuple[int, ...]], truth: set[tuple[int, ...]]) -> dict[str, float]:
    """A ranking has no threshold, so it is told how many true pairs there are."""
    pairs = [term for term in truth if len(term) > 1]
    ranks = [ranked.index(pair) + 1 if pair in ranked else np.inf for pair in pairs]
    return {"pairs_on_top": float(np.mean(np.array(ranks) <= len(pairs))), "worst_pair_rank": max(ranks)}


def _covered(intervals: pd.DataFrame, truth: Any) -> np.ndarray:
    return ((intervals["lower"] <= truth) & (truth <= intervals["upper"])).to_numpy()


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m experiments.benchmark.structure", description=__doc__)
    parser.add_argument("studies", nargs="*", default=list(STUDIES), help=f"any of {', '.join(STUDIES)}")
    parser.add_argument("--seeds", type=int, help="this many seeds, in place of each study's own number")
    parser.add_argument("--adaptive", action="store_true", help="use AddGP.adaptive() in place of the paper's prior")
    args = parser.parse_args()
    if unknown := set(args.studies) - STUDIES.keys():
        parser.error(f"there is no study {min(unknown)!r}; choose from {', '.join(STUDIES)}")
    if args.seeds is not None and args.seeds < 1:
        parser.error("--seeds must be at least 1")
    warnings.simplefilter("ignore", ConvergenceWarning)  # every fit is scored, converged or not
    model = AddGP.adaptive() if args.adaptive else AddGP()
    for name in args.studies:
        study, count = STUDIES[name][0], args.seeds or STUDIES[name][1]
        rows = [row for seed in tqdm(range(count), name, disable=None, leave=False) for row in study(model, seed)]
        means = pd.DataFrame(rows).groupby("case").mean().T
        print(
            f"\n{name}: means over seeds 0 to {count - 1}\n{means.to_string(float_format='{:.3f}'.format)}", flush=True
        )


if __name__ == "__main__":
    main()
