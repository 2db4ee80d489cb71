"""The compound model's exponentially weighted aggregate (Dalalyan, Ingster and Tsybakov, 2013)."""

from addgp.compound.aggregation import Aggregate, aggregate, oracle_bound
from addgp.compound.prior import Prior
from addgp.compound.regressor import CompoundRegressor
from addgp.compound.series import Series, sobolev_series, tensor_product_series
from addgp.compound.white_noise import WhiteNoise

__all__ = [
    "Aggregate",
    "CompoundRegressor",
    "Prior",
    "Series",
    "WhiteNoise",
    "aggregate",
    "oracle_bound",
    "sobolev_series",
    "tensor_product_series",
]
