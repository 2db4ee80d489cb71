"""A run's progress on disk, tied to the call that made it."""

import hashlib
import os
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from addgp.mcmc.problem import Problem
from addgp.mcmc.regime import dense_variant
from addgp.prior import Settings
from addgp.prior.settings import defaults
from addgp.storage import archive, format2
from addgp.storage.codecs import Context
from addgp.storage.files import Record, current_tree, dump_run, load_run
from addgp.storage.schema import CELLS, TRANSFORM
from addgp.storage.settings import HOLDING_CODE, described

WRITING_SHARE = 0.03  # of the time, at most
NEGLIGIBLE = 1e-12  # what rounding leaves of zero


class Checkpoint:
    """`problem` is the call as this release reads it, and `build` states the same data under other settings.

    A run resumes under the settings that it began with, even if the defaults have changed since. The file holds a
    digest of the table, and not the table.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        problem: Problem,
        build: Callable[[Settings], Problem],
        options: dict[str, Any],
    ) -> None:
        self.path, self.problem, self.build, self.options = Path(path), problem, build, options
        self._defaults, self._due = defaults(), 0.0

    def resume(self) -> Record | None:
        if not self.path.exists():
            return None
        with current_tree(self.path, "checkpoint") as tree:
            for settings in readings(self.problem.settings, tree["defaults"]):
                if problem := self._recognised(settings, tree):
                    self._defaults = tree["defaults"]
                    return Record(problem, load_run(tree, problem))
        raise ValueError(
            f"The checkpoint {self.path} comes from other data or settings. "
            "Repeat the call that made it, or give another path."
        )

    def write(self, record: Record) -> None:
        start, problem = time.monotonic(), record.problem
        if start >= self._due or record.run.complete:
            call = {"settings": described(problem.settings), "defaults": self._defaults, "options": self.options}
            table: dict[str, Any] = {
                "digest": _digest(problem),
                "transform": TRANSFORM.dump(problem.response.transform, Context()),
                "weighting": problem.weighting,
                "cells": CELLS.dump(problem.cells, Context()),
            }
            table["dense"] = problem.settings.many_way == "auto" and bool(problem.priors[0].joint)
            archive.write(self.path, "checkpoint", call | table | dump_run(record.run))
            self._due = start + (time.monotonic() - start) / WRITING_SHARE

    def _recognised(self, settings: dict[str, Any], tree: dict[str, Any]) -> Problem | None:
        if "format 2 hash" in tree:
            return format2.recognised(tree["format 2 hash"], settings, self.options, self._stated)
        if (settings, self.options) != (tree["settings"], tree["options"]):
            return None
        problem = dense_variant(self._stated(settings), self.build) if tree["dense"] else self._stated(settings)
        problem = problem.transformed(TRANSFORM.load(tree["transform"], Context()))
        problem = replace(problem, weighting=tree["weighting"], cells=CELLS.load(tree["cells"], Context()))
        return problem if _digest(problem) == tree["digest"] else None

    def _stated(self, settings: dict[str, Any]) -> Problem:
        called = self.problem.settings
        if settings == (today := described(called)):
            return self.problem
        code = {name: getattr(called, name) for name in HOLDING_CODE if settings[name] == today[name]}
        return self.build(Settings(**settings | code))


def readings(settings: Settings, earlier_defaults: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """What a call could have meant to an earlier release. A setting at its default may have been left out."""
    values = described(settings)
    for now, then in zip(defaults(), earlier_defaults, strict=True):
        choices = [
            [then[name], value] if value == now[name] and repr(value) != repr(then[name]) else [value]
            for name, value in values.items()
        ]
        yield from (dict(zip(values, choice, strict=True)) for choice in product(*choices))


def is_same_call(earlier: Settings, settings: Settings) -> bool:
    """Whether the keywords of `settings` gave `earlier`, in this release or another."""
    stored = described(earlier)
    return any(reading == stored for reading in readings(settings, format2.DEFAULTS))


def _digest(problem: Problem) -> str:
    """Of rounded values, because processors differ in the last bits, and a run may resume on another."""
    response, encoder = problem.response, problem.domain.encoder
    names = encoder.predictors, response.name, response.classes, f"{response.centre:.9g} {response.scale:.9g}"
    digest = hashlib.sha256(repr((names, problem.n)).encode())
    for array in format2.table_arrays(problem):
        mantissas, exponents = np.frexp(np.where(np.abs(array) < NEGLIGIBLE, 0.0, array))
        digest.update(np.ldexp(mantissas.astype(np.float32).astype(float), exponents).tobytes())
    return digest.hexdigest()
