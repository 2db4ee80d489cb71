"""The distributions of the inputs as people write them, SALib's `problem` among them."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sized
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import scipy

from addgp.data import Encoder
from addgp.data.tables import Label, as_frame, listing, plain

# What SALib means by the numbers in `bounds`, and how many of them there may be.
SALIB_LAWS: dict[str, tuple[tuple[int, ...], Callable[..., Any]]] = {
    "unif": ((2,), lambda low, high: scipy.stats.uniform(low, high - low)),
    "logunif": ((2,), lambda low, high: scipy.stats.loguniform(low, high)),
    "norm": ((2,), lambda mean, sd: scipy.stats.norm(mean, sd)),
    "lognorm": ((2,), lambda mean, sd: scipy.stats.lognorm(sd, scale=np.exp(mean))),
    "triang": ((3,), lambda low, high, peak: scipy.stats.triang(peak, low, high - low)),
    "truncnorm": ((4,), lambda low, high, m, sd: scipy.stats.truncnorm((low - m) / sd, (high - m) / sd, m, sd)),
    "weibull": ((2, 3), lambda shape, scale, start=0.0: scipy.stats.weibull_min(shape, start, scale)),
}


def stated_laws(inputs: Any, encoder: Encoder) -> dict[Label, Any] | None:
    """By column, a frozen distribution, a tuple (low, high) or a list of values. None for a table of rows."""
    if _is_problem(inputs, encoder):
        return _problem_laws(inputs, encoder)
    if isinstance(inputs, Mapping):
        return {plain(label): law for label, law in inputs.items()}
    is_array = hasattr(inputs, "tolist") and not isinstance(inputs, pd.Series)
    listed = inputs.tolist() if is_array and np.ndim(inputs) and inputs.shape[-1] == 2 else inputs
    if hasattr(listed, "ppf") or _is_pair(listed) or (type(listed) is tuple and all(map(np.isscalar, listed))):
        return dict.fromkeys(encoder.predictors, listed if hasattr(listed, "ppf") else tuple(listed))
    count = len(encoder.columns)
    if not _is_per_column(listed, count):
        if (rows := len(as_frame(inputs, "inputs")[0])) < 3:
            raise ValueError(
                f"inputs is a table of only {rows} row(s). If they are the lows and the highs, pass a (low, high) "
                "for each column, as in list(zip(lows, highs))."
            )
        return None
    if len(listed) != count:
        raise ValueError(
            f"inputs lists {len(listed)} distributions for {count} columns. "
            "Give one per column, or a dict from column to distribution."
        )
    if is_array and count == 2 and all(map(_is_pair, listed)) and np.less(*listed).all():
        raise ValueError(
            f"inputs is {listed}, which could be a range for each column, or the lows and then the highs. "
            "Pass a list with a tuple (low, high) for each column."
        )
    laws = dict(zip(encoder.columns, listed, strict=True))
    return {label: _as_range(laws[label], label, encoder) for label in encoder.predictors}


def stated_groups(inputs: Any, encoder: Encoder) -> dict[Label, list[Label]] | None:
    """The columns of each of a SALib problem's groups. As there, one group or the names themselves are none."""
    if not _is_problem(inputs, encoder) or inputs.get("groups") is None:
        return None
    labels, groups = _problem_labels(inputs, encoder), defaultdict(list)
    for label, name in zip(labels, names := _each(inputs, "groups", labels), strict=True):
        groups[plain(name)].append(label)
    return dict(groups) if len(groups) > 1 and names != list(inputs.get("names", ())) else None


def _is_pair(value: Any) -> bool:
    return isinstance(value, list | tuple) and len(value) == 2 and all(isinstance(end, Real) for end in value)


def _is_per_column(listed: Any, count: int) -> bool:
    """Rows have an entry for each column, and there are more than two of them."""
    if not isinstance(listed, list | tuple) or any(np.isscalar(each) for each in listed):
        return False
    if any(hasattr(each, "ppf") for each in listed) or all(type(each) is tuple for each in listed):
        return True
    lengths = {len(each) if isinstance(each, Sized) else 0 for each in listed}
    return len(lengths) > 1 or (lengths == {2} and (count != 2 or len(listed) == 2))


def _as_range(law: Any, label: Label, encoder: Encoder) -> Any:
    if hasattr(law, "ppf") or not isinstance(law, Collection) or encoder.column(label).levels:
        return law
    return tuple(law.tolist() if hasattr(law, "tolist") else law) if len(law) == 2 else law


def _is_problem(inputs: Any, encoder: Encoder) -> bool:
    return isinstance(inputs, Mapping) and "bounds" in inputs and not set(inputs) <= set(encoder.columns)


def _problem_labels(problem: Mapping[str, Any], encoder: Encoder) -> list[Label]:
    """By name, or by position where the model's columns have no names."""
    names, count = problem.get("names"), len(problem["bounds"])
    if problem.get("num_vars", count) != count:
        raise ValueError(f"The problem has num_vars={problem['num_vars']} and {count} bounds. Make them agree.")
    if names is not None and any(isinstance(label, str) for label in encoder.columns):
        labels = list(map(plain, _each(problem, "names", problem["bounds"])))
        if len(set(labels)) < count:
            raise ValueError("The problem's names repeat a column. Name each once.")
        return labels
    if count != len(encoder.columns):
        raise ValueError(
            f"The problem has {count} variables, and the model {len(encoder.columns)} columns. "
            "Without names in both, it must have one for each column, in order."
        )
    return encoder.columns


def _each(problem: Mapping[str, Any], key: str, variables: Any) -> list[Any]:
    if isinstance(values := problem[key], str) or len(values) != len(variables):
        raise ValueError(f"The problem's {key} must list one entry for each of its {len(variables)} bounds.")
    return list(values)


def _problem_laws(problem: Mapping[str, Any], encoder: Encoder) -> dict[Label, Any]:
    labels, laws = _problem_labels(problem, encoder), {}
    dists = ["unif"] * len(labels) if problem.get("dists") is None else _each(problem, "dists", labels)
    for label, name, numbers in zip(labels, dists, problem["bounds"], strict=True):
        if name not in SALIB_LAWS:
            raise ValueError(f"The problem's dists has {name!r}. Use one of {listing(list(SALIB_LAWS))}.")
        counts, law = SALIB_LAWS[name]
        if np.shape(numbers) not in [(count,) for count in counts]:
            raise ValueError(f"A {name!r} takes {counts[-1]} numbers in bounds, and column {label!r} has {numbers!r}.")
        with np.errstate(all="ignore"):
            laws[label] = law(*np.asarray(numbers, dtype=float))
    return laws
