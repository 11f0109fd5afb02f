from zoneinfo import ZoneInfo

import pytest

from tests.logs import get_rows
from tests.metrics.reference import compute_measures, generate_traffic, get_counted_hits, get_local_day, group_hits

TIMEZONES = ["UTC", "Europe/London", "Asia/Kathmandu", "America/St_Johns"]


@pytest.mark.parametrize("seed", range(8))
def test_random_traffic_matches_the_reference_implementation(create_site, seed):
    timezone, traffic = ZoneInfo(TIMEZONES[seed % len(TIMEZONES)]), generate_traffic(seed)
    site = create_site(*(hit.to_record() for hit in traffic), tz=timezone)
    hits = get_counted_hits(traffic)
    measure_names = list(compute_measures([], timezone))

    keys_by_dimension = {
        "day": lambda hit: get_local_day(hit, timezone),
        "channel": lambda hit: hit.visit.channel,
        "landing_page": lambda hit: hit.visit.hits[0].path,
        "visit_views": lambda hit: len(hit.visit.views),
    }
    for by, key in keys_by_dimension.items():
        result = site.overview(by=by)
        labels = result["period"].dt.date if by == "day" else result[by]
        groups = group_hits(hits, key)
        assert set(groups) <= set(labels)
        for label, row in zip(labels, get_rows(result, *measure_names), strict=True):
            assert dict(zip(measure_names, row, strict=True)) == pytest.approx(
                compute_measures(groups[label], timezone)
            ), (
                by,
                label,
            )
        assert result.rl.total == pytest.approx(compute_measures(hits, timezone))

    buyers = {hit.client for hit in hits if hit.name == "buy"}
    expected = [
        (channel, len({hit.client for hit in group if hit.is_view} & buyers), sum(hit.name == "buy" for hit in group))
        for channel, group in group_hits(hits, keys_by_dimension["channel"]).items()
    ]
    assert sorted(get_rows(site.conversions("buy", by="channel"), "channel", "converted", "conversions")) == sorted(
        expected
    )

    rolling_trend = site.trend("visitors", rolling="3d")
    assert rolling_trend["visitors"].tolist() == [
        len({hit.client for hit in hits if hit.is_view and 0 <= (day - get_local_day(hit, timezone)).days < 3})
        for day in rolling_trend["period"].dt.date
    ]
