"""What the estimators, the command line and the BoTorch model cost, in CPU seconds.

Run a part with `python -m experiments.benchmark.interfaces {overhead,reading}`.
"""

import argparse
import io
import warnings
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import torch

from addgp import AddGP, AddGPRegressor, Posterior
from addgp.botorch import AddGPModel
from addgp.cli import main as command_line
from addgp.data.files import FileTable, ReadOptions
from experiments.benchmark.problems import friedman
from experiments.benchmark.questions import cpu_seconds


def overhead(arguments: argparse.Namespace) -> None:
    """Each interface against `AddGP.sample`, on Friedman's function with 500 rows and 1,000 columns."""
    rng = np.random.default_rng(0)
    x = rng.random((500, 1000)).round(6)
    y = (friedman(x) + rng.standard_normal(500)).round(6)
    X = pd.DataFrame(x).add_prefix("x")
    with TemporaryDirectory() as folder:
        table, model = Path(folder, "table.csv"), Path(folder, "model")
        X.assign(y=y).to_csv(table, index=False)

        def fit_file(*flags: str) -> None:
            with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
                code = command_line(["fit", str(table), "--target", "y", "--out", str(model), "--seed", "0", *flags])
            assert code == 0

        def sample() -> Posterior:
            return AddGP.adaptive().sample(X, y, seed=0, progress=False)

        def same_work() -> None:
            posterior = sample()
            posterior.save(model)
            str(posterior.summary())

        fit_file("--draws", "10", "--warmup", "10")  # start-up aside
        cases: dict[str, Callable[[], object]] = {
            "AddGP.sample": sample,
            "AddGPRegressor.fit": lambda: AddGPRegressor(random_state=0).fit(X, y),
            "AddGPModel(sample)": lambda: AddGPModel(sample()),
            "sample, save, summary": same_work,
            "addgp fit": fit_file,
        }
        rounds = [{name: cpu_seconds(work) for name, work in cases.items()} for _ in range(arguments.repeats)]
    seconds = pd.DataFrame(rounds).min()
    print(pd.DataFrame({"seconds": seconds, "ratio": seconds / seconds["AddGP.sample"]}).round(3))


def reading(arguments: argparse.Namespace) -> None:
    """Files of about 100 MB, to typed frames."""
    rng = np.random.default_rng(0)
    tall = pd.DataFrame(rng.standard_normal((530_000, 20)).round(6)).add_prefix("x")
    mixed = tall.mask(rng.random(tall.shape) < 0.02).assign(
        x0=rng.choice(["north", "south", "east"], len(tall)),
        x1=pd.to_datetime(rng.integers(15_000, 20_000, len(tall)), unit="D"),
    )
    wide = pd.DataFrame(rng.standard_normal((530, 20_000)).round(6)).add_prefix("x")
    cases = {
        "numbers": (tall, {}),
        "numbers, gaps, text and dates": (mixed, {}),
        "decimal commas": (tall, {"sep": ";", "decimal": ","}),
        "wide": (wide, {}),
    }
    with TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")

        def read() -> None:
            table = FileTable.read(path, ReadOptions(), print)
            table.typed(table.cells.columns, {})

        for name, (frame, spelling) in cases.items():
            frame.to_csv(path, index=False, **spelling)
            seconds = min(cpu_seconds(read) for _ in range(arguments.repeats))
            print(f"{name}, {frame.shape}, {path.stat().st_size / 1e6:.0f} MB: {seconds:.1f} s", flush=True)


def main() -> None:
    parts = {part.__name__: part for part in (overhead, reading)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--repeats", type=int, default=3, help="timings to take the least of")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")  # of short chains
    parts[arguments.part](arguments)


if __name__ == "__main__":
    main()
