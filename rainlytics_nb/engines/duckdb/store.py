"""The cache's storage backends: a private directory, or memory."""

import os
import re
import shutil
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import xxhash
from filelock import FileLock

from rainlytics_nb.files import write_atomically
from rainlytics_nb.sql import quote_literal

#: All cache files are in a directory with this name, so they are never confused with other files or with logs.
CACHE_DIRECTORY_NAME = "rainlytics-cache"

_MAX_UNUSED_SECONDS = 30 * 86_400
_MAX_VARIANTS_PER_SOURCE = 4


class DamagedCacheError(Exception):
    """A file was changed or removed after the manifest was read. Syncing with the source repairs the cache."""


def hash_text(text: str) -> str:
    return xxhash.xxh3_64_hexdigest(text.encode(errors="surrogatepass"))


class CacheStore(ABC):
    """Holds one manifest, and immutable files named `<stem>.<checksum>.<extension>`."""

    def write_with_checksum(self, stem: str, extension: str, content: bytes) -> str:
        """Return the name of the new file."""
        name = f"{stem}.{xxhash.xxh3_64_hexdigest(content)}.{extension}"
        self.write_file(name, content)
        return name

    def read_verified(self, name: str) -> bytes:
        content = self.read_file(name)
        if _is_damaged(name, content):
            # Other files may be damaged too. Remove them all, so that one sync repairs the cache.
            self.remove_files([other for other in self.list_files() if _is_damaged(other, self.read_file(other))])
            raise DamagedCacheError(f"{name} does not match its checksum")
        return content

    @abstractmethod
    def write_file(self, name: str, content: bytes) -> None: ...

    @abstractmethod
    def read_file(self, name: str) -> bytes:
        """Return empty bytes if the file does not exist."""

    @abstractmethod
    def list_files(self) -> set[str]: ...

    @abstractmethod
    def remove_files(self, names: Iterable[str]) -> None: ...

    @abstractmethod
    def build_relation(self, connection: duckdb.DuckDBPyConnection, names: Sequence[str]) -> str:
        """Return SQL that reads the Parquet files `names` on `connection`."""

    def acquire_lock(self) -> AbstractContextManager[object]:
        """Return a context manager that prevents other processes from writing."""
        return nullcontext()


def _is_damaged(name: str, content: bytes) -> bool:
    """The manifest and temporary files have no checksum in their names, so they never count as damaged."""
    match = re.fullmatch(r"[^.]+\.(\w+)\.\w+", name)
    return match is not None and match[1] != xxhash.xxh3_64_hexdigest(content)


class MemoryStore(CacheStore):
    def __init__(self) -> None:
        self._files: dict[str, bytes] = {}

    def write_file(self, name: str, content: bytes) -> None:
        self._files[name] = content

    def read_file(self, name: str) -> bytes:
        return self._files.get(name, b"")

    def list_files(self) -> set[str]:
        return set(self._files)

    def remove_files(self, names: Iterable[str]) -> None:
        for name in names:
            self._files.pop(name, None)

    def build_relation(self, connection: duckdb.DuckDBPyConnection, names: Sequence[str]) -> str:
        view = f"stored_{hash_text(' '.join(names))}"
        connection.register(view, pa.concat_tables(pq.read_table(pa.BufferReader(self._files[name])) for name in names))
        return view


class DirectoryStore(CacheStore):
    def __init__(self, root: Path, source_key: str, variant_key: str) -> None:
        self._path = root / CACHE_DIRECTORY_NAME / f"{source_key}-{variant_key}"
        self._lock = FileLock(self._path / "lock", mode=0o600)
        self._verified_ctimes: dict[str, int] = {}
        self._create_directory()
        self._evict_other_caches(source_key)

    def write_file(self, name: str, content: bytes) -> None:
        with write_atomically(self._path / name, private=True) as temporary_path:
            temporary_path.write_bytes(content)

    def read_file(self, name: str) -> bytes:
        try:
            return (self._path / name).read_bytes()
        except FileNotFoundError:
            return b""

    def list_files(self) -> set[str]:
        return set(os.listdir(self._path)) - {"lock"}  # noqa: PTH208

    def remove_files(self, names: Iterable[str]) -> None:
        for name in names:
            (self._path / name).unlink(missing_ok=True)

    def build_relation(self, connection: duckdb.DuckDBPyConnection, names: Sequence[str]) -> str:
        for name in names:
            self._verify_if_changed(name)
        # Escape the characters that DuckDB treats as glob wildcards.
        directory = re.sub(r"[*?\[]", r"[\g<0>]", str(self._path))
        paths = ", ".join(quote_literal(f"{directory}{os.sep}{name}") for name in names)
        return f"read_parquet([{paths}], hive_partitioning = false)"

    def acquire_lock(self) -> AbstractContextManager[object]:
        self._create_directory()
        return self._lock

    def _verify_if_changed(self, name: str) -> None:
        ctime = os.stat(f"{self._path}{os.sep}{name}").st_ctime_ns  # noqa: PTH116
        if self._verified_ctimes.get(name) != ctime:
            self.read_verified(name)
            self._verified_ctimes[name] = ctime

    def _create_directory(self) -> None:
        self._path.parent.mkdir(0o700, parents=True, exist_ok=True)
        self._path.mkdir(0o700, exist_ok=True)
        os.utime(self._path)

    def _evict_other_caches(self, source_key: str) -> None:
        """Remove the caches that were unused for 30 days, and the least recently used variants of this source."""
        with suppress(FileNotFoundError):  # Another process is evicting at the same time.
            mtimes = {path: path.stat().st_mtime for path in self._path.parent.glob("*-*/")}
            variants = sorted((path for path in mtimes if path.name.startswith(source_key)), key=mtimes.__getitem__)
            expired = [path for path, mtime in mtimes.items() if mtime < time.time() - _MAX_UNUSED_SECONDS]
            for path in {*expired, *variants[:-_MAX_VARIANTS_PER_SOURCE]} - {self._path}:
                shutil.rmtree(path, ignore_errors=True)
