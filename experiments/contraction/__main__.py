"""python -m experiments.contraction"""

import argparse
from collections.abc import Sequence

from addgp.truths import make_truth
from experiments.contraction.designs import DESIGNS, against_n, sample_sizes
from experiments.contraction.setting import Setting
from experiments.harness.command import at_least, execute, make_parser
from experiments.harness.design import Experiment

_OWN = ("alpha", "d", "lam", "n", "p", "sigma", "kind", "replicates")


def main(arguments: Sequence[str] | None = None) -> None:
    parser = make_parser("contraction", "Measure the posterior's risk beside Yang and Tokdar's rates.", DESIGNS)
    add = parser.add_argument_group("your own experiment", "Any of these replaces the standard ones.").add_argument
    add("--alpha", nargs="+", type=float, help="each component's smoothness (default 1)")
    add("--d", nargs="+", type=at_least(1), help="each component's number of predictors (default 1)")
    add("--lam", nargs="+", type=float, help="each component's standard deviation (default 1)")
    add("--n", nargs="+", type=at_least(10), help="sample sizes (default 200 to 3,200, or 12,800 with --full)")
    add("--p", nargs="+", type=at_least(1), help="numbers of predictors (default 10); the x axis if there is one n")
    add("--sigma", type=float, help="the noise's standard deviation (default 1)")
    add("--kind", choices=["series", "bumps"], help="the family of test functions (default series)")
    add("--replicates", type=at_least(2), help="data sets per point (default 4, or 8 with --full)")
    options = parser.parse_args(arguments)
    if all(getattr(options, name) is None for name in _OWN):
        return execute((DESIGNS[name](options.full) for name in options.only or DESIGNS), options)
    if options.only:
        parser.error("--only picks standard experiments, and cannot be combined with your own settings")
    try:
        experiment = _own(options)
    except ValueError as error:
        parser.error(str(error))
    execute([experiment], options)


def _own(options: argparse.Namespace) -> Experiment:
    sizes = sorted(set(options.n or [n for n, _ in sample_sizes(options.full)]))
    replicates = options.replicates or (8 if options.full else 4)
    function = options.alpha or [1.0], options.d or [1], options.lam or [1.0]
    shared = [values[0] if len(values) == 1 else values for values in function]
    others = {name: value for name in ("sigma", "kind") if (value := getattr(options, name)) is not None}
    panels = {f"p = {p}": Setting.of(sizes[0], p, *shared, **others) for p in sorted(set(options.p or [10]))}
    make_truth(min(options.p or [10]), *shared, norm="l2")  # Refuses an impossible function before any work starts.
    listed = (", ".join(f"{value:g}" for value in values) for values in function)
    title = "α = {}; d = {}; λ = {}".format(*listed)
    if len(sizes) > 1:
        return against_n("own", title, panels, [(n, replicates) for n in sizes])
    points = [
        point for setting in panels.values() for point in setting.points(f"n = {sizes[0]}", setting.p, replicates)
    ]
    return Experiment("own", title, "p", points)


if __name__ == "__main__":
    main()
