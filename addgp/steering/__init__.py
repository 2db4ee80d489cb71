"""Where to run an experiment next. BoTorch is an extra, so the modules here are imported on first use."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module


@contextmanager
def needing_botorch(subject: str) -> Iterator[None]:
    """Around imports that need BoTorch."""
    try:
        import_module("botorch")
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(f'{subject} needs BoTorch. In a clone of addgp: pip install ".[botorch]"') from error
