import os

import pytest

from tests.gateway.served import serve


@pytest.fixture(autouse=True)
def own_data_folder(tmp_path, monkeypatch):
    """Neither the developer's settings nor their running pool may reach a test."""
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    for name in [name for name in os.environ if name.startswith("MUSTER_") and not name.startswith("MUSTER_TEST_")]:
        monkeypatch.delenv(name)


@pytest.fixture
async def pool(embedded_site, tmp_path):
    async with serve(embedded_site, tmp_path) as served:
        yield served


@pytest.fixture
async def pool_on_each_bus(site, tmp_path):
    async with serve(site, tmp_path) as served:
        yield served
