"""A file's table, and the type of each of its columns."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from addgp.data.codes import unanswered_codes
from addgp.data.columns import MISSING_MARKS, NUMBER_LIKE, is_measured, split_cells, stray_text
from addgp.data.dates import hours, looks_like_date, read_dates
from addgp.data.files.formats import Labels, read_file
from addgp.data.files.layout import SEPARATOR_ADVICE, lay_out, transposed
from addgp.data.files.numerals import Readings, reading_of, readings, settled
from addgp.data.files.options import ReadOptions, Say
from addgp.data.limits import with_signs
from addgp.data.spelling import level, tidy
from addgp.data.tables import Label, suggestion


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
    labels: Labels = field(default_factory=dict)
    missing: dict[str, list[str]] = field(default_factory=dict)  # by column; `options` has the marks of all columns
    orders: dict[str, str] = field(default_factory=dict)  # of day and month: as expected, and then as found
    first_years: dict[str, int | None] = field(default_factory=dict)

    @classmethod
    def read(cls, path: Path, options: ReadOptions, say: Say, row_names: Collection[str] = ()) -> FileTable:
        """A file in which most of `row_names` begin a row is transposed unasked."""
        content, labels = read_file(path, options, say)
        if isinstance(content, list):
            firsts = {tidy(cells[0]) for _, cells in content if len(cells) > 1} if row_names else set()
            turn = options.transpose or len(firsts.intersection(row_names)) > max(len(row_names) / 2, 1)
            content = lay_out(transposed(content, say) if turn else content, options, say)
        return cls(content, options, say, labels)

    def typed(self, names: Iterable[str], kinds: Mapping[str, str], decimal_before: str | None = None) -> pd.DataFrame:
        """The named columns as numbers, dates or categories. The values decide where `kinds` does not.

        `decimal_before` is the decimal mark of a related file. It can make a column ambiguous, as another column can.
        """
        columns: dict[str, object] = {}
        numeric: dict[str, Readings] = {}
        sides: dict[str, np.ndarray] = {}
        for name in names:
            columns[name] = cells = self.cells[name]
            kind, marks = kinds.get(name) or self._evident_kind(cells), self._marks(name)
            if kind == "category" or (marks and cells.dtype == "category"):
                columns[name] = self._levels(cells, self.labels.get(name, {}))
            elif cells.dtype.kind in "bmM" or isinstance(cells.dtype, pd.CategoricalDtype):
                continue
            elif kind != "date" and (found := readings(cells, marks)):
                numeric[name] = found
            else:
                bare, signs = split_cells(cells, name, marks)
                if kind != "date" and signs.any() and (kind or is_measured(cells[signs == 0], marks)):
                    sides[name] = signs
                    numeric[name] = readings(bare, marks) or self._from_text(bare, name, "number")  # which refuses it
                else:
                    columns[name] = self._from_text(cells, name, kind)
        for name, values in settled(numeric, self.cells, self.options.decimal, decimal_before).items():
            if codes := [next(iter(found.values()))[0] for found in map(reading_of, self._marks(name)) if found]:
                values = np.where(np.isin(values, codes), np.nan, values)
            columns[name] = with_signs(values, sides[name]) if name in sides else values
        return pd.DataFrame(columns, index=self.cells.index)

    def _marks(self, name: str) -> list[str]:
        return [*self.options.missing, *self.missing.get(name, ()), *unanswered_codes(self.labels.get(name, {}))]

    def _evident_kind(self, cells: pd.Series) -> str | None:
        """Numbers are levels if most have a label, and dates if all are spelled like 20240131."""
        if labels := self.labels.get(cells.name):
            codes = self._levels(cells, {}).categories
            return "category" if codes.isin(list(labels)).sum() > len(codes) / 2 or cells.dtype == object else "number"
        first = next(filter(None, map(level, cells.array)), "")
        is_dated = re.fullmatch(r"(19|20)\d{6}", first) and looks_like_date(self._levels(cells, {}).categories).all()
        return "date" if is_dated else None

    def _levels(self, cells: pd.Series, labels: Mapping[str | None, str]) -> pd.Categorical:
        """Labelled codes keep their order."""
        ordered = bool(labels) or getattr(cells.dtype, "ordered", False)
        rows, found = pd.factorize(cells, sort=ordered)
        missing = set(map(level, self._marks(cells.name)))
        levels = pd.array([None if text in missing else labels.get(text) or text for text in map(level, found)], object)
        return pd.Categorical(levels, levels.dropna().unique(), ordered).take(rows, allow_fill=True)

    def _from_text(self, cells: pd.Series, name: str, kind: str | None) -> Any:
        """A column that is not all numbers."""
        levels = self._levels(cells, {})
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

        if kind == "date" or weights[looks_like_date(texts)].sum() > weights.sum() / 2:
            asked, first_year = self.options.dates, self.options.first_year or self.first_years.get(name)
            dates, order, short = read_dates(texts, f"Column {name!r}", asked or self.orders.get(name), first_year)
            if dates[~marks].notna().all():
                if order and asked not in (None, order):
                    raise ValueError(f"The dates in column {name!r} do not fit --dates {asked}. They fit {order}.")
                if short:
                    years = f"{dates.min().year} to {dates.max().year}"
                    self.say(f"Column {name!r} has two-digit years, read as {years} (--first-year moves them).")
                self.orders.update({name: order} if order else {})
                return dates.array.take(levels.codes, allow_fill=True)
            if kind == "date" or np.isnan(hours(texts[~marks])).any():  # 10.10.48 is a time as well
                raise refuse(texts[dates.isna() & ~marks].iloc[0], "dates")
        clock = hours(texts)
        if weights[~np.isnan(clock)].sum() > weights.sum() / 2:
            if (wrong := np.isnan(clock) & ~marks).any():
                raise refuse(texts[wrong].iloc[0], "times")
            self.say(f"Column {name!r} holds times, read as hours.")
            return np.append(clock, np.nan)[levels.codes]

        counts, texts = counts[~marks], texts[~marks]
        is_number = texts.str.fullmatch(NUMBER_LIKE).to_numpy(dtype=bool)
        if kind == "number" or is_number.all():
            read = [reading_of(text) for text in texts]
            usual = max(("point", "comma"), key=lambda mark: sum(mark in found for found in read))
            odd = (text for text, found in zip(texts, read, strict=True) if usual not in found)
            raise refuse(next(odd, texts.iloc[0]), "numbers")
        if (example := stray_text(counts, is_number)) or counts[is_number].sum() > counts.sum() / 2:
            raise refuse(example or texts[~is_number].iloc[0], "numbers")
        is_truth = set(levels.categories) <= {"True", "False"}
        return levels.rename_categories(lambda text: text == "True") if is_truth else levels
