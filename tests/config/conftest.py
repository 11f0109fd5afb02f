import pytest

from tests.logs import make_sample_day, write_delivery


@pytest.fixture
def file(tmp_path, monkeypatch):
    """Where rainlytics.toml goes, in a working folder that has `logs/`."""
    write_delivery(tmp_path / "logs", make_sample_day())
    monkeypatch.chdir(tmp_path)
    return tmp_path / "rainlytics.toml"
