import pandas as pd
import pytest

import rainlytics_nb as rl
from rainlytics_nb.results.metadata import require_metadata
from tests.logs import get_only_row, get_rows, make_beacon, make_sample_day, make_view


@pytest.fixture
def site(create_site):
    return create_site(*make_sample_day())


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (lambda site: site.trend("vistors"), "'visitors'"),
        (lambda site: site.explore("country"), "by='country'"),
        (lambda site: site.explore(by="contry"), "'country'"),
        (lambda site: site.trend(by="weekly"), "'week'"),
        (lambda site: site.trend(by=["day", "week"]), "by=.*day and week"),
        (lambda site: site.where(page="/"), "'path'"),
        (lambda site: site.where(day="2026-09-01"), "during"),
        (lambda site: site.where(visit_views=rl.contains("1")), "visit_views"),
        (lambda site: site.where(has_event="yes"), "has_event"),
        (lambda site: site.where(weekday="Someday"), "Someday"),
        (lambda site: site.overview(compare="before"), "compare=.*before"),
        (lambda site: site.pageviews(limit=0), "limit.*0"),
        (lambda site: site.trend(rolling="36h"), "rolling='36h'"),
        (lambda site: site.trend(rolling=7), "rolling=7"),
        (lambda site: site.status_codes(by="channel"), "status_codes.*channel"),
        (lambda site: site.explore("views", "responses"), "views.*responses|responses.*views"),
        (lambda site: site.trend("responses", by="channel"), "trend.*channel"),
        (lambda site: site.explain("responses"), "'responses'"),
        (lambda site: site.where(include_bots="yes"), "include_bots.*'yes'"),
        (lambda site: site.conversions(5), "5"),
        (lambda site: site.with_dimension("path", path={"a": "/"}), "'path'"),
    ],
)
def test_invalid_argument_error_names_the_parameter_or_value(site, call, expected):
    with pytest.raises(rl.QuestionError, match=expected):
        call(site)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [({"timezone": "UTC"}, "timezone"), ({"tz": "London"}, "Europe/London"), ({"rules": "peple"}, "'people'")],
)
def test_invalid_setting_error_names_the_setting_or_an_alternative(create_site, settings, expected):
    with pytest.raises(rl.QuestionError, match=expected):
        create_site(make_view("a"), **settings)


def test_dimension_with_a_missing_field_raises(create_site):
    with pytest.raises(rl.MissingFieldError, match="c-country"):
        create_site(make_view("a", country=None)).explore(by="country")


def test_no_client_is_a_bot_without_the_user_agent_field(create_site):
    overview = create_site(make_view("a", logged_agent=None), make_view("b", logged_agent=None)).overview()
    assert get_only_row(overview, "visitors") == 2
    assert any("no user agent" in note for note in overview.rl.notes)


def test_filters_accept_values_lists_and_matchers(create_site):
    site = create_site(
        make_view("a", "/docs/x", referrer="t.co"), make_view("b", "/blog", country="FR"), make_view("c", "/")
    )

    def list_paths(**filters):
        return sorted(site.where(**filters).pageviews()["path"])

    assert list_paths(country="fr") == list_paths(country=rl.is_not(["GB", "US"])) == ["/blog"]
    assert (
        list_paths(path=[rl.starts_with("/docs/"), "/"])
        == list_paths(path=rl.is_not(rl.contains("log")))
        == ["/", "/docs/x"]
    )
    assert list_paths(referrer=None) == list_paths(referrer=rl.is_not("T.CO")) == ["/", "/blog"]
    assert list_paths(path=site.pageviews()["path"].head(1)) == ["/"]
    assert list_paths(path=[]) == []
    assert len(list_paths(weekday="tue", hour_of_day=range(12, 14))) == 3


def test_unmatched_filter_or_goal_note_suggests_similar_values(site):
    assert "Nearest values: 'Social'" in " ".join(site.where(channel="Socail", path="/a").overview().rl.notes)
    assert "Nearest values: 'signup'" in " ".join(site.conversions("sign_up").rl.notes)
    assert site.where(host="example.com", path="/c").referrers().rl.notes == []


