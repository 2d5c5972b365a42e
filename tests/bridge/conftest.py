import pytest

from tests.bridge.pool import Pool


@pytest.fixture
def pool():
    return Pool()
