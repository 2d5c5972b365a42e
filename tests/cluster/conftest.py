import uuid

import pytest

from tests.cluster.deployment import NODES, Deployment
from tests.conftest import Site
from tests.mosquitto import Mosquitto


@pytest.fixture(scope="module")
def deployment(kafka, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    with Mosquitto(folder / "mosquitto", NODES) as broker:
        deployment = Deployment(folder, Site(f"kafka://{kafka}", f"test-{uuid.uuid4().hex[:12]}"), broker)
        try:
            deployment.open()
            yield deployment
        finally:
            deployment.close()


@pytest.fixture
def cluster(deployment, tmp_path):
    """The one deployment, whole and idle, with a working folder of this test's own."""
    deployment.make_whole(tmp_path)
    return deployment
