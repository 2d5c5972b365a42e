import pytest

from tests.views.support import ViewsFile


@pytest.fixture
def views(tmp_path):
    return ViewsFile(tmp_path / "views.db")


@pytest.fixture
def other_views(tmp_path):
    return ViewsFile(tmp_path / "other.db")
