import pytest

from tests.engine.pool import Pool


@pytest.fixture
async def pool(site):
    async with site.open() as bus:
        yield Pool(bus)


@pytest.fixture
async def kafka_pool(kafka_site):
    async with kafka_site.open() as bus:
        yield Pool(bus)
