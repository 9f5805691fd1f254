"""Tables as people save them. Every cell stays text, and knows its line."""

import csv
import io
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from milbench.data import limits
from milbench.errors import InputError, some, suggest

SEPARATORS = ",;\t|"
HEADER_SEARCH = 50  # rows of titles and notes that may stand above the header

Row = tuple[int, list[str]]


class Cell(NamedTuple):
    text: str
    path: Path
    line: int
    separator: str = ","

    @property
    def place(self) -> str:
        return f"{self.path.name} line {self.line}" if self.line else self.path.name

    def __str__(self) -> str:
        return f"'{self.text}' ({self.place})"


def column_key(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


@dataclass(frozen=True)
class Table:
    path: Path
    header: list[str]
    rows: list[Row]
    separator: str

    def has(self, name: str) -> bool:
        return column_key(name) in map(column_key, self.header)

    def column(self, name: str, setting: str = "") -> list[Cell]:
        found = [index for index, title in enumerate(self.header) if title == name] or [
            index for index, title in enumerate(self.header) if column_key(title) == column_key(name)
        ]
        origin = f" ({setting})" if setting else ""
        if not found:
            raise InputError(f"{self.path} has no column '{name}'{origin}. {suggest(name, filter(None, self.header))}")
        if len(found) > 1:
            raise InputError(f"{self.path} has {len(found)} columns called '{name}'{origin}. Rename all but one.")
        return self.column_at(found[0])

    def column_at(self, index: int) -> list[Cell]:
        return [
            Cell(row[index] if index < len(row) else "", self.path, line, self.separator) for line, row in self.rows
        ]


def read_table(path: Path, expected: Iterable[str] = ()) -> Table:
    """Reads CSV, TSV, zipped CSV or xlsx. The header is the row that holds most of the `expected` names."""
    keys = {column_key(name) for name in expected}
    if not path.is_file():
        raise InputError(f"The table {path} does not exist.")
    try:
        _limit(path, max(path.stat().st_size, limits.unzipped_size(path)), limits.TABLE_BYTES, "bytes")
        rows, separator = (_sheet_rows(path, keys), "") if path.suffix.lower() == ".xlsx" else _text_rows(path, keys)
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8' or as .xlsx.") from error
    except InputError:
        raise
    except Exception as error:  # archives and workbooks have many ways to be damaged
        raise InputError(f"{path} cannot be read: {error}") from error
    if not rows:
        raise InputError(f"{path} is empty.")
    start = max(range(min(len(rows), HEADER_SEARCH)), key=lambda index: _likeness(rows[index][1], keys))
    header = rows[start][1]
    # Tables joined end to end repeat their header.
    body = [(line, row) for line, row in rows[start + 1 :] if row != header]
    if separator and (long := [line for line, row in body if any(row[len(header) :])]):
        raise InputError(
            f"{path}: line {some(long)} has more cells than the header. Quote any value that holds a {separator!r}."
        )
    return Table(path, header, body, separator)


def _limit(path: Path, size: int, limit: int, unit: str) -> None:
    if size > limit:
        raise InputError(f"{path} is too large for a table: it has more than {limit:,} {unit}. Keep only what is used.")


def _likeness(row: list[str], keys: set[str]) -> tuple[int, int]:
    matches = len(keys & set(map(column_key, row)))
    return matches, 0 if matches else max(position for position, text in enumerate(row) if text)


def _best_likeness(rows: Iterable[Row], keys: set[str]) -> tuple[int, int]:
    return max((_likeness(row, keys) for _, row in islice(rows, HEADER_SEARCH)), default=(0, 0))


def _tidy(rows: Iterable[Row]) -> Iterator[Row]:
    for line, row in rows:
        cells = [cell.strip() for cell in row]
        if any(cells):
            yield line, cells


def _text_rows(path: Path, keys: set[str]) -> tuple[list[Row], str]:
    text = (_only_member(path) if path.suffix.lower() == ".zip" else path.read_bytes()).decode("utf-8-sig")
    _limit(path, max(map(text.count, "\r\n")), limits.TABLE_LINES, "lines")
    _limit(path, max(map(text.count, SEPARATORS)), limits.TABLE_CELLS, "cells")

    def parse(separator: str, strict: bool) -> Iterator[Row]:
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=strict)
        try:
            yield from _tidy((reader.line_num, row) for row in reader)
        except csv.Error as error:
            if strict:
                raise InputError(f"{path}: a quotation mark is out of place by line {reader.line_num}.") from error

    separator = max(SEPARATORS, key=lambda separator: _best_likeness(parse(separator, strict=False), keys))
    return list(parse(separator, strict=True)), separator


def _only_member(path: Path) -> bytes:
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX")]
        if len(names) != 1:
            raise InputError(f"{path} must hold exactly one table, but holds {some(names) or 'nothing'}.")
        return archive.read(names[0])


def _sheet_rows(path: Path, keys: set[str]) -> list[Row]:
    from openpyxl import load_workbook

    cells = 0

    def texts(sheet: Any) -> Iterator[Row]:
        nonlocal cells
        sheet.reset_dimensions()  # some writers declare them wrongly
        for line, row in enumerate(sheet.iter_rows(values_only=True), 1):
            cells += len(row) or 1
            _limit(path, cells, limits.WORKBOOK_CELLS, "cells, counting the empty ones")
            if row.count(None) < len(row):
                yield line, ["" if value is None else str(value) for value in row]

    # The warnings are about styles and extensions, which we do not read.
    with warnings.catch_warnings(action="ignore"), closing(load_workbook(path, read_only=True, data_only=True)) as book:
        sheets = {sheet.title: list(_tidy(texts(sheet))) for sheet in book.worksheets}
    likeness = {title: _best_likeness(rows, keys) for title, rows in sheets.items()}
    best = [title for title in sheets if likeness[title] == max(likeness.values())]
    if len(best) > 1 and likeness[best[0]][0]:
        raise InputError(f"{path}: the sheets {some(best)} all have the wanted columns. Keep only one.")
    return sheets[best[0]]
