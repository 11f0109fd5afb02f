"""Prevents a saved result or report from replacing a file that a site reads.

Sources are recorded for the whole process, because a DataFrame can outlive its site, and a merge drops its metadata.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path

from rainlytics_nb.config.alerts import load_alert_config
from rainlytics_nb.config.file import ConfigFile
from rainlytics_nb.config.settings import Settings
from rainlytics_nb.errors import QuestionError, RainlyticsError
from rainlytics_nb.files import get_data_directory
from rainlytics_nb.sources.files import LocalFiles
lazy from rainlytics_nb.sources.formats.base import NO_TIME_COLUMN, NOT_A_LOG
lazy from rainlytics_nb.sources.reader import read_batches
lazy from rainlytics_nb.sources.summaries import REPORT_PREFIX, SUMMARY_PREFIX

type _FieldNames = tuple[str, ...] | None

# Binary or markup content can resemble a damaged log by chance.
_DOCUMENT_SUFFIXES = (".html", ".pdf", ".xlsx")

_log_locations: set[tuple[Path, _FieldNames]] = set()
_summary_locations: set[Path] = set()
_config_paths: set[Path] = set()


def protect_logs(source: LocalFiles, fields: Sequence[str] | None) -> None:
    _log_locations.update((path, None if fields is None else tuple(fields)) for path in source.paths)


def protect_summaries(location: Path) -> None:
    """`location` is one report's file, or the directory that contains summaries/ and reports/."""
    _summary_locations.add(location)


def protect_config(file: ConfigFile) -> None:
    """Protect `file`, and the logs and alert histories of all of its sites."""
    _config_paths.add(file.path)


def check_not_source(path: Path) -> None:
    """Raise `QuestionError` if `path` is a protected file under any name, such as a symbolic or hard link."""
    target = path.expanduser()
    if os.path.isfile(target) and (description := next(_describe_uses(target), None)):  # noqa: PTH113 - never raises
        raise QuestionError(f"Can't save {path}: it is {description}, which saving would destroy. Choose another path.")


def _describe_uses(target: Path) -> Iterator[str]:
    """Yield a description of each way in which a site uses the file `target`."""
    log_locations = _log_locations.copy()
    for config_path in _config_paths.copy():
        if _is_same_file(config_path, target):
            yield "a site's settings file"
        with suppress(RainlyticsError):  # The file may have been made invalid since the site was opened.
            log_locations.update(_list_configured_logs(config_path))
            if any(_is_same_file(history, target) for history in _list_alert_histories(config_path)):
                yield f"the alert history that {config_path} names"
    if any(_is_same_file(path, target) for path in get_data_directory().rglob("*")):
        yield f"the secret or an alert history in {get_data_directory()}"
    for location in _summary_locations.copy():
        stored = (path for prefix in (SUMMARY_PREFIX, REPORT_PREFIX) for path in (location / prefix).rglob("*.json"))
        if any(_is_same_file(path, target) for path in (location, *stored)):
            yield f"part of the summaries opened from {location}"
    # An earlier export may be in a source directory too, and may be replaced unless it is read as a log.
    log_fields = {fields for fields in {fields for _, fields in log_locations} if _is_log(target, fields)}
    for location, fields in log_locations:
        if fields in log_fields and _contains_file(location, target):
            yield f"a log file of the source {location}"


def _list_configured_logs(config_path: Path) -> Iterator[tuple[Path, _FieldNames]]:
    for site in ConfigFile(config_path).load().sites.values():
        locations, fields = site.source.get("source", []), site.source.get("fields")
        for location in [locations] if isinstance(locations, str) else locations:
            if os.path.isabs(location):  # noqa: PTH117 - local paths are absolute, unlike "athena" and URLs
                yield Path(location), fields and tuple(fields.replace(",", " ").split())


def _list_alert_histories(config_path: Path) -> Iterator[Path]:
    for site in (None, *ConfigFile(config_path).load().sites):
        if path := load_alert_config(Settings(config=ConfigFile(config_path, site))).history_path:
            yield path


def _is_log(path: Path, fields: _FieldNames) -> bool:
    """Return True if `path` has a log's rows or header, or may be a log that is damaged or needs other `fields`."""
    source = LocalFiles(path)
    try:
        with closing(
            read_batches(source, list(enumerate(source.list_objects())), fields=fields, batch_rows=1)
        ) as batches:
            batch = next(batches)
    except RainlyticsError:
        return True
    if len(batch.table) or batch.reports[0].format:
        return True
    is_unrelated = batch.reports[0].problem in (None, NOT_A_LOG, NO_TIME_COLUMN)
    return not is_unrelated and path.suffix.lower() not in _DOCUMENT_SUFFIXES


def _contains_file(location: Path, target: Path) -> bool:
    try:
        log_objects, size = LocalFiles(location).list_objects(), target.stat().st_size
    except RainlyticsError:
        return False
    return any(log_object.size == size and _is_same_file(log_object.name, target) for log_object in log_objects)


def _is_same_file(path: str | Path, target: Path) -> bool:
    try:
        return target.samefile(path)
    except OSError:
        return False
