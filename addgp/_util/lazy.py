"""Imports that wait until they are needed. `import scipy` does the same for its subpackages."""

import gc
from importlib import import_module
from types import ModuleType
from typing import Any


def imported(name: str) -> ModuleType:
    """The module. A large import leaves little garbage, and the collector would search all that it made many times."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        return import_module(name)
    finally:
        if was_enabled:
            gc.enable()


def array_stats() -> Any:
    """ArviZ's diagnostics, which bring xarray and most of SciPy with them."""
    return imported("arviz_stats.base").array_stats
