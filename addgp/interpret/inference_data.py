"""Arrays as ArviZ data. Nothing here needs the rest of the package."""

from typing import Any

import numpy as np


def inference_data(
    parameters: dict[str, np.ndarray], coefficients: dict[str, np.ndarray], **responses: np.ndarray
) -> Any:
    """Parameters and coefficients are chains × draws. Each of `responses` is a group's "y", whose last axis is rows."""
    import arviz

    # A "/" in a variable's name would be a path in a DataTree.
    posterior = {name.replace("/", "∕"): values for name, values in parameters.items()}
    dims, coords = {"y": ["row"]}, {}
    if coefficients:
        posterior["coefficient"] = np.stack(list(coefficients.values()), -1)
        dims["coefficient"], coords["confounder"] = ["confounder"], list(coefficients)
    groups = {"posterior": posterior} | {group: {"y": values} for group, values in responses.items()}
    return arviz.from_dict(groups, dims=dims, coords=coords)
