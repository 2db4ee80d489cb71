"""`addgp suggest`: the rows at which to run an experiment next."""

import json
import re
from argparse import Namespace
from typing import Any

import pandas as pd

from addgp._util.text import printable
from addgp.cli.console import say, show
from addgp.cli.files import check_csv, check_outputs, load_model, write_csv
from addgp.data import Encoder
from addgp.data.files import find_column
from addgp.data.tables import Label
from addgp.report.words import Table, counted

BETWEEN_DATES = r":(?=\d{4}-)"  # a time of day has colons of its own


def run(arguments: Namespace) -> bool:
    check_outputs({"--out": arguments.out}, [arguments.model])
    if arguments.out:
        check_csv(arguments.out, "Suggestions")
    posterior = load_model(arguments.model)
    labels = {str(label): label for label in posterior.encoder.columns}
    bounds = {}
    for pair in arguments.bounds:
        # A name and a level may both hold "=".
        name = max((name for name in labels if pair.startswith(f"{name}=")), key=len, default=pair.partition("=")[0])
        if pair == name:
            raise ValueError(f"--bounds takes COLUMN=LOW:HIGH, as in heat=20:80; got {pair!r}.")
        label = labels[find_column(name, labels, "--bounds names")]
        bounds[label] = _values(pair[len(name) + 1 :], label, posterior.encoder)
    try:
        rows = posterior.suggest(arguments.n, arguments.goal, bounds, arguments.seed).rename(columns=str)
    except ModuleNotFoundError as error:
        raise OSError(str(error)) from error
    found = json.loads(rows.to_json(orient="records", date_format="iso", double_precision=15))
    show(str(_table(rows, arguments.goal)), {"goal": arguments.goal, "rows": found}, arguments.json)
    if arguments.out:
        write_csv(rows, arguments.out)
        say(f"Saved {counted(len(rows), 'row')} as {arguments.out}.")
    return True


def _values(text: str, label: Label, encoder: Encoder) -> list[Any]:
    """LOW:HIGH, one value, or levels joined by commas."""
    if label in encoder.left_out:
        return text.split(":")
    column = encoder.column(label)
    if column.levels:
        return [text] if text in map(str, column.levels) else text.split(",")
    return re.split(BETWEEN_DATES if column.kind == "date" else ":", text)


def _table(rows: pd.DataFrame, goal: str) -> Table:
    """A line for each column, since there may be a hundred."""
    lines = [
        [printable(name), *(f"{cell:.6g}" if isinstance(cell, float) else printable(cell) for cell in column)]
        for name, column in rows.items()
    ]
    header = ["column", *(f"run {k + 1}" for k in range(len(rows)))]
    return Table(f"Next runs, to {goal} the target", header, "<" + ">" * len(rows), lines)
