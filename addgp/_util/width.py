"""Text measured in columns. A Chinese, Japanese or Korean character takes two, and an accent none."""

import textwrap
import unicodedata
from typing import Any


def width(text: str) -> int:
    return sum(0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in ("W", "F")) for c in text)


def wrapped(text: str, columns: int, **options: Any) -> str:
    """`textwrap.fill`, with a filler after each wide character so that it counts twice."""
    filled = "".join(c + "\0" * (width(c) - 1) for c in text)
    return textwrap.fill(filled, columns, **options).replace("\0", "")
