"""Redaction of other sites and IP addresses, and escaping of markup and formulas."""

import pytest
from openpyxl import load_workbook

import rainlytics_nb as rl
from tests.engines.summaries.deployment import Deployment
from tests.fuzz import make_fuzzed_records
from tests.logs import encode_uri_component, get_ip_address, make_beacon, make_request, make_view, write_delivery
from tests.reports.readers import export_blocks, export_texts


def make_two_site_records():
    return [
        *(
            record
            for day in ("2026-08-31", "2026-09-01")
            for record in (
                make_view("a", "/", f"{day} 09:00", referrer="www.rival.example"),
                make_view(
                    "b", "/?utm_source=Rival.example&utm_campaign=swap", f"{day} 09:00", referrer="shop.rival.example"
                ),
                make_view("c", "/rival-plans", f"{day} 09:00", host="rival.example"),
            )
        ),
        make_view("a", "/?q=rival.example", "09:01"),
        make_request("a", "/gone", "09:02", status=404, referrer="rival.example"),
        make_beacon(
            "a",
            ("outbound", "/", "", "https://rival.example/"),
            ("error", "/", "", "", "No rival.example"),
            timestamp="09:03",
        ),
        make_beacon("c", "rival_signup", host="rival.example", timestamp="09:03"),
    ]


@pytest.fixture
def shared_logs(tmp_path):
    directory = write_delivery(tmp_path / "rival.example-and-friends", make_two_site_records())
    (directory / "rival.example.log.gz").write_bytes(b"\x1f\x8b\x08 broken")
    return directory


@pytest.mark.parametrize(
    "open_site",
    [
        lambda logs: rl.logs(logs).where(host="example.com"),
        lambda logs: rl.logs(logs, hosts="example.com"),
        lambda logs: rl.logs(logs).where(host=rl.is_not("rival.example")),
        lambda logs: rl.logs(logs, rules="rainlytics").where(host="example.com"),
    ],
    ids=["filter", "setting", "exclusion", "rainlytics' rules"],
)
def test_report_for_one_site_never_names_another(shared_logs, tmp_path, open_site):
    report = open_site(shared_logs).during("2026-09-01").report()
    for suffix, text in {**export_texts(report, tmp_path), "notebook": report._repr_html_()}.items():
        assert "rival" not in text.lower(), suffix
        assert "[other site" in text, suffix
    assert export_blocks(report, tmp_path)["State of the logs"]["facts"]["Log files skipped"] == "1"


def test_unmatched_filter_suggests_no_values_of_other_sites(shared_logs, tmp_path):
    site = rl.logs(shared_logs).where(host="example.com", path="/rivl-plans")
    assert "/rival-plans" in str(site.overview().rl.notes)
    assert not any("rival" in text for text in export_texts(site.report(), tmp_path).values())


def test_configured_site_is_redacted_even_if_absent_from_the_logs(tmp_path):
    write_delivery(
        tmp_path / "mine", [make_view("a", referrer="rival.example"), make_view("b", timestamp="2026-09-03 12:00")]
    )
    config = tmp_path / "rainlytics.toml"
    config.write_text(
        '[sites.mine]\nsource = "mine"\n[sites.theirs]\nsource = "theirs"\nhosts = ["rival.example"]\n'
        '[[annotations]]\nlabel = "Moved from rival.example"\ndate = 2026-09-02\n'
    )
    texts = export_texts(rl.open("mine", config=config).report(), tmp_path)
    assert not any("rival" in text for text in texts.values())
    assert "Moved from [other site" in texts["html"]


def test_own_host_is_kept_when_another_host_is_its_suffix(create_site, tmp_path):
    site = create_site(make_view("a", host="blog.example.com", referrer="example.com"), make_view("b"))
    blocks = export_blocks(site.where(host="blog.example.com").report(sections="sources"), tmp_path)
    assert blocks["Scope"]["facts"]["Filters"] == "host is blog.example.com"
    assert [row["referrer"] for row in blocks["Referrers"]["rows"]] == ["[other site 1]"]
    assert (
        export_blocks(site.report(sections=[]), tmp_path)["Scope"]["facts"]["Site"] == "blog.example.com, example.com"
    )


def test_no_format_contains_an_ip_address(create_site, tmp_path):
    records = [
        make_view("a", f"/whois/{get_ip_address('a')}", referrer="198.51.100.7"),
        make_view("c", f"/whois/{get_ip_address('c')}"),
        make_view("b", "/app-1.2.3.4.html", referrer="198.51.100.8"),
        make_beacon("a", ("error", "/", "", "", "Refused for 198.51.100.7."), timestamp="12:01"),
    ]
    report = create_site(*records).report()
    for suffix, text in export_texts(report, tmp_path).items():
        assert "2001:db8" not in text, suffix
        assert "198.51" not in text, suffix
        assert "/app-1.2.3.4.html" in text, suffix
    assert len({row["path"] for row in export_blocks(report, tmp_path)["Top pages"]["rows"]}) == 2


def test_report_scrubs_stored_summaries_and_filters(create_site, tmp_path):
    deployment = Deployment(tmp_path / "stored")
    deployment.write_window("2026-09-01", ("/u/ann@mail.example", 3), ("/u/bo@mail.example", 2), ("/v/1.2.3.4/", 1))
    deployment.write_window("2026-09-01", ("078-05-1120", 3, 0), name="searches")
    blocks = export_blocks(deployment.open_site().report(), tmp_path)
    assert [row["path"] for row in blocks["Top pages"]["rows"]] == ["/u/[email] #1", "/u/[email] #2", "/v/1.2.3.4/"]
    assert "078-05" not in str(blocks)

    site = create_site(make_view("a")).where(path=rl.is_not("/u/ann@mail.example"))
    assert export_blocks(site.report(sections=[]), tmp_path)["Scope"]["facts"]["Filters"] == "path is not /u/[email]"


MARKUP = ["<b>bold</b>", '#panic("ran")', "$x$ *y* _z_", "=1+1", "{=SUM(A1)}", "<r><t>x</t></r>", "{{ 7*7 }}"]


def test_markup_and_formulas_are_escaped(create_site, tmp_path):
    records = [make_view(text, f"/?utm_campaign={encode_uri_component(text)}") for text in MARKUP]
    report = (
        create_site(*records)
        .report(title="=A1 <i>#x</i>", sections=["summary", "sources"])
        .add("=[a]:'b'/", "</style><b>own</b> #panic()")
    )
    texts = export_texts(report, tmp_path)

    assert [text for text in [*MARKUP, "=A1 <i>#x</i>", "<b>own</b> #panic()"] if text not in texts["pdf"]] == []
    page = (tmp_path / "report.html").read_text(encoding="utf-8").partition('<script type="module">')[0]
    assert not any(tag in page for tag in ("<b>bold", "<i>#x", "<b>own"))
    assert "{{ 7*7 }}" in page
    workbook = load_workbook(tmp_path / "report.xlsx")
    assert {cell.value for cell in workbook["Campaigns"]["A"]} >= set(MARKUP)
    assert not any(cell.data_type == "f" for sheet in workbook for row in sheet for cell in row)


@pytest.mark.parametrize("seed", range(3))
def test_fuzzed_requests_do_not_break_a_report(create_site, tmp_path, seed):
    site = create_site(*make_fuzzed_records(seed))
    expected_text = f"{site.overview().rl.total['visitors']} visitors"
    assert all(expected_text in text for text in export_texts(site.report(), tmp_path).values())
