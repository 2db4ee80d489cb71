"""Tables, lists and intervals as text."""

import textwrap
from dataclasses import dataclass
from typing import Any

from addgp._util.text import number

MOST_NAMES, WIDTH = 12, 80


@dataclass(frozen=True)
class Table:
    """`alignment` has "<" for each column of text and ">" for each column of numbers."""

    title: str
    header: list[str]
    alignment: str
    rows: list[list[str]]
    footnote: str = ""

    def __str__(self) -> str:
        rows = [self.header, *self.rows]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map("{:{}{}}".format, row, self.alignment, widths)).rstrip() for row in rows]
        lines += textwrap.wrap(self.footnote, WIDTH - 2)
        return "\n  ".join([self.title, *lines])


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def listed(names: list[str]) -> str:
    return ", ".join(names[:MOST_NAMES]) + (f" and {len(names) - MOST_NAMES:,} more" if len(names) > MOST_NAMES else "")


def interval(entry: dict[str, Any], form: Any = number, prefix: str = "") -> str:
    return f"{form(entry[f'{prefix}lower'])} to {form(entry[f'{prefix}upper'])}"
