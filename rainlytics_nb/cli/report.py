"""`report`: run the queries once, and save any number of formats."""

import argparse
from pathlib import Path

from rainlytics_nb.cli import sources
from rainlytics_nb.cli.arguments import Parser, get_set_options, parse_names
from rainlytics_nb.cli.messages import ExitCode, log, log_note
from rainlytics_nb.cli.output import validate_output_path
from rainlytics_nb.engines.overwrite_guard import check_not_source
lazy from rainlytics_nb.panels import REPORT_SECTIONS
lazy from rainlytics_nb.reports.report import REPORT_WRITERS

SUMMARY = "Save a report as HTML, PDF, Excel or JSON"
_EXAMPLES = """examples:
  rainlytics-nb report demo --period 2026-09 --output september.pdf
  rainlytics-nb report logs/ --period 'last month' -o month.html -o month.xlsx"""


def build_parser() -> Parser:
    sections = ", ".join(section.name for section in REPORT_SECTIONS)
    parser = Parser(
        "report",
        "SOURCE --output FILE [options]",
        f"{SUMMARY}. It is counted once for all its files.",
        _EXAMPLES,
    )
    parser.add_argument("source", nargs="*", metavar="SOURCE", help=sources.SOURCE_HELP)
    parser.add_argument(
        "--output",
        "-o",
        action="append",
        required=True,
        type=Path,
        metavar="FILE",
        help="a name that ends in .html, .pdf, .xlsx or .json; repeatable",
    )
    parser.add_argument("--title", help="default: the site's hosts")
    parser.add_argument("--logo", metavar="FILE", help="a PNG, JPEG, GIF, WebP or SVG picture")
    parser.add_argument("--sections", action="extend", type=parse_names, metavar="NAMES", help=f"some of {sections}")
    parser.add_compare_options("compare with year or with a period (default: the period before)")
    parser.add_argument("--verbose", "-v", action="store_true", help="say why each missing table was left out")
    sources.add_scope_options(parser)
    sources.add_setting_options(parser)
    return parser


def run_command(args: argparse.Namespace) -> ExitCode:
    for path in args.output:
        validate_output_path(path, REPORT_WRITERS)
    site = sources.open_scoped_site(args.source, args)
    for path in args.output:
        check_not_source(path)
    report = site.report(**get_set_options(args, "title", "logo", "sections", "compare"))
    if args.verbose:
        for table, reason in report.left_out.items():
            log_note(f"Left out {table}: {reason}")
    elif report.left_out:
        log_note(f"Left out: {'; '.join(report.left_out)}. --verbose says why.")
    for path in dict.fromkeys(args.output):
        log.info("Saved %s", report.save(path))
    return ExitCode.OK
