"""Observe one signal in white noise, aggregate, and measure the error."""

from typing import Any

from addgp.compound import Prior, Series, WhiteNoise, aggregate, sobolev_series, tensor_product_series
from experiments.harness.design import stream

STEPS_PER_ATOM = 1000


def make_signal(d: int, atoms: list[list[int]], **shape: Any) -> Series:
    """A Sobolev signal if `shape` has a `beta`, and otherwise one of Theorem 2's class. No seed changes it."""
    family: Any = sobolev_series if "beta" in shape else tensor_product_series
    return family(d, atoms, **shape)


def measure(
    *,
    seed: int,
    replicate: int,
    eps: float,
    d: int,
    atoms: list[list[int]],
    exact: bool = False,
    family: dict[str, int] | None = None,
    **shape: Any,
) -> dict[str, float]:
    """The squared L2 distance from the aggregate to the signal. `family` narrows the paper's prior."""
    signal = make_signal(d, atoms, **shape)
    noise_seed, chain_seed = stream(seed, replicate, eps, d, atoms, shape).integers(2**62, size=2).tolist()
    result = aggregate(
        WhiteNoise(signal, eps, noise_seed),
        exact=exact,
        prior=None if family is None else Prior(d, **family),
        steps=STEPS_PER_ATOM * (1 + len(atoms)),
        seed=chain_seed,
    )
    return {"risk": result.estimate.squared_distance(signal)}
