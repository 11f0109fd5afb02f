from datetime import date, timedelta

import pandas as pd
import pytest

import rainlytics_nb as rl
from tests.aws.sites import open_athena_site
from tests.logs import CHROME, IPHONE, get_only_row, get_rows, make_beacon, make_view, to_epoch_ms

PREVIOUS_DAY, CURRENT_DAY = "2026-09-01", "2026-09-02"


def make_visits(name, count, day, *paths, first_view=None, **options):
    """Return `count` visits at noon, each by a new client. `first_view` has options for the first view only."""
    return [
        make_view(
            f"{name}-{day}-{index}",
            path,
            to_epoch_ms(f"{day} 12:00") + index + 5000 * page_index,
            **options,
            **({} if page_index else first_view or {}),
        )
        for index in range(count)
        for page_index, path in enumerate(paths or ["/"])
    ]


def make_baseline_day(day, multiplier=1, excluded=()):
    return [
        record
        for country, count in {"GB": 60, "US": 30, "DE": 20}.items()
        for agent in (CHROME, IPHONE)
        for record in make_visits(country + agent, count * multiplier, day, country=country, agent=agent)
        if country not in excluded and agent not in excluded
    ]


def get_causes(frame):
    return get_rows(frame, "dimension", "value")


@pytest.mark.parametrize("measure", ["visits", "views", "visitors"])
def test_country_outage_is_one_cause_although_every_browser_fell(create_site, measure):
    result = (
        create_site(*make_baseline_day(PREVIOUS_DAY), *make_baseline_day(CURRENT_DAY, excluded=["US"]))
        .during(CURRENT_DAY)
        .explain(measure)
    )
    assert get_rows(result, *result.columns[:6]) == [("country", "US", 60, 0, -60, -60)]
    assert result.rl.total == {"previous": 220, "current": 160, "change": -60}
    assert any("do not add up" in note for note in result.rl.notes) == (measure == "visitors")


def test_uniform_growth_has_no_cause(create_site):
    result = (
        create_site(*make_baseline_day(PREVIOUS_DAY), *make_baseline_day(CURRENT_DAY, 2))
        .during(CURRENT_DAY)
        .explain("views")
    )
    assert result.empty
    assert list(result.columns[:5]) == ["dimension", "value", "previous", "current", "change"]
    assert result.rl.total["change"] == 220
    assert any("Nothing stands out" in note for note in result.rl.notes)


def test_causes_are_ranked_by_excess_over_site_growth(create_site):
    result = (
        create_site(*make_baseline_day(PREVIOUS_DAY), *make_baseline_day(CURRENT_DAY, 2, excluded=["DE"]))
        .during(CURRENT_DAY)
        .explain("visits")
    )
    assert get_rows(result, "value", "change", "excess") == [("DE", -40, -80)]


def test_cause_is_the_browser_that_changed(create_site):
    result = (
        create_site(*make_baseline_day(PREVIOUS_DAY), *make_baseline_day(CURRENT_DAY, excluded=[IPHONE]))
        .during(CURRENT_DAY)
        .explain("visits")
    )
    assert get_rows(result, "value", "also_seen_in") == [("Safari family", "device Mobile")]


@pytest.mark.parametrize(("measure", "dimension"), [("views", "path"), ("visits", "landing_page")])
def test_correlated_dimensions_are_merged_into_one_cause(create_site, measure, dimension):
    viral = make_visits("hn", 70, CURRENT_DAY, "/post", "/about", first_view={"referrer": "news.ycombinator.com"})
    viral += make_visits("told", 40, CURRENT_DAY, "/post")
    result = (
        create_site(*make_baseline_day(PREVIOUS_DAY), *make_baseline_day(CURRENT_DAY), *viral)
        .during(CURRENT_DAY)
        .explain(measure)
    )
    assert get_causes(result) == [(dimension, "/post")]
    assert "news.ycombinator.com" in get_only_row(result, "also_seen_in")


