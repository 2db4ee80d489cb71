"""Text cells as numbers, under either convention for the decimal mark."""

import re
import unicodedata
from contextlib import suppress

import numpy as np

_PLAIN = str.maketrans({"\u2212": "-", "\u2019": " ", "'": " ", "$": None, "€": None, "£": None})
_MARKS = {"point": (".", ","), "comma": (",", ".")}  # the decimal mark, and the other one


def _column_of(decimal: str, thousands: str) -> re.Pattern[str]:
    whole = rf"(?:[1-9]\d{{0,2}}(?:[{thousands} ]\d{{3}})++|\d++)"
    number = rf"[-+]?(?:{whole}(?:[{decimal}]\d*+)?|[{decimal}]\d++)(?:[eE][-+]?\d++|%)?"
    return re.compile(rf"(?: *+{number} *+\n)*+")


_GRAMMARS = {name: _column_of(*marks) for name, marks in _MARKS.items()}


def readings(cells: list[str]) -> dict[str, np.ndarray]:
    """The cells' values under each convention, "point" or "comma", by which all of them are numbers."""
    text = "\n".join(cells) + "\n"
    found = {}
    if "_" not in text and "," not in text:  # float() would take 1_000
        with suppress(ValueError):
            found["point"] = np.array(cells, dtype=np.float64)
            if "." not in text:
                return found | {"comma": found["point"]}
    if not found:
        text = unicodedata.normalize("NFKC", text).translate(_PLAIN)
        if "(" in text or "-\n" in text:  # accountants write (12) or 12- for -12
            text = re.sub(r"^\((.+)\)$|^(.+)-$", r"-\1\2", text, flags=re.MULTILINE)
    for name, (decimal, thousands) in _MARKS.items():
        if name not in found and text.count("\n") == len(cells) and _GRAMMARS[name].fullmatch(text):
            digits = text.replace(thousands, "").replace(" ", "").replace(decimal, ".")
            found[name] = np.array(digits.replace("%", "e-2").split(), dtype=np.float64)
    return found
