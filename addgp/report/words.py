"""Tables, lists, values and intervals as text."""

import math
import re
from dataclasses import dataclass
from typing import Any

from addgp._util.text import number, printable
from addgp._util.width import width, wrapped

MOST_NAMES, WIDTH = 12, 80
# A date's time of day and a duration's empty one, then fractions of a second.
TIME_DETAILS = (r"(?<=-\d\d)[T ].*| 00:00:00$|\.\d+", r"\.\d+")


@dataclass(frozen=True)
class Table:
    """`alignment` has "<" for each column of text and ">" for each column of numbers."""

    title: str
    header: list[str]
    alignment: str
    rows: list[list[str]]
    footnote: str = ""

    def __str__(self) -> str:
        def padded(cell: str, side: str, columns: int) -> str:
            return f"{cell:{side}{columns + len(cell) - width(cell)}}"

        rows = [self.header, *self.rows]
        widths = [max(map(width, column)) for column in zip(*rows, strict=True)]
        lines = ["  " + "  ".join(map(padded, row, self.alignment, widths, strict=True)).rstrip() for row in rows]
        return "\n".join([self.title, *lines, paragraph(self.footnote, "  ", "  ")]).rstrip()


def paragraph(text: str, first: str = "", later: str = "") -> str:
    """Names stay whole."""
    whole = {"break_long_words": False, "break_on_hyphens": False}
    return wrapped(text, WIDTH, initial_indent=first, subsequent_indent=later, **whole)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def listed(names: list[str], most: int = MOST_NAMES, last: str = ", ") -> str:
    if len(names) > most:
        return f"{', '.join(names[:most])} and {len(names) - most:,} more"
    return last.join([", ".join(names[:-1]), names[-1]]) if len(names) > 1 else "".join(names)


def interval(entry: dict[str, Any], form: Any = number, prefix: str = "") -> str:
    return f"{form(entry[f'{prefix}lower'])} to {form(entry[f'{prefix}upper'])}"


def alike(*values: float, digits: int = 3) -> list[str]:
    """Each to the same place: the last of the largest one's significant `digits`."""
    largest = max(map(abs, values))
    if not 1e-4 <= largest < 1e12:
        return list(map(number, values))
    places = digits - 1 - math.floor(math.log10(largest))
    return [f"{round(value, places) + 0.0:,.{max(places, 0)}f}" for value in values]


def value_texts(ends: list[Any]) -> list[str]:
    """Two numbers, or dates or durations as text, with little more detail than tells them apart."""
    if any(isinstance(end, str) for end in ends):
        texts = list(map(printable, ends))
        shorter = ([re.sub(detail, "", text) for text in texts] for detail in TIME_DETAILS)
        return next((both for both in shorter if both[0] != both[1]), texts)
    known = [end for end in ends if end is not None]
    gap = max(known, default=0) - min(known, default=0)
    return [printable(end) if end is None else _told_apart(end, gap) for end in ends]


def _told_apart(value: float, gap: float) -> str:
    """A year has no comma."""
    if abs(value) <= 1e-9 * gap:  # but for a trip to the cube and back
        return "0"
    digits = max(3, math.ceil(math.log10(abs(value) / gap)) + 1) if gap else 3
    if not 100 <= abs(value) < 1e12:
        return f"{value:.{digits}g}"
    return f"{value:{',' * (abs(value) >= 1e4)}.{max(digits - len(str(int(abs(value)))), 0)}f}"
