"""Rows at the edge of the floating-point range get answers that are numbers, whatever the outcome."""

import numpy as np
import pandas as pd
import pytest

from addgp import AddGP, ExtrapolationWarning
from tests.outcome_cases import SETTINGS, outcome, rows

pytestmark = pytest.mark.filterwarnings(
    "error::RuntimeWarning", "ignore::addgp.ConvergenceWarning", "ignore::addgp.ExtrapolationWarning"
)
FAR = [0.5, 1e4, -1e4, 1e90, 1e200, -1e200, 1e300, -1e300]


@pytest.mark.parametrize("case", SETTINGS)
def test_answers_at_far_rows_are_ordered_numbers(case):
    X = rows(60, 0)
    model = AddGP.adaptive(many_way=True, structure=[("a",)], always="b", linear_only="c", **SETTINGS[case])
    posterior = model.sample(X, outcome(case, X, 1)[0], chains=1, warmup=2, draws=6, seed=0)
    new = pd.concat([X[: len(FAR)].assign(**{name: FAR}) for name in "abc"])
    for options in [{"noise": False}, {"noise": False, "scale": "link"}, {}]:
        lower, upper = posterior.interval(new, **options)
        assert (lower <= upper).all(), options
        assert np.allclose(posterior.interval(new[:1], **options), [lower[:1], upper[:1]])
    assert not np.isnan(posterior.predict(new, return_std=True)).any()
    assert not np.isnan(posterior.sample_predictive(new, 4, seed=0)).any()
    # The line in "c" goes on, and so does the uncertainty about its slope.
    lower, upper = posterior.interval(new[-7:-4], noise=False, scale="link")
    widths = (upper - lower).reshape(3, -1) / np.abs(FAR[1:4])[:, None]
    assert widths == pytest.approx(np.tile(widths[0], (3, 1)), rel=1e-3) and widths.min() > 0
    with pytest.warns(ExtrapolationWarning, match="linear_only has a value over 1e.100"):
        posterior.predict(new[-1:])
