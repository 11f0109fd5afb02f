from tests.charts.inspection import get_axis_labels, get_marks, get_records, get_subtitle, get_texts
from tests.logs import make_beacon, make_view


def make_daily_view(day, client="ana", path="/"):
    return make_view(client, path, f"2026-09-{day:02} 12:00")


def get_series_values(chart, name, measure="views"):
    return [row[measure] for row in get_records(chart) if row["series"] == name]


def test_days_without_logs_are_gaps_and_days_without_views_are_zero(create_site):
    chart = (
        create_site(make_daily_view(2), make_daily_view(4)).during("2026-09-01", "2026-09-05").trend("views").rl.chart()
    )
    assert [row["views"] for row in get_records(chart)] == [None, 1, 0, 1, None]


def test_a_filtered_out_day_breaks_the_line(create_site):
    trend = create_site(*map(make_daily_view, range(1, 6))).trend("views")
    (line,) = get_marks(trend.drop(index=2).rl.chart(), "line")
    assert line.get("d").count("M") == 2


def test_a_page_without_a_row_on_a_day_is_zero(create_site):
    chart = (
        create_site(make_daily_view(1), make_daily_view(2, path="/a"), make_daily_view(3))
        .pageviews(by="day")
        .rl.chart()
    )
    assert get_series_values(chart, "/") == [1, 0, 1]


def test_a_page_removed_by_a_limit_is_a_gap(create_site):
    site = create_site(
        make_daily_view(1),
        make_daily_view(2),
        make_daily_view(2, "bo", "/a"),
        make_daily_view(2, "cy", "/a"),
        make_daily_view(3),
    )
    assert get_series_values(site.pageviews(by="day", limit=1).rl.chart(), "/") == [1, None, 1]


def test_partial_weeks_are_marked(demo):
    chart = demo.during("2026-09").trend("views", by="week").rl.chart()
    assert [row["partial"] for row in get_records(chart)] == [True, False, False, False, True]
    assert [line.get("stroke-dasharray") for line in get_marks(chart, "line")] == [None, "3,3"]
    assert get_records(chart)[0]["period_text"] == "2026-08-31 (partial)"
    assert "partial weeks" in get_subtitle(chart)


def test_the_previous_period_is_behind_in_grey(demo):
    chart = demo.during("2026-09").trend("views", compare=True).rl.chart()
    assert [line.get("stroke") for line in get_marks(chart, "line")] == ["#8b949e", "#2b7bd6"]
    assert "Grey: August 2026" in get_subtitle(chart)


def test_a_single_bucket_has_a_dot_and_integer_ticks(create_site):
    chart = create_site(make_daily_view(1), make_daily_view(1, "bo")).trend("views").rl.chart()
    assert len(get_marks(chart, "symbol")) == 1
    assert get_axis_labels(chart, "X") == ["1 Sep"]
    assert get_axis_labels(chart, "Y") == ["0", "1", "2"]


def test_only_the_top_series_are_drawn(create_site):
    site = create_site(
        *(
            make_daily_view(1, f"client {client_index}", f"/{page}")
            for page in range(8)
            for client_index in range(page + 1)
        )
    )
    chart = site.pageviews(by="day").rl.chart()
    assert [row["series"] for row in get_records(chart)] == ["/7", "/6", "/5", "/4", "/3", "/2"]
    assert "2 more left out" in get_subtitle(chart)


def test_paths_with_the_same_truncated_name_have_separate_lines(create_site):
    site = create_site(*(make_daily_view(1, path=f"/{'a' * 80}{middle}{'z' * 80}") for middle in "12"))
    assert len({row["series"] for row in get_records(site.pageviews(by="day").rl.chart())}) == 2


def test_the_day_that_ends_dst_has_25_hours_in_the_site_time_zone(create_site):
    site = create_site(
        make_view("ana", timestamp="2026-10-25 00:30"),
        make_view("bo", timestamp="2026-10-25 01:30"),
        tz="Europe/London",
    )
    chart = site.during("2026-10-25").trend("views", by="hour").rl.chart()
    rows = get_records(chart)
    assert len({row["at"] for row in rows}) == 25
    assert [row["period"] for row in rows[1:3]] == ["2026-10-25T01:00:00+01:00", "2026-10-25T01:00:00+00:00"]
    assert [row["period_text"][:20] for row in rows[1:3]] == ["2026-10-25 01:00 BST", "2026-10-25 01:00 GMT"]
    assert get_axis_labels(chart, "X")[:3] == ["25 Oct", "03:00", "06:00"]


def test_a_year_by_hour_renders(demo):
    chart = demo.during("2026").trend("views", by="hour").rl.chart()
    assert len(get_records(chart)) == 8760
    assert "Sep 2026" in get_axis_labels(chart, "X")


def test_conversions_have_a_band_and_a_percent_axis(demo):
    chart = demo.during("2026-09").conversions("signup", by="week").rl.chart()
    assert len(get_marks(chart, "area")) == 1
    assert all(label.endswith("%") for label in get_axis_labels(chart, "Y"))


def test_beacon_events_are_summed_over_pages_but_visitors_are_not(create_site):
    events = create_site(make_beacon("ana", ("signup", "/a"), ("signup", "/b"))).beacon_events(by="day")
    (row,) = get_records(events.rl.chart())
    assert (row["series"], row["events"]) == ("signup", 2)
    assert "visitors" not in row
    assert [row["visitors"] for row in get_records(events.rl.chart("visitors"))] == [1, 1]


def test_vitals_are_omitted_when_there_are_too_many_events(create_site):
    site = create_site(make_beacon("ana", "cls", "fcp", "inp", "lcp", "ttfb", "engagement", "signup"))
    chart = site.beacon_events(by="day").rl.chart()
    assert [row["series"] for row in get_records(chart)] == ["signup"]
    assert "Web vitals and engagement are left out" in get_subtitle(chart)


def test_events_named_after_javascript_object_properties_have_lines(create_site):
    names = ("constructor", "__proto__", "toString")
    chart = create_site(
        make_beacon("ana", *names), make_beacon("ana", *names, timestamp="2026-09-02 12:00")
    ).beacon_events(by="day")
    assert len({line.get("stroke") for line in get_marks(chart.rl.chart(), "line")}) == 3
    assert set(names) <= set(get_texts(chart.rl.chart()))
