"""The cells of `sacct` output: with any delimiter or in columns of fixed width, with a header or without."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from muster.simulator.readers.source import ReadError, Source
from muster.simulator.readers.table import LINES_TO_HEADER, Header, Record, column_name, csv_records, split
from muster.simulator.trace import Reading

_JOB_ID = re.compile(r"(?<![a-z])job[ _]?id(?:raw)?(?![a-z])", re.IGNORECASE)
_OWN_COLUMNS = frozenset(
    {"elapsed", "elapsedraw", "alloccpus", "ncpus", "nnodes", "alloctres", "reqtres", "reqcpus", "timelimit"}
)
_DELIMITER = re.compile(r'[^\w\s"]+|\t')
_RULE = re.compile(r"\s*-+(?: +-+)+\s*")
_FREE_TEXT = ("jobname", "comment", "submitline", "workdir", "constraints")
_SPREADSHEET_SEPARATORS = (",", ";", "\t")
_MARKS_TO_TRY = 32
_COLUMNS = 500
"""sacct has about a quarter as many."""


def find_layout(source: Source, reading: Reading) -> Header | None:
    """A separator of nothing means fixed widths."""
    for number, line in enumerate(source.head[:LINES_TO_HEADER], start=1):
        if _JOB_ID.search(line):
            delimiters = Counter(_DELIMITER.findall(line)).most_common(1)
            ruled = number < len(source.head) and _RULE.fullmatch(source.head[number])
            separator = "" if ruled else reading.delimiter or (delimiters[0][0] if delimiters else " ")
            columns = _names(line.rstrip("\r\n").split(separator or None))
            if not _OWN_COLUMNS.isdisjoint(columns):
                return Header(number, separator, columns)
    if "=" not in reading.columns and _JOB_ID.search(reading.columns):
        columns = _names([name.partition("%")[0] for name in reading.columns.split(",")])
        return _without_header(source, columns, reading.delimiter) if not _OWN_COLUMNS.isdisjoint(columns) else None
    return None


def _names(cells: list[str]) -> list[str]:
    return [column_name(cell).replace("_", "") for cell in cells]


def _without_header(source: Source, columns: list[str], delimiter: str) -> Header:
    """The delimiter is the character that parts most lines into these columns, or into one more if it ends them too."""
    lines = [line.rstrip("\r\n") for line in source.head[:200] if line.strip()]
    commonest = Counter(re.findall(r'[^\w "]', "".join(lines))).most_common(_MARKS_TO_TRY)
    marks = [delimiter] if delimiter else sorted(mark for mark, _ in commonest)
    votes = Counter(
        (mark, len(cells))
        for mark in marks
        for line in lines
        if len(cells := split(line, mark) if mark in _SPREADSHEET_SEPARATORS else line.split(mark)) == len(columns)
        or (len(cells) == len(columns) + 1 and not cells[-1])
    )
    if not votes or votes.most_common(1)[0][1] * 2 < len(lines):
        raise ReadError(
            f"{source.path}: no delimiter parts its lines into the {len(columns)} columns of --columns: "
            "name every column, in the order of sacct's --format, or give --delimiter"
        )
    (separator, width), _ = votes.most_common(1)[0]
    return Header(0, separator, [*columns, ""][:width])


def records(source: Source, header: Header) -> Iterator[Record]:
    if not header.separator:
        return _of_fixed_width(source, header)
    if header.separator in _SPREADSHEET_SEPARATORS:
        return csv_records(source, header)
    return _delimited(source, header)


def _delimited(source: Source, header: Header) -> Iterator[Record]:
    """sacct quotes nothing, so surplus cells are pieces of a column that holds a user's own text."""
    free = next((header.columns.index(name) for name in _FREE_TEXT if name in header.columns), None)
    for number, line in islice(enumerate(source.lines(), start=1), header.line, None):
        cells = [cell.strip().strip('"') for cell in line.split(header.separator)]
        if (surplus := len(cells) - len(header.columns)) > 0 and free is not None:
            at = _overflowing(header, cells, free)
            cells[at : at + surplus + 1] = [header.separator.join(cells[at : at + surplus + 1])]
        if any(cells):
            yield number, cells


def _overflowing(header: Header, cells: list[str], first_choice: int) -> int:
    """The last column of free text, if the times before it stand where they should; else the likeliest one."""
    last = max(index for index, name in enumerate(header.columns) if name in _FREE_TEXT)
    times = [cells[index] for index in range(first_choice, last) if header.columns[index] in ("elapsed", "submit")]
    in_place = all(re.fullmatch(r"[0-9T:.-]+:[0-9.]+", cell) for cell in times)
    return last if times and in_place else first_choice


def _of_fixed_width(source: Source, header: Header) -> Iterator[Record]:
    spans = [dashes.span() for dashes in re.finditer("-+", source.head[header.line])]
    if len(spans) > _COLUMNS:
        raise ReadError(f"{source.where(header.line + 1)}: {len(spans):,} columns are past the limit of {_COLUMNS}")
    for number, line in islice(enumerate(source.lines(), start=1), header.line + 1, None):
        if line.strip() and not _RULE.fullmatch(line):
            yield number, [line[start:stop].strip() for start, stop in spans]
