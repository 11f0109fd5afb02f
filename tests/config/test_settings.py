"""How settings combine, and the errors and notes for settings that have no effect."""

import pytest

import rainlytics_nb as rl
from tests.logs import get_only_row, get_rows, make_view, write_delivery

DISTRIBUTION = {"cs(Host)": "d111111abcdef8.cloudfront.net"}


def test_site_and_keyword_add_to_the_ignore_lists(tmp_path):
    paths = ["/top", "/site", "/keyword", "/public"]
    addresses = ["192.0.2.1", "192.0.2.2", "192.0.2.3"]
    records = [*(make_view("a", path) for path in paths), *(make_view("b", address=each) for each in addresses)]
    write_delivery(tmp_path / "logs", records)
    config = tmp_path / "rainlytics.toml"
    config.write_text(
        'ignore_paths = "/top"\nignore_addresses = ["192.0.2.1"]\n'
        '[sites.blog]\nsource = "logs"\nignore_paths = ["/site"]\nignore_addresses = ["192.0.2.2"]\n'
    )
    site = rl.open(config=config, ignore_paths=iter(["/keyword"]), ignore_addresses="192.0.2.3")
    assert get_rows(site.pageviews(), "path") == [("/public",)]
    assert rl.open(config=config, ignore_paths=[]).settings.ignore_paths == ("/top", "/site")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("ignore_paths", "/reset?token=*"),
        ("ignore_paths", "/a/**/b"),
        ("search_paths", "/search?q="),
        ("hosts", "example.*"),
        ("hosts", "*"),
        ("hosts", "a.example, b.example"),
        ("own_hosts", "shop*.example.com"),
        ("channels", {"Social": "*forum.example"}),
        ("beacon_path", "/beacon/*"),
        ("search_param", "?q="),
    ],
)
def test_keyword_that_can_never_match_is_an_error(create_site, name, value):
    with pytest.raises(rl.QuestionError, match=f"Invalid setting {name}"):
        create_site(make_view("a"), **{name: value})


def test_file_with_a_pattern_that_can_never_match_opens_with_a_note(create_site, tmp_path):
    config = tmp_path / "rainlytics.toml"
    config.write_text('ignore_paths = ["/a?b=*"]\n[goals]\ndone = "/?step=2"\n[funnels]\nall = ["/", "/?step=2"]\n')
    site = create_site(make_view("a"), config=config)
    (note,) = site.overview().rl.notes
    assert "ignore_paths: The pattern '/a?b=*' can never match" in note
    assert any("Nothing matches: path is /?step=2" in note for note in site.goals().rl.notes)
    assert site.funnel("all")["visits"].tolist() == [1, 0]


def test_mistyped_host_has_a_note_whose_suggestion_is_not_in_the_report(create_site, tmp_path):
    records = [make_view("a"), make_view("b", host="shop.example")]
    site = create_site(*records, hosts=["*.example.com", "shpo.example"])
    (note,) = site.overview().rl.notes
    assert note.endswith("'shpo.example' in the hosts setting. Nearest value: 'shop.example'.")
    site.report(sections="summary").save(tmp_path / "report.json")
    text = (tmp_path / "report.json").read_text()
    assert "in the hosts setting" in text
    assert "shop.example" not in text


@pytest.mark.parametrize("other_fields", [{}, DISTRIBUTION])
def test_days_without_the_viewers_host_are_missing_or_partial(tmp_path, other_fields):
    for day, has_host in [(1, True), (2, False), (3, False), (3, True)]:
        record = make_view("a", f"/{has_host}", f"2026-09-0{day} 12:00", host="example.com" if has_host else None)
        write_delivery(tmp_path, [record | other_fields])
    site = rl.logs(tmp_path, now="2026-12-01", hosts="example.com")
    for selected in (site, rl.logs(tmp_path, now="2026-12-01").where(host="example.com")):
        days = selected.trend("views")
        assert get_rows(days, "views", "partial") == [(1, False), (None, True), (1, True)]
        (note,) = days.rl.notes
        assert "x-host-header is missing from the logs for 2 Sep 2026" in note
        compared = selected.during("2026-09-02").overview(compare=True)
        assert get_only_row(compared, "views", "views_change") == (None, None)
        assert set(selected.events()["path"]) == {"/True"}
    only_day = site.during("2026-09-02").overview()
    assert get_only_row(only_day, "views") is None
    assert any("x-host-header" in note for note in only_day.rl.notes)


def test_distribution_name_is_a_host_without_x_host_header(create_site):
    result = create_site(make_view("a", host=None) | DISTRIBUTION, hosts=DISTRIBUTION["cs(Host)"]).overview()
    assert (get_only_row(result, "views"), result.rl.notes) == (1, [])


@pytest.mark.parametrize(
    ("setting", "value", "field"),
    [
        ("ignore_addresses", "192.0.2.1", "c-ip"),
        ("bot_agents", "uptime", "cs(User-Agent)"),
        ("trusted_proxies", "192.0.2.1", "x-forwarded-for"),
    ],
)
def test_setting_without_its_field_has_a_note_and_no_change(create_site, setting, value, field):
    first, second = (make_view("a", "/", f"2026-09-0{day} 12:00", x_forwarded_for="-") for day in (1, 2))
    del first[field]
    site = create_site(first, second, **{setting: value})
    compared = site.during("2026-09-02").overview(compare=True)
    assert get_only_row(compared, "views", "views_previous", "views_change") == (1, 1, None)
    for result in (compared, site.during("2026-09-01").overview()):
        assert any(note.startswith(field) and f"{setting} has no effect" in note for note in result.rl.notes)
    assert site.during("2026-09-02").overview().rl.notes == []
