"""Families of exposures: whether a family matters, and which of its members then do."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from addgp.interpret.estimates import named_columns
from addgp.interpret.structure import Structure


def families(structure: Structure, groups: Mapping[Any, Any]) -> pd.DataFrame:
    """A row per member of each family, from a dict of names to columns. Mattering is meant as in `importance`.

    `family_probability` is that of the family mattering, `conditional_probability` that of the member given that, and
    `probability` their product. Several members can matter at once, and a family can through many small effects of
    which none does alone, so the conditional ones need not add up to one. They are NaN if no draw has the family.
    """
    wholes, alone = structure.importance(groups)["probability"], structure.importance()["probability"].to_dict()
    rows = []
    for (name, columns), whole in zip(groups.items(), wholes, strict=True):
        for label in named_columns(structure.encoder, columns):
            if label not in alone:
                raise ValueError(
                    f"The family {name!r} has {label!r}, a confounder (always=). Take it out of the family."
                )
            own = min(alone[label], whole)
            rows.append((name, label, whole, own / whole if whole else np.nan, own))
    return pd.DataFrame(
        rows, columns=["family", "predictor", "family_probability", "conditional_probability", "probability"]
    )
