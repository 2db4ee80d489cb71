"""Time the preset on all rows of a table, on each device named."""

import argparse
import time
from pathlib import Path

import numpy as np
import torch

from addgp import AddGP
from experiments.benchmark.problems import table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("devices", nargs="+", help="name a GPU twice: its first fit also loads its libraries")
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--table", default="california")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    split = table(arguments.data, arguments.table, 0, most_rows=None)
    for device in arguments.devices:
        start = time.perf_counter()
        posterior = AddGP.adaptive().sample(split.X, split.y, seed=0, progress=False, device=device)
        fitted = time.perf_counter()
        error = np.sqrt(np.mean((posterior.predict(split.test_X) - split.target) ** 2))
        print(
            f"{device}: fit {fitted - start:.1f} s, predict {time.perf_counter() - fitted:.1f} s, RMSE {error:.5g},",
            f"{len(posterior.draws)} draws, R-hat {posterior.diagnostics()['r_hat'].drop('K').max():.2f}",
        )


if __name__ == "__main__":
    main()
