"""The metric and the step size of the Hamiltonian moves, from the information seen in warm-up."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import scipy

from addgp.data.rows import ColumnSet
from addgp.engines import Engine
from addgp.mcmc.coordinates import Point, costly_components, ever_present
from addgp.mcmc.hamiltonian import Metric, variance_places
from addgp.mcmc.tuning import TUNING
from addgp.prior import Prior


@dataclass(frozen=True)
class Curvature:
    """The posterior's at one state, in logarithms."""

    variances: np.ndarray  # of the ever-present terms, above their floors
    log_slopes: np.ndarray  # of their log amplitudes in those variances
    places: list[int]
    information: np.ndarray
    prior_precisions: np.ndarray
    components: dict[tuple[ColumnSet, str], np.ndarray]  # the dense ones, each by itself

    @classmethod
    def at(cls, engine: Engine, prior: Prior) -> Curvature:
        fixed, dense = ever_present(prior, engine.state), costly_components(engine)
        point = Point(engine, prior, [*fixed, *dense])
        information, precisions = point.information(), point.prior_precisions()
        (places, floors), spans = variance_places(point, len(fixed)), point.spans[len(fixed) :]
        blocks = [information[span, span] + np.diag(precisions[span]) for span in spans]
        core, squares = slice(places[-1] + 1 if places else 0), np.exp(2 * point.values[places])
        return cls(
            (squares - floors).clip(1e-300),
            0.5 / squares,
            places,
            information[core, core],
            precisions[core],
            {(c.B, c.kernel.name): block for c, block in zip(dense, blocks, strict=True)},
        )


def fit_metric(seen: list[Curvature], step: float | None, moves_sigma: bool) -> Metric:
    """Each knee is a few conditional sds of its variance, so that below it the data no longer see the term."""
    places, typical = seen[0].places, np.mean([each.variances for each in seen], 0)
    precision = np.mean([each.information.diagonal()[places] * each.log_slopes**2 for each in seen], 0)
    knees = TUNING.knee_sds / np.sqrt(precision + (1 + typical) ** -2)
    total, blocks = np.diag(seen[0].prior_precisions), defaultdict(list)
    total[places, places] += TUNING.amplitude_precision
    for each in seen:
        slopes = np.ones(len(total))
        slopes[places] = each.log_slopes * knees * -np.expm1(-each.variances / knees)
        total += each.information * np.outer(slopes, slopes) / len(seen)
        for key, block in each.components.items():
            blocks[key].append(block)
    if moves_sigma:
        total[0, 0] -= (1 - TUNING.noise_stride**-2) / np.linalg.inv(total)[0, 0]
    roots = {key: _root(np.mean(found, 0)) for key, found in blocks.items()}
    return Metric(knees, _root(total), roots, step or 0.9 * (len(total) + 1) ** -0.25)


def _root(precision: np.ndarray) -> np.ndarray:
    # Rounding can leave the information of noise-free data slightly indefinite.
    values, vectors = scipy.linalg.eigh((precision + precision.T) / 2)
    return vectors.T / np.sqrt(np.abs(values).clip(1e-3))[:, None]
