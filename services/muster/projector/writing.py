"""Rows on their way to the database."""

import math
from collections.abc import Iterable, Sequence
from enum import StrEnum
from operator import attrgetter
from typing import Any

import msgspec
from sqlalchemy import JSON, Column, Connection

from muster.views.database import upsert
from muster.views.rows import Row
from muster.views.tables import View, field_kinds, storable

_encode = msgspec.json.Encoder(order="deterministic").encode


class TableWriter:
    """Rows go straight to the driver, since SQLAlchemy's work on each would take most of a rebuild's time."""

    def __init__(self, view: View[Any]) -> None:
        self._view = view
        self._json_columns = [index for index, column in enumerate(view.c) if isinstance(column.type, JSON)]
        self._kinds = [field_kinds(field)[0] for field in msgspec.structs.fields(view.row_type)]
        self._rows: list[tuple[Any, ...]] = []
        self._statement = ""

    def add(self, *values: object) -> None:
        """One for each column. They are copied, and replace any row with the same key."""
        if self._json_columns:
            encoded = list(values)
            for index in self._json_columns:
                if (value := values[index]) is not None:
                    encoded[index] = _encode(value).decode()
            values = tuple(encoded)
        self._rows.append(values)

    def write(self, connection: Connection) -> None:
        rows, self._rows = self._rows, []
        if not rows:
            return
        convert = _for_sqlite if connection.dialect.name == "sqlite" else _for_postgresql
        columns = map(convert, self._view.c, self._kinds, zip(*rows, strict=True))
        self._statement = self._statement or self._compile(connection)
        connection.exec_driver_sql(self._statement, list(zip(*columns, strict=True)))

    def _compile(self, connection: Connection) -> str:
        dialect: Any = type(connection.dialect)
        by_position = dialect(paramstyle="qmark" if connection.dialect.name == "sqlite" else "format")
        return str(upsert(connection, self._view).compile(dialect=by_position))


def _for_sqlite(column: Column[Any], kind: object, values: Sequence[Any]) -> Iterable[object]:
    """The driver looks for an adapter for all but plain numbers and strings, which takes longer than storing them.

    SQLite stores NaN as NULL.
    """
    if kind is bool:
        return map(int, values)
    if isinstance(kind, type) and issubclass(kind, StrEnum):
        plain: dict[object, object] = {member: str(member) for member in kind}
        plain[None] = math.nan
        return map(plain.get, values, values)
    return [math.nan if value is None else value for value in values] if column.nullable else values


def _for_postgresql(column: Column[Any], kind: object, values: Sequence[Any]) -> Iterable[object]:
    return [value and storable(value) for value in values] if kind is str else values


class History(TableWriter):
    """A table that keeps some columns of another's rows, as they were at the end of each moment that touched them."""

    def __init__(self, view: View[Any]) -> None:
        super().__init__(view)
        _key, _time, *columns = view.row_type.__struct_fields__
        self._columns_of = attrgetter(*columns)
        self.touched: dict[Any, Row] = {}

    def settle(self, time: int) -> None:
        if self.touched:
            for key, row in self.touched.items():
                self.add(key, time, *self._columns_of(row))
            self.touched.clear()
