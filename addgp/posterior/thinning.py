"""Fewer draws, for questions that cost much for each."""

from dataclasses import replace

from addgp.data.rows import evenly_spaced
from addgp.storage.files import Record


def thinned(record: Record, draws: int) -> Record:
    """With as many evenly spaced draws of each chain as it takes to have `draws` in all."""
    run = record.run
    kept = evenly_spaced(run.kept, -(-draws // len(run.draws)))
    return replace(record, run=replace(run, draws=[[chain[s] for s in kept] for chain in run.draws]))
