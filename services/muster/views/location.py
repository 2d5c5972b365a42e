"""Where the views are when nobody says."""

import re
from hashlib import sha256
from pathlib import Path

import platformdirs
from sqlalchemy import URL

from muster.bus.connect import KAFKA_SCHEME, embedded_folder


def default_views_url(bus: str | None, pool: str = "default", prefix: str = "muster") -> str:
    """A SQLite file of its own for each bus, prefix and pool."""
    folder = embedded_folder(bus) or _kafka_folder(str(bus))
    return URL.create("sqlite", database=str(folder.absolute() / f"{prefix}.{pool}.views.db")).render_as_string()


def _kafka_folder(address: str) -> Path:
    servers = ",".join(sorted(address.removeprefix(KAFKA_SCHEME).removesuffix("/").lower().split(",")))
    # The first part is for people. The hash keeps apart the addresses that it makes alike.
    name = f"{re.sub(r'[^a-z0-9.]+', '-', servers)[:60]}-{sha256(servers.encode()).hexdigest()[:8]}"
    return platformdirs.user_data_path("muster", appauthor=False) / "views" / name
