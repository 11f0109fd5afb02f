"""Write a result to stdout or a file, and its notes to stderr."""

import argparse
import shutil
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
lazy from rich import box
lazy from rich.cells import cell_len
lazy from rich.console import Console
lazy from rich.table import Table

from rainlytics_nb.cli.messages import log_note
from rainlytics_nb.errors import QuestionError
from rainlytics_nb.results.display import build_footer_lines, build_truncation_lines, get_formatter, is_numeric
from rainlytics_nb.results.export import save_result, select_by_suffix
from rainlytics_nb.results.format import MAX_DISPLAY_ROWS, format_label
from rainlytics_nb.results.metadata import ResultMetadata, get_metadata, get_total
from rainlytics_nb.text import CONTROL_CHARACTERS

_COLUMN_GAP = 3
#: A text column is not wrapped to less than this to make room for more columns.
_MIN_TEXT_WIDTH = 32
_UNLIMITED_WIDTH = 1_000_000


def add_format_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--format", choices=("table", "json", "csv"), help="default: a table on a terminal, and otherwise JSON"
    )


def is_table(output_format: str | None) -> bool:
    return output_format == "table" or (output_format is None and sys.stdout.isatty())


def print_result(
    frame: pd.DataFrame, output_format: str | None, *, total: bool = False, all_rows: bool = False
) -> None:
    if is_table(output_format):
        _print_table(frame, len(frame) if all_rows or output_format else MAX_DISPLAY_ROWS)
    else:
        _print_serialized(frame, output_format or "json", total or output_format != "csv")
    sys.stdout.flush()
    log_notes(frame)


def log_notes(frame: pd.DataFrame) -> None:
    metadata = get_metadata(frame)
    for note in metadata.notes if metadata else ():
        log_note(format_label(str(note)))


def validate_output_path(path: Path, suffixes: Iterable[str]) -> None:
    """Call this before any query runs, so that an invalid path costs nothing."""
    select_by_suffix(path, dict.fromkeys(suffixes))
    if not path.expanduser().parent.is_dir():
        raise QuestionError(f"Cannot save {path}: the directory {path.parent} does not exist. Create it first.")


def save_frame(frame: pd.DataFrame, path: Path, total: bool) -> Path:
    """Unlike `df.rl.save`, omit the total if the frame has none."""
    return save_result(frame, get_metadata(frame), (get_total(frame) or None) if total else None, path)


def _print_serialized(frame: pd.DataFrame, output_format: str, total: bool) -> None:
    with TemporaryDirectory() as directory:
        path = save_frame(frame, Path(directory, f"result.{output_format}"), total)
        with path.open(encoding="utf-8", newline="") as file:
            for line in file:
                # Piped output can reach a terminal too. A JSON parser decodes this escape to the same character.
                escaped = CONTROL_CHARACTERS.sub(lambda match: f"\\u{ord(match[0]):04x}", line)
                sys.stdout.buffer.write(escaped.encode())
    if output_format == "json":
        sys.stdout.buffer.write(b"\n")


def _print_table(frame: pd.DataFrame, row_count: int) -> None:
    metadata = get_metadata(frame)
    width = max(20, shutil.get_terminal_size().columns) if sys.stdout.isatty() else _UNLIMITED_WIDTH
    # Text from the logs must not be read as rich's markup or emoji codes.
    console = Console(width=width, color_system=None, markup=False, emoji=False, highlight=False)
    blocks: list[Table | str] = [*_build_tables(frame.head(row_count), metadata, width)] if len(frame) else ["No rows."]
    footer = [f"{line} --format table shows all." for line in build_truncation_lines(frame, row_count)]
    footer += build_footer_lines(frame, metadata) if metadata else []
    blocks += ["\n".join(map(format_label, footer))] if footer else []
    with console.capture() as capture:
        for block in blocks:
            console.print(block)
            console.line()
    print("\n".join(line.rstrip() for line in capture.get().rstrip().split("\n")))


def _build_tables(frame: pd.DataFrame, metadata: ResultMetadata | None, max_width: int) -> list[Table]:
    """Return one table, or several if the columns do not fit in `max_width`. No text is truncated."""
    columns = [
        [format_label(name), *map(get_formatter(name, values, metadata), values.tolist())]
        for name, values in frame.items()
    ]
    numeric = [is_numeric(values) for _, values in frame.items()]
    widths = [max(map(cell_len, cells)) for cells in columns]
    if len(frame) == 1 and sum(widths) + _COLUMN_GAP * (len(widths) - 1) > max_width:
        return [_build_table(list(zip(*columns, strict=True)), [False, all(numeric)], show_header=False)]
    min_text_width = min(_MIN_TEXT_WIDTH, max_width // 2)
    widths = [width if numeric[index] else min(width, min_text_width) for index, width in enumerate(widths)]
    # Every table repeats the columns that identify a row.
    dimensions = {column.name for column in metadata.dimension_columns} if metadata else set()
    key_count = max(1, next((index for index, name in enumerate(frame.columns) if name not in dimensions), 1))
    groups = [list(range(min(key_count + 1, len(columns))))]
    for index in range(key_count + 1, len(columns)):
        if sum(widths[other] + _COLUMN_GAP for other in groups[-1]) + widths[index] > max_width:
            groups.append(list(range(key_count)))
        groups[-1].append(index)
    return [_build_table([columns[i] for i in group], [numeric[i] for i in group]) for group in groups]


def _build_table(columns: Sequence[Sequence[str]], numeric: Sequence[bool], *, show_header: bool = True) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, show_header=show_header)
    for cells, is_number in zip(columns, numeric, strict=True):
        header = cells[0] if show_header else ""
        table.add_column(header, justify="right" if is_number else "left", no_wrap=is_number, overflow="fold")
    for row in list(zip(*columns, strict=True))[show_header:]:
        table.add_row(*row)
    return table
