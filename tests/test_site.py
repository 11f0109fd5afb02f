import inspect
import os
import subprocess
import sys

import pytest

import rainlytics_nb as rl
from tests.logs import get_only_row, make_sample_day, make_view, write_delivery


@pytest.mark.parametrize("source", [None, 3, True, b"logs", [None], ["logs", 3], {"logs": 1}, "lo\0gs"])
def test_logs_rejects_a_source_that_is_not_a_path(source):
    with pytest.raises(rl.SourceError, match="source takes"):
        rl.logs(source)


@pytest.mark.parametrize("fields", [3, [3], {"date"}])
def test_logs_rejects_fields_that_are_not_ordered_names(tmp_path, fields):
    with pytest.raises(rl.SourceError, match="fields="):
        rl.logs(tmp_path, fields=fields)


@pytest.mark.parametrize("requests", [None, "many", 0])
def test_demo_rejects_an_invalid_request_count(requests):
    with pytest.raises(rl.QuestionError, match="requests"):
        rl.demo(requests=requests)


def test_site_opens_in_a_non_utf_8_locale(tmp_path):
    directory = write_delivery(tmp_path / "logs", [make_view("a"), make_view("bot", agent="Googlebot/2.1")])
    program = f"import rainlytics_nb as rl; print(len(rl.logs({str(directory)!r}, cache=False).crawlers()))"
    ascii_only = {**os.environ, "LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    assert subprocess.check_output([sys.executable, "-c", program], env=ascii_only).strip() == b"1"


def test_narrowing_does_not_modify_the_original_site(create_site):
    site = create_site(*make_sample_day())
    narrowed = site.during("2026-09-02").where(path="/a").during("2026-09-01")
    assert (get_only_row(narrowed.overview(), "views"), get_only_row(site.overview(), "views")) == (2, 9)
    assert "1 Sep 2026 (UTC) · path is /a" in repr(narrowed)


def test_public_methods_have_return_annotations_and_examples():
    for name, helper in inspect.getmembers(rl.Site, inspect.isfunction):
        if not name.startswith("_") and name != "refresh":
            assert ">>>" in helper.__doc__, name
            assert inspect.signature(helper).return_annotation is not inspect.Signature.empty, name


def test_import_does_not_load_slow_libraries():
    libraries = "altair", "boto3", "duckdb", "scipy", "typst", "ipywidgets", "pyathena", "vl_convert", "xlsxwriter"
    program = f"import sys, rainlytics_nb; print([name for name in {libraries} if name in sys.modules])"
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout == "[]\n"


def test_demo_is_deterministic_for_a_seed_and_size():
    small, again, other = (rl.demo(requests=5_000, seed=seed, cache=False) for seed in (1, 1, 2))
    assert small.health().rl.total["rows_read"] == 5_000
    assert small.overview().rl.total == again.overview().rl.total != other.overview().rl.total


def test_every_exported_name_resolves():
    assert all(callable(getattr(rl, name)) for name in dir(rl))
    assert {"open", "PeriodPicker"} <= set(dir(rl))
