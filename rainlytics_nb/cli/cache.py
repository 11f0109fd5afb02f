"""`cache`: show its size, or clear it."""

import argparse
import re
import shutil
from contextlib import suppress
from pathlib import Path

from filelock import FileLock
lazy from rich.filesize import decimal

from rainlytics_nb.cli import sources
from rainlytics_nb.cli.arguments import Parser
from rainlytics_nb.cli.messages import ExitCode, log_note
from rainlytics_nb.config import ConfigFile
from rainlytics_nb.config.settings import Settings
from rainlytics_nb.engines.duckdb.store import CACHE_DIRECTORY_NAME
from rainlytics_nb.results.format import format_label

SUMMARY = "Show the cache's size, or clear it"
# The directory of one source under one set of rules. Anything else is the user's, and is never removed.
_SOURCE_DIRECTORY = re.compile(r"[0-9a-f]{16}-[0-9a-f]{16}")
_DESCRIPTION = f"""
{SUMMARY}.

Clearing keeps the secret, the alert history and anything beside the cache.
It is rebuilt from the logs when next needed, which on S3 and Athena is billed."""
_EXAMPLES = """examples:
  rainlytics-nb cache size
  rainlytics-nb cache clear"""


def build_parser() -> Parser:
    parser = Parser("cache", "[size|clear] [options]", _DESCRIPTION, _EXAMPLES)
    parser.add_argument("action", nargs="?", choices=("size", "clear"), default="size", help="default: size")
    parser.add_argument("--bytes", action="store_true", help="give sizes as plain numbers of bytes")
    sources.add_path_options(parser)
    return parser


def run_command(args: argparse.Namespace) -> ExitCode:
    directories = _list_cache_directories(args)
    if not directories:
        log_note("The settings turn the cache off. To see one that was made earlier, name its directory with --cache.")
    for directory in directories:
        matches = (path for path in directory.glob("*/") if _SOURCE_DIRECTORY.fullmatch(path.name))
        source_directories = [path for path in matches if not path.is_symlink()]
        size = sum(map(_remove_directory if args.action == "clear" else _get_size, source_directories))
        size_text = size if args.bytes else decimal(size) if size else "0 B"
        print(format_label(f"{size_text} {'cleared from' if args.action == 'clear' else 'in'} {directory}"))
        if args.action == "clear":
            with suppress(OSError):  # The directory is absent, or holds other files.
                directory.rmdir()
    return ExitCode.OK


def _list_cache_directories(args: argparse.Namespace) -> list[Path]:
    """Each site in the file may have a cache of its own."""
    file = sources.find_config_file(args)
    files = [file, *(ConfigFile(file.path, site) for site in file.load().sites)]
    caches = (Settings.from_keywords({"config": site_file, "cache": args.cache}).cache for site_file in files)
    return list(dict.fromkeys(cache.resolve() / CACHE_DIRECTORY_NAME for cache in caches if cache))


def _get_size(path: Path) -> int:
    size = 0
    for file in path.glob("*"):
        with suppress(FileNotFoundError):  # Another process has just replaced it.
            size += file.lstat().st_size
    return size


def _remove_directory(path: Path) -> int:
    # Waits for any process that is writing to it.
    with FileLock(path / "lock", mode=0o600):
        size = _get_size(path)
        shutil.rmtree(path)
    return size
