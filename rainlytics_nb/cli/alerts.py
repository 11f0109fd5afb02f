"""`alerts`: check the rules from a scheduler, and review their firings."""

import argparse

import pandas as pd

from rainlytics_nb.cli import output, sources
from rainlytics_nb.cli.arguments import Parser, parse_names
from rainlytics_nb.cli.messages import ExitCode, log, log_note, suppress_warnings
from rainlytics_nb.errors import QuestionError
from rainlytics_nb.results.format import format_label
from rainlytics_nb.results.metadata import require_metadata
lazy from rainlytics_nb.alerts.manager import Alerts

SUMMARY = "Check the alerts in rainlytics.toml, or list what has fired"
#: Each action, with the options that are specific to it.
_ACTIONS = {"check": ("all",), "rules": (), "history": ("unseen",), "seen": ("only",)}
_HISTORY_COLUMNS = ["id", "fired_at", "alert", "count", "rule", "seen", "mail"]
_NOTE_EXIT_CODES = {"unsent_mail": ExitCode.MAIL, "unjudged_logs": ExitCode.BUDGET}
_OUTCOME_ERRORS = {"missing field": "The alert %r can never fire: %s", "no logs": "The alert %r has no logs. %s"}
_DESCRIPTION = f"""{SUMMARY}.

  check     evaluate every rule, and record and mail those that fire (the default)
  rules     list the rules
  history   list what has fired, newest first
  seen      mark firings as seen

A check prints nothing while all is well. It exits with {ExitCode.FIRED} if an alert fired,
with {ExitCode.MAIL} if a mail failed, and with {ExitCode.SOURCE} if the logs have stopped."""
_EXAMPLES = """examples:
  rainlytics-nb alerts check blog
  rainlytics-nb alerts history blog --unseen
  rainlytics-nb alerts seen blog --only 3,errors"""


def build_parser() -> Parser:
    parser = Parser("alerts", f"[{'|'.join(_ACTIONS)}] [SOURCE] [options]", "\n" + _DESCRIPTION, _EXAMPLES)
    parser.add_argument(
        "positionals", nargs="*", metavar="SOURCE", help=f"{sources.SOURCE_HELP} (default: its only site)"
    )
    parser.add_argument("--all", action="store_true", help="check: show every rule's outcome, fired or not")
    parser.add_argument("--unseen", action="store_true", help="history: leave out those marked as seen")
    parser.add_argument(
        "--only", action="extend", type=parse_names, metavar="IDS", help="seen: only these ids or alerts"
    )
    output.add_format_option(parser)
    sources.add_setting_options(parser)
    return parser


def run_command(args: argparse.Namespace) -> ExitCode:
    action, *source_args = (
        args.positionals if args.positionals and args.positionals[0] in _ACTIONS else ["check", *args.positionals]
    )
    for other, options in _ACTIONS.items():
        for option in options:
            if other != action and getattr(args, option):
                raise QuestionError(f"--{option} belongs to `rainlytics-nb alerts {other}`.")
    source = sources.parse_source_arguments(source_args, args)
    # A scheduler mails whatever is printed, so one unreadable file would send a mail at every check.
    with suppress_warnings():
        alerts = source.open().alerts
        outcomes = _check_rules(alerts) if action == "check" else None
    if outcomes is not None:
        return _report_outcomes(outcomes, args)
    if action == "rules":
        output.print_result(alerts.rules(), args.format)
    elif action == "history":
        history = alerts.history(unseen=args.unseen)
        output.print_result(history[_HISTORY_COLUMNS] if output.is_table(args.format) else history, args.format)
    else:
        keys = [[int(key) if key.isdecimal() else key for key in args.only]] if args.only is not None else []
        log.info("Marked %d as seen.", alerts.mark_seen(*keys))
    return ExitCode.OK


def _check_rules(alerts: Alerts) -> pd.DataFrame:
    if alerts.rules().empty:
        raise QuestionError(
            "This site has no alerts, so a check could never fire. Add rules to rainlytics.toml, under headings such "
            "as [alerts.errors], or name the file with --config."
        )
    return alerts.check()


def _report_outcomes(outcomes: pd.DataFrame, args: argparse.Namespace) -> ExitCode:
    fired, notes = outcomes[outcomes["fired"]], require_metadata(outcomes).notes
    if args.all or args.format:
        output.print_result(outcomes, args.format)
    elif len(fired) or "no logs" in outcomes["outcome"].tolist():
        for row in fired.to_dict("records"):
            window = f"{row['window_start']:%Y-%m-%d %H:%M} to {row['window_end']:%H:%M %Z}"
            summary = (
                f"{row['severity']}: {row['alert']} fired: {row['rule']}. It was {row['count']:,.10g} from {window}"
            )
            print(format_label(f"{summary} (id {row['id']})."), flush=True)
        for note in notes:
            if note.code not in _NOTE_EXIT_CODES:
                log_note(format_label(str(note)))
    exit_codes = {ExitCode.FIRED if len(fired) else ExitCode.OK}
    for note in notes:
        if note.code in _NOTE_EXIT_CODES:
            log.error("%s", note)
            exit_codes.add(_NOTE_EXIT_CODES[note.code])
    for row in outcomes[outcomes["outcome"].isin(_OUTCOME_ERRORS)].to_dict("records"):
        log.error(_OUTCOME_ERRORS[row["outcome"]], row["alert"], row["note"])
        exit_codes.add(ExitCode.SOURCE)
    return max(exit_codes)
