"""Importing the model loads only what every fit needs."""

import subprocess
import sys

CODE = """
import gc, sys, torch, gpytorch
before = set(sys.modules)
from addgp import AddGP
assert gc.isenabled()
print(*set(sys.modules) - before)
"""
HEAVY = {"scipy.stats", "scipy.optimize", "scipy.signal", "sklearn", "xarray", "matplotlib", "jinja2", "addgp.result"}


def test_the_model_imports_nothing_heavy():
    loaded = subprocess.run([sys.executable, "-c", CODE], check=True, capture_output=True, text=True).stdout.split()
    assert "addgp.model" in loaded and not HEAVY.intersection(loaded)
