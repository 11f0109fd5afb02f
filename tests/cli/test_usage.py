import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from rainlytics_nb.cli.commands import COMMANDS
from rainlytics_nb.cli.messages import EXIT_DESCRIPTIONS
from tests.aws.environment import run_local_aws
from tests.logs import make_view, write_delivery

PAGE = (Path(__file__).parents[2] / "docs/command-line.md").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("line", "code", "expected_text"),
    [
        ("reprot", 2, "Did you mean 'report'?"),
        ("query logs", 2, "helper"),
        ("query logs pagevews", 2, "Did you mean 'pageviews'?"),
        ("query logs conversions", 2, "conversions GOAL"),
        ("query logs pageviews extra", 2, "too many"),
        ("query logs trend --limit 3", 2, "--limit"),
        ("query logs overview --perod 7d", 2, "Did you mean '--period'?"),
        ("query logs overview --period soon", 2, "--period 2026-09-01..2026-09-14"),
        ("query logs overview --where country", 2, "country=GB"),
        ("query logs overview --where country=", 2, "country="),
        ("query logs overview --where path:start=/", 2, "Did you mean 'starts-with'?"),
        ("query logs overview --where contry=GB", 2, "Did you mean 'country'?"),
        ("query logs overview --budget lots", 2, "--budget"),
        ("query logs overview --cache=", 2, "--cache"),
        ("query logs overview --table x", 2, "--table"),
        ("query logs demo overview", 2, "no helper 'demo'"),
        ("query demo logs overview", 2, "demo"),
        ("query lgos overview", 3, "'lgos'"),
        ("query no/such overview", 3, "no/such"),
        ("query logs server-times", 3, "time-taken"),
        ("report logs", 2, "--output"),
        ("report -o a.pdf", 2, "SOURCE"),
        ("report logs -o a.json -o a.doc", 2, ".pdf"),
        ("report logs -o a.json -o no/a.pdf", 2, "directory no"),
        ("report logs -o a.json --sections sumary", 2, "Did you mean 'summary'?"),
        ("alerts logs", 2, "has no alerts"),
        ("alerts seen logs --unseen", 2, "alerts history"),
        ("lab logs --folder logs/notebooks", 2, "--folder"),
        ("lab logs --period soon", 2, "soon"),
    ],
)
def test_an_error_prints_one_message_and_writes_nothing(run_cli, working_directory, line, code, expected_text):
    result = run_cli(line)
    assert (result.code, result.out, result.err.count("\n")) == (code, "", 1)
    assert expected_text in result.err
    assert [path.name for path in working_directory.iterdir()] == ["logs"]


def test_several_paths_and_globs_are_one_source(run_cli, working_directory):
    write_delivery(working_directory / "more", [make_view("z")])
    assert run_cli("query logs more explore views").column("views") == [10]
    assert run_cli("query logs mo*/**/*.gz explore views").column("views") == [10]


def test_an_ambiguous_source_is_rejected(run_cli, working_directory):
    write_delivery(working_directory / "demo", [make_view("z")])
    (working_directory / "rainlytics.toml").write_text('sites.logs.source = "demo"')
    assert "Write ./logs or site:logs." in run_cli("query logs overview").err
    assert "Write ./demo or builtin:demo." in run_cli("query demo overview").err
    assert run_cli("query ./logs explore views").column("views") == [9]
    assert run_cli("query site:logs explore views").column("views") == [1]


def test_options_override_the_sites_settings(run_cli, working_directory):
    (working_directory / "other.toml").write_text('sites.blog = { source = "logs", tz = "Asia/Tokyo" }')
    assert run_cli("query blog overview --config other.toml").json["period"]["timeZone"] == "Asia/Tokyo"
    assert run_cli("query blog overview --config other.toml --tz UTC").json["period"]["timeZone"] == "UTC"


def test_a_bucket_is_read_within_the_budget(run_cli, working_directory):
    with run_local_aws():
        import boto3

        s3 = boto3.client("s3", region_name="us-east-1")
        s3.create_bucket(Bucket="command-line")
        for path in (working_directory / "logs").rglob("*.gz"):
            s3.upload_file(str(path), "command-line", path.relative_to(working_directory / "logs").as_posix())
        line = "query s3://command-line/rainlytics explore views --period 2026-09 --budget"
        refused = run_cli(line, 0)
        assert (refused.code, refused.out) == (4, "")
        assert "--budget 1 or more" in refused.err
        assert run_cli(line, "none").column("views") == [9]


def test_a_report_is_saved_in_every_format(run_cli, working_directory):
    result = run_cli(
        "report logs --period 2026-09 --title Drizzle --sections summary,pages -o r.html -o r.pdf -o r.xlsx -o r.json"
    )
    assert (result.code, result.out) == (0, "")
    assert "Drizzle" in (working_directory / "r.html").read_text(encoding="utf-8")
    assert [(working_directory / f"r.{end}").read_bytes()[:1] for end in ("pdf", "xlsx", "json")] == [b"%", b"P", b"{"]


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_an_example_and_imports_nothing_heavy(command, name):
    result = subprocess.run(
        [sys.executable, "-X", "importtime", *command[1:], name, "--help"], capture_output=True, text=True
    )
    assert f"examples:\n  rainlytics-nb {name}" in result.stdout
    assert not re.findall(r"\| +(altair|boto3|ipywidgets|nbformat|pyathena|scipy|typst)$", result.stderr, re.MULTILINE)


def test_a_helper_has_help_of_its_own(run_cli):
    assert "SOURCE funnel [STEPS ...] [--by] [--compare]" in run_cli("query logs funnel --help").out


def test_a_closed_pipe_ends_quietly(command):
    reading, writing = os.pipe()
    os.close(reading)
    result = subprocess.run([*command, "query", "logs", "events"], stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (result.returncode, result.stderr) == (141, b"")


def test_ctrl_c_in_a_query_ends_quietly(command, working_directory):
    (working_directory / "logs/readme.txt").write_text("The note about this file shows that the command is under way.")
    slow = f"SELECT max(hash(range)) AS n FROM range({10**13})"
    with subprocess.Popen([*command, "query", "logs", "sql", slow], stderr=subprocess.PIPE) as process:
        try:
            process.stderr.readline()
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(2)
            process.send_signal(signal.SIGINT)
            assert (process.wait(30), process.stderr.read()) == (130, b"")
        finally:
            process.kill()


def test_the_docs_give_every_exit_code():
    assert [code for code, meaning in EXIT_DESCRIPTIONS.items() if f"| {code} | {meaning} |" not in PAGE] == []


def test_the_docs_examples_run(command, working_directory, demo_logs):
    demo_logs.copy(working_directory / "cloudfront-logs")
    examples = re.findall(r"^```sh\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)
    script = "\n".join(['rainlytics-nb() { "$0" -m rainlytics_nb "$@"; }', *examples])
    result = subprocess.run(["bash", "-ec", script, command[0]], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    created = {"september.pdf", "visitors.csv", "statuses.xlsx", "launch.html", "notebooks-cloudfront-logs"}
    assert created <= {path.name for path in working_directory.iterdir()}
