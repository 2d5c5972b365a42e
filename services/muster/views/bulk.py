"""An upsert of many rows as a few statements, where the drivers would run one for each row.

On PostgreSQL that saves most of the cost. On SQLite the driver also hands the interpreter's lock over at every
statement, so beside a busy thread, such as the engine's in `muster up`, each row would wait some milliseconds.
"""

import re
from collections.abc import Callable, Sequence
from itertools import chain
from operator import itemgetter
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import Engine, Table, event

from muster.views.tables import METADATA

Rows = Sequence[tuple[Any, ...]]

SQLITE_ROWS = (512, 32, 1)
"""In one statement. With few sizes, each is compiled once. SQLite takes 32,766 values."""
POSTGRESQL_ROWS = 2_000

_UPSERT = re.compile(r"(INSERT INTO (\w+) \(.*?\)) VALUES (\(.*?\)) (ON CONFLICT .*)")


class Upsert(NamedTuple):
    table: Table
    head: str
    values: str
    tail: str


def write_in_bulk(engine: Engine, write: Callable[[Any, Upsert, Rows], None]) -> None:
    """It takes over the statements of `database.upsert` that come with whole rows as tuples."""

    def execute_many(cursor: Any, statement: str, rows: Rows, context: object) -> bool | None:
        if not (parts := _UPSERT.fullmatch(statement)) or not isinstance(rows[0], tuple):
            return None
        head, table, values, tail = parts.groups()
        write(cursor, Upsert(METADATA.tables[table], head, values, tail), rows)
        return True

    event.listen(engine, "do_executemany", execute_many)


def as_values(cursor: Any, upsert: Upsert, rows: Rows) -> None:
    done = 0
    for size in SQLITE_ROWS:
        statement = f"{upsert.head} VALUES {','.join([upsert.values] * size)} {upsert.tail}"
        while len(rows) - done >= size:
            cursor.execute(statement, list(chain.from_iterable(rows[done : done + size])))
            done += size


def as_json(cursor: Any, upsert: Upsert, rows: Rows) -> None:
    """One parameter holds the rows, since psycopg takes far longer over each value than msgspec does."""
    from sqlalchemy.dialects import postgresql

    columns = list(upsert.table.c)
    key = itemgetter(*(index for index, column in enumerate(columns) if column.primary_key))
    latest = list({key(row): row for row in rows}.values())  # A statement may change a row only once.
    dialect = postgresql.dialect()  # type: ignore[no-untyped-call]
    cells = ", ".join(f"(cells ->> {index})::{column.type.compile(dialect)}" for index, column in enumerate(columns))
    statement = f"{upsert.head} SELECT {cells} FROM jsonb_array_elements(%s::jsonb) AS cells {upsert.tail}"
    for start in range(0, len(latest), POSTGRESQL_ROWS):
        cursor.execute(statement, [msgspec.json.encode(latest[start : start + POSTGRESQL_ROWS]).decode()])
