"""Parse SOURCE and its options into the call that opens a site."""

import argparse
import glob
import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import rainlytics_nb as rl
from rainlytics_nb.cli.arguments import get_set_options, parse_filters, parse_period_range
from rainlytics_nb.config import ConfigFile, find_key_ignoring_case
from rainlytics_nb.config.file import ATHENA, KINDS_BY_KEY, LOCAL_FILES, S3
from rainlytics_nb.errors import QuestionError, SourceError, suggest_name
from rainlytics_nb.site import Site

SOURCE_HELP = "log files, folders or globs, an s3:// URL, athena, demo, or a site's name in rainlytics.toml"
DEMO = "demo"

_SITE, _BUILT_IN = "site:", "builtin:"
_SOURCE_OPTIONS = {name: kinds for name, kinds in KINDS_BY_KEY.items() if name != "budget"}


@dataclass(frozen=True)
class Source:
    #: The name of the function in `rl` that opens it.
    opener: str
    #: Paths, a URL, "athena" or "demo". For a saved site, these are the file's.
    locations: Sequence[str]
    kind: str
    keywords: Mapping[str, Any]
    site: str | None = None

    @property
    def arguments(self) -> tuple[object, ...]:
        if self.opener == "logs":
            return (list(self.locations) if self.locations[1:] else self.locations[0],)
        return (self.site,) if self.site else ()

    def open(self) -> Site:
        return getattr(rl, self.opener)(*self.arguments, **self.keywords)


def add_scope_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("which requests")
    group.add_argument(
        "--period",
        type=parse_period_range,
        help="2026-09, 2026-W36, yesterday, 'last month', 14d, or a range FIRST..LAST (default: all that local "
        "files hold, and 7d on S3 and Athena)",
    )
    group.add_argument(
        "--where",
        action="append",
        default=[],
        metavar="DIMENSION=VALUE",
        help="a filter; repeatable. Also country:not=GB, path:starts-with=/docs/, path:contains=rain, "
        "visit_views:at-least=3 and visit_views:at-most=3",
    )


def add_setting_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("settings, which override those in rainlytics.toml")
    group.add_argument("--tz", metavar="ZONE", help="the time zone, such as Europe/London (default: UTC)")
    group.add_argument("--rules", help="how to count: people (default) or rainlytics")
    add_path_options(group)
    group.add_argument("--no-cache", dest="cache", action="store_const", const=False, help="keep nothing on disk")
    group.add_argument(
        "--budget", type=parse_budget, metavar="USD", help="the most to spend on AWS, or none (default: 1)"
    )
    group.add_argument("--fields", metavar="NAMES", help="the columns of logs that have no header")
    group.add_argument("--region", help="for S3 and Athena")
    for name in ("database", "table", "workgroup"):
        group.add_argument(f"--{name}", help="for Athena")


def add_path_options(group: argparse._ActionsContainer) -> None:
    group.add_argument("--config", metavar="FILE", help="the settings (default: the nearest rainlytics.toml)")
    group.add_argument("--cache", type=parse_directory, metavar="FOLDER", help="where the cache is kept")


def parse_directory(text: str) -> str:
    if not text:
        raise argparse.ArgumentTypeError("the directory's name is empty")
    return text


def parse_budget(text: str) -> float:
    try:
        return math.inf if text.lower() == "none" else float(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"give US dollars, such as 0.25, or none, not {text!r}") from None


def find_config_file(args: argparse.Namespace) -> ConfigFile:
    file = ConfigFile.find(args.config)
    assert file is not None
    return file


def parse_source_arguments(argv: Sequence[str], args: argparse.Namespace) -> Source:
    """If `argv` is empty, the source is the file's only site."""
    config = find_config_file(args).load()
    argv = [_qualify_source(argument, list(config.sites)) for argument in argv] or [_get_only_site(list(config.sites))]
    if argv[1:] and (named := [argument for argument in argv if argument.startswith((_SITE, _BUILT_IN))]):
        raise QuestionError(f"{named[0].partition(':')[2]} is a whole source, and takes no other beside it.")
    site = None
    if argv[0].startswith(_SITE):
        site = str(config.select_site(argv[0].removeprefix(_SITE)).site)
        saved = config.sites[site].source.get("source", [])
        opener, locations = "open", [saved] if isinstance(saved, str) else saved
    elif argv[0].startswith(_BUILT_IN):
        opener = argv[0].removeprefix(_BUILT_IN)
        locations = [opener]
    else:
        opener, locations = "logs", argv
    kind = _get_source_kind(opener, locations)
    return Source(opener, locations, kind, _build_keywords(kind, args), site)


def open_scoped_site(argv: Sequence[str], args: argparse.Namespace) -> Site:
    filters = parse_filters(args.where)
    site = parse_source_arguments(argv, args).open()
    return apply_filters(site.during(*args.period) if args.period else site, filters)


def apply_filters(site: Site, filters: Sequence[Mapping[str, Any]]) -> Site:
    for keywords in filters:
        site = site.where(**keywords)
    return site


def _qualify_source(argument: str, sites: Sequence[str]) -> str:
    """Return the unambiguous form of `argument`: a path, `site:NAME` or `builtin:NAME`."""
    if argument.startswith(_SITE) or argument in (_BUILT_IN + DEMO, _BUILT_IN + ATHENA):
        return argument
    meanings = {}
    if os.path.lexists(argument):
        meanings["a path"] = f"./{argument}"
    if find_key_ignoring_case(sites, argument):
        meanings["a site"] = _SITE + argument
    if argument in (DEMO, ATHENA):
        meanings["a built-in source"] = _BUILT_IN + argument
    if len(meanings) > 1:
        raise QuestionError(f"{argument!r} is {' and '.join(meanings)}. Write {' or '.join(meanings.values())}.")
    is_bare_name = Path(argument).name == argument and not glob.has_magic(argument) and not argument.startswith("~")
    if argument and is_bare_name and not meanings:
        hint = suggest_name(argument, [*sites, DEMO, ATHENA])
        raise SourceError(f"There is no file, directory or site called {argument!r}. {hint}")
    return argument if "a path" in meanings else next(iter(meanings.values()), argument)


def _get_only_site(sites: Sequence[str]) -> str:
    if len(sites) != 1:
        raise QuestionError(f"Name a site: {', '.join(sites)}." if sites else f"Give a SOURCE: {SOURCE_HELP}.")
    return _SITE + sites[0]


def _get_source_kind(opener: str, locations: Sequence[str]) -> str:
    if opener == DEMO:
        return DEMO
    if opener != "logs" and locations == [ATHENA]:
        return ATHENA
    return S3 if any(location.startswith("s3://") for location in locations) else LOCAL_FILES


def _build_keywords(kind: str, args: argparse.Namespace) -> dict[str, Any]:
    keywords = get_set_options(args, "tz", "rules", "config", "cache", *_SOURCE_OPTIONS)
    for name, kinds in _SOURCE_OPTIONS.items():
        if name in keywords and kind not in kinds:
            raise QuestionError(f"--{name} is only for {' or '.join(kinds)}, and the source is {kind}. Leave it out.")
    # The other kinds are free, and so within any budget.
    if args.budget is not None and kind in (S3, ATHENA):
        keywords["budget"] = None if args.budget == math.inf else args.budget
    return keywords
