"""The entry point: dispatch to a command, and turn errors into exit codes."""

import os
import sys
from collections.abc import Sequence
from importlib.metadata import version

from rainlytics_nb.cli import alerts, cache, lab, query, report
from rainlytics_nb.cli.messages import EXIT_DESCRIPTIONS, ExitCode, disable_warnings, get_exit_code, log, log_to_stderr
from rainlytics_nb.errors import QuestionError, RainlyticsError, suggest_name

COMMANDS = {"report": report, "query": query, "alerts": alerts, "cache": cache, "lab": lab}
_HELP = """usage: rainlytics-nb COMMAND ...

Web analytics from CloudFront access logs.

commands (for one of them, `rainlytics-nb COMMAND --help`):
{commands}

examples:
  rainlytics-nb query demo overview
  rainlytics-nb report logs/ --period 2026-09 --output september.pdf
  rainlytics-nb lab logs/

exit codes:
{exits}"""


def main(argv: Sequence[str] | None = None) -> int:
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    with log_to_stderr():
        try:
            code = _dispatch_command(list(sys.argv[1:] if argv is None else argv))
            sys.stdout.flush()
        except RainlyticsError as error:
            log.error("%s", error)
            return get_exit_code(error)
        except BrokenPipeError:
            # Python flushes stdout again at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return ExitCode.CLOSED_PIPE
        except OSError as error:
            log.error("Cannot write %s: %s.", error.filename or "the output", error.strerror or error)
            return ExitCode.QUESTION
        except KeyboardInterrupt:
            if argv is None:
                # A normal exit would wait for the worker threads that the interrupt abandoned.
                os._exit(ExitCode.INTERRUPTED)
            return ExitCode.INTERRUPTED
        except RuntimeError as error:
            # DuckDB reports Ctrl-C as this error.
            if str(error) != "Query interrupted":
                raise
            return ExitCode.INTERRUPTED
        return code


def _dispatch_command(argv: list[str]) -> ExitCode:
    if not argv:
        print(_format_help(), file=sys.stderr)
        return ExitCode.QUESTION
    name, *rest = argv
    if name in ("--help", "-h", "help", "--version"):
        print(f"rainlytics-nb {version('rainlytics-nb')}" if name == "--version" else _format_help())
        return ExitCode.OK
    if name not in COMMANDS:
        raise QuestionError(f"There is no command {name!r}. {suggest_name(name, COMMANDS)}")
    if name == "query" and {"--help", "-h"} & set(rest) and (help_text := query.get_helper_help(rest)):
        print(help_text)
        return ExitCode.OK
    end = rest.index("--") if name == "lab" and "--" in rest else len(rest)
    parser = COMMANDS[name].build_parser()
    parser.add_argument("--quiet", "-q", action="store_true", help="say nothing on stderr but errors")
    args = parser.parse_arguments(rest[:end])
    args.extra_args = rest[end + 1 :]
    if args.quiet:
        disable_warnings()
    return COMMANDS[name].run_command(args)


def _format_help() -> str:
    return _HELP.format(
        commands="\n".join(f"  {name:<8}{command.SUMMARY}" for name, command in COMMANDS.items()),
        exits="\n".join(f"  {code:<5}{meaning}" for code, meaning in EXIT_DESCRIPTIONS.items()),
    )
