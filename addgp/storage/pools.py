"""A file with the records of several imputed tables: the tree of each, under the key "members"."""

import os
from dataclasses import replace
from typing import Any

from addgp.storage import archive
from addgp.storage.codecs import Context
from addgp.storage.files import Record, _user_code, current_tree, dump_run, load_run
from addgp.storage.schema import PROBLEM
from addgp.storage.settings import described, restored


def save_pool(records: list[Record], path: str | os.PathLike[str]) -> None:
    archive.write(path, "model", {"members": list(map(_tree, records))})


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
