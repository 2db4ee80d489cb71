"""Files of format 2, which held the objects of addgp 0.1 by the names of their classes and fields."""

import hashlib
import math
from collections.abc import Callable
from dataclasses import make_dataclass
from typing import Any

import numpy as np

from addgp.data.transform import Transform
from addgp.mcmc.problem import Problem
from addgp.mcmc.transform_pilot import may_transform
from addgp.prior.binding import SLOPES_LEFT_OUT

# fmt: off
PAPER: dict[str, Any] = {
    "D0": 3, "K0": 500, "k_ratio": 0.5, "a1": 1.0, "a2": 1.0, "l_scale": 1.0, "mu_scale": 1.0, "sigma_range": None,
    "sigma_power": 0.0, "scale_per_predictor": False, "size_ratio": None, "log_a": None, "log_l": None,
    "linear": False, "curves": False, "bounds": None, "standardize": True, "likelihood": "gaussian", "always": None,
    "groups": None, "main_only": None, "warp": False, "transform_y": False, "structure": None,
}
PRESET = PAPER | {
    "D0": 8, "scale_per_predictor": True, "size_ratio": 0.6, "log_a": (0.2, 1.0), "log_l": (-0.7, 1.2),
    "sigma_power": 3.0, "warp": True, "transform_y": True, "linear": True, "curves": True,
}
# fmt: on
# The values of later settings that state the prior of format 2.
LATER_SETTINGS = {
    "kernel": "se",
    "terms": None,
    "slope_df": None,
    "many_way": False,
    "merge_copies": False,
    "find_wild_cells": False,
    "as_is": True,
    "smooth_confounders": False,
    "linear_only": None,
    "limits": None,
    "varying_noise": False,
    "event": None,
    "floor_at_zero": False,
}
DEFAULTS: list[dict[str, Any]] = [PAPER | LATER_SETTINGS, PRESET | LATER_SETTINGS]
TERM_NAMES = {-1: "curves", 0: "intercept", 1: "confounders", 2: "linear"}  # and groups from 3


def unpack(header: dict[str, Any], arrays: dict[str, np.ndarray]) -> Any:
    """The stored objects as dicts of their fields."""
    objects: list[Any] = []

    def value(node: Any) -> Any:
        match node:
            case list():
                return list(map(value, node))
            case {"object": number}:
                return objects[number]
            case {"tuple": items}:
                return tuple(value(items))
            case {"dict": pairs}:
                return dict(value(pairs))
        return node

    for name, fields in header["objects"]:
        if name == "array":
            dtype, start, stop, shape, order = fields
            objects.append(arrays[dtype][start:stop].reshape(shape, order=order))
        else:
            objects.append({key: value(node) for key, node in fields.items()})
    return value(header["root"])


def migrate(old: Any) -> dict[str, Any]:
    """To format 3."""
    if isinstance(old, tuple):
        fingerprint, run = old
        return {
            "format 2 hash": fingerprint,
            "defaults": DEFAULTS,
            **_run(run),
        }
    problem = old["problem"]
    encoder, design, data = problem["space"]["encoder"], problem["design"], problem["data"]
    new = {
        "settings": old["settings"] | LATER_SETTINGS,
        "response": old["response"],
        "baseline": old["baseline"],
        "engine": problem["engine"],
        "source_rows": None,
        "typical_weight": 1.0,
        "domain": {
            "encoder": encoder | {"predictors": encoder["labels"], "wild_cells": []},
            "missing_at": problem["space"]["gaps"],
        },
        "design": {"predictors": design["unit"], "confounders": design["always"], "groups": design["groups"]},
        "data": data | {"row_weights": data["weights"]},
        "priors": [_prior(problem["prior"], problem["space"])],
    }
    return {"problem": new, **_run(old["run"])}


def recognised(
    fingerprint: str, settings: dict[str, Any], options: dict[str, Any], state: Callable[[dict[str, Any]], Problem]
) -> Problem | None:
    """The problem of a call, if addgp 0.1 would have given that call this hash."""
    if any(settings[name] != value for name, value in LATER_SETTINGS.items()):
        return None
    plain = state(settings)
    small, warmup = plain.n < 1500, options["warmup"]
    lengths = {
        "chains": options["chains"] or (4 if small else 2),
        "warmup": (20 if options["start"] else 50 if small else 100) if warmup is None else warmup,
        "draws": options["draws"],
    }
    # Pilot chains chose between these two.
    for transform in [None, Transform.fit(plain.data.y)] if may_transform(plain) else [None]:
        problem = plain.transformed(transform)
        response = {"name": None, "likelihood": settings["likelihood"]}
        response |= {key: getattr(problem.response, key) for key in ("name", "centre", "scale", "classes", "transform")}
        call = (_spelled("Response", response), lengths, options["seed"] is None or options["seed"], options["start"])
        old_settings = _spelled("Settings", {name: settings[name] for name in PAPER})
        words = old_settings, problem.engine, problem.domain.encoder.predictors, problem.design.unit.shape, call
        digest = hashlib.sha256(repr(words).encode())
        for array in table_arrays(problem):
            digest.update(np.ascontiguousarray(array).data)
        if digest.hexdigest() == fingerprint:
            return problem
    return None


