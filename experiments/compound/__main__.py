"""python -m experiments.compound"""

from collections.abc import Sequence

from experiments.compound.designs import DESIGNS
from experiments.harness.command import execute, make_parser


def main(arguments: Sequence[str] | None = None) -> None:
    description = "Measure the aggregate's risk beside the rates of Dalalyan, Ingster and Tsybakov."
    options = make_parser("compound", description, DESIGNS).parse_args(arguments)
    execute((DESIGNS[name](options.full) for name in options.only or DESIGNS), options)


if __name__ == "__main__":
    main()
