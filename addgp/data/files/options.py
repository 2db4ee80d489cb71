"""What a user can say about a file."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

Say = Callable[[str], None]  # receives each decision that the user should know about


@dataclass(frozen=True)
class ReadOptions:
    """Each field is the flag of the same name."""

    separator: str | None = None  # one character; a space stands for any run of spaces and tabs
    encoding: str = "utf-8-sig"
    sheet: str | None = None
    transpose: bool = False
    header_row: int | None = None  # counted from 1; 0 if there is none
    skip_rows: Sequence[int] = ()
    decimal: str | None = None  # "point" or "comma"
    dates: str | None = None  # "dmy", "mdy" or "ymd"
    first_year: int | None = None
    missing: Sequence[str] = ()
