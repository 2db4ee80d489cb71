"""Results that are written as they come, so that a long run can be stopped and taken up again."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import pandas as pd


def collect(path: Path, cases: Iterable[dict[str, Any]], measure: Callable[..., dict[str, float]]) -> pd.DataFrame:
    """Add a row to the CSV file for each case that it lacks, and return all of its rows."""
    rows = pd.read_csv(path).to_dict("records") if path.exists() else []
    path.parent.mkdir(parents=True, exist_ok=True)
    for case in cases:
        if not any(case.items() <= row.items() for row in rows):
            rows.append(case | measure(**case))
            print(*(f"{value:.4g}" if isinstance(value, float) else value for value in rows[-1].values()), flush=True)
            pd.DataFrame(rows).to_csv(path, index=False)
    return pd.DataFrame(rows)
