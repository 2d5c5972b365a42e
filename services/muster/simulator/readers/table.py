"""CSV files as spreadsheets save them: any usual separator, a title above the header, columns in any order and case."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from decimal import Decimal
from itertools import islice
from typing import NamedTuple

from muster.model.base import shorten
from muster.simulator.readers.source import ReadError, Source

_SEPARATORS = ",;\t|"
_LINES_ABOVE_HEADER = 50
_HEADER_LENGTH = 10_000
# Exports write 12.0 or 1.2E+01 for 12. But 12.000 is refused, since it is twelve thousand in much of the world.
_NUMBER = re.compile(r"\+?[0-9]{1,18}(?:[.,]0{1,2})?|[0-9](?:[.,][0-9]{1,18})?[eE]\+?[01]?[0-9]")
_TOTALS = frozenset({"total", "totals", "grand total", "subtotal", "sum"})
_NOTHING = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none", "-"})


class Header(NamedTuple):
    line: int
    separator: str
    columns: list[str]


class Skip(Exception):
    """A row that gives no input. The message is the reason under which it is counted."""


class Row(NamedTuple):
    where: str
    cells: dict[str, str]

    def text(self, column: str) -> str:
        """Empty if the cell is, or if it holds a word for nothing, or if the file has no such column."""
        cell = self.cells.get(column, "")
        return "" if cell.lower() in _NOTHING else cell

    def required(self, column: str) -> str:
        if not self.text(column):
            raise Skip(f"no {column}")
        return self.cells[column]

    def whole(self, column: str) -> int:
        cell = self.required(column)
        if _NUMBER.fullmatch(cell) and (number := Decimal(cell.replace(",", "."))) == int(number):
            return int(number)
        raise ReadError(
            f"{self.where}: {column} is {shorten(cell)!r}: write a whole number of at least 0, in digits alone"
        )

    def whole_if_given(self, column: str) -> int | None:
        return self.whole(column) if self.text(column) else None


def find_header(source: Source, expected: Collection[str]) -> Header | None:
    """The first line that names these columns. It may lack one, so that `read_rows` can say which."""
    for number, line in enumerate(islice(source.lines(), _LINES_ABOVE_HEADER), start=1):
        for separator in _SEPARATORS:
            columns = _column_names(next(csv.reader([line[:_HEADER_LENGTH]], delimiter=separator), []))
            if sum(column not in columns for column in expected) <= 1:
                return Header(number, separator, columns)
    return None


def read_rows(source: Source, header: Header, required: Sequence[str], skipped: Counter[str]) -> Iterator[Row]:
    source.clean_text()
    _check_columns(source, header, required)
    width = max(index for index, column in enumerate(header.columns, start=1) if column)
    for where, cells in _records(source, header):
        if _column_names(cells) == header.columns:
            skipped["the header again"] += 1
        elif cells[0].lower().rstrip(":") in _TOTALS:
            skipped["a row of totals"] += 1
        elif len(cells) < width:
            skipped["too few columns"] += 1
        elif any(cells[len(header.columns) :]):
            raise ReadError(f"{where}: more cells than the header has: quote any cell that holds {header.separator!r}")
        else:
            yield Row(where, dict(zip(header.columns, cells, strict=False)))


def _records(source: Source, header: Header) -> Iterator[tuple[str, list[str]]]:
    lines = islice(source.lines(), header.line, None)
    reader = csv.reader(lines, delimiter=header.separator, skipinitialspace=True, strict=True)
    line = header.line + 1
    try:
        for record in reader:
            cells = [cell.strip() for cell in record]
            if any(cells):
                yield source.where(line), cells
            line = header.line + reader.line_num + 1
    except csv.Error as error:
        raise ReadError(f"{source.where(line)}: not CSV ({error}): check the quotes") from None


def _check_columns(source: Source, header: Header, required: Sequence[str]) -> None:
    if missing := [column for column in required if column not in header.columns]:
        raise ReadError(f"{source.where(header.line)}: the header lacks {', '.join(missing)}")
    for column, times in Counter(header.columns).items():
        if column and times > 1:
            raise ReadError(f"{source.where(header.line)}: {times} columns are named {shorten(column)}: keep one")


def _column_names(cells: Sequence[str]) -> list[str]:
    return ["_".join(cell.strip(' "\N{BYTE ORDER MARK}').lower().replace("-", " ").split()) for cell in cells]
