"""The package's own directories, and atomic writes."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

from platformdirs import user_cache_path, user_data_path


def get_cache_directory() -> Path:
    """Return the directory for files that can be rebuilt."""
    return _get_home_subdirectory("cache") or user_cache_path("rainlytics_nb")


def get_data_directory() -> Path:
    """Return the directory for files that must outlive the cache."""
    return _get_home_subdirectory("data") or user_data_path("rainlytics_nb")


def _get_home_subdirectory(name: str) -> Path | None:
    home = os.environ.get("RAINLYTICS_NB_HOME")
    return Path(home).expanduser().resolve() / name if home else None


@contextmanager
def write_atomically(path: Path, *, private: bool = False) -> Iterator[Path]:
    """Yield an empty temporary file that replaces `path` if the block succeeds."""
    path = Path(os.path.realpath(path))
    temporary = path.with_name(f".{uuid4().hex}.part")
    try:
        temporary.touch(0o600 if private else 0o666, exist_ok=False)
        if not private and path.exists():
            shutil.copymode(path, temporary)
        yield temporary
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def write_durably(path: Path, text: str, *, private: bool = False) -> None:
    """Write atomically, and flush to disk before the rename. Use it for data that cannot be rebuilt."""
    with write_atomically(path, private=private) as temporary, temporary.open("wb") as file:
        file.write(text.encode())
        file.flush()
        os.fsync(file.fileno())
