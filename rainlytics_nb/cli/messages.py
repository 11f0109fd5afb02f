"""Messages on stderr, and exit codes. Everything is logged, so the library's warnings take the same path."""

import logging
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum

from rainlytics_nb.errors import BudgetError, MissingFieldError, RainlyticsError, SourceError
from rainlytics_nb.results.format import format_label

log = logging.getLogger("rainlytics_nb")

# The library's messages name Python calls and keywords. These are their command-line equivalents.
_OPTION_REPLACEMENTS = {
    r'\bduring\("([^"]+)", "([^"]+)"\)': r"--period \1..\2",
    r'\bduring\("([^" ]+)"\)': r"--period \1",
    r"\bduring\(\)": "--period",
    r"\bwhere\(\)": "--where",
    r"\bwhere\((\w+)=\)": r"--where \1=NAME",
    r"\brl\.(starts|at)_(with|least|most)\(\)": r":\1-\2=",
    r"\brl\.contains\(\)": ":contains=",
    r"(?<= )compare=True\b": "--compare",
    r"(?<= )cache=False\b": "--no-cache",
    r"(?:^|(?<= ))(budget|by|cache|compare|config|database|fields|limit|region|rolling|rules|table|tz|workgroup)= ?": (
        r"--\1 "
    ),
    r"(--\w+) ([,.])(?= |$)": r"\1\2",
    r"\bopen the site again with\b": "run it again with",
    r"\bsite\.alerts\.history\(\)": "`rainlytics-nb alerts history`",
    r"\b(?:site\.)?health\(\)": "`query SOURCE health`",
}


def translate_to_options(message: str) -> str:
    for pattern, option in _OPTION_REPLACEMENTS.items():
        message = re.sub(pattern, option, message)
    return message


def log_note(text: str) -> None:
    log.warning("%s", text)


class _StderrHandler(logging.Handler):
    """Prints each message once, because a warning on opening is repeated as a result's note."""

    def __init__(self) -> None:
        super().__init__()
        self._printed: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if (text := record.getMessage()) not in self._printed:
            self._printed.add(text)
            prefix = {logging.ERROR: "rainlytics-nb: ", logging.WARNING: "Note: "}.get(record.levelno, "")
            print(prefix + "\n".join(map(format_label, translate_to_options(text).split("\n"))), file=sys.stderr)


@contextmanager
def log_to_stderr() -> Iterator[None]:
    handler, level = _StderrHandler(), log.level
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)


def disable_warnings() -> None:
    log.setLevel(logging.ERROR)


@contextmanager
def suppress_warnings() -> Iterator[None]:
    level = log.level
    disable_warnings()
    try:
        yield
    finally:
        log.setLevel(level)


class ExitCode(IntEnum):
    OK = 0
    # 1 is left to Python, so that a crash is never taken for one of these.
    QUESTION = 2
    SOURCE = 3
    BUDGET = 4
    FIRED = 5
    MAIL = 6
    INTERRUPTED = 130
    CLOSED_PIPE = 141


EXIT_DESCRIPTIONS = {
    ExitCode.OK: "Done, and no alert fired",
    ExitCode.QUESTION: "The command, a setting or a file to write is wrong",
    ExitCode.SOURCE: "The logs can't be read, lack a field, or have stopped",
    ExitCode.BUDGET: "It would cost more than the budget",
    ExitCode.FIRED: "An alert fired",
    ExitCode.MAIL: "An alert's mail didn't reach everyone",
    ExitCode.INTERRUPTED: "Stopped with Ctrl-C",
    ExitCode.CLOSED_PIPE: "Whatever read the output stopped reading",
}


def get_exit_code(error: RainlyticsError) -> ExitCode:
    if isinstance(error, BudgetError):
        return ExitCode.BUDGET
    return ExitCode.SOURCE if isinstance(error, SourceError | MissingFieldError) else ExitCode.QUESTION
