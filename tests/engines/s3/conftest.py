import pytest


@pytest.fixture
def aws(aws, monkeypatch):
    # Allow one retry, and avoid the backoff delays of more.
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "2")
    return aws
