"""`query`: run any helper that returns a DataFrame."""

import argparse
import inspect
import os
import textwrap
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from rainlytics_nb.cli import output, sources
from rainlytics_nb.cli.arguments import Parser, get_set_options, parse_comparison, parse_filters, parse_names
from rainlytics_nb.cli.messages import ExitCode, log
from rainlytics_nb.cli.output import validate_output_path
from rainlytics_nb.engines.overwrite_guard import check_not_source
from rainlytics_nb.errors import QuestionError, suggest_name
from rainlytics_nb.results.export import WRITERS
from rainlytics_nb.site import Site

SUMMARY = "Ask one question, and print a table, JSON or CSV"
# Not helpers. Evaluating their annotations would resolve the lazy imports of widgets and reports.
_OUTPUT_METHODS = ("dashboard", "explorer", "report")
HELPERS: dict[str, Callable[..., pd.DataFrame]] = {
    name: function
    for name, function in inspect.getmembers(Site, inspect.isfunction)
    if not name.startswith("_")
    and name not in _OUTPUT_METHODS
    and function.__annotations__.get("return") is pd.DataFrame
}
KEYWORDS = ("by", "compare", "limit", "rolling", "to")
#: Parameters that take Python objects.
_PYTHON_ONLY_PARAMETERS = ("rollup", "tables")
#: The two groups that `compare_conversions` compares.
_GROUPS = ("a", "b")
_EXAMPLES = """examples:
  rainlytics-nb query demo overview --period 2026-09 --compare
  rainlytics-nb query logs/ pageviews --where path:starts-with=/docs/ --limit 10
  rainlytics-nb query logs/ trend visitors views --by week --format csv
  rainlytics-nb query demo conversions purchase --by channel"""


def build_parser() -> Parser:
    available = [name for name in HELPERS if not _requires_python(name)]
    helpers = "\n".join(textwrap.wrap(", ".join(available), 79, initial_indent="  ", subsequent_indent="  "))
    parser = Parser(
        "query",
        "SOURCE HELPER [ARGUMENT ...] [options]",
        f"{SUMMARY}.",
        f"helpers (for one of them, `rainlytics-nb query HELPER --help`):\n{helpers}\n\n{_EXAMPLES}",
    )
    parser.add_argument("positionals", nargs="+", metavar="SOURCE", help=sources.SOURCE_HELP)
    parser.add_argument("--by", action="extend", type=parse_names, help="dimensions, and hour, day, week, month, ...")
    parser.add_compare_options("compare with the period before, or with year, or with a period")
    parser.add_argument("--limit", type=int, metavar="ROWS", help="keep the top rows of a ranking")
    parser.add_argument("--rolling", metavar="WINDOW", help="for trend: count again over a moving window, such as 7d")
    parser.add_argument("--to", metavar="END", help="for reconcile: views (default) or rainlytics")
    output.add_format_option(parser)
    parser.add_argument("--output", "-o", type=Path, metavar="FILE", help="save as .csv, .json, .xlsx or .parquet")
    parser.add_argument("--total", action="store_true", help="add the counted total to CSV, or to a saved file")
    sources.add_scope_options(parser)
    sources.add_setting_options(parser)
    return parser


def run_command(args: argparse.Namespace) -> ExitCode:
    source, name, argv = _split_positionals(args.positionals)
    arguments, keywords = _bind_arguments(name, argv), get_set_options(args, *KEYWORDS)
    if unsupported := [keyword for keyword in keywords if keyword not in _get_parameters(name)]:
        raise QuestionError(f"{name} takes no --{unsupported[0]}. Usage: {_format_usage(name)}")
    if args.output:
        if args.format:
            raise QuestionError("The name of the --output file chooses its format. Leave out --format.")
        validate_output_path(args.output, WRITERS)
    site = sources.open_scoped_site(source, args)
    if args.output:
        check_not_source(args.output)
    result = HELPERS[name](site, *arguments, **keywords)
    if args.output:
        log.info("Saved %s", output.save_frame(result, args.output, args.total))
        output.log_notes(result)
    else:
        output.print_result(result, args.format, total=args.total, all_rows="limit" in keywords)
    return ExitCode.OK


def get_helper_help(argv: Sequence[str]) -> str | None:
    """For `query HELPER --help`: return its usage and its docstring, without the examples."""
    for name in filter(HELPERS.__contains__, map(_to_helper_name, argv)):
        description = (inspect.getdoc(HELPERS[name]) or "").partition(">>>")[0].strip()
        return f"usage: {_format_usage(name)}\n\n{description}\n\nFor the options, see `rainlytics-nb query --help`."
    return None


def _to_helper_name(argument: str) -> str:
    return argument.replace("-", "_")


def _split_positionals(argv: list[str]) -> tuple[list[str], str, list[str]]:
    """The source ends at the first helper's name, so that a shell can expand a glob."""
    if not argv[1:]:
        raise QuestionError("Give a source and then a helper, as in `rainlytics-nb query demo overview`.")
    helper_index = next(
        (index for index, argument in enumerate(argv) if index and not _is_path(argument)), len(argv) - 1
    )
    if (name := _to_helper_name(argv[helper_index])) not in HELPERS:
        raise QuestionError(f"There is no helper {argv[helper_index]!r}. {suggest_name(name, HELPERS)}")
    return argv[:helper_index], name, argv[helper_index + 1 :]


def _is_path(argument: str) -> bool:
    return _to_helper_name(argument) not in HELPERS and (
        os.path.lexists(argument) or any(character in argument for character in "/.*")
    )


def _get_parameters(name: str) -> dict[str, inspect.Parameter]:
    parameters = list(inspect.signature(HELPERS[name]).parameters.values())[1:]
    return {parameter.name: parameter for parameter in parameters if parameter.name not in _PYTHON_ONLY_PARAMETERS}


def _requires_python(name: str) -> bool:
    parameters = inspect.signature(HELPERS[name]).parameters
    return any(
        parameters[key].default is inspect.Parameter.empty for key in _PYTHON_ONLY_PARAMETERS if key in parameters
    )


def _bind_arguments(name: str, argv: Sequence[str]) -> list[Any]:
    if _requires_python(name):
        raise QuestionError(
            f"{name} takes a Python object, so call it from Python. Here, the helper sql takes a query."
        )
    signature = inspect.Signature(list(_get_parameters(name).values()))
    try:
        bound = signature.bind(*argv)
    except TypeError as error:
        raise QuestionError(f"{name}: {error}. Usage: {_format_usage(name)}") from None
    bound.arguments.update({key: _parse_group(bound.arguments[key]) for key in _GROUPS if key in bound.arguments})
    return list(bound.args)


def _parse_group(text: str) -> object:
    return parse_filters([text])[0] if "=" in text else parse_comparison(text)


def _format_usage(name: str) -> str:
    def format_parameter(parameter: inspect.Parameter) -> str:
        if parameter.kind is parameter.KEYWORD_ONLY:
            return f"[--{parameter.name}]"
        if parameter.kind is parameter.VAR_POSITIONAL:
            return f"[{parameter.name.upper()} ...]"
        return parameter.name.upper() if parameter.default is parameter.empty else f"[{parameter.name.upper()}]"

    return " ".join(["rainlytics-nb query SOURCE", name, *map(format_parameter, _get_parameters(name).values())])
