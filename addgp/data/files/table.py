"""A file's table, and the type of each of its columns."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from addgp.data.columns import MISSING_MARKS, NUMBER_LIKE, is_measured, stray_text
from addgp.data.files.cells import level, tidy
from addgp.data.files.dates import date_readings, hours, looks_like_date
from addgp.data.files.layout import SEPARATOR_ADVICE, lay_out
from addgp.data.files.numerals import Readings, reading_of, readings
from addgp.data.files.options import ReadOptions, Say
from addgp.data.files.records import sheet_records, text_records
from addgp.data.limits import split_censored
from addgp.data.tables import Label, listing, suggestion

_SPREADSHEETS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def find_column(name: Label, columns: Collection[str], wanted_by: str) -> str:
    """The column called `name`, in any letter case if that leaves no doubt."""
    if name in columns:
        return name
    alike = [column for column in columns if column.casefold() == tidy(name).casefold()]
    if len(alike) != 1:
        hint = f" If it has several, {SEPARATOR_ADVICE}." if len(columns) == 1 else ""
        raise ValueError(f"{wanted_by} {name!r}, but the table has no such column. {suggestion(name, columns)}{hint}")
    return alike[0]


@dataclass(frozen=True)
class FileTable:
    """The cells of a file's table under their column names, indexed by row number. `typed` gives their values."""

    cells: pd.DataFrame
    options: ReadOptions
    say: Say

    @classmethod
    def read(cls, path: Path, options: ReadOptions, say: Say) -> "FileTable":
        if not path.is_file():
            raise ValueError(f"There is no file {path}. Check its name and folder.")
        if path.suffix.lower() in (".parquet", ".pq"):
            return cls(_parquet(path), options, say)
        is_sheet = path.suffix.lower() in _SPREADSHEETS
        records = sheet_records(path, options, say) if is_sheet else text_records(path, options)
        return cls(lay_out(records, options, say), options, say)

    def typed(self, names: Iterable[str], kinds: Mapping[str, str], decimal_before: str | None = None) -> pd.DataFrame:
        """The named columns as numbers, dates or categories. The values decide where `kinds` does not.

        `decimal_before` is the decimal mark of a related file. It can make a column ambiguous, as another column can.
        """
        columns: dict[str, object] = {}
        numeric: dict[str, Readings] = {}
        sides: dict[str, np.ndarray] = {}
        for name in names:
            cells, kind = self.cells[name], kinds.get(name)
            columns[name] = cells
            if kind == "category":
                columns[name] = self._levels(cells)
            elif cells.dtype.kind in "iuf":
                numeric[name] = dict.fromkeys(("point", "comma"), cells.to_numpy(np.float64, na_value=np.nan))
            elif cells.dtype.kind in "OU" and cells.dtype != "category":
                if kind != "date" and (found := readings(cells, self.options.missing)):
                    numeric[name] = found
                elif kind != "date" and (censored := self._censored(cells, kind)):
                    cells, sides[name] = censored
                    if not (found := readings(cells, self.options.missing)):
                        self._from_text(cells, name, "number")  # which refuses it, and names the cell
                    numeric[name] = found
                else:
                    columns[name] = self._from_text(cells, name, kind)
        values = self._without_codes(self._settle_decimals(numeric, decimal_before))
        columns |= values | {name: _with_signs(values[name], marks) for name, marks in sides.items()}
        return pd.DataFrame(columns, index=self.cells.index)

    def _censored(self, cells: pd.Series, kind: str | None) -> tuple[pd.Series, np.ndarray] | None:
        """For numbers of which some are censored: the cells with their limits in those places, and their sides."""
        rows, found = pd.factorize(cells)
        texts = [tidy(cell) for cell in found]
        parts = [None if text in self.options.missing else split_censored(text) for text in texts]
        if not any(parts):
            return None
        others = pd.Series([text for text, part in zip(texts, parts, strict=True) if not part], dtype=object)
        others = others[~others.str.casefold().isin(MISSING_MARKS) & ~others.isin(self.options.missing)]
        if kind is None and not is_measured(others.str.fullmatch(NUMBER_LIKE).to_numpy(dtype=bool)):
            return None
        sides, bare = zip(*(part or (0, cell) for part, cell in zip(parts, found, strict=True)), strict=True)
        return pd.Series(np.fromiter(bare, object)[rows], cells.index, dtype=object), np.array(sides)[rows]

    def _levels(self, cells: pd.Series) -> pd.Categorical:
        rows, found = pd.factorize(cells)
        missing = {level(mark) for mark in self.options.missing}
        levels = [None if text in missing else text for text in map(level, found)]
        return pd.Categorical(np.array(levels, dtype=object)).take(rows, allow_fill=True)

    def _from_text(self, cells: pd.Series, name: str, kind: str | None) -> object:
        """A column that is not all numbers."""
        levels = self._levels(cells)
        texts = pd.Series(levels.categories, dtype=object)
        counts = pd.Series(np.bincount(levels.codes[levels.codes >= 0], minlength=len(texts)), index=texts)
        marks = texts.str.casefold().isin(MISSING_MARKS).to_numpy(dtype=bool)
        weights = counts.to_numpy() * ~marks

        def refuse(text: str, held: str) -> ValueError:
            row = cells.index[np.argmax(levels == text)]
            instead = "" if kind else f" If the column holds categories, use --categorical {name!r}; or --drop it."
            return ValueError(
                f"Column {name!r} holds {held}, but row {row} has {text!r}. Correct it, mark it as missing with "
                f"--missing {text!r}, or leave the row out with --skip-rows {row}.{instead}"
            )

        dated = kind == "date" or weights[looks_like_date(texts)].sum() > weights.sum() / 2
        if dated:
            found = date_readings(texts)
            valid = {order: dates for order, dates in found.items() if dates[~marks].notna().all()}
            if valid:
                return self._settle_order(valid, texts, name).array.take(levels.codes, allow_fill=True)
        clock = hours(texts)
        if weights[~np.isnan(clock)].sum() > weights.sum() / 2 and kind != "date":
            if (wrong := np.isnan(clock) & ~marks).any():
                raise refuse(texts[wrong].iloc[0], "times")
            self.say(f"Column {name!r} holds times, read as hours.")
            return np.append(clock, np.nan)[levels.codes]
        if dated:
            best = max(found.values(), key=pd.Series.count)
            raise refuse(texts[best.isna() & ~marks].iloc[0], "dates")

        counts, texts = counts[~marks], texts[~marks]
        is_number = texts.str.fullmatch(NUMBER_LIKE).to_numpy(dtype=bool)
        if kind == "number" or is_number.all():
            read = [reading_of(text) for text in texts]
            usual = max(("point", "comma"), key=lambda mark: sum(mark in found for found in read))
            odd = (text for text, found in zip(texts, read, strict=True) if usual not in found)
            raise refuse(next(odd, texts.iloc[0]), "numbers")
        if (example := stray_text(counts, is_number)) is not None:
            raise refuse(example, "numbers")
        if counts[is_number].sum() > counts.sum() / 2:
            raise refuse(texts[~is_number].iloc[0], "numbers")
        is_truth = set(levels.categories) <= {"True", "False"}
        return levels.rename_categories(lambda text: text == "True") if is_truth else levels

    def _settle_order(self, valid: dict[str, pd.Series], texts: pd.Series, name: str) -> pd.Series:
        if self.options.dates in valid:
            return valid[self.options.dates]
        (order, first), *others = valid.items()
        for _, other in others:
            if not first.equals(other):
                example = texts[first.notna() & (first != other)].iloc[0]
                raise ValueError(
                    f"Column {name!r} has dates such as {example!r}, in which the order of day and month is ambiguous. "
                    "Use --dates dmy (day first), --dates mdy (month first) or --dates ymd (year first)."
                )
        if self.options.dates:
            raise ValueError(f"The dates in column {name!r} do not fit --dates {self.options.dates}. They fit {order}.")
        return first

    def _settle_decimals(self, numeric: dict[str, Readings], before: str | None) -> dict[str, np.ndarray]:
        """Choose between 1.234 and 1234 where a column can be read as either."""
        shown = {mark for found in numeric.values() if len(found) == 1 for mark in found}
        shown |= {before} if before else set()
        values = {}
        for name, found in numeric.items():
            first, last = found[max(found)], found[min(found)]  # by point and by comma, if it has both
            values[name] = first
            if first is last or np.array_equal(first, last, equal_nan=True):
                continue
            marked = (first != last) & ~np.isnan(first)
            row = int(np.argmax(marked))
            example = tidy(self.cells[name].iloc[row])
            mark = "comma" if "," in example else "point"
            usual = shown == {mark} or (mark == "point" and "comma" not in shown)
            # Beside 955, 1.046 may well be a thousand, whatever the other columns show.
            dwarfed = (first[first == last] > 10 * np.median(np.abs(found[mark][marked]))).any()
            if not self.options.decimal and (dwarfed or not usual):
                raise ValueError(
                    f"Column {name!r} is ambiguous: {example!r} in row {self.cells.index[row]} is {first[row]:g} with "
                    f"--decimal point and {last[row]:g} with --decimal comma. Pass one of the two."
                )
            values[name] = found[self.options.decimal or mark]
        return values

    def _without_codes(self, columns: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Blank the numbers given as --missing, and point out a number that looks like such a code."""
        codes = [next(iter(found.values()))[0] for mark in self.options.missing if (found := reading_of(mark))]
        suspects: dict[float, list[str]] = {}
        for name, values in columns.items():
            if codes:
                values = columns[name] = np.where(np.isin(values, codes), np.nan, values)
            low = np.fmin.reduce(values)
            if low <= -99 and low.is_integer() and 1 < np.sum(values == low) == np.sum(values < low / 4):
                suspects.setdefault(low, []).append(name)
        for code, names in suspects.items():
            self.say(f"{code:g} stands apart in {listing(names, 3)}. If it means missing, use --missing={code:g}.")
        return columns


def _with_signs(values: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """Censored cells as the library reads them, whatever the file's decimal mark."""
    cells = values.astype(object)
    for row in np.flatnonzero(sides):
        sign, unstated = ("<", "LOD") if sides[row] < 0 else (">", "ULOQ")
        cells[row] = f"{sign}{unstated if np.isnan(values[row]) else cells[row]}"
    return cells


def _parquet(path: Path) -> pd.DataFrame:
    try:
        frame = pd.read_parquet(path)
    except (ValueError, OSError) as error:
        raise ValueError(f"{path.name} cannot be read as Parquet ({error}). Export it again.") from error
    if frame.empty:
        raise ValueError("The file has no rows of data.")
    if any(name is not None for name in frame.index.names):
        frame = frame.reset_index()
    frame = frame.set_axis([tidy(name) for name in frame.columns], axis=1).set_axis(range(1, len(frame) + 1))
    for name, dtype in frame.dtypes.items():
        if dtype.kind == "O" and not isinstance(dtype, pd.CategoricalDtype):
            frame[name] = frame[name].map(str).astype(object).mask(frame[name].isna(), "")
    return frame
