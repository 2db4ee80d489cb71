"""`addgp predict`: a mean and an interval for each row of a file."""

import json
from argparse import Namespace

import pandas as pd

from addgp.cli.console import say
from addgp.cli.files import (
    check_csv,
    check_outputs,
    find_columns,
    load_model,
    log_exposure,
    read_table,
    write_csv,
)
from addgp.cli.rows import model_columns
from addgp.data.files import find_column
from addgp.data.files.cells import tidy

_RESULTS = ("mean", "lower", "upper")


def run(arguments: Namespace) -> bool:
    check_outputs({"--out": arguments.out}, [arguments.model, arguments.table])
    check_csv(arguments.out, "Predictions")
    posterior = load_model(arguments.model)
    source, classes = posterior.encoder.source, posterior.response.classes
    table = read_table(arguments, source.get("missing", ()))
    kept = find_columns(arguments.keep, table.cells.columns, "--keep")
    if clashes := [name for name in kept if name in _RESULTS]:
        raise ValueError(f"--keep {clashes[0]} has the name of an output column. Rename it in the table.")
    X = model_columns(table, posterior.encoder, posterior.encoder.needed)
    offset = None
    if source.get("exposure") is not None:
        exposure = find_column(source["exposure"], table.cells.columns, "The model needs the exposure")
        offset = log_exposure(table.typed([exposure], {exposure: "number"})[exposure])

    noise = classes is None and not arguments.no_noise
    results = posterior.predict(X, offset=offset), *posterior.interval(X, arguments.level, noise, offset=offset)
    columns = dict(zip(_RESULTS, results, strict=True)) | {name: table.cells[name].map(tidy) for name in kept}
    write_csv(pd.DataFrame(columns, index=X.index), arguments.out)

    of = f"the probability of {classes[1]!r}" if classes else "a new value" if noise else "the mean"
    say(f"Saved {len(X):,} predictions as {arguments.out}, with {100 * arguments.level:g}% intervals for {of}.")
    if arguments.json:
        print(json.dumps({"out": str(arguments.out), "rows": len(X), "level": arguments.level, "interval_for": of}))
    return True
