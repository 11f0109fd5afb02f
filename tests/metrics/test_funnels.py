import random
from collections import Counter
from zoneinfo import ZoneInfo

import pytest

import rainlytics_nb as rl
from tests.logs import get_rows, make_beacon, make_request, make_view
from tests.metrics.reference import generate_traffic, get_counted_hits, get_local_day


def make_views(client, *paths, hour="09", **options):
    return [make_view(client, path, f"{hour}:{minute:02}", **options) for minute, path in enumerate(paths)]


def test_steps_match_in_order_with_other_events_between(create_site):
    site = create_site(
        *make_views("all", "/a", "/x", "/b", "/c"),
        *make_views("skips", "/a", "/c"),
        *make_views("backwards", "/c", "/b", "/a"),
        *make_views("tries again", "/b", "/a", "/c", "/b"),
        *make_views("never enters", "/b", "/c"),
    )
    funnel = site.funnel("/a", "/b", "/c")
    assert list(funnel.columns) == ["step", "visits", "percent", "dropped"]
    assert get_rows(funnel) == [("/a", 4, 100, 0), ("/b", 2, 50, 2), ("/c", 1, 25, 1)]
    assert funnel.rl.total == {"visits": 4, "percent": 25, "dropped": 3}
    assert funnel.rl.additive == {"visits": False, "percent": False, "dropped": True}
    with pytest.raises(rl.NonAdditiveError):
        funnel["visits"].sum()


def test_one_event_advances_one_step(create_site):
    site = create_site(*make_views("once", "/docs/a"), *make_views("twice", "/docs/a", "/docs/b"))
    assert get_rows(site.funnel("/docs/*", "/docs/*"), "visits") == [(2,), (1,)]


def test_funnel_does_not_cross_visits_or_hosts(create_site):
    site = create_site(
        *(make_view("pauses", "/a", "09:00"), make_view("pauses", "/b", "09:30")),
        *(make_view("moves", "/a", "09:00"), make_view("moves", "/b", "09:01", host="other.example")),
        *make_views("twice", "/a", "/b"),
        *make_views("twice", "/a", "/b", hour="15"),
    )
    assert get_rows(site.funnel("/a", "/b"), "visits") == [(4,), (2,)]


def test_visit_belongs_to_the_period_in_which_it_started(create_site):
    site = create_site(
        make_view("early", "/", "2026-08-31 23:59"),
        *(make_view("early", "/a", "00:01"), make_view("early", "/b", "00:02")),
        *(make_view("late", "/a", "23:59"), make_view("late", "/b", "2026-09-02 00:05")),
        make_view("late", "/x", "2026-09-02 00:06"),
    )
    first = site.during("2026-09-01").funnel("/a", "/b", "/x", compare=True)
    assert get_rows(first, "visits", "visits_previous") == [(1, 1), (1, 1), (1, 0)]
    assert site.funnel("/a", "/b", by="day")["visits"].tolist() == [1, 1, 1, 1, 0, 0]


def test_events_of_one_beacon_keep_their_order(create_site):
    site = create_site(make_beacon("a", "start", "finish"), make_beacon("b", "finish", "start"))
    assert get_rows(site.funnel("start", "finish"), "visits") == [(2,), (1,)]


def test_post_precedes_a_view_in_the_same_second(create_site):
    site = create_site(
        make_view("a", "/form", "09:00"),
        make_request("a", "/send", "09:01", method="POST", status=303, type="-"),
        make_view("a", "/done", "09:01"),
    )
    assert get_rows(site.funnel("/form", rl.Goal(path="/send", method="POST"), "/done"), "step", "visits") == [
        ("/form", 1),
        ("POST /send", 1),
        ("/done", 1),
    ]


def test_funnel_groups_and_filters_by_visit_dimensions(create_site):
    site = create_site(
        *make_views("a", "/a", "/b", country="FR"), *make_views("b", "/a"), *make_views("c", "/", "/a", "/b")
    )
    assert get_rows(site.funnel("/a", "/b", by="country"), "country", "step", "percent") == [
        ("FR", "/a", 100),
        ("FR", "/b", 100),
        ("GB", "/a", 100),
        ("GB", "/b", 50),
    ]
    assert get_rows(site.where(landing_page="/").funnel("/a", "/b"), "visits") == [(1,), (1,)]
    with pytest.raises(rl.QuestionError, match="path"):
        site.where(path="/a").funnel("/a", "/b")


def test_empty_funnel_keeps_its_steps(create_site):
    funnel = create_site(make_view("a", "/basket")).funnel("/baskit", "/basket")
    assert get_rows(funnel) == [("/baskit", 0, None, 0), ("/basket", 0, None, 0)]
    assert "/baskit" in " ".join(funnel.rl.notes)


def test_funnel_requires_two_steps(create_site):
    with pytest.raises(rl.QuestionError, match=r"steps?\b.*\b1\b|\b1\b.*step"):
        create_site(make_view("a")).funnel("/a")


def count_completed_steps(visit, steps):
    remaining_steps = list(steps)
    for hit in visit.hits:
        if remaining_steps and (
            hit.name == remaining_steps[0] or (hit.is_view and remaining_steps[0] in (hit.path, "/*"))
        ):
            remaining_steps.pop(0)
    return len(steps) - len(remaining_steps)


@pytest.mark.parametrize("seed", range(4))
def test_random_funnels_match_the_reference_implementation(create_site, seed):
    rng, timezone, traffic = (
        random.Random(seed),
        ZoneInfo(["UTC", "America/St_Johns"][seed % 2]),
        generate_traffic(seed),
    )
    site = create_site(*(hit.to_record() for hit in traffic), tz=timezone).during("2026-10-23", "2026-10-24")
    visits = [hit.visit for hit in get_counted_hits(traffic) if hit is hit.visit.hits[0]]
    for steps in (
        ["/*"] * (3 if seed else 20),
        *(rng.choices(["/", "/a", "/b/", "/*", "buy"], k=length) for length in (2, 4)),
    ):
        visit_counts = Counter(
            (get_local_day(visit.hits[0], timezone).day, step)
            for visit in visits
            for step in range(count_completed_steps(visit, steps))
        )
        expected = [visit_counts[day, step] for day in (23, 24) for step in range(len(steps))]
        assert any(expected)
        assert site.funnel(*steps, by="day")["visits"].tolist() == expected, steps
