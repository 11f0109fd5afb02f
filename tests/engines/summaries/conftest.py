import pytest

from tests.engines.summaries.deployment import Deployment


@pytest.fixture
def deployment(tmp_path):
    return Deployment(tmp_path / "stored")
