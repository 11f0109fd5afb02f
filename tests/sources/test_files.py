import os
import re
from pathlib import Path

import pytest

from rainlytics_nb.errors import SourceError
from rainlytics_nb.sources.files import LocalFiles


def write_files(directory, *names):
    for name in names:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text("log")


def list_names(source):
    return [Path(log_object.name).name for log_object in LocalFiles(source).list_objects()]


def test_a_directory_is_listed_recursively_without_ignored_files(tmp_path):
    write_files(tmp_path, "a.gz", "_logs/b.gz", ".DS_Store", "Thumbs.db", "x/_SUCCESS", ".ipynb_checkpoints/a.gz")
    assert sorted(list_names(tmp_path)) == sorted(list_names(tmp_path / "**" / "*")) == ["a.gz", "b.gz"]


def test_a_hidden_file_is_read_when_named(tmp_path):
    write_files(tmp_path, ".hidden.log")
    assert list_names(tmp_path / ".hidden.log") == [".hidden.log"]


def test_a_file_reached_by_several_paths_is_listed_once(tmp_path):
    write_files(tmp_path, "logs/a.gz")
    (tmp_path / "logs/link.gz").symlink_to(tmp_path / "logs/a.gz")
    (tmp_path / "logs/loop").symlink_to(tmp_path)
    assert list_names([tmp_path, str(tmp_path / "logs/a.gz"), tmp_path / "logs/*.gz"]) == ["a.gz"]


def test_the_home_directory_is_expanded(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    write_files(tmp_path, "logs/a.gz", "logs/b.txt")
    assert list_names("~/logs/*.gz") == ["a.gz"]
    assert LocalFiles("~/logs/").identity == LocalFiles(tmp_path / "logs").identity


def test_a_relative_pattern_is_resolved_against_the_original_working_directory(tmp_path, monkeypatch):
    write_files(tmp_path, "site [old]/a.gz")
    monkeypatch.chdir(tmp_path / "site [old]")
    source = LocalFiles("*.gz")
    monkeypatch.chdir(tmp_path)
    assert [log_object.size for log_object in source.list_objects()] == [3]


def test_distributions_are_interleaved_in_time_order(tmp_path):
    sorted_names = [
        "E2.2026-08-31-23.x.gz",
        "distributionid=E2/year=2026/month=09/day=01/hour=09/b.gz",
        "E1.2026-09-01-10.x.gz",
        "2020-01-01/2026/09/02/00/d.gz",
        "distributionid=E1/year=2026/month=10/day=01/a.gz",
    ]
    write_files(tmp_path, *sorted_names)
    assert list_names(tmp_path) == [Path(name).name for name in sorted_names]


def test_the_version_changes_with_the_content(tmp_path):
    write_files(tmp_path, "a.log")
    source = LocalFiles(tmp_path)
    [before] = source.list_objects()
    assert source.list_objects() == [before]
    (tmp_path / "a.log").write_text("new")
    os.utime(tmp_path / "a.log", (1, 1))
    [after] = source.list_objects()
    assert after.version != before.version
    with source.open(after) as stream:
        assert stream.read() == b"new"


@pytest.mark.parametrize(
    ("name", "cause"), [("nowhere", "no file or directory"), ("*.gz", "No files match"), ("", "no files in")]
)
def test_a_location_without_logs_raises_an_error_that_names_it(tmp_path, name, cause):
    write_files(tmp_path, ".DS_Store")
    with pytest.raises(SourceError, match=f"{cause}.*{re.escape(name)}"):
        list_names(tmp_path / name)


@pytest.mark.parametrize("empty_source", ["", []])
def test_an_empty_path_does_not_mean_the_working_directory(empty_source):
    with pytest.raises(SourceError, match="No path"):
        LocalFiles(empty_source)


def test_opening_a_deleted_file_raises_an_error(tmp_path):
    write_files(tmp_path, "a.log")
    source = LocalFiles(tmp_path)
    [log_object] = source.list_objects()
    (tmp_path / "a.log").unlink()
    with pytest.raises(SourceError, match=r"a\.log"):
        source.open(log_object)
