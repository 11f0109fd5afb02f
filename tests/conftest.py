import json
import os
import signal
from datetime import date

import pytest
import xxhash
from filelock import FileLock

import rainlytics_nb as rl
from rainlytics_nb.engines.duckdb.scrubber import Scrubber
from rainlytics_nb.sources.demo import write_demo_logs
from tests.logs import write_delivery
from tests.scrub_cache import scrub_records_with_cache
lazy from tests.aws.environment import run_local_aws


def pytest_configure():
    # A shell ignores SIGINT in its background jobs, and the subprocesses of the Ctrl-C tests would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def shared_directory(tmp_path_factory):
    """A temporary directory that all pytest-xdist workers of this run share."""
    base_directory = tmp_path_factory.getbasetemp()
    return base_directory.parent if "PYTEST_XDIST_WORKER" in os.environ else base_directory


@pytest.fixture(scope="session", autouse=True)
def _isolate_environment(shared_directory):
    """Keep the cache and the secret in a temporary home, and point every AWS call at a closed loopback port.

    Workers share the home, so each demo is generated and loaded once per run.
    """
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("AWS_", "RAINLYTICS_")) and not name.startswith("RAINLYTICS_TEST"):
                patch.delenv(name)
        for name, value in {
            "RAINLYTICS_NB_HOME": shared_directory / "home",
            "AWS_ACCESS_KEY_ID": "testing",
            "AWS_SECRET_ACCESS_KEY": "testing",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_ENDPOINT_URL": "http://127.0.0.1:9",
        }.items():
            patch.setenv(name, str(value))
        yield


@pytest.fixture(scope="session", autouse=True)
def _cache_scrub_lookups():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Scrubber, "scrub_records", scrub_records_with_cache)
        yield


@pytest.fixture
def create_site(request, tmp_path, tmp_path_factory):
    """Return a function that writes records to log files and opens them as a site.

    Equal records share a directory, and so a cache, which makes opening them again several times faster. A test that
    uses `monkeypatch` gets its own directory, so that its patches apply to the load.
    """
    root = tmp_path if "monkeypatch" in request.fixturenames else tmp_path_factory.getbasetemp()

    def create(*records, **settings):
        directory = root / f"logs-{xxhash.xxh3_64_hexdigest(json.dumps(records).encode())}"
        if not directory.exists():
            write_delivery(directory, records)
        return rl.logs(directory, **{"now": "2026-12-01", **settings})

    return create


@pytest.fixture(scope="session")
def demo():
    return rl.demo(requests=60_000)


@pytest.fixture(scope="session")
def demo_logs(shared_directory):
    """A directory of demo log files. All tests share it, so none may write to it."""
    directory = shared_directory / "demo-logs"
    with FileLock(directory.with_suffix(".lock")):
        if not directory.exists():
            write_demo_logs(directory, requests=20_000, last_day=date(2026, 10, 8), partitions="daily")
    return directory


@pytest.fixture(scope="module")
def aws_servers(request):
    """Mock AWS services. They can run SQL only in a module that is marked `athena`."""
    with run_local_aws(trino=bool(request.node.get_closest_marker("athena"))) as servers:
        yield servers


@pytest.fixture
def aws(aws_servers):
    yield aws_servers
    aws_servers.reset()
