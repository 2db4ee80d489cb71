"""The part of the file format that describes the table, and the terms that adjust for some of its columns."""

from addgp.data import Design
from addgp.storage.codecs import OneOf, Struct
from addgp.storage.encoder_schema import ENCODER
from addgp.terms import BetaPrime, Fixed, HalfNormal, LogUniform
from addgp.terms.confounders import ConfounderCurve, Confounders
from addgp.terms.groups import RandomIntercepts

__all__ = ["ADJUSTMENTS", "AMPLITUDE", "DESIGN", "ENCODER"]

DESIGN = Struct(Design, "predictors confounders groups", {"predictors": "unit", "confounders": "always"})

AMPLITUDE = OneOf(
    {
        "fixed": Struct(Fixed, "value"),
        "half normal": Struct(HalfNormal, "scale"),
        "log uniform": Struct(LogUniform, "low high"),
        "beta prime": Struct(BetaPrime, "a b scale"),
    }
)
ADJUSTMENTS = {
    "confounders": Struct(Confounders, "", amplitude=AMPLITUDE),
    "confounder curve": Struct(ConfounderCurve, "index heading", amplitude=AMPLITUDE),
    "random intercepts": Struct(RandomIntercepts, "index heading", amplitude=AMPLITUDE),
}
