import pytest

import rainlytics_nb as rl
from tests.logs import get_only_row, make_beacon, make_request, make_sample_day, make_view


@pytest.mark.parametrize("rules", ["people", "rainlytics"])
def test_explore_agrees_with_the_server_helpers(create_site, rules):
    site = create_site(*make_sample_day(), make_beacon("a", "signup"), rules=rules)
    columns = ("hits", "misses", "hit_percent")
    assert get_only_row(site.explore(*columns), *columns) == get_only_row(site.cache_hit_ratio(), *columns)
    assert site.trend("responses").rl.total["responses"] == site.status_codes().rl.total["responses"] > 0


def test_status_measures_exclude_the_beacon(create_site):
    errors = (make_request("a", "/x", status=status) for status in (202, 403, 429, 404, 500, 503, 504))
    site = create_site(make_view("a"), make_beacon("a", "signup"), *errors)
    columns = ("responses", "challenges", "refusals", "not_found", "server_errors")
    assert get_only_row(site.explore(*columns), *columns) == (8, 1, 2, 1, 3)


def test_measures_of_different_tables_are_rejected(create_site):
    with pytest.raises(rl.QuestionError, match="'views' and 'hits'"):
        create_site(make_view("a")).explore("views", "hits")
