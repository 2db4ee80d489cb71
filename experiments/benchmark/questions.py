"""python -m experiments.benchmark.questions: the CPU seconds of each question, beside those of the fit.

Each is put to a freshly loaded posterior, so that none profits from another's cache.
"""

import argparse
import json
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
import torch

import addgp
from addgp import AddGP, Posterior
from experiments.benchmark.problems import Split, mixed_table, synthetic, table

NEW_ROWS, MANY_ROWS = 1000, 50_000


def mixed(n: int, p: int) -> Split:
    X, f = mixed_table(n + MANY_ROWS, p, 10)
    y = f + 0.3 * np.random.default_rng(0).normal(size=len(f))
    return Split(X[:n], y[:n], X[n:], y[n:])


def problem(name: str, data: Path | None) -> tuple[AddGP, Split]:
    if name == "friedman":
        return AddGP(D0=3), synthetic(name, 500, 1000, 0)
    if name in ("mixed", "large"):
        return AddGP.adaptive(), mixed(250, 25) if name == "mixed" else mixed(4000, 60)
    if data is None:
        raise SystemExit(f"{name} is no simulated table. Give --data, the folder that holds {name}.csv.")
    return AddGP.adaptive(), table(data, name, 0)


def questions(split: Split, folder: Path) -> dict[str, Callable[[Posterior], Any]]:
    """Where the test rows are too few, they are repeated."""
    X, y = pd.DataFrame(split.test_X), np.asarray(split.target)
    new, many = (X.iloc[np.arange(count) % len(X)] for count in (NEW_ROWS, MANY_ROWS))
    a, b = X.columns[:2]
    return {
        "predict": lambda p: p.predict(new),
        "predict, many rows": lambda p: p.predict(many),
        "interval": lambda p: p.interval(new),
        "interval, many rows": lambda p: p.interval(many),
        "log_predictive_density": lambda p: p.log_predictive_density(new, np.resize(y, NEW_ROWS)),
        "sample_predictive": lambda p: p.sample_predictive(new, 1000, seed=0),
        "effects": lambda p: p.effects(),
        "summary": lambda p: p.summary(),
        "sobol": lambda p: p.sobol(),
        "curve": lambda p: p.curve(a, b),
        "contributions": lambda p: p.contributions(new),
        "shap_values": lambda p: p.shap_values(new),
        "single_contrasts": lambda p: p.single_contrasts(),
        "loo": lambda p: p.loo(),
        "report": lambda p: p.report(folder / "report.html"),
        "save and load": lambda p: (p.save(folder / "copy.addgp"), addgp.load(folder / "copy.addgp")),
    }


def cpu_seconds(work: Callable[..., object], *arguments: Any) -> float:
    start = time.process_time()
    work(*arguments)
    return time.process_time() - start


def measure(name: str, data: Path | None, folder: Path, only: list[str] | None) -> dict[str, float]:
    (model, split), path = problem(name, data), folder / f"{name}.addgp"
    if not path.exists():
        seconds = cpu_seconds(lambda: model.sample(split.X, split.y, seed=0, progress=False).save(path))
        path.with_suffix(".json").write_text(json.dumps({"fit": seconds}))
    asked = {key: question for key, question in questions(split, folder).items() if only is None or key in only}
    found = {key: cpu_seconds(question, addgp.load(path)) for key, question in asked.items()}
    return json.loads(path.with_suffix(".json").read_text()) | found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=["friedman", "mixed"], help="those, large, or a table in --data")
    parser.add_argument("--data", type=Path, help="a folder of CSV files, each with its response last")
    parser.add_argument("--fits", type=Path, help="a folder in which fits are kept from run to run")
    parser.add_argument("--only", nargs="+", help="the questions to time")
    arguments = parser.parse_args()
    matplotlib.use("Agg")
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    with TemporaryDirectory() as scratch:
        folder = arguments.fits or Path(scratch)
        folder.mkdir(exist_ok=True)
        rows = np.random.default_rng(0).random((30, 2))
        AddGP().sample(rows, rows[:, 0], warmup=2, draws=25, chains=1).report(folder / "report.html")  # imports aside
        seconds = {name: measure(name, arguments.data, folder, arguments.only) for name in arguments.tables}
    print(pd.DataFrame(seconds).to_string(float_format="{:.1f}".format))


if __name__ == "__main__":
    main()