def table_arrays(problem: Problem) -> list[np.ndarray]:
    design, data, encoder = problem.design, problem.data, problem.domain.encoder
    arrays = design.unit.T, design.always, design.groups, encoder.low, encoder.span, data.y, data.offset, data.weights
    return [array for array in (*arrays, data.bounds, data.entry) if array is not None]


def _spelled(name: str, fields: dict[str, Any]) -> object:
    """An object whose `repr` is that of a dataclass of this name."""
    return make_dataclass(name, list(fields))(**fields)


def _prior(old: dict[str, Any], space: dict[str, Any]) -> dict[str, Any]:
    settings, encoder = old["settings"], space["encoder"]
    terms = [_term("intercept", "fixed", {"value": settings["mu_scale"]})]
    if old["has_confounders"]:
        terms.append(_term("confounders", "fixed", {"value": 25 * max(1.0, settings["mu_scale"], settings["l_scale"])}))
    if old["has_slopes"]:
        centres, spread = space["slope_centres"], float(space["slope_scales"][0])
        terms.append(
            _term(
                "slopes",
                "log uniform",
                {"low": 0.01, "high": 300.0},
                centres=centres,
                spread=spread,
                reach=math.inf,
                optional=True,
                df=None,
            )
        )
    if old["has_curves"]:
        width = min(max(3000 // len(encoder["labels"]), 2), 12)
        terms.append(_term("curves", "log uniform", {"low": 0.1, "high": 3.0}, width=width))
    for index, label in enumerate(encoder["groups"]):
        scale = {"scale": settings["l_scale"]}
        terms.append(_term("random intercepts", "half normal", scale, index=index, heading=f"sd[{label}]"))
    notes = (SLOPES_LEFT_OUT,) if settings["linear"] and not old["has_slopes"] else ()
    return old | {"components": old | {"kernels": ["se"]}, "linear": terms, "joint": [], "notes": notes}


def _term(kind: str, law: str, amplitude: dict[str, float], **fields: Any) -> dict[str, Any]:
    return {"type": kind, "amplitude": {"type": law, **amplitude}, **fields}


def _run(old: dict[str, Any]) -> dict[str, Any]:
    tables: dict[str, list[Any]] = {"components": [], "bases": [], "axes": []}
    rows: dict[int, int] = {}

    def row(table: str, node: dict[str, Any], convert: Callable[[dict[str, Any]], dict[str, Any]]) -> int:
        if id(node) not in rows:
            rows[id(node)] = len(tables[table])
            tables[table].append(node | convert(node))
        return rows[id(node)]

    def component(node: dict[str, Any]) -> int:
        return row("components", node, lambda _: {"type": "sparse", "kernel": "se"})

    def basis(node: dict[str, Any]) -> dict[str, Any]:
        kind = (
            {"type": "eigenfunctions"} if "factors" in node else {"type": "sections", "inducing_rows": node["centres"]}
        )
        tables["axes"].append([{"levels": axis["levels"], "missing_at": axis["gap"]} for axis in node["axes"]])
        return kind | {"component": component(node["component"]), "axes": len(tables["axes"]) - 1}

    def name(kind: int) -> str:
        return TERM_NAMES.get(kind, f"groups[{kind - 3}]")

    def state(node: dict[str, Any]) -> dict[str, Any]:
        linear = [{"term": name(term["kind"]), "L": term["L"], "local": None} for term in node["linear"]]
        return {
            "sigma": node["sigma"],
            "components": list(map(component, node["components"])),
            "linear": linear,
            "joint": [],
        }

    def parameters(node: dict[str, Any]) -> list[float]:
        return [] if node["shape"] == 1.0 else [node["shape"]]  # it was exactly 1 where the likelihood had none

    def chain(node: dict[str, Any]) -> dict[str, Any]:
        position = node | {
            "state": state(node["state"]),
            "recent": list(map(state, node["recent"])),
            "metric": None,
            "momentum": None,
        }
        return node | {
            "positions": [position],
            "parameters": parameters(node),
            "surrogate": node["approximation"],
            "moves": {},
        }

    def draw(node: dict[str, Any]) -> dict[str, Any]:
        parts = [part | {"basis": row("bases", part["basis"], basis)} for part in node["function"]["parts"]]
        function = {"parts": parts, "linear": {name(kind): c for kind, c in node["function"]["linear"].items()}}
        states, probes = [state(node["state"])], node["probes"]
        return {"states": states, "functions": [function], "parameters": parameters(node), "probes": probes}

    draws = [list(map(draw, each)) for each in old["draws"]]
    run = old | {"chains": list(map(chain, old["chains"])), "shortlists": [old["guide"]], "draws": draws}
    return {"run": run, "tables": tables}
