import pandas as pd

import rainlytics_nb as rl
from tests.logs import GOOGLEBOT, get_only_row, get_rows, make_beacon, make_view, write_delivery

RECORDS = (
    make_view("early", "/", "12:00:30"),
    make_view("ana", "/", "12:00:30.001"),
    make_view("ana", "/a", "12:02"),
    make_beacon("bo", ("engagement", "/a", 50), timestamp="12:03", country="FR"),
    make_view("bot", "/", "12:05:30", agent=GOOGLEBOT),
)


def test_live_covers_five_minutes_up_to_the_latest_request(create_site):
    live = create_site(*RECORDS, now="2026-09-01 12:09").live()
    assert get_only_row(live, "visitors", "views", "until", "age_seconds") == (
        2,
        2,
        pd.Timestamp("2026-09-01 12:05:30Z"),
        210,
    )
    assert "The newest request in the logs is 3 minutes old. More from these minutes may still arrive." in live.rl.notes


def test_live_groups_filters_and_compares_regardless_of_the_period(create_site):
    site = create_site(*RECORDS).during("2020")
    by_path = site.live(by="path")
    assert get_rows(by_path, "path", "visitors", "views") == [("/a", 2, 1), ("/", 1, 1)]
    assert by_path.rl.total["visitors"] == 2
    assert get_only_row(site.where(country="FR").live(), "visitors", "views") == (1, 0)
    assert get_only_row(site.live(compare=True), "views", "views_previous") == (2, 1)


def test_stale_logs_are_reported_in_notes_and_chart(create_site):
    live = create_site(*RECORDS, now="2026-09-11 13:00").live()
    assert "The newest request in the logs is 10 days old." in live.rl.notes
    assert "10 days old" in live.rl.chart().to_json()


def test_live_searches_back_from_now_across_midnight_and_empty_days(create_site):
    records = [
        make_view("ana", timestamp="23:58"),
        make_view("bo", timestamp="2026-09-02 00:01"),
        make_view("cy", timestamp="2026-09-06 12:00"),
    ]
    assert get_only_row(create_site(*records, now="2026-09-06 11:00").live(), "visitors") == 2


def test_live_is_null_before_the_first_request(create_site):
    live = create_site(*RECORDS, now="2026-08-01").live()
    assert get_only_row(live) == (None, None, None, None)
    assert "The logs hold no request before now." in live.rl.notes


def test_live_loads_new_log_files(tmp_path):
    site = rl.logs(write_delivery(tmp_path, RECORDS), now="2026-09-01 13:00")
    write_delivery(tmp_path, [make_view("cy", timestamp="12:55")])
    assert get_only_row(site.live(), "visitors", "age_seconds") == (1, 300)
    assert site.live().rl.additive == {"visitors": False, "views": True, "age_seconds": False}
