"""sacct quotes nothing, so a value that holds the delimiter comes as several cells."""

import re

from muster.simulator.readers.source import ReadError
from muster.simulator.readers.table import Header

_FREE_TEXT = ("jobname", "comment", "admincomment", "submitline", "workdir")
_LISTS = {",": ("nodelist", "constraints"), "|": ("constraints",)}
"""By the mark that they may hold."""
_FIGURES = ("jobid", "submit", "start", "end", "elapsed", "elapsedraw", "ncpus", "alloccpus", "nnodes")
_WORDS = ("user", "group", "account", "partition", "qos", "timelimit", "reqmem", "alloctres", "reqtres")
"""These matter too, but cannot show whether they stand in their place."""
_FIGURE = re.compile(r"[0-9]|Unknown$|None$|INVALID$")
_TRES = re.compile(r"([\w/:.-]+)=[0-9][\w.:-]*")


def rejoined(header: Header, cells: list[str], where: str) -> list[str]:
    if len(cells) > len(header.columns) and header.separator == ",":
        cells = _with_whole_tres(cells)
    if (surplus := len(cells) - len(header.columns)) <= 0:
        return cells
    suspects = [name for name in (*_FREE_TEXT, *_LISTS.get(header.separator, ())) if name in header.columns]
    if not suspects or (header.separator != "|" and not any(cells[-surplus:]) and _fits(header, cells)):
        return cells  # If the surplus is empty, an export has padded the row.
    readings = [_joined(header, cells, header.columns.index(name), surplus) for name in suspects]
    fitting = [reading for reading in readings if len(readings) == 1 or _fits(header, reading)]
    if len({tuple(_cells_of(_WORDS, header, reading)) for reading in fitting}) != 1:
        raise ReadError(
            f"{where}: {' or '.join(suspects)} holds {header.separator!r}, and the row does not show which: "
            "give sacct another --delimiter"
        )
    return fitting[0]


def _joined(header: Header, cells: list[str], at: int, surplus: int) -> list[str]:
    return [*cells[:at], header.separator.join(cells[at : at + surplus + 1]), *cells[at + surplus + 1 :]]


def _fits(header: Header, cells: list[str]) -> bool:
    return all(map(_FIGURE.match, _cells_of(_FIGURES, header, cells)))


def _cells_of(names: tuple[str, ...], header: Header, cells: list[str]) -> list[str]:
    return [cell for name, cell in zip(header.columns, cells, strict=False) if name in names]


def _with_whole_tres(cells: list[str]) -> list[str]:
    """A type that comes again begins the next column's list."""
    groups: list[list[str]] = []
    types: set[str] = set()
    for cell in cells:
        found = _TRES.fullmatch(cell)
        if not (found and types) or found[1] in types:
            groups.append([])
            types = set()
        groups[-1].append(cell)
        if found:
            types.add(found[1])
    return list(map(",".join, groups))
