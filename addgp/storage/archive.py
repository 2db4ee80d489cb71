"""A tree of plain values and arrays in one NumPy archive, without pickle.

The member `header` is JSON. Arrays are pooled into one flat member for each key that they sit under, and the JSON
refers to their places. The archive's comment is the SHA-256 of all that precedes it.
"""

import hashlib
import io
import json
import math
import os
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import numpy as np

from addgp._util.atomic import replacing

FORMAT_VERSION = 3
DIGEST_LENGTH = 64


class UnreadableFile(ValueError):
    """A refusal that names its own cause."""


def write(path: str | os.PathLike[str], kind: str, tree: Any) -> None:
    packer = _Packer()
    header = {"format": f"addgp {kind}", "version": FORMAT_VERSION, "content": packer.pack(tree, "")}
    arrays: dict[str, Any] = {name: np.concatenate(pieces) for name, pieces in packer.pools.items()}
    with replacing(path) as draft, draft.open("w+b") as file:
        np.savez(file, header=np.frombuffer(json.dumps(header, separators=(",", ":")).encode(), np.uint8), **arrays)
        with zipfile.ZipFile(file, "a") as archive:
            archive.comment = bytes(DIGEST_LENGTH)
        file.write(_digest(file))


@contextmanager
def reading(path: str | os.PathLike[str], kind: str) -> Iterator[tuple[dict[str, Any], dict[str, np.ndarray]]]:
    """Yield the header and the arrays. Whatever fails in making sense of them is reported as damage."""
    name = os.fspath(path)
    with open(path, "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                # Only a member that is read to its end has its CRC checked.
                arrays = {m.removesuffix(".npy"): np.load(io.BytesIO(archive.read(m))) for m in archive.namelist()}
            header = json.loads(arrays["header"].tobytes())
            if header["format"] != f"addgp {kind}":
                raise UnreadableFile(f"{name} is an {header['format']} file, not an addgp {kind} file.")
            if header["version"] > FORMAT_VERSION:
                raise UnreadableFile(
                    f"{name} has format version {header['version']}, from a newer addgp; this one reads up to "
                    f"{FORMAT_VERSION}. Upgrade addgp."
                )
            if header["version"] > 2 and _digest(file) != file.read():
                raise ValueError("The checksum does not match.")
            yield header, arrays
        except UnreadableFile, MemoryError:
            raise
        except Exception as error:
            raise ValueError(
                f"{name} is not a whole addgp {kind} file: it is truncated, damaged or of another kind. "
                "Copy it again, or refit."
            ) from error


def unpack(node: Any, arrays: dict[str, np.ndarray]) -> Any:
    """The tree that `write` was given."""
    if isinstance(node, list):
        return [unpack(item, arrays) for item in node]
    if not isinstance(node, dict):
        return node
    match node.get("$"):
        case ["array", name, start, shape, order]:
            return arrays[name][start : start + math.prod(shape)].reshape(shape, order=order)
        case ["tuple", *items]:
            return tuple(unpack(items, arrays))
        case ["map", *pairs]:
            return dict(unpack(pairs, arrays))
        case ["float", text]:
            return float(text)
    return {key: unpack(item, arrays) for key, item in node.items()}


class _Packer:
    """What JSON cannot hold becomes {"$": [its type, …]}."""

    def __init__(self) -> None:
        self.pools: dict[str, list[np.ndarray]] = defaultdict(list)
        self._ends: dict[str, int] = defaultdict(int)
        self._places: dict[int, list[Any]] = {}

    def pack(self, value: Any, key: str) -> Any:
        if isinstance(value, float) and not math.isfinite(value):
            return {"$": ["float", str(value)]}
        if value is None or isinstance(value, str | int | float):
            return value
        if isinstance(value, list | tuple):
            items = [self.pack(item, key) for item in value]
            return items if isinstance(value, list) else {"$": ["tuple", *items]}
        if isinstance(value, dict):
            if all(isinstance(name, str) and name != "$" for name in value):
                return {name: self.pack(item, name) for name, item in value.items()}
            return {"$": ["map", *(self.pack(list(pair), key) for pair in value.items())]}
        return self.pack(value.item(), key) if isinstance(value, np.generic) else {"$": self._place(value, key)}

    def _place(self, array: np.ndarray, key: str) -> list[Any]:
        if id(array) not in self._places:
            name, order = f"{key}.{array.dtype.name}", "F" if array.flags.fnc else "C"
            self._places[id(array)] = ["array", name, self._ends[name], array.shape, order]
            self._ends[name] += array.size
            self.pools[name].append(array.ravel("A"))
        return self._places[id(array)]


def _digest(file: BinaryIO) -> bytes:
    """Of all but the file's last bytes, where it belongs and where the file is left standing."""
    digest, end = hashlib.sha256(), file.seek(-DIGEST_LENGTH, os.SEEK_END)
    file.seek(0)
    while block := file.read(min(2**20, end - file.tell())):
        digest.update(block)
    return digest.hexdigest().encode()
