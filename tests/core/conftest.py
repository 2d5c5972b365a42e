import pytest

from tests.core.cluster import Cluster


@pytest.fixture
def cluster():
    return Cluster()
