"""Settings in a file. A file holds no code, so a user's kernel, likelihood or term is described, and passed again."""

from typing import Any

import gpytorch
import numpy as np
import torch

from addgp.kernels import product_kernel
from addgp.prior import Settings
from addgp.prior.settings import CODE
from addgp.storage.archive import UnreadableFile

HOLDING_CODE = ("kernel", "likelihood", "terms")
PROBED_DISTANCES = [0.01, 0.1, 0.3, 0.7, 1.5, 3.0]


def described(settings: Settings) -> dict[str, Any]:
    return {name: _described(value) for name, value in settings.values().items()}


def restored(stored: dict[str, Any], code: dict[str, Any]) -> Settings:
    """`code` has the user's objects, by the name of their setting."""
    values = dict(stored)
    for name in HOLDING_CODE:
        wanted, given = stored[name], code.get(name)
        if given is None and not _names(wanted):
            continue
        if given is None:
            raise UnreadableFile(
                f"This model was fitted with your own {name} ({', '.join(_names(wanted))}), and a file holds no code. "
                f"Pass it again: addgp.load(path, {name}=...)."
            )
        if not _same(wanted, _described(given)):
            found = ", ".join(_names(wanted)) or repr(wanted)
            raise UnreadableFile(f"{name} is not the one that this model was fitted with ({found}). Pass that one.")
        values[name] = given
    return Settings(**values).snapshot()


def _described(value: Any) -> Any:
    if isinstance(value, gpytorch.kernels.Kernel):
        kernel = product_kernel(value)
        correlations = kernel.correlation(torch.tensor(PROBED_DISTANCES, dtype=torch.float64))
        return {"code": kernel.name, "correlations": correlations.tolist()}
    if isinstance(value, CODE):
        return {"code": value.name}
    holds_code = isinstance(value, list | tuple) and any(isinstance(item, CODE) for item in value)
    return list(map(_described, value)) if holds_code else value


def _names(description: Any) -> list[str]:
    items = description if isinstance(description, list) else [description]
    return [item["code"] for item in items if isinstance(item, dict)]


def _same(wanted: Any, given: Any) -> bool:
    if isinstance(wanted, list | tuple) and isinstance(given, list | tuple):
        return len(wanted) == len(given) and all(map(_same, wanted, given, strict=True))
    if isinstance(wanted, dict) and isinstance(given, dict) and wanted["code"] == given["code"]:
        return np.allclose(wanted.get("correlations", 0), given.get("correlations", 0), atol=1e-6)
    return wanted == given
