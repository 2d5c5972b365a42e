"""Connections to the database of the views, and what differs between SQLite and PostgreSQL."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
from sqlalchemy import URL, Connection, Engine, Insert, create_engine, event, inspect, make_url, select
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import ArgumentError, DBAPIError

from muster.model.base import MusterError
from muster.views.rows import PositionRow
from muster.views.tables import POSITION, View

LOCK_SECONDS = 30
"""How long a connection waits for another's lock on a SQLite file."""

_URL_FORMS = "sqlite:///FILE or postgresql://USER@HOST/DATABASE"


class ViewsError(MusterError):
    pass


class Database:
    def __init__(self, url: str, *, writing: bool = False) -> None:
        self._url = _parse(url)
        self._file = Path(self._url.database or "") if self._url.get_backend_name() == "sqlite" else None
        self.name = str(self._file or self._url.set(query={}))
        """For messages. It holds no password."""
        if self._file and writing:
            # The views hold every job's command and environment.
            self._file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            self._engine = _sqlite(self._url, writing) if self._file else _postgresql(self._url, writing)
        except (ImportError, ArgumentError) as error:
            raise ViewsError(f"the driver for {self.name} cannot be loaded: {error}") from error

    def is_missing(self) -> bool:
        """Connecting would create a SQLite file, which is not for a reader to do."""
        return self._file is not None and not self._file.exists()

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        """A reader sees the views at one position throughout. A writer's changes commit as one, even to tables."""
        try:
            with self._engine.begin() as connection:
                yield connection
        except DBAPIError as error:
            raise ViewsError(f"the database of the views, {self.name}, failed: {error.orig}") from error

    def close(self) -> None:
        self._engine.dispose()


def read_position(connection: Connection) -> PositionRow | None:
    """None if the database holds no views."""
    if not inspect(connection).has_table(POSITION.table.name):
        return None
    found = connection.execute(select(POSITION.table)).mappings().first()
    return POSITION.read(found) if found else None


def upsert(connection: Connection, view: View[Any]) -> Insert:
    """An insert that overwrites the row with the same key."""
    insert = sqlite.insert(view.table) if connection.dialect.name == "sqlite" else postgresql.insert(view.table)
    others = {column.name: insert.excluded[column.name] for column in view.c if not column.primary_key}
    return insert.on_conflict_do_update(index_elements=view.key, set_=others)


def _parse(text: str) -> URL:
    try:
        url = make_url(text)
    except (ArgumentError, ValueError):
        # The text is not quoted, since it may hold a password.
        raise ViewsError(f"--views takes a database URL: {_URL_FORMS}") from None
    if url.get_backend_name() not in ("sqlite", "postgresql"):
        raise ViewsError(f"views cannot be kept in {url.get_backend_name()}: use {_URL_FORMS}")
    if url.get_backend_name() == "sqlite" and url.database in (None, "", ":memory:"):
        raise ViewsError("views in SQLite need a file that others can read: use sqlite:///FILE")
    return url


def _engine(url: URL, **settings: Any) -> Engine:
    return create_engine(url, json_serializer=_to_json, json_deserializer=msgspec.json.decode, **settings)


def _to_json(value: object) -> str:
    return msgspec.json.encode(value, order="deterministic").decode()


def _postgresql(url: URL, writing: bool) -> Engine:
    return _engine(url, isolation_level="READ COMMITTED" if writing else "REPEATABLE READ", pool_pre_ping=True)


def _sqlite(url: URL, writing: bool) -> Engine:
    # Left to itself, the driver would begin no transaction before a read or a change of tables.
    engine = _engine(url, connect_args={"timeout": LOCK_SECONDS, "isolation_level": None})
    begin = "BEGIN IMMEDIATE" if writing else "BEGIN"
    event.listen(engine, "begin", lambda connection: connection.exec_driver_sql(begin))
    if writing:
        event.listen(engine, "connect", lambda connection, _: _use_wal(connection))
    return engine


def _use_wal(connection: sqlite3.Connection) -> None:
    # A power cut may then lose the last commits, but loses their position with them, so they are made again.
    connection.execute("PRAGMA synchronous = NORMAL")
    deadline = time.monotonic() + LOCK_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            # When two connections switch a new file at once, SQLite fails one of them without waiting.
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
