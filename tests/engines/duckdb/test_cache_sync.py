"""After any change to the logs or the cache, results equal those of an uncached load."""

import errno
import gzip
import os
import shutil
import subprocess
import sys
import time

import pytest

import rainlytics_nb as rl
from rainlytics_nb.engines.duckdb import loader
from rainlytics_nb.engines.duckdb.store import DirectoryStore
from rainlytics_nb.model import user_agents
from rainlytics_nb.sources.files import LocalFiles
from tests.logs import get_only_row, get_rows, make_beacon, make_view, write_delivery, write_object
from tests.metrics.reference import generate_traffic

# Arguments: the log directory, the cache directory, and the number of cache writes after which to exit with status 9.
LOAD_SCRIPT = """
import os, sys, rainlytics_nb as rl
from rainlytics_nb.engines.duckdb.store import DirectoryStore
write_file, allowed_writes = DirectoryStore.write_file, iter(range(int(sys.argv[3])))
DirectoryStore.write_file = lambda *args: os._exit(9) if next(allowed_writes, None) is None else write_file(*args)
print(rl.logs(sys.argv[1], cache=sys.argv[2]).overview().rl.total["views"])
"""


def run_queries(site):
    results = (site.overview(by="day"), site.beacon_events(), site.status_codes(), site.health())
    return [get_rows(result) for result in results]


def run_uncached(directory, **settings):
    return run_queries(rl.logs(directory, cache=False, **settings))


def list_cache_files(cache, pattern="*-*.*"):
    return sorted(cache.rglob(pattern))


def start_load_process(directory, cache, max_writes=10_000):
    command = [sys.executable, "-c", LOAD_SCRIPT, directory, cache, str(max_writes)]
    return subprocess.Popen(command, stdout=subprocess.PIPE)


@pytest.fixture(scope="module")
def shared_logs(tmp_path_factory):
    """A log directory that tests must not modify."""
    return write_delivery(tmp_path_factory.mktemp("logs"), [hit.to_record() for hit in generate_traffic(1)])


@pytest.fixture(scope="module")
def expected(shared_logs):
    return run_uncached(shared_logs)


@pytest.fixture(scope="module")
def cache_template(shared_logs, tmp_path_factory):
    directory = tmp_path_factory.mktemp("cache")
    run_queries(rl.logs(shared_logs, cache=directory))
    return directory


@pytest.fixture
def mutable_logs(shared_logs, tmp_path):
    return shutil.copytree(shared_logs, tmp_path / "logs")


@pytest.fixture
def cache(tmp_path):
    """An empty cache directory, with glob characters in its name."""
    return tmp_path / "cache [1]"


@pytest.fixture
def warm_cache(cache_template, cache):
    """A cache of `shared_logs` that has every table that `run_queries` reads."""
    return shutil.copytree(cache_template, cache)


def test_refresh_picks_up_late_changed_and_removed_objects(mutable_logs, cache):
    site = rl.logs(mutable_logs, cache=cache)
    before, objects = run_queries(site), sorted(mutable_logs.rglob("*.gz"))
    late_views = [make_view("late", timestamp=each) for each in ("2026-10-23 23:59:59", "2026-10-24 00:00:05")]
    write_object(mutable_logs / "late.gz", late_views)
    write_object(objects[3], [make_view("changed", timestamp="2026-10-22 05:00")])
    for path in objects[40:70]:
        path.unlink()
    assert run_queries(site) == before
    assert run_queries(site.refresh()) == run_uncached(mutable_logs) != before


def test_mutating_a_result_does_not_change_the_cached_result(shared_logs, warm_cache):
    site = rl.logs(shared_logs, cache=warm_cache)
    result = site.pageviews()
    original_rows = get_rows(result)
    result.loc[0, ["path", "views"]] = "/changed", 0
    assert get_rows(site.pageviews()) == original_rows != get_rows(result)


def test_only_new_objects_are_read_and_only_their_days_are_rebuilt(mutable_logs, cache, monkeypatch):
    run_queries(rl.logs(mutable_logs, cache=cache))
    before = set(list_cache_files(cache))
    write_object(mutable_logs / "new.gz", [make_view("new", timestamp="2026-10-27 23:00")])
    opened, open_object = [], LocalFiles.open
    monkeypatch.setattr(LocalFiles, "open", lambda self, obj: opened.append(obj.name) or open_object(self, obj))
    run_queries(rl.logs(mutable_logs, cache=cache))
    assert opened == [str(mutable_logs / "new.gz")]
    assert len({path.name.split("-")[1] for path in set(list_cache_files(cache)) - before}) == 2


def test_hourly_refreshes_compact_small_files(tmp_path, cache):
    directory = write_delivery(tmp_path / "hourly", [make_view("a", timestamp="00:00")])
    site = rl.logs(directory, cache=cache)
    for hour in range(1, 10):
        write_delivery(directory, [make_view("a", timestamp=f"{hour:02}:00")])
        assert get_only_row(site.refresh().overview(), "views") == hour + 1
    assert len(list_cache_files(cache)) <= 7


def test_duplicate_objects_count_once_while_either_exists(tmp_path, cache):
    original = write_object(tmp_path / "logs/a.gz", [make_beacon("a", "signup")])
    (tmp_path / "logs/b.log").write_bytes(gzip.decompress(original.read_bytes()))
    site = rl.logs([tmp_path / "logs", original, original], cache=cache)
    assert get_only_row(site.overview(), "custom_events") == site.health().rl.total["objects_repeated"] == 1
    site = rl.logs(tmp_path / "logs", cache=cache)
    original.unlink()
    assert get_only_row(site.refresh().overview(), "custom_events") == 1


