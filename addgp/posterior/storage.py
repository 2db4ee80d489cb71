"""Model files and checkpoints."""

import hashlib
import os
import time
from pathlib import Path

import numpy as np

from addgp import archive
from addgp.engines import Coefficients, Function, Part, SectionBasis, TensorBasis
from addgp.engines.bases import Factor
from addgp.inputs import Design, Encoder, Response
from addgp.inputs.columns import Column
from addgp.inputs.confounders import Confounder
from addgp.inputs.transform import Transform
from addgp.inputs.warp import Warp
from addgp.kernels import Axis
from addgp.likelihoods import Observations, Working
from addgp.mcmc import Draw, Problem, Run
from addgp.mcmc.chain import Chain
from addgp.mcmc.guide import Guide
from addgp.mcmc.warmup import Round
from addgp.posterior.record import Record
from addgp.prior import Prior
from addgp.rows import Space
from addgp.settings import Settings
from addgp.state import Component, Linear, State

# The names and fields of these classes are the file format. Changing one needs a new version and a migration.
STORED = (
    *(Record, Settings, Response, Problem, Observations, Prior, Space, Design, Encoder, Column, Confounder, Warp),
    Transform,
    *(Run, Round, Chain, Working, Guide, Draw, State, Component, Linear),
    *(Function, Part, Coefficients, TensorBasis, SectionBasis, Factor, Axis),
)
# Writing takes at most this share of the time.
CHECKPOINT_SHARE = 0.03


def save_record(record: Record, path: str | os.PathLike[str]) -> None:
    archive.write(path, "model", record)


def load_record(path: str | os.PathLike[str]) -> Record:
    return archive.read(path, "model", STORED)


class Checkpoint:
    """A run's progress on disk, tied to the data and settings of one call."""

    def __init__(self, path: str | os.PathLike[str], problem: Problem, options: tuple[object, ...]) -> None:
        self.path, self._due = Path(path), 0.0
        design, data, encoder = problem.design, problem.data, problem.space.encoder
        described = (problem.prior.settings, problem.engine, encoder.labels, design.unit.shape, options)
        digest = hashlib.sha256(repr(described).encode())
        table = (design.unit.T, design.always, design.groups, encoder.low, encoder.span)
        for array in (*table, data.y, data.offset, data.weights):
            digest.update(b"" if array is None else np.ascontiguousarray(array).data)
        self.fingerprint = digest.hexdigest()

    def resume(self) -> Run | None:
        if not self.path.exists():
            return None
        fingerprint, run = archive.read(self.path, "checkpoint", STORED)
        if fingerprint != self.fingerprint:
            raise ValueError(
                f"The checkpoint {self.path} comes from other data or settings. "
                "Repeat the call that made it, or give another path."
            )
        return run

    def write(self, run: Run) -> None:
        start = time.monotonic()
        if start >= self._due or run.complete:
            archive.write(self.path, "checkpoint", (self.fingerprint, run))
            self._due = start + (time.monotonic() - start) / CHECKPOINT_SHARE
