import inspect
import os
import pty
import subprocess
import termios
from contextlib import suppress

import pytest
from rich.cells import cell_len

import rainlytics_nb as rl
from rainlytics_nb.cli.query import HELPERS, KEYWORDS
from tests.logs import encode_uri_component, make_view, write_delivery

ARGUMENTS = {
    "conversions": ["signup"],
    "funnel": ["/a", "signup"],
    "goals": ["signup"],
    "sql": ["SELECT count(*) AS n FROM events"],
    "compare_conversions": ["signup", "device=Desktop", "device=Mobile"],
}
# Each of these needs more than a day of plain logs, and expected_text so.
EXPECTED_EXIT_CODES = {"rollup": 2, "saved_query": 2, "anomalies": 2, "explain": 2, "server_times": 3}


@pytest.mark.parametrize("name", HELPERS)
def test_every_helper_prints_every_format(run_cli, working_directory, name):
    (working_directory / "rainlytics.toml").write_text('segments.british.country = "GB"')
    for output_format in ("table", "json", "csv"):
        result = run_cli(f"query logs {name.replace('_', '-')} --format {output_format}", *ARGUMENTS.get(name, []))
        assert result.code in (0, EXPECTED_EXIT_CODES.get(name)), result.err
        assert bool(result.out) == (result.code == 0)


def test_every_keyword_of_every_helper_is_an_option():
    parameters = [item for helper in HELPERS.values() for item in inspect.signature(helper).parameters.values()]
    assert {item.name for item in parameters if item.kind is item.KEYWORD_ONLY} == set(KEYWORDS)


@pytest.mark.parametrize(("output_format", "total", "end"), [("json", True, b"\n"), ("csv", False, b"")])
def test_piped_output_is_what_save_writes(run_cli, working_directory, output_format, total, end):
    site = rl.logs("logs", tz="Asia/Tokyo").during("2026-09-01", "2026-09-02")
    saved = site.pageviews(by=["day", "host"], limit=2).rl.save(f"saved.{output_format}", total=total)
    result = run_cli(
        "query --tz Asia/Tokyo logs --period 2026-09-01..2026-09-02 pageviews --by day,host --limit 2 --format",
        output_format,
    )
    assert result.out.encode() == saved.read_bytes() + end


def test_a_comparison_takes_a_period_or_a_range(run_cli):
    for compare in ("", "2026-09-01", "2026-09-01..2026-09-01"):
        assert run_cli(f"query logs explore views --period 2026-09-02 --compare {compare}").column(
            "views_previous"
        ) == [8]


@pytest.mark.parametrize(
    ("filters", "paths"),
    [
        ("path=/b", {"/b"}),
        ("path=/b path=/c", {"/b", "/c"}),
        ("path:not=/b path!=/c", {"/", "/a"}),
        ("path:starts-with=/a", {"/a"}),
        ("path:not-starts-with=/a path:not=/", {"/b", "/c"}),
        ("path:contains=c", {"/c"}),
        ("visit-views:at-least=2 hour_of_day<=9 path:not-contains=a", {"/", "/b", "/c"}),
        ("hour_of_day>=10 hour_of_day:at-most=10", {"/b"}),
        ("has_event=true", {"/a"}),
        ("referrer:not=(none)", {"/", "/a"}),
        ("path=/b,/c", set()),
    ],
)
def test_filters(run_cli, filters, paths):
    assert (
        set(run_cli("query logs pageviews", *(f"--where={item}" for item in filters.split())).column("path")) == paths
    )


def test_notes_stay_out_of_the_result(run_cli):
    result = run_cli("query logs pageviews --where path=/aa")
    assert result.json["rows"] == []
    assert "Note: Nothing matches" in result.err
    assert run_cli("query logs pageviews --where path=/aa --quiet").err == ""


def test_a_table_has_the_counted_total(run_cli):
    lines = run_cli("query logs pageviews --format table").out.splitlines()
    assert lines[0].split() == ["path", "views", "visitors"]
    assert "Total: views 9 · visitors 3" in lines
    assert "not additive" in lines[-1]


def test_a_result_is_saved(run_cli, working_directory):
    assert run_cli("query logs pageviews --output pages.csv --total").out == ""
    assert (working_directory / "pages.csv").read_text().splitlines()[-1] == "Total,9,3"


@pytest.mark.parametrize("output_format", ["table", "json", "csv"])
def test_control_characters_and_formulas_are_escaped(run_cli, working_directory, output_format):
    text = "=1+1\x1b[2J\x9b31m\x07\r\u202e"
    write_delivery(
        working_directory / "odd",
        [make_view("a", f"/{encode_uri_component(text)}?utm_source={encode_uri_component(text)}")],
    )
    result = run_cli(f"query odd explore views --by utm_source,path --format {output_format}")
    assert "[2J" in result.out
    assert not set(result.out + result.err) & set("\x1b\x9b\x07\r\u202e")
    if output_format == "csv":
        assert result.out.splitlines()[1].lstrip('"').startswith("'=1+1")
    if output_format == "json":
        assert result.column("path") == [r"/=1+1\x1b[2J\x9b31m\x07\r\u202e"]


def run_in_terminal(words, columns):
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, columns))
    environment = {name: value for name, value in os.environ.items() if name != "COLUMNS"}
    output = b""
    with subprocess.Popen(words, stdout=terminal, env=environment), suppress(OSError):
        os.close(terminal)
        while chunk := os.read(screen, 65536):
            output += chunk
    os.close(screen)
    return output.decode().splitlines()


def test_a_terminal_gets_a_table_that_fits_and_is_aligned(command, working_directory):
    paths = ["/天気/予報", "/cafe\u0301", "/🌧", "/" + "長" * 60, *(f"/🚀{number}" for number in range(110))]
    write_delivery(
        working_directory / "wide", [make_view(path, "/" + encode_uri_component(path[1:])) for path in paths]
    )
    lines = run_in_terminal([*command, "query", "wide", "pageviews"], 60)
    assert max(map(cell_len, lines)) <= 60
    assert {cell_len(line) for line in lines if line.startswith("/")} == {cell_len(lines[0])}
    assert "".join(lines).count("長") == 60
    assert any(line.startswith("Showing the first 100 of 114 rows") for line in lines)


def test_columns_that_do_not_fit_move_to_another_table_with_the_row_labels(command):
    lines = run_in_terminal([*command, "query", "logs", "overview", "--by", "host"], 50)
    headings = [line.split() for line in lines if line.startswith("host ")]
    assert len(headings) > 1
    assert [name for heading in headings for name in heading[1:]] == list(rl.logs("logs").overview().columns)