def test_independent_causes_have_one_row_each(create_site):
    sale = make_visits("sale", 90, CURRENT_DAY, "/?utm_campaign=sale")
    site = create_site(
        *make_baseline_day(PREVIOUS_DAY), *make_baseline_day(CURRENT_DAY, excluded=["US"]), *sale
    ).during(CURRENT_DAY)
    assert get_causes(site.explain()) == [("utm_campaign", "sale"), ("country", "US")]
    assert get_causes(site.explain(limit=1)) == [("utm_campaign", "sale")]


def test_views_of_one_visit_are_not_independent_samples(create_site):
    baseline = [*make_baseline_day(PREVIOUS_DAY), *make_baseline_day(CURRENT_DAY)]
    long_visit = make_visits("keen", 1, CURRENT_DAY, *(f"/{page}" for page in range(60)), country="FR")
    assert create_site(*baseline, *long_visit).during(CURRENT_DAY).explain("views").empty
    many = (
        create_site(*baseline, *make_visits("many", 60, CURRENT_DAY, country="FR")).during(CURRENT_DAY).explain("views")
    )
    assert get_causes(many) == [("country", "FR")]


def make_bounce_traffic(day, country, visits, bounces):
    multi_page_visits = make_visits(f"{country}-stays", visits - bounces, day, "/", "/more", country=country)
    return [*multi_page_visits, *make_visits(country, bounces, day, country=country)]


@pytest.mark.parametrize(("visits", "bounces", "mix", "rate"), [(300, 180, 10, 0), (100, 100, 0, 20)])
def test_rate_change_is_decomposed_into_mix_and_rate_effects(create_site, visits, bounces, mix, rate):
    unchanged = [
        *make_bounce_traffic(PREVIOUS_DAY, "GB", 100, 20),
        *make_bounce_traffic(CURRENT_DAY, "GB", 100, 20),
        *make_bounce_traffic(PREVIOUS_DAY, "US", 100, 60),
    ]
    result = (
        create_site(*unchanged, *make_bounce_traffic(CURRENT_DAY, "US", visits, bounces))
        .during(CURRENT_DAY)
        .explain("bounce_percent")
    )
    assert get_only_row(result, "value", "previous") == ("US", 60)
    assert get_only_row(result, "mix_effect", "rate_effect") == pytest.approx((mix, rate))
    assert result.rl.total["change"] == pytest.approx(mix + rate)


def test_explain_accepts_a_comparison_period_and_keeps_filters(create_site):
    site = create_site(
        *make_baseline_day("2026-08-31"),
        *make_baseline_day(PREVIOUS_DAY, excluded=["US"]),
        *make_baseline_day(CURRENT_DAY, excluded=["US"]),
    )
    assert site.during(CURRENT_DAY).explain().empty
    assert get_rows(
        site.during(CURRENT_DAY).where(device="Mobile").explain(compare="2026-08-31"), "value", "change"
    ) == [("US", -30)]


def test_dimensions_with_missing_fields_are_skipped(create_site):
    records = [*make_baseline_day(PREVIOUS_DAY), *make_baseline_day(CURRENT_DAY, excluded=[IPHONE])]
    stripped_records = [
        {name: value for name, value in item.items() if name not in ("c-country", "c-ip")} for item in records
    ]
    site = create_site(*stripped_records).during(CURRENT_DAY)
    result = site.explain("views")
    assert get_causes(result) == [("browser", "Safari family")]
    assert any("Not looked at" in note and "country" in note for note in result.rl.notes)
    with pytest.raises(rl.MissingFieldError, match="c-ip"):
        site.explain("visitors")


def test_explain_is_empty_if_the_previous_period_is_not_covered(create_site):
    result = create_site(*make_baseline_day(CURRENT_DAY)).explain()
    assert result.empty
    assert pd.isna(result.rl.total["change"])
    assert not any("Nothing stands out" in note for note in result.rl.notes)


def get_date(index):
    return str(date(2026, 8, 3) + timedelta(index))


