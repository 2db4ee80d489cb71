"""Take an experiment's measurements in parallel, and keep each one so that a killed run resumes."""

import json
import time
from pathlib import Path
from typing import Any

import pandas as pd
from joblib import Parallel, delayed
from tqdm import tqdm

import addgp
from addgp._util.atomic import replacing
from experiments.harness.design import Experiment, Measure, Point, digest


def run(experiment: Experiment, folder: Path, seed: int, jobs: int | None) -> pd.DataFrame:
    """A tidy table with a row per replicate. Only the measurements that `folder` lacks are taken."""
    folder.mkdir(parents=True, exist_ok=True)
    tasks = [
        (point, replicate, folder / f"{_name(point, seed, replicate)}.json")
        for point in experiment.points
        for replicate in range(point.replicates)
    ]
    missing = {
        path: delayed(_timed)(path, point.measure, {"seed": seed, "replicate": replicate, **point.settings})
        for point, replicate, path in sorted(tasks, key=lambda task: task[1])  # Mixed costs keep the time left honest.
        if not path.exists()
    }
    finished = Parallel(n_jobs=jobs, batch_size=1, return_as="generator_unordered")(missing.values())
    done = len(tasks) - len(missing)
    for path, result in tqdm(finished, experiment.name, len(tasks), initial=done, unit="fit", mininterval=1):
        with replacing(path) as draft:
            draft.write_text(json.dumps(result))
    return pd.DataFrame(
        {"panel": point.panel, "series": point.series, **point.settings, experiment.x: point.x, "seed": seed}
        | {"replicate": replicate, **json.loads(path.read_text()), **point.theory, **point.notes}
        for point, replicate, path in tasks
    )


def _name(point: Point, seed: int, replicate: int) -> str:
    return digest(addgp.__version__, point.measure.__module__, point.measure.__name__, point.settings, seed, replicate)


def _timed(path: Path, measure: Measure, arguments: dict[str, Any]) -> tuple[Path, dict[str, float]]:
    start = time.process_time()
    result = measure(**arguments)
    return path, result | {"task_cpu_seconds": time.process_time() - start}
