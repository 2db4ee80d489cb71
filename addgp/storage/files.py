"""Records to files and back, through the migrations that a file needs."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from addgp.kernels import KERNELS, product_kernels
from addgp.mcmc.problem import Problem
from addgp.mcmc.run import Run
from addgp.prior import Settings
from addgp.storage import archive, format2
from addgp.storage.codecs import Context
from addgp.storage.schema import PROBLEM, RUN
from addgp.storage.settings import described, restored

# From a version to the next. Each takes and returns a plain tree.
MIGRATIONS = {2: format2.migrate}


@dataclass(frozen=True, eq=False)
class Record:
    """Everything that a fit leaves behind."""

    problem: Problem
    run: Run


def save_records(records: list[Record], path: str | os.PathLike[str]) -> None:
    """One model, or a pool's under the key "members"."""
    trees = list(map(_tree, records))
    archive.write(path, "model", {"members": trees} if trees[1:] else trees[0])


def load_records(path: str | os.PathLike[str], code: dict[str, Any]) -> list[Record]:
    """Of a pool or of one model."""
    with current_tree(path, "model") as tree:
        return [_record(member, code) for member in tree.get("members", [tree])]


def _tree(record: Record) -> dict[str, Any]:
    problem = PROBLEM.dump(record.problem, Context()) | {"settings": described(record.problem.settings)}
    return {"problem": problem, **dump_run(record.run)}


def _record(tree: dict[str, Any], code: dict[str, Any]) -> Record:
    settings = restored(tree["problem"]["settings"], code)
    problem = replace(PROBLEM.load(tree["problem"], Context(_user_code(settings))), settings=settings)
    return Record(problem, load_run(tree, problem))


@contextmanager
def current_tree(path: str | os.PathLike[str], kind: str) -> Iterator[dict[str, Any]]:
    """A file's content in today's format."""
    with archive.reading(path, kind) as (header, arrays):
        tree = format2.unpack(header, arrays) if header["version"] == 2 else archive.unpack(header["content"], arrays)
        for version in range(header["version"], archive.FORMAT_VERSION):
            tree = MIGRATIONS[version](tree)
        yield tree


def dump_run(run: Run) -> dict[str, Any]:
    context = Context()
    return {"run": RUN.dump(run, context), "tables": dict(context.tables)}


def load_run(tree: dict[str, Any], problem: Problem) -> Run:
    named = _user_code(problem.settings)
    named["terms"] = problem.priors[0].kinds
    return RUN.load(tree["run"], Context(named, tree["tables"]))


def _user_code(settings: Settings) -> dict[str, dict[str, Any]]:
    kernels = {kernel.name: kernel for kernel in product_kernels(settings.kernel)}
    return {"kernels": KERNELS | kernels, "terms": {term.name: term for term in settings.terms or ()}}