def test_a_request_in_two_objects_counts_once(tmp_path):
    duplicate = make_beacon("a", "signup", x_edge_request_id="one==")
    write_object(tmp_path / "logs/first.gz", [duplicate, make_view("a", x_edge_request_id="two==")])
    write_object(tmp_path / "logs/second.gz", [duplicate])
    site = rl.logs(tmp_path / "logs")
    assert get_only_row(site.overview(), "custom_events") == site.health().rl.total["rows_repeated"] == 1


@pytest.mark.parametrize("pattern", ["requests-*", "table-*", "manifest"])
@pytest.mark.parametrize("damage", ["delete", "truncate", "flip a bit"])
def test_a_damaged_cache_file_is_rebuilt(shared_logs, warm_cache, expected, pattern, damage):
    site = rl.logs(shared_logs, cache=warm_cache)
    site.overview()
    for path in list_cache_files(warm_cache, pattern)[:2]:
        content = bytearray(path.read_bytes())
        content[40] ^= 1
        if damage == "delete":
            path.unlink()
        else:
            path.write_bytes(content[:100] if damage == "truncate" else content)
    assert run_queries(site) == run_queries(rl.logs(shared_logs, cache=warm_cache)) == expected


@pytest.mark.parametrize("pattern", ["requests-*", "table-*", "*-*.*"])
def test_many_damaged_files_are_rebuilt_in_one_sync(tmp_path, cache, pattern):
    views = [make_view("a", timestamp=f"2026-09-{day:02} 10:00") for day in range(1, 31)]
    directory = write_delivery(tmp_path / "logs", views)
    site = rl.logs(directory, cache=cache)
    site.overview()
    for path in list_cache_files(cache, pattern):
        path.write_bytes(path.read_bytes()[:100])
    assert run_queries(site) == run_uncached(directory)


def test_an_open_site_rebuilds_a_deleted_cache(shared_logs, warm_cache, expected):
    site = rl.logs(shared_logs, cache=warm_cache)
    assert run_queries(site) == expected
    shutil.rmtree(warm_cache)
    assert run_queries(site) == expected


def test_a_site_recovers_after_another_site_replaces_its_files(mutable_logs, cache):
    site = rl.logs(mutable_logs, cache=cache)
    run_queries(site)
    sorted(mutable_logs.rglob("*.gz"))[5].unlink()
    rl.logs(mutable_logs, cache=cache)
    assert run_queries(site) == run_uncached(mutable_logs)


@pytest.mark.parametrize("max_writes", [0, 3, 6, 7, 10])
def test_a_load_that_is_killed_at_any_point_loses_no_data(shared_logs, cache, expected, max_writes):
    with start_load_process(shared_logs, cache, max_writes) as process:
        assert process.wait() == 9
    assert run_queries(rl.logs(shared_logs, cache=cache)) == expected
    assert len(list_cache_files(cache, "requests-*")) == 6


def test_two_processes_can_load_concurrently(shared_logs, cache):
    processes = [start_load_process(shared_logs, cache) for _ in range(2)]
    view_counts = [int(process.communicate()[0]) for process in processes]
    assert view_counts == [get_only_row(rl.logs(shared_logs, cache=False).overview(), "views")] * 2
    assert len(list_cache_files(cache, "requests-*")) == 6


@pytest.mark.parametrize("error_code", [errno.ENOSPC, errno.EROFS])
@pytest.mark.parametrize("fails_on_open", [True, False])
def test_a_full_or_read_only_disk_falls_back_to_memory(
    shared_logs, cache, expected, monkeypatch, caplog, error_code, fails_on_open
):
    def raise_os_error(*_):
        raise OSError(error_code, os.strerror(error_code))

    site = None if fails_on_open else rl.logs(shared_logs, cache=cache)
    monkeypatch.setattr(DirectoryStore, "write_file", raise_os_error)
    assert run_queries(site or rl.logs(shared_logs, cache=cache)) == expected
    assert os.strerror(error_code) in caplog.text


def test_settings_crawler_patterns_and_the_version_are_in_the_cache_key(shared_logs, warm_cache, expected, monkeypatch):
    def assert_results_differ(**settings):
        results = run_queries(rl.logs(shared_logs, cache=warm_cache, **settings))
        assert results == run_uncached(shared_logs, **settings) != expected

    for settings in ({"bot_agents": "iPhone"}, {"rules": "rainlytics"}, {"tz": "Asia/Tokyo"}, {"ignore_paths": "/a"}):
        assert_results_differ(**settings)
    monkeypatch.setattr(user_agents, "get_crawler_patterns", lambda: user_agents.CrawlerPatterns("iPhone", "iPhone"))
    assert_results_differ()
    variants = set(warm_cache.glob("*/*"))
    monkeypatch.setattr(loader, "version", lambda _: "99.0")
    rl.logs(shared_logs, cache=warm_cache)
    assert len(set(warm_cache.glob("*/*")) - variants) == 1
    assert len(list(warm_cache.glob("*/*"))) == 4


def test_a_cache_unused_for_a_month_is_evicted_and_other_directories_are_kept(shared_logs, cache, tmp_path):
    rl.logs(write_delivery(tmp_path / "old", [make_view("a")]), cache=cache)
    (old_cache,) = cache.glob("*/*")
    (user_directory := cache / "my-notes").mkdir()
    for path in (old_cache, user_directory):
        os.utime(path, (time.time() - 31 * 86_400,) * 2)
    rl.logs(shared_logs, cache=cache)
    assert (old_cache.exists(), user_directory.exists()) == (False, True)


def test_a_cache_inside_the_log_directory_is_not_read_as_logs(mutable_logs, expected):
    rl.logs(mutable_logs, cache=mutable_logs).overview()
    assert run_queries(rl.logs(mutable_logs, cache=mutable_logs)) == expected
