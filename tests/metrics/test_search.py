import random

import pytest

import rainlytics_nb as rl
from tests.logs import get_only_row, get_rows, make_beacon, make_request, make_view, to_epoch_ms

OUTCOMES = ("followed_by_page", "refined", "followed_by_nothing")


def make_search_view(client, term, timestamp="12:00", **options):
    return make_view(client, f"/search?q={term}", timestamp, **options)


def make_search_beacon(client, term, results, timestamp="12:00:01", **options):
    return make_beacon(client, ("search", "/search", results, term), timestamp=timestamp, **options)


def test_each_search_has_one_outcome(create_site):
    site = create_site(
        make_search_view("a", "rain"),
        make_view("a", "/gauges", "12:01"),
        make_search_view("b", "rain"),
        make_search_view("b", "rain+gauge", "12:01"),
        make_view("b", "/gauges", "12:02"),
        make_search_view("c", "+RAIN+"),
        make_view("c", "/gauges", "12:30"),
        make_search_view("d", "rain"),
        make_view("d", "/gauges", "12:01", host="other.example"),
    )
    assert get_rows(site.searches()) == [("rain", 4, 0, None, 1, 1, 2), ("rain gauge", 1, 0, None, 1, 0, 0)]
    assert get_rows(site.refinements()) == [("rain", "rain gauge", 1)]


def test_results_page_and_beacon_are_one_search_with_the_beacon_result_count(create_site):
    site = create_site(
        make_search_view("a", "hail"),
        make_search_beacon("a", "Hail", 0),
        make_search_view("a", "hail", "12:05"),
        make_search_beacon("a", "hail", 3, "12:05:10"),
        make_search_beacon("b", "rain", 12),
        make_search_view("c", "snow"),
    )
    result = site.searches()
    assert get_rows(result, "term", "searches", "found_nothing") == [("hail", 2, 1), ("rain", 1, 0), ("snow", 1, None)]
    assert result.rl.total["found_nothing"] == 1
    assert result.rl.additive["found_nothing"]


def test_result_count_may_arrive_after_the_period(create_site):
    site = create_site(
        make_search_view("a", "hail", "23:59:59"), make_search_beacon("a", "hail", 0, "2026-09-02 00:00:01")
    )
    assert get_only_row(site.during("2026-09-01").searches(), "searches", "found_nothing") == (1, 1)
    assert site.during("2026-09-02").searches().empty


def test_found_nothing_is_null_with_a_note_without_result_counts(create_site):
    result = create_site(make_search_view("a", "rain")).searches()
    assert get_only_row(result, "found_nothing") is None
    assert any("beacon-script.md" in note for note in result.rl.notes)


def test_follow_up_may_be_outside_the_period_and_the_filter(create_site):
    site = create_site(make_search_view("a", "rain", "23:59"), make_view("a", "/gauges", "2026-09-02 00:10"))
    assert get_only_row(site.during("2026-09-01").where(path="/search").searches(), *OUTCOMES) == (1, 0, 0)


def test_views_of_the_search_path_are_not_follow_ups(create_site):
    site = create_site(
        make_search_view("a", "stays"),
        make_view("a", "/search", "12:01"),
        make_search_view("b", "leaves"),
        make_view("b", "/search", "12:01"),
        make_view("b", "/search", "12:02"),
        make_view("b", "/gauges", "12:03"),
    )
    assert get_rows(site.searches(), "term", *OUTCOMES) == [("leaves", 1, 0, 0), ("stays", 0, 0, 1)]


def test_pagination_is_not_a_refinement(create_site):
    site = create_site(make_search_view("a", "rain"), make_search_view("a", "rain&page=2", "12:01"))
    assert get_only_row(site.searches(), "searches", *OUTCOMES) == (2, 0, 0, 2)
    assert site.refinements().empty


def test_only_temporary_redirects_count_as_redirected(create_site):
    site = create_site(
        make_search_view("a", "exact", status=302, type="-"),
        make_view("a", "/gauges", "12:00:01"),
        make_search_view("b", "moved", status=301, type="-"),
        make_view("b", "/search/?q=moved", "12:00:01"),
    )
    assert get_rows(site.searches(), "term", "searches", "redirected", "followed_by_page") == [
        ("exact", 1, 1, 1),
        ("moved", 1, 0, 0),
    ]


