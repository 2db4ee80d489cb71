"""The rows of a text file, before anything is known of their meaning."""

import csv
import io
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from addgp.data.files.options import ReadOptions

# The row's number as an editor shows it, and its cells: text, or a sheet's floats. The garbage collector stops
# visiting tuples of text, and its visits to a million lists would take longer than the reading.
Record = tuple[int, tuple[Any, ...]]

_SEPARATORS = "\t;|,"  # on a tie the comma loses, because it may be a decimal comma


def text_records(data: bytes, name: str, options: ReadOptions) -> list[Record]:
    records, row = [], 1
    try:
        file = io.TextIOWrapper(io.BytesIO(data), options.encoding)
        sample = [line for line in file.readlines(2**20)[:200] if line.strip() and not line.startswith(("# ", "```"))]
        separator = options.separator or _separator(sample)
        file.seek(0)
        spaced = (line.replace("\t", " ").replace('\\"', '""').strip() + "\n" for line in file)  # R escapes quotes so
        lines: Iterable[str] = spaced if separator == " " else file
        for cells in (reader := csv.reader(lines, delimiter=separator, skipinitialspace=True)):
            # A quoted text may span lines, but not lines that look like rows of the table.
            swallowed = (line for cell in cells for line in cell.split("\n")[1:]) if reader.line_num > row else ()
            if swallowed and any(line.count(separator) >= max(1, len(cells) - 1) for line in swallowed):
                raise csv.Error("it hides the rows after it")
            records.append((row, tuple(cells)))
            row = reader.line_num + 1
    except UnicodeError as error:
        raise ValueError(
            f"{name} is not {options.encoding.removesuffix('-sig')} text. Name its encoding: --encoding cp1252 for a "
            "CSV from Excel in a Western language, --encoding utf-16 for Excel's Unicode text. A file that is not "
            "text needs its extension, such as .xlsx, .dta or .csv.gz."
        ) from error
    except LookupError as error:
        raise ValueError(f"--encoding {options.encoding} is unknown. Try utf-8, cp1252 or utf-16.") from error
    except csv.Error as error:
        raise ValueError(f"A quotation mark in row {row} is not closed ({error}). Remove it.") from error
    # A short header is R's, unless the surplus cell may be the second half of a number.
    commas = [line.rstrip(",\n").count(",") for line in sample[:2]] * (separator == ",")
    if commas[1:] and commas[1] == commas[0] + 1 > 1 and re.fullmatch(r'[^".]*\d,\d[^".]*', sample[0] + sample[1]):
        raise ValueError(
            "The rows have a cell more than the header. If they hold decimal commas, save the file with semicolons. "
            "If the first cell names the row, put a comma before the header."
        )
    return records


def _separator(lines: list[str]) -> str:
    sniffer, found = csv.Sniffer(), ","  # a single column has no separator; any misfit is reported with the header
    sniffer.preferred = list(_SEPARATORS)
    # Without quoted text the sniffer goes by counts per line alone; with it, one apostrophe can decide.
    bare = re.sub(r'"(?:\\"(?=[^,;\t\n]*")|[^"])*"|["\']', "x", "".join(lines)).splitlines()
    for sample in (bare[len(bare) // 2 :], bare):  # a title can outweigh the rows of a short table
        with suppress(csv.Error):
            found = sniffer.sniff("\n".join(sample), _SEPARATORS).delimiter
    # Spaces split the cells if they split every line alike, and no other mark does. R's header is a cell short.
    for mark in (found, None) if len(bare) > 1 else ():
        header, *rows = (len(line.split(mark)) for line in bare)
        plain = header > 1 and (mark or not re.search("[,;|]", bare[1]))
        if set(rows) in ({header}, {header + 1}) and rows[0] > 1 and (plain or (not mark and lines[0][0] == '"')):
            return mark or " "
    return found
