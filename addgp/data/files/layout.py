"""Find the table among a file's rows: its header, its data, and what surrounds them."""

import re
from collections import Counter
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.types import infer_dtype

from addgp.data.columns import NUMBER_LIKE
from addgp.data.files.options import ReadOptions, Say
from addgp.data.files.text import Record
from addgp.data.spelling import tidy
from addgp.data.tables import listing

_TOP_ROWS = 60
_TOTAL = re.compile(r"(grand |sub-?)?(totals?|sum|summe|gesamt|totale|totaal):?", re.IGNORECASE)
SEPARATOR_ADVICE = "name the separator with --separator (--separator space for columns lined up with spaces)"


def lay_out(records: list[Record], options: ReadOptions, say: Say) -> pd.DataFrame:
    """The data cells under their column names, indexed by row number."""
    skipped = set(options.skip_rows)
    wanted = [record for record in records if record[0] not in skipped]
    rows = [record for record in wanted if any(map(_is_filled, record[1]))]
    if not rows:
        raise ValueError("The file is empty. It needs a row of column names, and rows of data below it.")
    if options.header_row == 0:
        above, header, body = [], [f"column {j + 1}" for j in range(len(rows[0][1]))], rows
    else:
        start = _header_position(rows, options.header_row)
        above, header, body = rows[:start], [tidy(cell) for cell in rows[start][1]], rows[start + 1 :]
        if above and options.header_row is None:
            say(f"Row {rows[start][0]} holds the column names, and the rows above it are ignored (--header-row).")
    if not body:
        raise ValueError("The file has column names but no rows of data.")
    if empty := sum(len(cells) > 1 and row > body[0][0] and not any(map(_is_filled, cells)) for row, cells in wanted):
        say(f"Ignored {empty:,} empty row{'s' * (empty > 1)}.")
    while len(body) > 1 and _is_footer(body, len(header)):
        row, cells = body.pop()
        say(f"Ignored row {row}, a total or a note below the table: {tidy(next(filter(_is_filled, cells)))[:40]!r}.")

    header = _with_row_labels(header, body)
    names = _names(header, above[-1][1] if above else (), say)
    columns = _columns(body, header)
    used = [j for j, name in enumerate(names) if name or any(map(_is_filled, pd.unique(columns[j])))]
    if not names[0] and used[0] == 0 and len(pd.unique(columns[0])) == len(body):
        say("Ignored the first column, which has no name and labels the rows.")
        used = used[1:]
    frame = pd.DataFrame({j: columns[j] for j in used}, copy=False)
    frame.index, frame.columns = [row for row, _ in body], [names[j] or f"column {j + 1}" for j in used]
    return frame


def transposed(records: list[Record], say: Say) -> list[Record]:
    """Without the titles above the table, lines of prose, and totals."""
    rows = [(row, cells) for row, cells in records if len(cells) > 1 and any(map(_is_filled, cells))]
    filled = [sum(map(_is_filled, cells)) for _, cells in rows[:_TOP_ROWS]]
    rows = rows[next((i for i, count in enumerate(filled) if count >= np.median(filled) / 2), 0) :]
    rows = [(row, cells) for row, cells in rows if row < rows[-1][0] or not _TOTAL.fullmatch(tidy(cells[0]))]
    if len(rows) < 2:
        raise ValueError(f"The file has no rows to transpose. If it has some, {SEPARATOR_ADVICE}.")
    (top, header), *body = rows
    header = tuple(_with_row_labels(list(header), body))
    for row, cells in (record for record in body if len(record[1]) != len(header)):
        raise ValueError(f"Row {row} has {len(cells)} cells but row {top} has {len(header)}. Correct it.")
    say(f"Transposed rows {top} to {body[-1][0]}. Below, a row's number is that of a column.")
    return list(enumerate(zip((header[0] or "sample", *header[1:]), *(cells for _, cells in body), strict=True), 1))


def _is_filled(cell: Any) -> bool:
    return not isinstance(cell, str) or bool(cell.strip())


def _is_number(cell: Any) -> bool:
    return not isinstance(cell, str) or re.fullmatch(f"[<>]? ?{NUMBER_LIKE}", cell.strip()) is not None


