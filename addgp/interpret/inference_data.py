"""Arrays as ArviZ data. Nothing here needs the rest of the package."""

import warnings
from typing import Any

import numpy as np


def inference_data(
    parameters: dict[str, np.ndarray],
    coefficients: dict[str, np.ndarray],
    log_likelihood: np.ndarray,
    observed: np.ndarray,
) -> Any:
    """From parameters and coefficients shaped chains × draws, and a log likelihood shaped chains × draws × rows."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)  # 0.23 announces its successor on import
        import arviz

    # A "/" in a variable's name would be a path in a DataTree.
    posterior = {name.replace("/", "∕"): values for name, values in parameters.items()}
    dims, coords = {"y": ["row"]}, {}
    if coefficients:
        posterior["coefficient"] = np.stack(list(coefficients.values()), -1)
        dims["coefficient"], coords["confounder"] = ["confounder"], list(coefficients)
    groups = {"posterior": posterior, "log_likelihood": {"y": log_likelihood}, "observed_data": {"y": observed}}
    from_dict: Any = arviz.from_dict
    if arviz.__version__.startswith("0."):
        return from_dict(**groups, dims=dims, coords=coords)
    return from_dict(groups, dims=dims, coords=coords)
