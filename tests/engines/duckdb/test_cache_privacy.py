"""Addresses, tokens and emails in the logs are never stored or returned."""

import re
import stat
import tempfile
from pathlib import Path
from urllib.parse import unquote

import pyarrow.parquet as pq
import pytest

import rainlytics_nb as rl
from rainlytics_nb.engines.duckdb import table_rows
from rainlytics_nb.engines.duckdb.dictionary_arrays import deserialize_batch, flatten_struct_columns, get_column
from tests.alerts.config_files import make_rule, write_config
from tests.alerts.conftest import start_mail_server  # noqa: F401
from tests.logs import CHROME, DAY, make_beacon, make_view, write_delivery, write_object
from tests.planted_secrets import CONTROL, ENCODINGS, IGNORE_PATHS, make_planted_records
from tests.reports.readers import FORMATS, extract_text

CLIENT = {
    "address": "203.0.113.77",
    "agent": f"{CHROME} PLANTEDAGENT",
    "cs(Cookie)": "id=PLANTEDCOOKIE",
    "x_forwarded_for": "203.0.113.78",
    "referrer": "https://PLANTEDUSER@r.example/PLANTEDPATH?PLANTEDQUERY",
}


def read_as_text(path):
    if path.suffix == ".parquet":
        return str(pq.read_table(path).to_pylist())
    if path.suffix == ".arrow":
        # Include the dictionary values that no row references.
        columns = deserialize_batch(path.read_bytes()).columns
        return str([getattr(column, "dictionary", column).to_pylist() for column in columns])
    if path.stem == "report":
        return extract_text(path)
    return str(path.read_bytes())


def normalize_text(text):
    """Decode every escape and remove the separators, so that a secret is found in any form."""
    for _ in range(5):
        text = unquote(re.sub(r"\\+u00", "%", text))
    return re.sub(r"[ +.:()\\-]", "", text.lower())


@pytest.mark.parametrize(("rules", "encodings"), [("people", ENCODINGS), ("rainlytics", ENCODINGS[:2])])
def test_secrets_reach_no_file_result_report_or_mail(tmp_path, monkeypatch, start_mail_server, rules, encodings):  # noqa: F811
    (output_directory := tmp_path / "output").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(output_directory))
    monkeypatch.chdir(output_directory)
    records, private_parts = make_planted_records(seed=0, encodings=encodings)
    records += [make_view("a", "/?other=PLANTEDPARAMETER", **CLIENT), make_view("a", timestamp="12:30")]
    private_parts += ["203.0.113.7", "PLANTED"]
    mailbox = start_mail_server()
    rule = make_rule("views", window="1h", to="me@example.com")
    site = rl.logs(
        write_delivery(tmp_path / "logs", records),
        config=write_config(output_directory, alerts={"busy": rule}, mail=mailbox.settings),
        cache=tmp_path / "cache",
        secret="PLANTEDSECRET",
        ignore_paths=IGNORE_PATHS,
        rules=rules,
        now=f"{DAY} 12:45",
    )
    site.alerts.check()
    site = site.where(include_bots=True)
    results = [site.events(), site.visits(), site.status_codes(by="path"), site.beacon_events(), site.searches()]
    results += [site.javascript_errors(), site.crawlers(by="path"), site.not_found(), site.journeys()]
    report = site.report()
    for suffix in FORMATS:
        report.save(output_directory / f"report.{suffix}")

    cache_files = [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]
    texts = {path.name: read_as_text(path) for path in (*cache_files, *output_directory.rglob("*")) if path.is_file()}
    texts |= {f"result {index}": result.to_csv() for index, result in enumerate(results)}
    texts["notes"] = str([(result.rl.sql, result.rl.notes) for result in (*results, site.health())])
    (texts["mail"],) = (message.as_string() for message in mailbox.messages)
    texts = {name: normalize_text(text) for name, text in texts.items()}
    assert [(name, part) for part in map(normalize_text, private_parts) for name in texts if part in texts[name]] == []
    searched = [name for name in texts if name.endswith((".arrow", ".parquet")) or name.startswith(("rep", "result"))]
    assert [name for name in searched if CONTROL not in texts[name]] == []
    assert {Path(name).suffix for name in searched} == {"", ".arrow", ".parquet", ".html", ".pdf", ".xlsx", ".json"}
    assert {stat.S_IMODE(path.stat().st_mode) for path in cache_files} == {0o600}


def test_visitor_hashes_depend_on_the_secret(tmp_path):
    directory = write_delivery(tmp_path / "logs", [make_view("a")])
    for secret in ("one", "two"):
        rl.logs(directory, cache=tmp_path / "cache", secret=secret)
    stored = [flatten_struct_columns(deserialize_batch(path.read_bytes())) for path in tmp_path.rglob("requests-*")]
    assert len({requests["visitor"][0].as_py() for requests in stored}) == 2


@pytest.mark.parametrize("min_dictionary_rows", [0, 1_000])
def test_a_removed_object_leaves_no_values_in_the_files_of_other_days(tmp_path, monkeypatch, min_dictionary_rows):
    monkeypatch.setattr(table_rows, "_MIN_DICTIONARY_ROWS", min_dictionary_rows)

    def make_day(word, timestamp):
        return [
            make_view("a", f"/{word}", timestamp, referrer=f"https://{word}.example/"),
            make_beacon("a", ("error", "/", "", "", f"No {word}"), timestamp=timestamp),
        ]

    old = write_object(tmp_path / "logs/old.gz", make_day("withdrawn", "2026-09-01 10:00"))
    write_object(tmp_path / "logs/new.gz", make_day("remaining", "2026-09-20 10:00"))
    site = rl.logs(tmp_path / "logs", cache=tmp_path / "cache")
    site.overview(), site.javascript_errors(), site.status_codes()
    old.unlink()
    site.refresh()
    texts = [read_as_text(path) + str(path.read_bytes()) for path in tmp_path.glob("cache/*/*/*-*")]
    assert [("remaining" in text, "withdrawn" in text) for text in texts] == [(True, False)] * 4


def test_values_that_are_equal_after_masking_share_a_dictionary_entry(tmp_path):
    records = [make_view("a", f"/u/{name}@mail.example") for name in ("one", "two")]
    rl.logs(write_delivery(tmp_path / "logs", records), cache=tmp_path / "cache")
    (stored,) = tmp_path.rglob("requests-*")
    paths = get_column(deserialize_batch(stored.read_bytes()), "path")
    assert paths.dictionary.to_pylist() == ["/u/[email]"]