def _header_position(rows: list[Record], header_row: int | None) -> int:
    if header_row is not None:
        if header_row not in (numbers := [row for row, _ in rows]):
            raise ValueError(f"--header-row {header_row} is an empty row, or beyond the end of the file.")
        return numbers.index(header_row)
    top = [cells for _, cells in rows[:_TOP_ROWS]]
    filled = [len(cells) - cells.count("") for cells in top]
    width = sorted(filled)[len(filled) * 3 // 4]
    start = next(i for i, count in enumerate(filled) if count > width / 2)
    # Export details and names of column groups can fill half a row too. The header is then the full row of text below.
    if not all(map(_is_filled, top[start][1:])) or len(top[start]) < width:
        texts = (i for i in range(start + 1, len(top) // 2) if not any(map(_is_number, top[i])))
        start = next((i for i in texts if filled[i] >= width > filled[start]), start)
    names = [tidy(cell) for cell in top[start] if _is_filled(cell)]
    if all(map(_is_number, names)) and names != [str(j) for j in range(len(names))]:
        raise ValueError(
            f"Row {rows[start][0]} holds numbers ({listing(names, 3)}) where column names were expected. If the file "
            f"has no header, use --header-row 0; if these are the names, use --header-row {rows[start][0]}; "
            f"if the columns are split wrongly, {SEPARATOR_ADVICE}."
        )
    return start


def _is_footer(body: list[Record], width: int) -> bool:
    """Whether the last row is a total, or a line of prose. Its label must occur nowhere above it."""
    cells = body[-1][1]
    filled = [j for j, cell in enumerate(cells) if _is_filled(cell)]
    first, text = filled[0], tidy(cells[filled[0]])
    prose = len(cells) == 1 and width > 1 and re.match(r"[#`*]|[^\W\d]+[:\s]", text)
    lone = len(filled) == 1 and width > 2 and re.match(r"[#`*]|[^\W\d]+:|(\S+ ){3}", text)
    if not (_TOTAL.fullmatch(text) or prose or lone):
        return False
    alike = sum(other[first : first + 1] == (cells[first],) or len(other) == 1 for _, other in body[:-1])
    return alike <= (len(body) // 4 if len(cells) == 1 else 0)


def _with_row_labels(header: list[str], body: list[Record]) -> list[str]:
    """R's header has no cell for the rows' names, so it gets an empty one."""
    width, named = len(header) + 1, max(j + 1 for j, name in enumerate(header) if name)
    is_short = all(len(cells) == width for _, cells in body) and any(cells[named] for _, cells in body)
    return ["", *header] if is_short and len({cells[0] for _, cells in body}) == len(body) else header


def _columns(body: list[Record], header: list[str]) -> list[Any]:
    """Rows may differ from the header only by empty cells at their end."""
    width = max(j + 1 for j, name in enumerate(header) if name)
    for row, cells in body:
        if len(cells) != width and (len(cells) < width or any(map(_is_filled, cells[len(header) :]))):
            raise ValueError(
                f"Row {row} has {len(cells)} cells but the header has {width}. If every row is like this, "
                f"{SEPARATOR_ADVICE}. Otherwise correct the row, or leave it out with --skip-rows {row}."
            )
    width = len(header)
    padded = (cells if len(cells) == width else (cells + ("",) * width)[:width] for _, cells in body)
    flat = np.fromiter(chain.from_iterable(padded), dtype=object, count=len(body) * width)
    if infer_dtype(flat, skipna=False) != "string":
        return list(flat.reshape(-1, width).T)
    texts = pa.array(flat, pa.large_string())
    return [pd.arrays.ArrowExtensionArray(texts.take(np.arange(j, len(flat), width))) for j in range(width)]


def _names(header: list[str], groups: tuple[Any, ...], say: Say) -> list[str]:
    """Repeated names are told apart by the group names in the row above, where each covers the columns to its right."""
    repeated = {name: header.index(name) for name, count in Counter(header).items() if name and count > 1}
    if not repeated:
        return header
    spans = pd.Series([tidy(cell) or None for cell in groups] + [None] * len(header)).ffill().fillna("")
    names = [f"{group}: {name}" if name in repeated else name for name, group in zip(header, spans, strict=False)]
    if len(set(filter(None, names))) < len(list(filter(None, names))):
        raise ValueError(
            f"More than one column is named {listing(list(repeated), 3)}. Give each its own name in the file, "
            "or use --header-row if the names are in another row, or --transpose if they are in a column."
        )
    say(f"Repeated column names take the heading above them, as in {names[min(repeated.values())]!r}.")
    return names
