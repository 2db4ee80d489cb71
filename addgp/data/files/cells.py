"""Text cells as names and levels."""

import re
import unicodedata
from typing import Any

from addgp.data.tables import plain

# Fewer than a numeric column's marks: "-", "None" and "Na" can all be levels.
_MISSING_LEVELS = frozenset({"", "?", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "<NA>"})


def tidy(cell: Any) -> str:
    """The cell's text without the differences that a reader cannot see."""
    return " ".join(unicodedata.normalize("NFC", re.sub("[\0\ufeff\u200b]", "", str(plain(cell)))).split())


def level(cell: Any) -> str | None:
    """A cell as a level, spelled as Python spells it: TRUE is "True", and 7.0 is "7". None is a missing value."""
    text = tidy(cell)
    if text in _MISSING_LEVELS:
        return None
    if text.casefold() in ("true", "false"):
        return text.capitalize()
    return re.sub(r"^(-?\d+)\.0+$", r"\1", text)
