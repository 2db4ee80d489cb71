"""What scikit-learn asks of the inputs of an estimator that leaves reading tables to `addgp.data`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_array, column_or_1d
from sklearn.utils.validation import check_is_fitted, validate_data

from addgp.data.tables import as_frame, is_records


class TableEstimator(BaseEstimator):
    """An estimator whose X may hold text, categories, dates and missing values."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _checked(self, X: Any, reset: bool) -> Any:
        """A frame is passed on as it is, to keep its labels and the types of its columns."""
        if not reset:
            check_is_fitted(self)
        if not hasattr(X, "columns") and _has_named_columns(X):
            X = as_frame(X)[0]
        if not hasattr(X, "columns"):
            X = np.array(X, dtype=object) if isinstance(X, list) and np.asarray(X).dtype.kind == "U" else X
            X = check_array(X, dtype=None, ensure_all_finite=False, estimator=self)
        validate_data(self, as_frame(X)[0] if hasattr(X, "columns") else X, reset=reset, skip_check_array=True)
        return X

    def _target(self, y: Any) -> Any:
        """A series keeps its name, and its index for the check against X."""
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        return y if isinstance(y, pd.Series) else column_or_1d(y, warn=True)


def _has_named_columns(X: Any) -> bool:
    """Anything else is left to scikit-learn, whose errors its users expect."""
    is_table = isinstance(X, Mapping) or (hasattr(X, "to_pandas") and getattr(X, "ndim", 0) == 2)
    return is_table or is_records(X) or bool(getattr(getattr(X, "dtype", None), "names", None))
