"""The rows of a text file or a spreadsheet, before anything is known of their meaning."""

import csv
import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import date, time, timedelta
from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook

from addgp.data.files.options import ReadOptions, Say
from addgp.data.tables import listing

# The row's number as an editor shows it, and its cells: text, or a sheet's floats. The garbage collector stops
# visiting tuples of text, and its visits to a million lists would take longer than the reading.
Record = tuple[int, tuple[Any, ...]]

_SEPARATORS = "\t;|,"  # on a tie the comma loses, because it may be a decimal comma
_SAMPLE_CHARACTERS = 2**20
_SAMPLE_LINES = 200


def text_records(path: Path, options: ReadOptions) -> list[Record]:
    try:
        with path.open(encoding=options.encoding) as file:
            separator = options.separator or _separator(file.readlines(_SAMPLE_CHARACTERS)[:_SAMPLE_LINES])
            file.seek(0)
            lines: Iterable[str] = (
                (line.replace("\t", " ").strip() + "\n" for line in file) if separator == " " else file
            )
            reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
            records, row = [], 1
            for cells in reader:
                if reader.line_num > row:
                    _refuse_swallowed_rows(row, cells, separator)
                records.append((row, tuple(cells)))
                row = reader.line_num + 1
            return records
    except UnicodeError as error:
        raise ValueError(
            f"{path.name} is not {options.encoding.removesuffix('-sig')} text. Name its encoding: --encoding cp1252 "
            "for a CSV from Excel in a Western language, --encoding utf-16 for Excel's Unicode text."
        ) from error
    except LookupError as error:
        raise ValueError(f"--encoding {options.encoding} is unknown. Try utf-8, cp1252 or utf-16.") from error
    except csv.Error as error:
        raise ValueError(
            f"Row {row} cannot be read ({error}). Look for a quotation mark that is not closed."
        ) from error


def sheet_records(path: Path, options: ReadOptions, say: Say) -> list[Record]:
    try:
        with CalamineWorkbook.from_path(path) as book:
            widths = {name: book.get_sheet_by_name(name).width for name in book.sheet_names}
            filled = [name for name, width in widths.items() if width]
            name = options.sheet or max(widths, key=lambda name: min(widths[name], 2))  # the first with two columns
            if name not in book.sheet_names:
                raise ValueError(f"--sheet {name!r} is not in {path.name}. Its sheets are {listing(filled)}.")
            if options.sheet is None and len(filled) > 1:
                say(f"Reading the sheet {name!r}. The sheets are {listing(filled)}; --sheet picks another.")
            rows = book.get_sheet_by_name(name).to_python(skip_empty_area=False)
    except CalamineError as error:
        raise ValueError(f"{path.name} cannot be read as a spreadsheet ({error}). Save it again as xlsx.") from error
    return [(row, tuple(map(_sheet_cell, cells))) for row, cells in enumerate(rows, start=1)]


def _separator(lines: list[str]) -> str:
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_SEPARATORS)
    # Without quoted text the sniffer goes by counts per line alone; with it, one apostrophe can decide.
    bare = re.sub(r'"[^"]*"|["\']', "x", "".join(line for line in lines if line.strip())).splitlines()
    for sample in (bare, bare[len(bare) // 2 :]):  # a title can outweigh the rows of a short table
        with suppress(csv.Error):
            return sniffer.sniff("\n".join(sample), _SEPARATORS).delimiter
    return ","  # a single column has no separator; any other misfit is reported with the header


def _refuse_swallowed_rows(row: int, cells: list[str], separator: str) -> None:
    """A quoted text may span lines, but not lines that look like rows of the table."""
    for cell in cells:
        if any(line.count(separator) >= max(1, len(cells) - 1) for line in cell.split("\n")[1:]):
            raise ValueError(f"A quotation mark in row {row} is not closed, and hides the rows after it. Remove it.")


def _sheet_cell(cell: Any) -> str | float:
    if isinstance(cell, timedelta):
        return cell / timedelta(hours=1)
    if isinstance(cell, date | time):
        return cell.isoformat()
    return str(cell).strip() if isinstance(cell, bool | str) else float(cell)
