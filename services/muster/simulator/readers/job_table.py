"""Any table with a job on each row."""

import re

from muster.model.base import SECOND
from muster.model.quantities import DEVICE, GPU, MEMORY, Amounts, QuantityError, parse_quantity
from muster.simulator.cluster import USUAL_NODE, numbered_nodes
from muster.simulator.readers.cells import SPREADSHEET_DAYS, TIME_UNITS, Row, Skip
from muster.simulator.readers.columns import FIELDS, PRESETS, Column, Columns, Preset, parse_columns, resource_of
from muster.simulator.readers.source import ReadError, Source
from muster.simulator.readers.table import (
    Header,
    check_columns,
    column_name,
    convert_rows,
    csv_records,
    find_header,
    separators,
    split,
)
from muster.simulator.trace import DEFAULT_USER, Job, Reading, Trace

_WITH_UNIT = re.compile(r"([0-9.]+) *([kKMGTP]i?|m)B?")
_POOL = re.compile(r"(?<![\w-])([\w-]+)=([0-9]{1,6})")
_ADVICE = "say which column is which, as in --columns submit=created,duration=seconds,cpu=cores"


def recognises(source: Source, reading: Reading) -> bool:
    if reading.format not in PRESETS:
        return bool(reading.columns) or find_header(source, ["submit"], reading.delimiter, lacking=0) is not None
    expected = [column.name for column in parse_columns(PRESETS[reading.format].columns).values()]
    return not reading.columns and find_header(source, expected, reading.delimiter, len(expected) // 5) is not None


def read(source: Source, reading: Reading, trace: Trace) -> None:
    preset = PRESETS.get(trace.format, Preset(""))
    header, columns = _layout(source, reading, preset)
    header = header._replace(dates=reading.dates)
    if reading.queue_by:
        columns.pop("queue", None)
    if reading.queue_column():
        columns["queue"] = Column(*reading.queue_column())
    check_columns(source, header, [column.name for column in columns.values()])
    _check_fields(source, columns)
    rows = _Rows(columns, preset.snapshot)
    trace.jobs += convert_rows(source, header, csv_records(source, header), rows.job, trace.skipped)
    if "submit" in columns and not columns["submit"].unit and not preset.columns:
        _check_not_days(source, columns["submit"].name, trace.jobs)
    if trace.format == "helios":
        _add_pools(source.head[: header.line], trace, guaranteed=not reading.queue_by)


def _layout(source: Source, reading: Reading, preset: Preset) -> tuple[Header, Columns]:
    """A column that has a field's own name needs no mention."""
    if reading.columns and "=" not in reading.columns:
        header, columns = _named_by_user(source, reading), {}
    else:
        columns = parse_columns(preset.columns) | parse_columns(reading.columns)
        expected = [column.name for column in columns.values()] or ["submit"]
        tolerances = range(len(expected))
        found = next(filter(None, (find_header(source, expected, reading.delimiter, n) for n in tolerances)), None)
        if found is None:
            raise ReadError(f"{source.path} has no header with {', '.join(expected)}: {_ADVICE}")
        header = found
    taken = {column.name for column in columns.values()}
    own = {field: Column(field) for field in FIELDS if field in header.columns and field not in taken}
    return header, (columns if preset.columns else own | columns)


def _named_by_user(source: Source, reading: Reading) -> Header:
    names = [column_name(name) for name in reading.columns.split(",")]
    first = next((line for line in source.head if line.strip()), "")
    for separator in separators(reading.delimiter):
        if len(split(first, separator)) == len(names):
            return Header(0, separator, names)
    raise ReadError(f"{source.path}: its first row does not have the {len(names)} columns of --columns")


def _check_fields(source: Source, columns: Columns) -> None:
    needs = {
        "submit": "submit" in columns or "start" in columns,
        "duration, or start and end": "duration" in columns or {"start", "end"} <= columns.keys(),
        "cpu, memory or gpu": any(map(resource_of, columns)),
    }
    if missing := [fields for fields, met in needs.items() if not met]:
        raise ReadError(f"{source.path} has no column for {', nor for '.join(missing)}: {_ADVICE}")


def _check_not_days(source: Source, column: str, jobs: list[Job]) -> None:
    if all(job.submitted // SECOND in SPREADSHEET_DAYS for job in jobs) and any(job.submitted % SECOND for job in jobs):
        raise ReadError(
            f"{source.path}: {column} may hold seconds, or days, as a spreadsheet counts them: "
            f"give --columns submit={column}:s or submit={column}:d"
        )


def _add_pools(comments: list[str], trace: Trace, guaranteed: bool) -> None:
    """A comment above the table may give the nodes of each virtual cluster."""
    listed = " ".join(line.partition("pool sizes")[2].partition(":")[2] for line in comments)
    pools = {name: int(nodes) for name, nodes in _POOL.findall(listed)}
    trace.nodes += numbered_nodes([(sum(pools.values()), USUAL_NODE)])
    if guaranteed:
        trace.guarantees = {name: {GPU: nodes * USUAL_NODE[GPU]} for name, nodes in pools.items()}


class _Rows:
    def __init__(self, columns: Columns, snapshot: bool) -> None:
        self._columns = {field: Column("\0") for field in FIELDS} | columns
        self._given = columns.keys()
        self._resources = {resource: column for field, column in columns.items() if (resource := resource_of(field))}
        self._snapshot = snapshot
        self._count = 0

    def job(self, row: Row) -> Job:
        self._count += 1
        submitted, started, duration = self._times(row)
        total = self._total(row)
        name, service = self._name(row, "name") or f"job-{self._count}", self._name(row, "service")
        limit = self._span(row, "limit")
        return Job(
            name=service or name,
            instance=name if service else "",
            submitted=submitted,
            started=started,
            duration=duration,
            estimate=limit if limit and limit > 0 else None,
            total=total,
            members=self._integer(row, "nodes", least=0) or (1 if service else None),
            user=self._name(row, "user") or DEFAULT_USER,
            group=self._name(row, "group"),
            queue=self._name(row, "queue"),
            priority=self._integer(row, "priority", least=-(2**31)),
            max_per_node=max(self._integer(row, "max_per_node", least=-1), 0)
            if "max_per_node" in self._given
            else None,
        )

    def _times(self, row: Row) -> tuple[int, int | None, int | None]:
        submitted, started, ended = (self._time(row, field) for field in ("submit", "start", "end"))
        if self._snapshot:
            submitted, started = submitted or 0, started or 0
        submitted = started if submitted is None else submitted
        if submitted is None:
            raise Skip("no submit time")
        if "duration" in self._given:
            duration = self._span(row, "duration") or 0
        elif started is None:
            raise Skip("never started")
        elif ended is None and self._snapshot:
            return submitted, started, None
        else:
            duration = 0 if ended is None else ended - started
        if duration <= 0:
            raise Skip("no run time")
        return submitted, started, duration

    def _total(self, row: Row) -> Amounts:
        total = {name: amount for name, column in self._resources.items() if (amount := _amount(row, name, column))}
        if not total:
            raise Skip("asks for nothing")
        if total.get(GPU, 0) > DEVICE:  # More than a share of one device is whole devices.
            total[GPU] += -total[GPU] % DEVICE
        return total

    def _name(self, row: Row, field: str) -> str:
        return row.name(self._columns[field].name)

    def _integer(self, row: Row, field: str, least: int) -> int:
        column = self._columns[field].name
        number = row.number(column) or 0
        if number != int(number) or not least <= number < 2**31:
            raise row.fault(column, f"write a whole number from {least:,} to {2**31 - 1:,}")
        return int(number)

    def _time(self, row: Row, field: str) -> int | None:
        column = self._columns[field]
        return row.time(column.name, TIME_UNITS[column.unit or "s"])

    def _span(self, row: Row, field: str) -> int | None:
        column = self._columns[field]
        return row.span(column.name, TIME_UNITS[column.unit or "s"])


def _amount(row: Row, resource: str, column: Column) -> int:
    if spelled := _WITH_UNIT.fullmatch(row.text(column.name)):
        quantity = spelled[1] + ("k" if spelled[2] == "K" else spelled[2])
    elif not (number := row.number(column.name)) or number == -1:
        return 0
    elif resource == MEMORY and not column.unit:
        raise row.fault(column.name, f"give its unit, as in --columns memory={column.name}:Mi (or :Gi, or :B)")
    else:
        quantity = f"{number:f}{column.unit.removesuffix('B')}"
    try:
        return parse_quantity(resource, quantity)
    except QuantityError as error:
        raise row.fault(column.name, str(error)) from None
