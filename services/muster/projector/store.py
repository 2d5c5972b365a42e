"""The writing side of the database: its tables, and batches that commit together with their position."""

import logging
from collections.abc import Iterable

from msgspec.structs import asdict
from sqlalchemy import Connection, insert, inspect, update

from muster.model.events import Entry
from muster.projector.cache import CACHED_ROWS
from muster.projector.projection import Projection
from muster.views.database import Database, ViewsError, read_position
from muster.views.rows import SCHEMA_VERSION, PositionRow
from muster.views.tables import METADATA, POSITION

logger = logging.getLogger(__name__)

REMEDY = "name another database with --views, or replace them with `muster projector --rebuild`"


class Overtaken(Exception):
    """Another projector has moved the views. Nothing was written; `resume` tells where they now are."""


class Store:
    """Its methods block, and are for one thread at a time. After any error, go on only through `resume`."""

    def __init__(self, url: str, pool: str, cached_rows: int = CACHED_ROWS) -> None:
        self._database = Database(url, writing=True)
        self.name = self._database.name
        self._pool = pool
        self._cached_rows = cached_rows
        self._projection = Projection(cached_rows)

    def resume(self, *, rebuild: bool = False) -> PositionRow:
        """Where the views stand, after making their tables if need be."""
        self._projection = Projection(self._cached_rows)
        with self._database.transaction() as connection:
            position = read_position(connection)
            if position is None:
                self._refuse_foreign_tables(connection)
            elif not rebuild and self._is_current(position):
                return position
            return self._start_afresh(connection)

    def advance(self, before: PositionRow, entries: Iterable[Entry], after: PositionRow) -> None:
        """Apply the entries, provided that the views still stand at `before`."""
        unmoved = (POSITION.c[name] == value for name, value in asdict(before).items())
        with self._database.transaction() as connection:
            # This comes first, since it also locks out other projectors until the commit.
            if not connection.execute(update(POSITION.table).where(*unmoved).values(asdict(after))).rowcount:
                raise Overtaken
            self._projection.write(connection, entries)

    def close(self) -> None:
        self._database.close()

    def _is_current(self, position: PositionRow) -> bool:
        if position.pool != self._pool:
            raise ViewsError(f"the views in {self.name} are of pool {position.pool}, not {self._pool}: {REMEDY}")
        if position.schema_version > SCHEMA_VERSION:
            raise ViewsError(f"the views in {self.name} were written by a newer release of Muster: {REMEDY}")
        if position.schema_version < SCHEMA_VERSION:
            logger.info("rebuilding the views in %s, which an older release wrote", self.name)
        return position.schema_version == SCHEMA_VERSION

    def _refuse_foreign_tables(self, connection: Connection) -> None:
        present = set(inspect(connection).get_table_names())
        if POSITION.table.name not in present and (clashing := sorted(present & set(METADATA.tables))):
            raise ViewsError(
                f"{self.name} holds tables that Muster did not make ({', '.join(clashing)}): "
                "give the views a database of their own with --views"
            )

    def _start_afresh(self, connection: Connection) -> PositionRow:
        METADATA.drop_all(connection)
        METADATA.create_all(connection)
        start = PositionRow(pool=self._pool, schema_version=SCHEMA_VERSION, seq=0, time=0, log_offset=0, chain="")
        connection.execute(insert(POSITION.table).values(asdict(start)))
        return start
