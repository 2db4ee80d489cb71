"""The `addgp` command. Only the command that runs imports anything heavy, so that `--help` is quick."""

import io
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module

from addgp.cli.arguments import build_parser
from addgp.cli.console import in_flags, say

BAD_INPUT = 2  # as argparse has it
CANNOT_RUN = 3
INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit code."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a console may lack the letters of a column's name
    arguments = build_parser().parse_args(argv)
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *where, **more: say(f"Warning: {in_flags(str(message))}")
        try:
            finished = import_module(f"addgp.cli.{arguments.command}").run(arguments)
        except ValueError as error:
            say(f"addgp: error: {in_flags(str(error))}")
            return BAD_INPUT
        except (OSError, MemoryError) as error:
            say(f"addgp: error: {in_flags(str(error)) or 'Out of memory. Use fewer rows, columns or --jobs.'}")
            return CANNOT_RUN
        except KeyboardInterrupt:
            say("addgp: interrupted.")
            return INTERRUPTED
    return 0 if finished else INTERRUPTED
