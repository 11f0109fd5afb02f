"""Log files on a local disk."""

import glob
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from rainlytics_nb.errors import SourceError
from rainlytics_nb.sources.objects import LogObject, sort_by_date

type Location = str | os.PathLike[str]

_IGNORED_NAMES = frozenset(
    {"thumbs.db", "desktop.ini", "icon\r", "__macosx", "__pycache__", "$recycle.bin", "lost+found"}
    | {"_success", "_metadata", "_common_metadata", "_temporary"}
)
_IGNORED_PREFIXES = (".", "~$")
_IGNORED_SUFFIXES = ("_$folder$", ":zone.identifier")


class LocalFiles:
    """A file, a directory tree, a glob pattern, or a list of them."""

    def __init__(self, source: Location | Iterable[Location]) -> None:
        locations = [os.fspath(item) for item in ([source] if isinstance(source, str | os.PathLike) else source)]
        if not locations or not all(locations):
            raise SourceError(f"No path was given in {source!r}. Pass a log file, a directory or a glob pattern.")
        # Resolve the paths now, because a notebook can change its working directory later.
        self._paths = {text: Path(os.path.realpath(os.path.expanduser(text))) for text in locations}  # noqa: PTH111
        self.label = ", ".join(locations[:3]) + (f" and {len(locations) - 3:,} more" if len(locations) > 3 else "")
        self.paths = frozenset(self._paths.values())
        self.identity = "\n".join(sorted(map(str, self.paths)))

    def list_objects(self) -> list[LogObject]:
        try:
            objects = {item.name: item for text, path in self._paths.items() for item in _list_location(path, text)}
        except OSError as error:
            raise _build_read_error(error.filename, error) from error
        if not objects:
            raise SourceError(
                f"There are no files in {self.label}. Check the path, or download the logs with `aws s3 sync`."
            )
        return sort_by_date(objects.values())

    def open(self, log_object: LogObject) -> BinaryIO:
        try:
            return open(log_object.name, "rb", buffering=0)  # noqa: PTH123 - a Path costs as much as reading a tiny file
        except OSError as error:
            raise _build_read_error(log_object.name, error) from error


def is_ignored_file(name: str) -> bool:
    """Return True for the names of hidden and system files, such as `Thumbs.db`."""
    name = name.lower()
    return name in _IGNORED_NAMES or name.startswith(_IGNORED_PREFIXES) or name.endswith(_IGNORED_SUFFIXES)


def _build_read_error(name: str, error: OSError) -> SourceError:
    return SourceError(f"Can't read {name}: {error.strerror}. Check that it exists and is readable, then try again.")


def _list_location(path: Path, location: str) -> Iterator[LogObject]:
    """Yield the files at `path`, which is the resolved form of the user's `location`."""
    visited: set[str] = set()
    for match in [path] if path.exists() else _expand_glob(path, location):
        yield from _list_path(match, visited)


def _expand_glob(pattern: Path, location: str) -> list[Path]:
    if glob.escape(location) == location:
        raise SourceError(
            f"There is no file or directory at {pattern}. Check the spelling; "
            "a relative path starts from the working directory."
        )
    # Existing parent directories are matched literally, since the working directory's name may contain brackets.
    root = next(parent for parent in pattern.parents if parent.exists())
    names = glob.glob(str(pattern.relative_to(root)), root_dir=root, recursive=True)  # noqa: PTH207
    matches = [root / name for name in names if not any(map(is_ignored_file, name.split(os.sep)))]  # noqa: PTH206
    if not matches:
        raise SourceError(f"No files match {pattern}. Check the pattern, or pass the directory itself.")
    return matches


def _list_path(path: Path, visited: set[str]) -> Iterator[LogObject]:
    if path.is_dir():
        yield from _walk_directory(os.path.realpath(path), visited)
    elif path.is_file():
        yield _create_log_object(os.path.realpath(path), path.stat())


def _walk_directory(directory: str, visited: set[str]) -> Iterator[LogObject]:
    """`directory` is already resolved, so only symlinks below it need resolving. That keeps a long listing fast."""
    if directory in visited:
        return
    visited.add(directory)
    with os.scandir(directory) as listing:
        entries = [entry for entry in listing if not is_ignored_file(entry.name)]
    for entry in entries:
        if entry.is_symlink():
            yield from _list_path(Path(entry.path), visited)
        elif entry.is_dir():
            yield from _walk_directory(entry.path, visited)
        elif entry.is_file():
            try:
                yield _create_log_object(entry.path, entry.stat())
            except FileNotFoundError:
                continue  # A download in progress renames its temporary files.


def _create_log_object(name: str, stat: os.stat_result) -> LogObject:
    # Sync tools set mtime, so a replaced file can keep its mtime. They can't set ctime.
    return LogObject(name, stat.st_size, f"{stat.st_size}-{stat.st_mtime_ns}-{stat.st_ctime_ns}")
