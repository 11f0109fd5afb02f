import pytest

import rainlytics_nb as rl
from tests.aws.sites import create_table_from_records
from tests.logs import make_beacon, make_sample_day, make_view
from tests.reports.readers import export_blocks, export_texts

pytestmark = pytest.mark.athena


def test_report_runs_one_athena_query_and_matches_local_files(aws, create_site, tmp_path):
    records = [
        *make_sample_day(),
        make_view("d", timestamp="2026-08-31 12:00"),
        make_view("e", referrer="other.example"),
        make_beacon("a", "signup", ("lcp", "/", 900), timestamp="09:05"),
    ]
    table = create_table_from_records(aws, tmp_path / "table", records)
    site = rl.athena(table=table.name, now="2026-12-01", hosts="example.com").during("2026-09-01")
    with pytest.raises(rl.QuestionError):
        site.report(sections="pagez")
    assert aws.athena.queries == []

    report = site.report()
    texts = export_texts(report, tmp_path)

    (query,) = aws.athena.queries
    assert 0 < query.bytes_scanned <= 1.1 * table.get_size("")
    assert not any("other.example" in text or table.name in text for text in texts.values())
    local_report = create_site(*records, hosts="example.com").during("2026-09-01").report()
    tables = [
        {title: block for title, block in export_blocks(source_report, tmp_path).items() if block["type"] != "facts"}
        for source_report in (report, local_report)
    ]
    assert "Conversions" in tables[0]
    assert tables[0] == tables[1]