def make_weeks(count=5, **overrides):
    """Start on Monday 3 August, with 40 visits per weekday and 12 per weekend day. `day_30=0` overrides one day."""
    visit_counts = (overrides.get(f"day_{index}", 40 if index % 7 < 5 else 12) for index in range(7 * count))
    return [
        record
        for index, visit_count in enumerate(visit_counts)
        for record in make_visits("reader", visit_count, get_date(index))
    ]


def get_days(frame):
    return frame["period"].dt.strftime("%Y-%m-%d").tolist()


def test_spikes_and_empty_days_are_anomalies_but_weekends_are_not(create_site):
    site = create_site(*make_weeks(day_22=400, day_30=0, day_33=40))
    result = site.anomalies("visitors")
    assert list(result.columns[:5]) == ["period", "observed", "expected", "low", "high"]
    assert get_days(result) == [get_date(22), get_date(30), get_date(33)]
    assert result["observed"].tolist() == [400, 0, 40]
    assert result["expected"].tolist() == pytest.approx([40, 40, 12], abs=1)
    assert get_days(site.during(get_date(30)).anomalies("views")) == [get_date(30)]


def test_partial_and_uncovered_days_are_not_anomalies(create_site):
    site = create_site(*make_weeks(day_34=200), now=f"{get_date(34)}T13:00Z")
    result = site.during(get_date(-5), get_date(40)).anomalies()
    assert result.empty
    assert any("Nothing is unusual" in note for note in result.rl.notes)


def test_logs_that_end_early_in_a_day_are_not_an_anomaly(create_site):
    site = create_site(*make_weeks(), make_view("early", "/", f"{get_date(35)} 06:00"))
    result = site.anomalies()
    assert result.empty
    assert any("part of the way through a day" in note for note in result.rl.notes)


def test_anomalies_require_21_days_of_history(create_site):
    with pytest.raises(rl.QuestionError, match=r"\b21\b.*\b14\b|\b14\b.*\b21\b"):
        create_site(*make_weeks(2)).anomalies()


def test_grouped_anomalies_detect_a_value_that_disappeared(create_site):
    french = [
        record for index in range(35) if index != 31 for record in make_visits("fr", 15, get_date(index), country="FR")
    ]
    site = create_site(*make_weeks(), *french)
    assert site.anomalies().empty
    assert get_rows(site.anomalies(by=["day", "country"]), "period", "country", "observed") == [
        (pd.Timestamp(get_date(31)), "FR", 0)
    ]


def test_anomalies_of_a_rate(create_site):
    records = [
        record
        for index in range(28)
        for record in make_bounce_traffic(get_date(index), "GB", 30, 29 if index == 24 else 12)
    ]
    result = create_site(*records).anomalies("bounce_percent")
    assert get_days(result) == [get_date(24)]
    assert get_only_row(result, "expected") == pytest.approx(40, abs=1)


def test_anomalies_by_hour_and_by_week(create_site):
    night_views = [make_view(f"owl-{index}", "/", f"{get_date(58)} 02:10") for index in range(150)]
    site = create_site(*make_weeks(10), *night_views, tz="Europe/London").during(get_date(56), get_date(62))
    assert get_rows(site.anomalies(by="hour"), "period", "observed") == [(pd.Timestamp(f"{get_date(58)} 02:00Z"), 150)]
    assert get_days(site.anomalies(by="week")) == [get_date(56)]


@pytest.mark.athena
def test_pulled_site_uses_only_the_pulled_history(aws_with_trino, tmp_path):
    site = open_athena_site(aws_with_trino, tmp_path / "logs", make_weeks(8, day_50=200), now="2026-12-01")
    pulled = site.during(get_date(42), get_date(55)).pull()
    assert get_days(pulled.anomalies()) == [get_date(50)]
    with pytest.raises(rl.SourceError, match="pull"):
        pulled.during(get_date(7), get_date(55)).anomalies()
    with pytest.raises(rl.QuestionError, match=r"short|pull"):
        site.during(get_date(49), get_date(55)).pull().anomalies()


