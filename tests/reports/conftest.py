import pytest

from tests.reports.readers import FORMATS


@pytest.fixture(scope="session")
def september(demo):
    return demo.during("2026-09")


@pytest.fixture(scope="session")
def report(september):
    return september.report()


@pytest.fixture(scope="session")
def report_paths(report, tmp_path_factory):
    """`report` saved in every format, by suffix. Tests must not modify the files."""
    directory = tmp_path_factory.mktemp("report")
    return {suffix: report.save(directory / f"report.{suffix}") for suffix in FORMATS}


@pytest.fixture(scope="session")
def empty_report(september):
    return september.report(sections=[])
