"""The file format: every key that a file holds, and the object that it becomes.

Classes and attributes may be renamed freely. A change to a key or its meaning needs a new version and a migration.
"""

from addgp.data import Response
from addgp.data.cells import Cells
from addgp.data.periods import Periods
from addgp.data.rows import Axis, Domain
from addgp.data.transform import Transform
from addgp.engines import Coefficients, Function, Part
from addgp.kernels import Component, SectionBasis, TensorBasis
from addgp.kernels.bases import Factor
from addgp.likelihoods import Observations, PseudoData
from addgp.mcmc.chain import Chain, Draw, Position
from addgp.mcmc.hamiltonian import Metric, Momentum
from addgp.mcmc.noise import Noise
from addgp.mcmc.problem import Problem
from addgp.mcmc.run import Run
from addgp.mcmc.shortlist import Shortlist
from addgp.mcmc.warmup.rounds import Round
from addgp.prior import Prior, State
from addgp.storage.codecs import PLAIN, Keyed, Many, Named, OneOf, Shared, Struct
from addgp.storage.table_schema import ADJUSTMENTS, AMPLITUDE, DESIGN, ENCODER
from addgp.terms import Linear
from addgp.terms.components import ComponentPrior, ComponentSettings
from addgp.terms.curves import Curves
from addgp.terms.intercept import Intercept
from addgp.terms.many_way import Joint, ManyWay
from addgp.terms.slopes import Slopes

VALUES = Many(PLAIN)

TRANSFORM = Struct(Transform, "bend start low high centre scale")

TERM = OneOf(
    {
        "intercept": Struct(Intercept, "", amplitude=AMPLITUDE),
        **ADJUSTMENTS,
        "slopes": Struct(Slopes, "centres spread reach optional df", amplitude=AMPLITUDE),
        "curves": Struct(Curves, "width", amplitude=AMPLITUDE),
    },
    otherwise=Named("terms"),
)
PRIOR = Struct(
    Prior,
    "sigma_range sigma_power notes",
    components=Struct(
        ComponentPrior,
        "main_only structure",
        settings=Struct(ComponentSettings, "D0 K0 k_ratio a1 a2 l_scale scale_per_predictor size_ratio log_a log_l"),
        kernels=Many(Named("kernels")),
    ),
    linear=Many(TERM),
    joint=Many(
        Struct(
            ManyWay,
            "name separate relevance_sd typical tail farthest",
            B=VALUES,
            kernel=Named("kernels"),
            amplitude=AMPLITUDE,
        )
    ),
)
CELLS = Struct(Cells, "members inducing columns cuts")
PROBLEM = Struct(
    Problem,
    "settings baseline engine source_rows row_labels typical_weight weighting",
    response=Struct(
        Response,
        "name centre scale classes values counts floors",
        transform=TRANSFORM,
        periods=Struct(Periods, "starts rates places end"),
    ),
    domain=Struct(Domain, "missing_at", encoder=ENCODER),
    design=DESIGN,
    data=Struct(Observations, "y offset row_weights bounds entry", {"row_weights": "weights"}),
    priors=Many(PRIOR),
    cells=CELLS,
)

COMPONENT = Shared(
    "components",
    OneOf(
        {
            "sparse": Struct(Component, "L", B=VALUES, A=VALUES, kernel=Named("kernels")),
            "many-way": Struct(
                Joint, "point", {"term": "kind"}, lambda kind, point: kind.at(point), term=Named("terms")
            ),
        }
    ),
)
STATE = Struct(
    State,
    "sigma",
    components=Many(COMPONENT),
    joint=Many(COMPONENT),
    linear=Many(Struct(Linear, "L local", {"term": "kind"}, term=Named("terms"))),
)
AXES = Shared("axes", Many(Struct(Axis, "levels missing_at")))
BASIS = OneOf(
    {
        "eigenfunctions": Struct(
            TensorBasis,
            "index",
            component=COMPONENT,
            axes=AXES,
            factors=Many(Struct(Factor, "nodes rotation spans_interval")),
        ),
        "sections": Struct(SectionBasis, "inducing_rows", {"inducing_rows": "centres"}, component=COMPONENT, axes=AXES),
    }
)
COEFFICIENTS = Struct(Coefficients, "mean weights")
FUNCTION = Struct(
    Function,
    "",
    parts=Many(Struct(Part, "mean weights seed", basis=Shared("bases", BASIS))),
    linear=Keyed(COEFFICIENTS),
    local=COEFFICIENTS,
)
NOISE = Struct(Noise, "gross curves")
CHAIN = Struct(
    Chain,
    "generator score failures moves",
    positions=Many(
        Struct(
            Position,
            "fitted noise_floor proposals",
            state=STATE,
            recent=Many(STATE),
            metric=Struct(Metric, "knees root component_roots step"),
            momentum=Struct(Momentum, "normals uniform"),
        )
    ),
    parameters=VALUES,
    surrogate=Struct(PseudoData, "target precision"),
    noise=NOISE,
)
DRAW = Struct(Draw, "probes fitted", noise=NOISE, states=Many(STATE), functions=Many(FUNCTION), parameters=VALUES)
RUN = Struct(
    Run,
    "seed warmup_sweeps wanted_draws most_draws",
    warmup=Many(Struct(Round, "rows first_sweep sweeps total_sweeps has_new_rows"), list),
    chains=Many(CHAIN, list),
    shortlists=Many(Struct(Shortlist, "sets scales essential usual_size"), list),
    draws=Many(Many(DRAW, list), list),
)