def test_notes_have_codes_and_values(site):
    narrowed = site.where(path="/missing")
    notes = {note.code: note for note in require_metadata(narrowed.overview()).notes}
    assert notes.keys() == {"measures_unavailable", "filter_unmatched"}
    assert "visits" in notes["measures_unavailable"].values["measures"]
    assert notes["filter_unmatched"].values["filter"] in narrowed.scope.filters
    assert "values:" not in notes["filter_unmatched"].message


def test_multiple_hosts_add_a_note(create_site):
    records = make_sample_day()
    assert "several hosts" in " ".join(create_site(*records).overview().rl.notes)
    assert create_site(*records).where(host="example.com").overview().rl.notes == []
    single_host = create_site(*records, hosts="www.example.com").overview()
    assert (get_only_row(single_host, "views"), single_host.rl.notes) == (8, [])


def test_custom_dimension_counts_distinct_visitors_per_group(site):
    grouped = site.with_dimension("section", path={"Letters": ["/b", "/c"], "Home": "/"}, other="Rest")
    assert get_rows(grouped.explore(by="section")) == [("Home", 3, 1), ("Letters", 3, 1), ("Rest", 3, 2)]
    assert get_only_row(grouped.where(section="Letters").overview(), "views") == 3


def test_rankings_break_ties_by_label_and_limit_within_each_group(site):
    top = site.pageviews(limit=2)
    assert get_rows(top, "path", "views") == [("/", 3), ("/a", 3)]
    assert top.rl.total == {"views": 9, "visitors": 3}
    assert get_rows(site.pageviews(by="day", limit=1), "period", "path") == [
        (pd.Timestamp("2026-09-01"), "/"),
        (pd.Timestamp("2026-09-02"), "/a"),
    ]


def test_splits_by_every_dimension_sum_to_the_total(demo):
    month = demo.during("2026-09")
    expected = month.overview().rl.total
    for name in month.scope.dimensions.keys() - {"status", "event", "subject"}:
        split = month.overview(by=name)
        assert split["views"].sum() == split.rl.total["views"] == expected["views"], name
        assert split["visits"].isna().all() or split["visits"].sum() == expected["visits"], name


def test_helpers_accept_logs_with_only_a_beacon(create_site):
    site = create_site(make_beacon("a", "signup"))
    helpers = (site.pageviews, site.referrers, site.browsers, site.status_codes, site.visits)
    assert [len(helper()) for helper in helpers] == [0, 0, 0, 0, 1]


def test_column_of_missing_labels_has_the_str_dtype(create_site):
    site = create_site(make_view("a"))
    assert site.explore(by="utm_source")["utm_source"].dtype == site.events()["subject"].dtype == "str"


def test_explore_and_trend_accept_server_measures(create_site):
    site = create_site(
        make_view("a", "/", result="Hit", time_taken=0.1),
        make_view("b", "/", result="Miss", time_taken=0.3),
        make_view("a", "/app.css", type="text/css", result="Hit", time_taken=9),
        make_view("a", "/gone", status=404, result="Error", time_taken=9),
        make_view("bot", "/", agent="Googlebot/2.1", time_taken=0.8),
        make_beacon("a", "signup", result="Error", time_taken=9),
    )
    assert get_rows(site.explore("responses", "not_found", "pages", "mean_ms")) == [(4, 1, 2, 200)]
    assert get_rows(site.where(include_bots=True).explore("responses", "mean_ms")) == [(5, 400)]
    assert get_rows(site.explore("hit_percent", by="path")) == [("/app.css", 100), ("/", 50)]
    assert get_rows(site.where(status=404).trend("responses"), "responses") == [(1,)]
    assert site.trend("hits", "misses", "hit_percent").rl.total == site.cache_hit_ratio().rl.total
    assert site.trend("hit_percent", "p95_ms", compare=True).rl.chart().to_dict()


def test_server_measure_with_a_missing_field_raises(site):
    with pytest.raises(rl.MissingFieldError, match=r"mean_ms.*time-taken"):
        site.trend("mean_ms")
