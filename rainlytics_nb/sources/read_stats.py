"""Row counts and problems for each log object. Messages never quote a log's content."""

from dataclasses import dataclass, field
from enum import Enum

MAX_LINE_BYTES = 256 * 1024

_SPREADSHEET_HINT = ": use the file as it was downloaded, or import every column as text"


class Rejection(Enum):
    """Why a row was rejected: a cause worded to follow "3 rows with", and an optional hint."""

    FIELD_COUNT = ("the wrong number of fields", "")
    INVALID_JSON = ("broken JSON", "")
    NOT_UTF8 = ("bytes that are not UTF-8", "")
    TOO_LONG = (f"more than {MAX_LINE_BYTES // 1024} KiB", "")
    TRUNCATED = ("no end", "")
    UNKNOWN_FORMAT = ("no known format", "")
    INVALID_TIME = ("an unreadable or impossible time", "")
    AMBIGUOUS_DATE = ("a date whose day, month and year could be read in either order", _SPREADSHEET_HINT)
    ROUNDED_TIME = ("a time that a spreadsheet has rounded or turned into a number", _SPREADSHEET_HINT)


@dataclass(frozen=True)
class ObjectReport:
    """The outcome of reading one object. `format` is "" if the object is empty or is not a web log."""

    id: int
    format: str
    row_count: int
    rejected_row_count: int
    problem: str | None
    fields: frozenset[str]
    digest: str


@dataclass(slots=True)
class ReadStats:
    """Accumulates an `ObjectReport` while the object is read."""

    id: int
    format: str = ""
    position_unit: str = "line"
    row_count: int = 0
    fields: frozenset[str] = frozenset()
    digest: str = ""
    _problems: list[str] = field(default_factory=list)
    _count_and_first_line: dict[Rejection, tuple[int, int]] = field(default_factory=dict)

    def add_rows(self, row_count: int, fields: frozenset[str]) -> None:
        self.row_count += row_count
        # Reuse the row format's set where possible, since there may be tens of thousands of objects.
        self.fields = fields if self.fields <= fields else self.fields | fields

    def add_problem(self, problem: str) -> None:
        if problem not in self._problems:
            self._problems.append(problem)

    def reject_row(self, reason: Rejection, line_number: int) -> None:
        count, first_line = self._count_and_first_line.get(reason, (0, line_number))
        self._count_and_first_line[reason] = count + 1, min(first_line, line_number)

    def build_report(self) -> ObjectReport:
        problems, rejected_count = self._problems.copy(), 0
        if self.format and self._count_and_first_line:
            for reason, (count, first_line) in sorted(self._count_and_first_line.items(), key=lambda item: item[1][1]):
                (cause, hint), position = reason.value, f"{self.position_unit} {first_line:,}"
                rows, position = ("1 row", position) if count == 1 else (f"{count:,} rows", f"from {position}")
                problems.append(f"{rows} with {cause} ({position}){hint}")
                rejected_count += count
        problem = "; ".join(problems) or None
        return ObjectReport(self.id, self.format, self.row_count, rejected_count, problem, self.fields, self.digest)
