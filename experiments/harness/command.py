"""The options and the outputs that the experiments' commands share."""

import argparse
import sys
from collections.abc import Callable, Iterable
from pathlib import Path

from addgp._util.atomic import replacing
from experiments.harness.design import Experiment
from experiments.harness.figures import draw
from experiments.harness.runner import run
from experiments.harness.slopes import slope_table


def at_least(least: int) -> Callable[[str], int]:
    """An argument type for whole numbers."""

    def whole_number(text: str) -> int:
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"must be at least {least}")
        return int(text)

    return whole_number


def make_parser(name: str, description: str, choices: Iterable[str]) -> argparse.ArgumentParser:
    """A parser for `python -m experiments.<name>`."""
    parser = argparse.ArgumentParser(f"python -m experiments.{name}", description=description)
    add = parser.add_argument
    add("--full", action="store_true", help="wider ranges and more replicates; it reuses a default run's results")
    add("--only", nargs="+", choices=list(choices), metavar="NAME", help="run some of: %(choices)s")
    add("--out", type=Path, default=Path("results", name), help="output folder, resumed from (default %(default)s)")
    add("--seed", type=at_least(0), default=0, help="seeds every random choice (default 0)")
    add("--jobs", type=at_least(1), default=-1, help="processes (default: one per core)")
    return parser


def execute(experiments: Iterable[Experiment], options: argparse.Namespace) -> None:
    """Run each experiment, write its two tables and its figure, and print its slopes."""
    try:
        for experiment in experiments:
            _report(experiment, options)
    except KeyboardInterrupt:
        print("\nStopped. Run the same command again to resume.", file=sys.stderr)
        sys.exit(130)
    except (OSError, ValueError) as error:
        sys.exit(f"error: {error}")


def _report(experiment: Experiment, options: argparse.Namespace) -> None:
    table = run(experiment, options.out / "measurements", options.seed, options.jobs)
    slopes, stem = slope_table(experiment, table), options.out / experiment.name
    for frame, suffix in ((table, ".csv"), (slopes, "-slopes.csv")):
        with replacing(f"{stem}{suffix}") as draft:
            frame.to_csv(draft, index=False)
    with replacing(f"{stem}.png") as draft:
        draw(experiment, table).savefig(draft, dpi=100)
    print(f"\n{experiment.title}\n{slopes.to_string(index=False, float_format='{:.2f}'.format, na_rep='')}")
    print(f"Wrote {stem}.csv, {stem}-slopes.csv and {stem}.png\n", flush=True)
