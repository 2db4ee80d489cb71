"""Shapley values for the shap package."""

from typing import Any

import numpy as np
import pandas as pd

from addgp.interpret.shapes import Shapes


def shap_explanation(shapes: Shapes, X: Any, **keywords: Any) -> Any:
    """`shap_values`, with the baseline and the rows, as the `shap.Explanation` that `shap.plots` draw."""
    try:
        import shap
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError("shap_explanation needs the shap package: pip install shap") from error

    frame, labels = shapes.shap_values(X, **keywords), shapes.fit.response.labels if shapes.fit.is_several else []
    values = np.stack([frame[label] for label in labels], -1) if labels else frame.to_numpy()
    table, where = shapes.encoder.match(X)
    cells = {k: table.iloc[:, where[label]] for k, label in enumerate(shapes.encoder.columns) if label in where}
    return shap.Explanation(
        values,
        np.repeat([frame.attrs["baseline"]], len(frame), 0),
        pd.DataFrame(cells).reindex(columns=range(values.shape[1])).to_numpy(),
        feature_names=list(map(str, frame[labels[0]] if labels else frame)),
        output_names=list(map(str, labels)) or None,
    )
