"""The part of the file format that describes the table's columns. It can be read without waiting for torch."""

import os

from addgp.data import Encoder
from addgp.data.columns import Column
from addgp.data.confounders import Confounder
from addgp.data.joint_limits import JointLaw
from addgp.data.limits import Censoring
from addgp.data.warp import Warp
from addgp.storage import archive
from addgp.storage.codecs import Context, Keyed, Many, Struct

COLUMN = Struct(
    Column, "kind levels codes any_case order", censoring=Struct(Censoring, "lowest highest count logarithmic mean sd")
)
ENCODER = Struct(
    Encoder,
    "columns named predictors left_out low span level_counts main_only source wild_cells notes constants",
    types=Keyed(COLUMN),
    joint_law=Struct(JointLaw, "columns logarithmic mean precision"),
    warp=Struct(Warp, "knots ranks"),
    confounders=Many(Struct(Confounder, "label centres scales knots is_exposure ends", column=COLUMN), list),
    groups=Keyed(COLUMN),
)


def stored_encoder(path: str | os.PathLike[str]) -> Encoder | None:
    """That of a model or of a pool's first member. None if the file needs a migration."""
    with archive.reading(path, "model") as (header, arrays):
        if header["version"] != archive.FORMAT_VERSION:
            return None
        model = header["content"].get("members", [header["content"]])[0]
        return ENCODER.load(archive.unpack(model["problem"]["domain"]["encoder"], arrays), Context())
