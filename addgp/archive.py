"""The package's dataclasses in one versioned NumPy archive, without pickle.

The archive holds a JSON tree and one flat array per dtype. An object that is referred to twice is stored once.
"""

import dataclasses
import json
import os
import zipfile
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np

from addgp.atomic import replacing

FORMAT_VERSION = 2  # it added fields, whose defaults are right for files of version 1


def write(path: str | os.PathLike[str], kind: str, content: Any) -> None:
    packer = _Packer()
    root = packer.pack(content)
    header = {"format": f"addgp {kind}", "version": FORMAT_VERSION, "objects": packer.objects, "root": root}
    arrays: dict[str, Any] = {dtype: np.concatenate(pieces) for dtype, pieces in packer.arrays.items()}
    with replacing(path) as draft, draft.open("wb") as file:
        np.savez(file, header=np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays)


def read(path: str | os.PathLike[str], kind: str, classes: Iterable[type]) -> Any:
    """Read what `write` wrote. Only `classes` can be built."""
    damaged = f"{os.fspath(path)} is not a whole addgp {kind} file: it is truncated, damaged or of another kind."
    with open(path, "rb") as file:
        try:
            with np.lib.npyio.NpzFile(file) as archive:
                arrays = dict(archive)
            header = json.loads(arrays["header"].tobytes())
            name, version = header["format"], header["version"]
        except (zipfile.BadZipFile, KeyError, ValueError, EOFError, OSError, AttributeError) as error:
            raise ValueError(f"{damaged} Copy it again, or refit.") from error
    if name != f"addgp {kind}":
        raise ValueError(f"{os.fspath(path)} is an {name} file, not an addgp {kind} file.")
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{os.fspath(path)} has format version {version}, from a newer addgp; this one reads up to "
            f"{FORMAT_VERSION}. Upgrade addgp."
        )
    known, objects = {cls.__name__: cls for cls in classes}, list[Any]()
    for name, fields in header["objects"]:
        if name == "array":
            dtype, start, stop, shape, order = fields
            objects.append(arrays[dtype][start:stop].reshape(shape, order=order))
        else:
            objects.append(known[name](**{key: _unpack(value, objects) for key, value in fields.items()}))
    return _unpack(header["root"], objects)


class _Packer:
    def __init__(self) -> None:
        self.objects: list[tuple[str, Any]] = []
        self.arrays: dict[str, list[np.ndarray]] = defaultdict(list)
        self._ends: dict[str, int] = defaultdict(int)
        self._seen: dict[int, int] = {}

    def pack(self, value: Any) -> Any:
        if value is None or isinstance(value, str | int | float):
            return value
        if isinstance(value, np.generic):
            return value.item()
        if isinstance(value, list):
            return [self.pack(item) for item in value]
        if type(value) is tuple:
            return {"tuple": [self.pack(item) for item in value]}
        if isinstance(value, dict):
            return {"dict": [[self.pack(key), self.pack(item)] for key, item in value.items()]}
        if id(value) not in self._seen:
            self.objects.append(self._describe(value))
            self._seen[id(value)] = len(self.objects) - 1
        return {"object": self._seen[id(value)]}

    def _describe(self, value: Any) -> tuple[str, Any]:
        if isinstance(value, np.ndarray):
            dtype, start = value.dtype.name, self._ends[value.dtype.name]
            self._ends[dtype] += value.size
            self.arrays[dtype].append(value.ravel("A"))
            return "array", [dtype, start, self._ends[dtype], value.shape, "F" if np.isfortran(value) else "C"]
        names = getattr(value, "_fields", None) or [f.name for f in dataclasses.fields(value) if f.init]
        return type(value).__name__, {name: self.pack(getattr(value, name)) for name in names}


def _unpack(value: Any, objects: list[Any]) -> Any:
    if isinstance(value, list):
        return [_unpack(item, objects) for item in value]
    if not isinstance(value, dict):
        return value
    if "object" in value:
        return objects[value["object"]]
    return tuple(_unpack(value["tuple"], objects)) if "tuple" in value else dict(_unpack(value["dict"], objects))
