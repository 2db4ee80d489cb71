"""`addgp summary`: what a saved model found."""

from argparse import Namespace
from typing import TYPE_CHECKING

from addgp.cli.console import say, show
from addgp.cli.files import check_outputs, load_model

if TYPE_CHECKING:
    from addgp.result import Posterior


def run(arguments: Namespace) -> bool:
    check_outputs({"--report": arguments.report}, [arguments.model])
    present(load_model(arguments.model), arguments)
    return True


def present(posterior: Posterior, arguments: Namespace) -> None:
    """Print the summary, and write the report if one is asked for."""
    summary = posterior.summary()
    show(str(summary), summary.to_dict(), arguments.json)
    if arguments.report:
        posterior.report(arguments.report)
        say(f"Saved the report as {arguments.report}.")
