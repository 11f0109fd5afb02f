"""`lab`: the notebooks, on the user's own source, in JupyterLab."""

import argparse
import os
import re
import sys
from dataclasses import replace
from pathlib import Path

from rainlytics_nb.cli import notebooks, sources
from rainlytics_nb.cli.arguments import Parser, parse_filters
from rainlytics_nb.cli.messages import ExitCode, log, log_note
from rainlytics_nb.cli.sources import DEMO, Source
from rainlytics_nb.config.file import ATHENA, LOCAL_FILES
from rainlytics_nb.errors import QuestionError

SUMMARY = "Copy the notebooks, point them at a source, and open JupyterLab"
# JupyterLab would otherwise fetch news, its latest version and a list of extensions.
_OFFLINE_OPTIONS = (
    "--LabApp.news_url=None",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    "--LabApp.extension_manager=readonly",
)
_DESCRIPTION = f"""
{SUMMARY}.

A notebook that is already in the directory is never overwritten.
Arguments after -- go to JupyterLab."""
_EXAMPLES = """examples:
  rainlytics-nb lab demo
  rainlytics-nb lab logs/ --tz Europe/London
  rainlytics-nb lab logs/ -- --no-browser --port 8899"""


def build_parser() -> Parser:
    parser = Parser("lab", "SOURCE [options] [-- JUPYTERLAB'S OPTIONS]", _DESCRIPTION, _EXAMPLES)
    parser.add_argument("source", nargs="*", metavar="SOURCE", help=sources.SOURCE_HELP)
    parser.add_argument("--folder", type=Path, help="where the copies go (default: notebooks-NAME, after the source)")
    parser.add_argument("--copy-only", action="store_true", help="don't start JupyterLab")
    sources.add_scope_options(parser)
    sources.add_setting_options(parser)
    return parser


def run_command(args: argparse.Namespace) -> ExitCode:
    filters = parse_filters(args.where)
    source = _with_absolute_paths(sources.parse_source_arguments(args.source, args), args)
    directory = (args.folder or Path(f"notebooks-{_get_short_name(source)}")).expanduser()
    _validate_output_directory(directory, source)
    # Opening the site now reports errors here instead of in a cell, and fills the cache.
    site = sources.apply_filters(source.open(), filters)
    setup = notebooks.build_setup_code(source, site.during(*args.period) if args.period else site, filters, args.period)

    originals = notebooks.list_notebooks()
    first = ATHENA + ".ipynb" if source.kind == ATHENA else originals[0].name
    directory.mkdir(parents=True, exist_ok=True)
    kept = [original for original in originals if not notebooks.copy_notebook(original, directory, setup)]
    copied_count = len(originals) - len(kept)
    log.info("Copied %d notebooks to %s, and kept %d that were there.", copied_count, directory, len(kept))
    adaptable = [original for original in originals if notebooks.is_adaptable(original, setup)]
    kept_copies = (directory / path.name for path in kept if path in adaptable)
    if stale := [path.name for path in kept_copies if not notebooks.opens_source(path, setup)]:
        log_note(
            f"These were kept, and open another source or other settings: {', '.join(stale)}. "
            f"Choose a new --folder, or make their first cell say site = {setup.site}"
        )
    if source.kind != DEMO and (others := [path.name for path in originals if path not in adaptable]):
        log_note(f"These are examples, and don't open your logs: {', '.join(others)}.")
    if not args.copy_only:
        # exec hands Ctrl-C to JupyterLab, and frees the memory that loading the logs used.
        options = [f"--ServerApp.root_dir={directory.absolute()}", f"--LabApp.default_url=/lab/tree/{first}"]
        command = [sys.executable, "-P", "-m", "jupyterlab", *options, *_OFFLINE_OPTIONS, *args.extra_args]
        os.execv(sys.executable, command)
    return ExitCode.OK


def _with_absolute_paths(source: Source, args: argparse.Namespace) -> Source:
    """A notebook runs in its own directory, where relative paths and the nearest rainlytics.toml would differ."""
    keywords = dict(source.keywords)
    file = sources.find_config_file(args).path
    # The demo takes its settings from a file only if one is named.
    if args.config or (file.exists() and source.kind != DEMO):
        keywords["config"] = str(file)
    if args.cache:
        keywords["cache"] = _make_absolute(args.cache)
    locations = list(map(_make_absolute, source.locations)) if source.kind == LOCAL_FILES else source.locations
    return replace(source, locations=locations, keywords=keywords)


def _make_absolute(path: str) -> str:
    return str(Path(path).expanduser().absolute()) if path else path


def _get_short_name(source: Source) -> str:
    location = Path(source.site or source.locations[0])
    if source.kind == LOCAL_FILES and not source.site:
        location = location.resolve() if location.is_dir() else location.parent
    return re.sub(r"\W+", "-", location.name).strip("-")[:40] or "logs"


def _validate_output_directory(directory: Path, source: Source) -> None:
    for location in source.locations if source.kind == LOCAL_FILES else ():
        if location and directory.resolve().is_relative_to(Path(location).resolve()):
            raise QuestionError(
                f"{directory} is inside {location}, where the notebooks would be read as logs. "
                "Choose a directory outside it, as with --folder ~/notebooks."
            )