def make_conversion_traffic(name, visitors, converted, day=CURRENT_DAY, **options):
    signups = [
        make_beacon(f"{name}-{day}-{index}", "signup", timestamp=f"{day} 12:01", **options)
        for index in range(converted)
    ]
    return [*make_visits(name, visitors, day, **options), *signups]


def test_segment_difference_uses_the_newcombe_interval(create_site):
    site = create_site(
        *make_conversion_traffic("a", 70, 56, country="GB"), *make_conversion_traffic("b", 80, 48, country="US")
    )
    result = site.compare_conversions("signup", {"country": "GB"}, site.where(country="US"))
    # The standard worked example of Newcombe's method: 56 of 70 against 48 of 80.
    assert get_only_row(result, "difference", "low", "high") == pytest.approx((20, 5.24, 33.39), abs=0.005)
    assert get_only_row(result, "could_be_chance", "a_converted", "b_visitors", "shared") == (False, 56, 80, 0)
    assert get_only_row(result, "a_percent") == get_only_row(
        site.where(country="GB").conversions("signup"), "converted_percent"
    )


def test_compare_periods_that_share_a_visitor(create_site):
    shared_views = [make_view("regular", "/", f"{item} 09:00") for item in (PREVIOUS_DAY, CURRENT_DAY)]
    site = create_site(
        *make_conversion_traffic("a", 19, 4), *make_conversion_traffic("b", 9, 1, PREVIOUS_DAY), *shared_views
    )
    result = site.compare_conversions("signup", CURRENT_DAY, PREVIOUS_DAY)
    assert get_only_row(result, "a", "a_percent", "b_percent", "could_be_chance", "shared") == (
        "2 Sep 2026",
        20,
        10,
        True,
        1,
    )
    assert any("could be chance" in note for note in result.rl.notes)
    assert any("share visitors" in note for note in result.rl.notes)


def test_compare_a_saved_segment_with_an_empty_group(create_site, tmp_path):
    config = tmp_path / "rainlytics.toml"
    config.write_text('[segments.uk]\ncountry = "GB"\n')
    result = create_site(*make_conversion_traffic("a", 10, 2), config=config).compare_conversions(
        "signup", "uk", {"country": "FR"}
    )
    assert get_only_row(result, "a", "a_percent", "b_visitors", "difference", "could_be_chance") == (
        "uk",
        20,
        0,
        None,
        None,
    )


@pytest.mark.parametrize(
    ("a", "b", "could_be_chance"),
    # Fisher's test gives 1/5, 1/10, 1/35 and 1/41.
    [((4, 0), (1, 1), True), ((3, 3), (3, 0), True), ((4, 4), (4, 0), False), ((1, 1), (40, 0), False)],
)
def test_small_samples_use_an_exact_test(create_site, a, b, could_be_chance):
    site = create_site(*make_conversion_traffic("a", *a, country="GB"), *make_conversion_traffic("b", *b, country="US"))
    result = site.compare_conversions("signup", {"country": "GB"}, {"country": "US"})
    low, high, actual = get_only_row(result, "low", "high", "could_be_chance")
    assert actual == (low <= 0 <= high) == could_be_chance
    assert any("could be chance" in note for note in result.rl.notes) == could_be_chance


def test_mean_without_samples_adds_a_specific_note(create_site):
    def get_notes(measure, before, now):
        site = create_site(*make_visits("a", 3, PREVIOUS_DAY, *before), *make_visits("a", 3, CURRENT_DAY, *now))
        return " ".join(site.during(CURRENT_DAY).explain(measure).rl.notes)

    short, long = ["/"], ["/", "/a"]
    assert "no visits of two or more requests in either period" in get_notes("visit_seconds", short, short)
    assert "no visits of two or more requests in the earlier period" in get_notes("visit_seconds", short, long)
    assert "no visits of two or more requests in this period" in get_notes("visit_seconds", long, short)
    # A rate of zero in both periods still has samples.
    assert "moved beyond the rest" in get_notes("bounce_percent", long, long)
