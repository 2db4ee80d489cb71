"""`addgp predict`: a mean and an interval for each row of a file."""

import json
from argparse import Namespace
from typing import TYPE_CHECKING, Any

import pandas as pd

from addgp.cli.console import say
from addgp.cli.files import (
    as_asked,
    check_csv,
    check_outputs,
    find_columns,
    load_encoder,
    load_model,
    log_exposure,
    write_csv,
)
from addgp.cli.rows import model_columns, read_like_training
from addgp.data.files import find_column
from addgp.data.spelling import tidy

if TYPE_CHECKING:
    from addgp.result import Posterior

_NEW_VALUE = "a new value"


def run(arguments: Namespace) -> bool:
    check_outputs({"--out": arguments.out}, [arguments.model, arguments.table])
    check_csv(arguments.out, "Predictions")
    encoder = load_encoder(arguments.model)
    source, table = encoder.source, read_like_training(arguments, encoder)
    kept = find_columns(arguments.keep, table.cells.columns, "--keep")
    X = model_columns(table, encoder, encoder.needed)
    offset = None
    if source.get("exposure") is not None:
        exposure = find_column(source["exposure"], table.cells.columns, "The model needs the exposure")
        offset = log_exposure(table.typed([exposure], {exposure: "number"})[exposure])

    posterior = as_asked(load_model(arguments.model), arguments)
    results = _results(posterior, X, offset, arguments)
    if len(unfamiliar := posterior.unfamiliar(X)):
        results["unfamiliar"] = X.index.isin(unfamiliar.index)
    if clashes := [name for name in kept if name in results]:
        raise ValueError(f"--keep {clashes[0]} has the name of an output column. Rename it in the table.")
    write_csv(pd.DataFrame(results | {name: table.cells[name].map(tidy) for name in kept}, X.index), arguments.out)

    of = _interval_for(posterior, arguments)
    content = f"{100 * arguments.level:g}% intervals for {of}" if of else "the probability of each class"
    say(f"Saved {len(X):,} predictions as {arguments.out}, with {content}.")
    if arguments.json:
        found = {"out": str(arguments.out), "rows": len(X), "level": arguments.level, "interval_for": of}
        print(json.dumps(found | {"event": posterior.event}))
    return True


def _results(posterior: Posterior, X: pd.DataFrame, offset: Any, arguments: Namespace) -> dict[str, Any]:
    results: dict[str, Any] = {}
    if of := _interval_for(posterior, arguments):
        lower, upper = posterior.interval(X, arguments.level, of == _NEW_VALUE, offset=offset)
        results |= {"mean": posterior.predict(X, offset=offset), "lower": lower, "upper": upper}
    if posterior.event is not None:
        results[f"P({posterior.event})"] = results["mean"]  # so that the file names its event
    elif posterior.response.classes:
        chances = posterior.predict_proba(X, offset=offset)
        results |= {"class": chances.idxmax(axis=1)} | {f"P({label})": column for label, column in chances.items()}
    for asked, answer, name in (
        (arguments.quantiles, posterior.quantile, "quantile({:g})"),
        (arguments.times, posterior.survival, "survival({:g})"),
    ):
        if asked:
            results |= dict(zip(map(name.format, asked), answer(X, asked, offset=offset).T, strict=True))
    return results


def _interval_for(posterior: Posterior, arguments: Namespace) -> str | None:
    findings = posterior.findings
    if posterior.event is not None:
        return f"the probability of {posterior.event!r}"
    if findings.fit.is_several:
        return None
    if findings.view.time is not None:
        return findings.outcome_name
    if posterior.response.periods:  # the mean is restricted, and a new time is not
        return f"the mean {findings.outcome_name}"
    return "the mean" if arguments.no_noise else _NEW_VALUE