def test_requests_that_are_not_searches(create_site):
    site = create_site(
        make_search_view("a", "broken", status=500),
        make_search_view("b", "posted", method="POST"),
        make_request("c", "/search/suggest?q=ra", type="application/json"),
        make_view("d", "/photo?q=80"),
        make_search_view("e", "+"),
        search_paths="/search",
    )
    assert site.searches().empty
    assert any("under /search had a 'q' parameter" in note for note in site.searches().rl.notes)


def test_hidden_searches_count_and_do_not_refine_one_another(create_site):
    terms = ["order+1234", *range(10001, 10009), "rain"]
    site = create_site(
        *(make_search_view("a", term, f"12:00:0{index}") for index, term in enumerate(terms)),
        # The results page's event repeats its search.
        make_search_view("b", "Ann@mail.example"),
        make_search_beacon("b", "ann@mail.example ", 0, "12:00:01"),
    )
    searches = site.searches()
    assert get_rows(searches, "term", "searches", "found_nothing") == [
        ("[hidden]", 9, 1),
        ("order 1234", 1, None),
        ("rain", 1, None),
    ]
    assert any("may be private" in note for note in searches.rl.notes)
    assert get_rows(site.refinements(), "term", "next_term") == [("[hidden]", "rain"), ("order 1234", "[hidden]")]


def test_composed_and_decomposed_terms_are_one_term(create_site):
    site = create_site(make_search_view("a", "caf%C3%A9"), make_search_view("a", "cafe%CC%81", "12:01"))
    assert get_rows(site.searches(), "term", "searches", "refined") == [("caf\u00e9", 2, 0)]


def test_outcomes_are_null_without_addresses(create_site):
    site = create_site(make_search_view("a", "rain", address=None), make_view("a", "/gauges", "12:01", address=None))
    assert get_only_row(site.searches(), "searches", *OUTCOMES) == (1, None, None, None)
    with pytest.raises(rl.MissingFieldError, match="c-ip"):
        site.refinements()


def test_searches_with_by_compare_and_limit(create_site):
    today = [make_search_view(client, term, country=country) for client, term, country in ("axX", "bxX", "cyX", "dyY")]
    site = create_site(*today, make_search_view("a", "x", "2026-08-31 12:00", country="X")).during("2026-09-01")
    result = site.searches(by="country", compare=True, limit=1)
    assert get_rows(result, "country", "term", "searches", "searches_previous") == [("X", "x", 2, 1), ("Y", "y", 1, 0)]
    assert result.rl.total["searches"] == 4


def test_outcomes_match_the_reference_implementation(create_site):
    rng, records, expected = random.Random(5), [], {}
    for client in map(str, range(150)):
        steps = [(rng.choice(["/a", "/b", "/c"]), rng.choice([None, None, "x", "y"])) for _ in range(rng.randrange(7))]
        for index, (path, term) in enumerate(steps):
            timestamp = to_epoch_ms("23:58") + 30_000 * index
            records.append(
                make_beacon(client, ("search", path, 1, term), timestamp=timestamp)
                if term
                else make_view(client, path, timestamp)
            )
            if term:
                following_terms = (
                    other for page, other in steps[index + 1 :] if (other != term if other else page != path)
                )
                outcome = {None: 0, "x": 1, "y": 1, "end": 2}[next(following_terms, "end")]
                expected.setdefault(term, [0, 0, 0])[outcome] += 1
    assert {term: counts for term, *counts in get_rows(create_site(*records).searches(), "term", *OUTCOMES)} == expected


@pytest.mark.parametrize("target", ["/about", "/zinc"])
def test_view_in_the_same_second_follows_a_redirected_search(create_site, target):
    site = create_site(make_view("a", target), make_search_view("a", "exact", status=302, type="-"))
    assert get_only_row(site.searches(), "redirected", *OUTCOMES) == (1, 1, 0, 0)
    assert site.funnel("search", target)["visits"].tolist() == [1, 1]


def test_redirect_to_another_term_in_the_same_second_is_a_refinement(create_site):
    site = create_site(make_search_view("a", "rain"), make_search_view("a", "rian", status=302, type="-"))
    assert get_rows(site.refinements()) == [("rian", "rain", 1)]
