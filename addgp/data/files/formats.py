"""A file's content, through the library that its extension calls for."""

import bz2
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyreadstat
from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from addgp.data.files.options import ReadOptions, Say
from addgp.data.files.text import Record, text_records
from addgp.data.spelling import level, tidy
from addgp.data.tables import listing

Labels = dict[str, dict[str | None, str]]  # for each column, what its codes stand for

_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_OPENERS[".zst"] = lambda file: pa.input_stream(file, "zstd")
_COLUMNAR = dict.fromkeys([".parquet", ".pq"], pd.read_parquet) | dict.fromkeys([".feather", ".arrow"], pd.read_feather)
_LABELLED = {".dta": "dta", ".sav": "sav", ".zsav": "sav", ".por": "por", ".sas7bdat": "sas7bdat", ".xpt": "xport"}
_SPREADSHEETS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_UNREAD = ".rds .rdata .rda .mat .json .jsonl .xml .html .pkl .npy .npz .h5 .tar .tgz .7z .rar .numbers .pdf .docx"
_DAMAGE = (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, pa.ArrowException)


def read_file(path: Path, options: ReadOptions, say: Say) -> tuple[list[Record] | pd.DataFrame, Labels]:
    """The rows of text or of a sheet, or the columns of a file that has types; and any value labels."""
    if not path.is_file():
        raise ValueError(f"There is no file {path}. Check its name and folder.")
    data = path.read_bytes()
    try:
        name, data = _unpacked(path, data)
        if (suffix := name.suffix.lower()) in _UNREAD.split():
            raise ValueError(f"{name.name} is in a format that addgp does not read. Save the table as CSV or Parquet.")
        if suffix not in _COLUMNAR | _LABELLED:
            return _sheet(data, options, say) if suffix in _SPREADSHEETS else text_records(data, name.name, options), {}
        frame, labels = _labelled(data, name) if suffix in _LABELLED else (_COLUMNAR[suffix](io.BytesIO(data)), {})
    except (*_DAMAGE, CalamineError, pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise ValueError(f"{path.name} cannot be read as a {path.suffix} file ({error}). Save it again.") from error
    frame = _cells(frame)
    return _records([frame.columns, *frame.to_numpy(object, na_value="")]) if options.transpose else frame, labels


def _unpacked(path: Path, data: bytes) -> tuple[Path, bytes]:
    if path.suffix.lower() in _OPENERS:
        return path.with_suffix(""), _OPENERS[path.suffix.lower()](io.BytesIO(data)).read()
    if path.suffix.lower() != ".zip":
        return path, data
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        names = [name for name in archive.namelist() if not name.endswith("/") and Path(name).name[0] != "."]
        if len(names) != 1:
            raise ValueError(f"{path.name} holds {len(names)} files: {listing(names, 4)}. Unpack it, and name one.")
        return path.parent / Path(names[0]).name, archive.read(names[0])


def _sheet(data: bytes, options: ReadOptions, say: Say) -> list[Record]:
    with CalamineWorkbook.from_filelike(io.BytesIO(data)) as book:
        visible = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
        sheet_named = partial(book.get_sheet_by_name, load_merged_cells=False)
        widths = {name: sheet_named(name).width for name in visible or book.sheet_names}
        name = options.sheet or max(widths, key=lambda name: min(widths[name], 2))  # the first with two columns
        if name not in (filled := [name for name in book.sheet_names if widths.get(name, 1)]) and options.sheet:
            raise ValueError(f"--sheet {name!r} is not in the workbook, or is empty. Its sheets are {listing(filled)}.")
        if options.sheet is None and len(filled) > 1:
            say(f"Reading the sheet {name!r}. The sheets are {listing(filled)}; --sheet picks another.")
        return _records(sheet_named(name).to_python(skip_empty_area=False))


def _records(rows: list[Any]) -> list[Record]:
    return [(row, tuple(map(_cell, cells))) for row, cells in enumerate(rows, start=1)]


def _cell(value: Any) -> str | float:
    if isinstance(value, timedelta):
        return value / timedelta(hours=1)
    return float(value) if isinstance(value, int | float) and not isinstance(value, bool) else str(value).strip()


def _labelled(data: bytes, path: Path) -> tuple[pd.DataFrame, Labels]:
    """The library blanks the codes that the file declares as missing."""
    frame, meta = getattr(pyreadstat, f"read_{_LABELLED[path.suffix.lower()]}")(io.BytesIO(data))
    formats = meta.value_labels
    catalogs = [path.with_name("formats.sas7bcat"), path.with_suffix(".sas7bcat")]  # SAS keeps labels in a file apart
    for catalog in filter(Path.is_file, catalogs if path.suffix.lower() in (".sas7bdat", ".xpt") else []):
        formats |= pyreadstat.read_sas7bcat(catalog)[1].value_labels
    labels = {name: formats[key] for name, key in meta.variable_to_label.items() if key in formats}
    if path.suffix.lower().endswith("sav"):  # SPSS writes its codes out when it saves later rows as text
        declared: Any = pyreadstat.read_sav(io.BytesIO(data), metadataonly=True, user_missing=True)[1].missing_ranges
        labels |= {name: labels.get(name, {}) | {r["lo"]: "missing" for r in each} for name, each in declared.items()}
    return frame, {name: {level(k): tidy(v) for k, v in codes.items()} for name, codes in labels.items()}


def _cells(frame: pd.DataFrame) -> pd.DataFrame:
    if frame.empty:
        raise ValueError("The file has no rows of data.")
    frame = frame.reset_index(drop=not any(frame.index.names))
    frame = frame.set_axis([tidy(name) for name in frame.columns], axis=1).set_axis(range(1, len(frame) + 1))
    for name in (name for name, dtype in frame.dtypes.items() if dtype.kind == "O" and dtype != "category"):
        frame[name] = frame[name].map(str).astype(object).mask(frame[name].isna(), "")
    return frame
