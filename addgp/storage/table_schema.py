"""The part of the file format that describes the table's columns, and the terms that adjust for some of them."""

from addgp.data import Design, Encoder
from addgp.data.columns import Column
from addgp.data.confounders import Confounder
from addgp.data.joint_limits import JointLaw
from addgp.data.limits import Censoring
from addgp.data.warp import Warp
from addgp.storage.codecs import Keyed, Many, OneOf, Struct
from addgp.terms import BetaPrime, Fixed, HalfNormal, LogUniform
from addgp.terms.confounders import ConfounderCurve, Confounders
from addgp.terms.groups import RandomIntercepts

COLUMN = Struct(Column, "kind levels", censoring=Struct(Censoring, "lowest highest count logarithmic mean sd"))
ENCODER = Struct(
    Encoder,
    "columns named predictors left_out low span level_counts main_only source wild_cells",
    types=Keyed(COLUMN),
    joint_law=Struct(JointLaw, "columns logarithmic mean precision"),
    warp=Struct(Warp, "knots ranks"),
    confounders=Many(Struct(Confounder, "label centres scales knots is_exposure ends", column=COLUMN), list),
    groups=Keyed(COLUMN),
)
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
