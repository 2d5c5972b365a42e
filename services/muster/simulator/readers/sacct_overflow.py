"""sacct quotes nothing, so a value that holds the delimiter comes as several cells."""

import re

from muster.simulator.readers.source import ReadError
from muster.simulator.readers.table import Header

_FREE_TEXT = ("jobname", "comment", "admincomment", "submitline", "workdir")
_LISTS = {",": ("nodelist", "constraints"), "|": ("constraints",)}
"""By the mark that they may hold."""
_SHAPES = {
    **dict.fromkeys(("submit", "eligible", "start", "end"), re.compile(r"[0-9.]{5,}|[0-9].+[T ].+:.+|Unknown|None")),
    **dict.fromkeys(("elapsedraw", "ncpus", "alloccpus", "reqcpus", "nnodes"), re.compile(r"[0-9.]+K?")),
    "elapsed": re.compile(r"[0-9-]+:[0-9:.]+|INVALID"),
    "jobid": re.compile(r"[0-9]+(?:[._+]\S*)?"),
}
_SHAPE_LENGTH = 40
_WORDS = ("user", "group", "account", "partition", "qos", "timelimit", "reqmem", "alloctres", "reqtres")
"""These matter too, but have no shape that shows whether they stand in their place."""
_OPEN_RANGE = re.compile(r"\w\[[0-9-]+$")
_TRES = re.compile(r"([\w/:.-]+)=[0-9][\w.:-]*")


def rejoined(header: Header, cells: list[str], where: str) -> list[str]:
    if len(cells) > len(header.columns) and header.separator == ",":
        cells = _with_whole_ranges(_with_whole_tres(cells))
    if (surplus := len(cells) - len(header.columns)) <= 0:
        return cells
    suspects = [name for name in (*_FREE_TEXT, *_LISTS.get(header.separator, ())) if name in header.columns]
    if not suspects or _is_padded(header, cells):
        return cells
    readings = [_joined(header, cells, header.columns.index(name), surplus) for name in suspects]
    fitting = [reading for reading in readings if len(readings) == 1 or _fits(header, reading)]
    if len({_words(header, reading) for reading in fitting}) != 1:
        raise ReadError(
            f"{where}: {' or '.join(suspects)} holds {header.separator!r}, and the row does not show which: "
            "give sacct another --delimiter"
        )
    return fitting[0]


def _joined(header: Header, cells: list[str], at: int, surplus: int) -> list[str]:
    return [*cells[:at], header.separator.join(cells[at : at + surplus + 1]), *cells[at + surplus + 1 :]]


def _is_padded(header: Header, cells: list[str]) -> bool:
    """By an export, which sacct's own trailing delimiter must not be taken for."""
    may_be = header.separator != "|" and header.columns[-1] != ""
    return may_be and not any(cells[len(header.columns) :]) and _fits(header, cells)


def _fits(header: Header, cells: list[str]) -> bool:
    named = zip(header.columns, cells, strict=False)
    return all(_SHAPES[name].fullmatch(cell[:_SHAPE_LENGTH]) for name, cell in named if name in _SHAPES)


def _words(header: Header, cells: list[str]) -> tuple[str, ...]:
    return tuple(cell for name, cell in zip(header.columns, cells, strict=True) if name in _WORDS)


def _with_whole_ranges(cells: list[str]) -> list[str]:
    """Such as node[1,3-5]."""
    groups: list[list[str]] = []
    is_open = False
    for cell in cells:
        if not is_open:
            groups.append([])
        groups[-1].append(cell)
        is_open = bool(_OPEN_RANGE.search(cell[-_SHAPE_LENGTH:])) or (is_open and "]" not in cell)
    return list(map(",".join, groups))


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
