"""A test that takes `views` runs on SQLite and on PostgreSQL. `sqlite_views` and `postgres_views` are one of them.

To save time, PostgreSQL gets only some of the simulated workloads, and no test with a commit for each event.
MUSTER_TEST_POSTGRES=all gives it the rest too.
"""

import os
from contextlib import closing

import pytest

from tests.postgres import NoPostgres, Postgres
from tests.views.support import ViewsFile, ViewsSchema

SQLITE_ONLY = {
    "test_a_file_that_is_no_database_is_named",
    "test_reading_before_any_projector_ran_says_so_and_creates_nothing",
    "test_the_manuals_queries_give_what_it_says",
}
POSTGRES_WORKLOADS = {"gangs", "messy 1"}


def pytest_generate_tests(metafunc):
    if "database" in metafunc.fixturenames:
        both = metafunc.function.__name__ not in SQLITE_ONLY
        metafunc.parametrize("database", ["sqlite", "postgres"] if both else ["sqlite"])


def pytest_collection_modifyitems(items):
    if os.environ.get("MUSTER_TEST_POSTGRES") != "all":
        items[:] = [item for item in items if not _is_slow_on_postgres(item)]


def _is_slow_on_postgres(item):
    given = item.callspec.params if hasattr(item, "callspec") else {}
    if given.get("database") != "postgres":
        return False
    workloads = {given[name] for name in ("run", "workload") if name in given}
    return not workloads <= POSTGRES_WORKLOADS or given.get("size") in (1, 7) or "after_every_event" in item.name


@pytest.fixture(scope="session")
def postgres():
    try:
        server = Postgres()
    except NoPostgres as reason:
        pytest.skip(str(reason))
    with server:
        yield server


@pytest.fixture
def sqlite_views(tmp_path):
    return ViewsFile(tmp_path / "views.db")


@pytest.fixture
def postgres_views(postgres):
    with closing(ViewsSchema(postgres)) as views:
        yield views


@pytest.fixture
def views(request, database):
    return request.getfixturevalue(f"{database}_views")


@pytest.fixture
def other_views(tmp_path):
    """Always on SQLite, so that comparing `views` with it also compares the two databases."""
    return ViewsFile(tmp_path / "other.db")
